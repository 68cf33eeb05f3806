//! What passes between the collector and the program's processes.
//!
//! Both sides are one executable, and the directory ends with the run, so these formats need no version.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wavetap_output::{FileId, Inputs, SharedDescriptor};
use wavetap_tools::report::NotCovered;
use wavetap_tools::{Capacity, Matches, Plan, Report};

use crate::{OutputName, directory};

/// Names the directory. Where it is not set, the tools do nothing.
pub(super) const VARIABLE: &str = "WAVETAP_TOOLS";

/// What to do to a program. Even with nothing asked for, objects that were instrumented before are reported on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instrumentation {
    /// How to rewrite code objects.
    pub plan: Plan,
    /// Narrows the plan to the kernels of each object that match this best.
    pub kernel: Option<String>,
    /// Reports are added up over the processes for which this name comes out the same.
    pub report: Option<OutputName>,
    /// Gets a line for each dispatch.
    pub dispatches: Option<OutputName>,
    /// Gets a line for each place where a probe is called.
    pub sites: Option<OutputName>,
    /// Gets the records that probes emit.
    pub trace: Option<OutputName>,
    /// The size of each process's channel.
    pub trace_buffer: Capacity,
    /// The directory that gets each code object.
    pub save_objects: Option<OutputName>,
    /// Values for device variables.
    pub settings: Vec<Setting>,
    /// Device variables to bring back, each with its index in [`Self::outputs`].
    pub dumps: Vec<(String, usize)>,
    /// The names of what is brought back.
    pub outputs: Vec<OutputName>,
    /// The files that no output may replace.
    pub inputs: Inputs,
    /// When to stop waiting for the readers of outputs.
    pub deadline: Option<SystemTime>,
    /// The streams whose names stand for descriptors of the collector's process. The collector fills this in.
    pub(super) descriptors: Vec<(OutputName, SharedDescriptor)>,
}

impl Instrumentation {
    /// The outputs that the program's processes write as they run.
    pub(super) fn streams(&self) -> impl Iterator<Item = &OutputName> {
        [&self.dispatches, &self.sites, &self.trace].into_iter().flatten()
    }

    /// The indices in [`Self::outputs`] that a device variable with this name fills.
    pub(super) fn outputs_of(&self, symbol: &str) -> impl Iterator<Item = usize> {
        let dumps = self.dumps.iter().filter(move |(name, _)| name == symbol).map(|&(_, output)| output);
        let settings = self.settings.iter().filter(move |setting| setting.symbol == symbol);
        dumps.chain(settings.flat_map(|setting| &setting.buffers).filter_map(|buffer| buffer.output))
    }
}

/// A value for a device variable, in every object that defines it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    /// The variable's mangled or demangled name.
    pub symbol: String,
    /// The value, with zeros where it points to buffers.
    pub bytes: Vec<u8>,
    /// The buffers that it points to. Each process has one of each.
    pub buffers: Vec<Buffer>,
    /// Whether a variable that is no pointer takes the contents of the only buffer.
    pub may_fill: bool,
}

/// Memory that a [`Setting`] points to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buffer {
    /// Where its address goes in the value.
    pub offset: usize,
    /// Its length.
    pub size: usize,
    /// What it starts with; the rest is zero. It travels in a file of its own.
    #[serde(skip)]
    pub data: Vec<u8>,
    /// Its index in [`Instrumentation::outputs`], if it is brought back.
    pub output: Option<usize>,
}

/// A line of a process's journal. Names are `OsString`s because JSON holds only those whatever their encoding.
#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    Started {
        pid: u32,
        report: Option<OsString>,
        outputs: Vec<OsString>,
    },
    /// The files that the process was started with.
    Uses(Inputs),
    /// An object had chosen kernels. `coverage` names those that could not be rewritten.
    Chosen {
        matches: Vec<Matches>,
        coverage: Report,
    },
    /// The tools that an object was instrumented for, and the kernels that they miss.
    Coverage(Report),
    /// Each kernel that runs without being covered will have an event [`Self::NotCovered`].
    CountsDispatches,
    /// A kernel that is not covered has been dispatched. [`Journal::dispatches`] with this number says how often.
    NotCovered {
        kernel: NotCovered,
        number: usize,
    },
    /// The copy with this number is of the counters of the object with this number.
    Counters {
        copy: usize,
    },
    /// The copy with this number belongs to one of [`Instrumentation::outputs`], and to this GPU.
    Output {
        copy: usize,
        gpu: usize,
        output: usize,
    },
    /// A variable that was asked for exists.
    Found {
        symbol: String,
    },
    /// The run must fail, for a reason that has been printed.
    Failed {
        is_unsupported: bool,
    },
    /// So many kernels faulted or were still running at the end, so the copies may lack what they wrote.
    Unfinished {
        kernels: u64,
    },
    /// The copies are final, and the trace is complete.
    Finished,
}

/// The directory that the collector and all processes share.
pub(super) struct Exchange(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub instrumentation: Instrumentation,
    /// What the names are relative to. The program may well leave it.
    pub working_directory: OsString,
}

impl Exchange {
    pub fn write_orders(&self, orders: &Orders) -> io::Result<()> {
        for (index, setting) in orders.instrumentation.settings.iter().enumerate() {
            setting.buffers.iter().try_for_each(|buffer| fs::write(self.data_of(index, buffer), &buffer.data))?;
        }
        fs::create_dir(self.0.join("processes"))?;
        fs::write(self.0.join("orders"), serde_json::to_vec(orders)?)
    }

    /// Names the library that is to carry the orders out.
    pub fn address_to(&self, library: &Path) -> io::Result<()> {
        symlink(std::path::absolute(library)?, self.0.join("library"))
    }

    /// Whether the orders are for another file than `library`. A process under two wavetaps has the hooks of both.
    pub fn is_for_another(&self, library: &Path) -> bool {
        FileId::of(library).zip(FileId::of(&self.0.join("library"))).is_some_and(|(own, wanted)| own != wanted)
    }

    pub fn orders(&self) -> io::Result<Orders> {
        Ok(serde_json::from_slice(&fs::read(self.0.join("orders"))?)?)
    }

    /// The file that holds [`Buffer::data`] for the setting with this index.
    pub fn data_of(&self, setting: usize, buffer: &Buffer) -> PathBuf {
        self.0.join(format!("data-{setting}-{}", buffer.offset))
    }

    /// Keeps the other processes from the same `job` for as long as the result lasts.
    pub fn lock(&self, job: &str) -> io::Result<impl Drop + use<>> {
        struct Held(File);
        impl Drop for Held {
            // Closing is not enough: a child that was forked meanwhile has the same open file.
            fn drop(&mut self) {
                _ = self.0.unlock();
            }
        }
        let file = File::create(self.0.join(job))?;
        file.lock().map(|()| Held(file))
    }

    pub fn add_journal(&self) -> io::Result<Journal> {
        let create = || {
            let directory = tempfile::tempdir_in(self.0.join("processes"))?;
            File::create(directory.path().join("journal"))?;
            Ok(Journal(directory.keep()))
        };
        create().inspect_err(|_| directory::mark_incomplete(&self.0))
    }

    pub fn journals(&self) -> io::Result<Vec<Journal>> {
        fs::read_dir(self.0.join("processes"))?.map(|entry| Ok(Journal(entry?.path()))).collect()
    }
}

/// What one process leaves behind. It can be read at any moment.
pub(super) struct Journal(PathBuf);

impl Journal {
    pub fn add(&self, event: &Event) -> io::Result<()> {
        let line = serde_json::to_string(event)? + "\n";
        let journal = File::options().append(true).open(self.0.join("journal"));
        let added = journal.and_then(|mut journal| journal.write_all(line.as_bytes()));
        added.inspect_err(|_| directory::mark_incomplete(&self.0.join("../..")))
    }

    /// The events up to the first that is incomplete.
    pub fn events(&self) -> io::Result<Vec<Event>> {
        let bytes = fs::read(self.0.join("journal"))?;
        Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect())
    }

    /// Where the latest copy of some device memory is.
    pub fn copy(&self, number: usize) -> PathBuf {
        self.0.join(format!("copy-{number}"))
    }

    /// Where the code object is whose counters a copy holds.
    pub fn object(&self, number: usize) -> PathBuf {
        self.0.join(format!("object-{number}"))
    }

    /// Overwrites the count for an [`Event::NotCovered`] in place, so that it is right however the process ends.
    pub fn set_dispatches(&self, number: usize, count: u64) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(false).open(self.dispatches_file(number))?;
        file.write_all(&count.to_le_bytes())
    }

    pub fn dispatches(&self, number: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        File::open(self.dispatches_file(number))?.read_exact(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn dispatches_file(&self, number: usize) -> PathBuf {
        self.0.join(format!("dispatches-{number}"))
    }

    /// Replaces a copy in one step.
    pub fn keep(&self, number: usize, bytes: &[u8]) -> io::Result<()> {
        let draft = self.0.join("draft");
        fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, self.copy(number)))
    }
}
