//! What one process leaves for the command: a list of events, and the files that they refer to.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wavetap_output::{Inputs, run_directory};
use wavetap_tools::report::NotCovered;
use wavetap_tools::{Matches, Report};

/// A line of a journal. File names are `OsString`s, since serde refuses to write a `PathBuf` that is not UTF-8.
#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    /// Always the first. It has the names of the report and of the other outputs, as this process expands them.
    Started { pid: u32, report: Option<OsString>, outputs: Vec<OsString> },
    /// The files that the process was started with.
    Uses(Inputs),
    /// An object had chosen kernels. `coverage` names those that could not be rewritten.
    Chosen { matches: Vec<Matches>, coverage: Report },
    /// The tools that an object was instrumented for, and the kernels that they miss.
    Coverage(Report),
    /// Each kernel that runs without being covered will have an event [`Self::NotCovered`].
    CountsDispatches,
    /// A kernel that is not covered has been dispatched. [`Journal::dispatches`] with this number says how often.
    NotCovered { kernel: NotCovered, number: usize },
    /// The snapshot with this number holds the counters of the code object with this number.
    Counters { snapshot: usize, object: usize },
    /// The snapshot with this number holds the output with this index, as this GPU has it.
    Output { snapshot: usize, gpu: usize, output: usize },
    /// A variable that was asked for exists.
    Found { symbol: String, is_managed: bool },
    /// HIP has told the GPU where the `__managed__` variable with this name is.
    Located { symbol: String },
    /// The run must fail. `is_printed` says whether the message has reached the command's standard error.
    Failed { message: String, is_unsupported: bool, is_printed: bool },
    /// A remark for the command to print, since the process has another standard error.
    Note(String),
    /// So many kernels faulted or were still running at the end, so the snapshots may lack what they wrote.
    Unfinished { kernels: u64 },
    /// The snapshots are final, and the trace is complete.
    Finished,
}

/// The folder of one process. It is consistent at every moment, since the process may be killed at any moment.
pub(crate) struct Journal(PathBuf);

impl Journal {
    pub(super) fn create_in(parent: &Path) -> io::Result<Self> {
        let directory = tempfile::tempdir_in(parent)?;
        File::create(directory.path().join("journal"))?;
        Ok(Self(directory.keep()))
    }

    pub(super) fn at(directory: PathBuf) -> Self {
        Self(directory)
    }

    pub fn add(&self, event: &Event) -> io::Result<()> {
        let line = serde_json::to_string(event)? + "\n";
        let journal = File::options().append(true).open(self.0.join("journal"));
        let added = journal.and_then(|mut journal| journal.write_all(line.as_bytes()));
        added.inspect_err(|_| run_directory::mark_incomplete(&self.0.join("../..")))
    }

    /// The events up to the first that is incomplete.
    pub fn events(&self) -> io::Result<Vec<Event>> {
        let bytes = fs::read(self.0.join("journal"))?;
        Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect())
    }

    /// The file with the latest snapshot of some device memory.
    pub fn snapshot(&self, number: usize) -> PathBuf {
        self.0.join(format!("snapshot-{number}"))
    }

    /// Replaces a snapshot in one step.
    pub fn save_snapshot(&self, number: usize, bytes: &[u8]) -> io::Result<()> {
        let draft = self.0.join("draft");
        fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, self.snapshot(number)))
    }

    /// The file with a code object that has counters.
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
}
