//! The private directory that a supervisor shares with every process of its program.
//!
//! Files, unlike descriptors, reach a process through any number of scripts and launchers. Both sides are one
//! executable, and the directory ends with the run, so its formats need no version.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::ops::AddAssign;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wavetap_emu::Stats;
use wavetap_isa::Target;

use crate::output_name::OutputName;

/// Names the directory. Where it is not set, the hooks do nothing.
pub(crate) const VARIABLE: &str = "WAVETAP_SESSION";

/// What the virtual GPUs are like. What is `None` gets a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// The chip. By default, each process gets one that it has code for.
    #[serde(with = "target_as_text")]
    pub target: Option<Target>,
    /// How many GPUs there are.
    pub gpus: Option<u32>,
    /// Each GPU's memory, in bytes.
    pub memory: Option<u64>,
    /// Whether to tell the runtime that the GPUs' links to the host carry no atomics.
    pub lacks_pcie_atomics: bool,
    /// Whether to fail on code that only works because the emulator is forgiving.
    pub strict: bool,
    /// Host threads for each dispatch.
    pub threads: Option<NonZeroUsize>,
    /// Asks for [`Counts`], added up over the processes for which this name comes out the same.
    pub stats: Option<OutputName>,
}

mod target_as_text {
    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Serialize, Target};

    pub fn serialize<S: Serializer>(target: &Option<Target>, serializer: S) -> Result<S::Ok, S::Error> {
        target.map(|target| target.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Target>, D::Error> {
        Option::<String>::deserialize(deserializer)?.map(|text| text.parse().map_err(Error::custom)).transpose()
    }
}

/// What the emulator has executed, the runtime's own kernels included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Kernels that started.
    pub dispatches: u64,
    /// Waves that started.
    pub waves: u64,
    /// Instructions, once for each wave that executed them.
    pub wave_instructions: u64,
    /// The sum of the EXEC bits that were set before each instruction.
    pub lane_instructions: u64,
}

impl Counts {
    /// The counts that the emulator keeps.
    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        (stats.waves, stats.wave_instructions, stats.lane_instructions) =
            (self.waves, self.wave_instructions, self.lane_instructions);
        stats
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.dispatches += other.dispatches;
        self.waves += other.waves;
        self.wave_instructions += other.wave_instructions;
        self.lane_instructions += other.lane_instructions;
    }
}

/// Why a run must not count as a success. The values are wavetap's exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Verdict {
    /// The program cannot run as it was asked to.
    BadInput = 1,
    /// The program did something wrong on the GPU.
    Finding = 3,
    /// The program needs something that the virtual GPU lacks.
    Unsupported = 4,
}

/// What the supervisor tells the processes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub settings: Settings,
    /// When to stop the GPUs and say where their waves are.
    pub deadline: Option<SystemTime>,
    /// The runs that this one was started under. Each gets a [`Record`] of every process too.
    pub outer: Vec<OuterRun>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OuterRun {
    directory: OsString,
    /// Its [`Settings::stats`].
    pub stats: Option<OutputName>,
}

impl OuterRun {
    pub(crate) fn session(&self) -> Session {
        Session(self.directory.clone().into())
    }
}

impl Orders {
    /// If this process is itself under a run, the orders keep what that has asked for, and its GPUs are the default.
    pub(crate) fn new(mut settings: Settings, deadline: Option<SystemTime>) -> Self {
        let current = Session::current().and_then(|session| Some((session.orders().ok()?, session)));
        let Some((mut around, session)) = current else { return Self { settings, deadline, outer: Vec::new() } };
        let Settings { target, gpus, memory, lacks_pcie_atomics, strict, threads, stats } = around.settings;
        settings.target = settings.target.or(target);
        settings.gpus = settings.gpus.or(gpus);
        settings.memory = settings.memory.or(memory);
        settings.threads = settings.threads.or(threads);
        settings.lacks_pcie_atomics |= lacks_pcie_atomics;
        settings.strict |= strict;
        around.outer.push(OuterRun { directory: session.0.into(), stats });
        Self { settings, deadline: deadline.into_iter().chain(around.deadline).min(), outer: around.outer }
    }
}

/// What a process that has opened the GPU tells the supervisor. It is kept current, so it survives a crash.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub pid: u32,
    /// The process of its driver's threads, which can be itself.
    pub driver: Option<u32>,
    pub stats_file: Option<OsString>,
    pub counts: Counts,
    pub verdict: Option<Verdict>,
    /// Whether it has acted on the deadline.
    pub halted: bool,
}

impl Record {
    /// Overwrites the file in one call. No field ever shrinks by more than the padding.
    pub(crate) fn save(&self, file: &File) -> io::Result<()> {
        file.write_all_at((serde_json::to_string(self)? + "    ").as_bytes(), 0)
    }
}

pub(crate) struct Session(PathBuf);

impl Session {
    pub(crate) fn create(directory: &Path, orders: &Orders) -> io::Result<Self> {
        let session = Self(directory.to_owned());
        fs::create_dir(session.0.join("records"))?;
        fs::DirBuilder::new().mode(0o700).create(session.sockets())?;
        fs::write(session.0.join("orders"), serde_json::to_vec(orders)?)?;
        Ok(session)
    }

    /// The session that this process runs in.
    pub(crate) fn current() -> Option<Self> {
        std::env::var_os(VARIABLE).map(|directory| Self(directory.into()))
    }

    pub(crate) fn at(directory: PathBuf) -> Self {
        Self(directory)
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.0
    }

    /// Where debuggers and drivers meet. Only this user can enter it.
    pub(crate) fn sockets(&self) -> PathBuf {
        self.0.join("debug")
    }

    /// Holds process `pid` to the GPU that its debugger has been told of.
    pub(crate) fn promise_target(&self, pid: u32, target: Target) -> io::Result<()> {
        fs::write(self.promise(pid), target.to_string())
    }

    /// The promise holds for one program: the process may go on to another without its debugger.
    pub(crate) fn take_promised_target(&self, pid: u32) -> Option<Target> {
        let target = fs::read_to_string(self.promise(pid)).ok()?.parse().ok();
        let _ = fs::remove_file(self.promise(pid));
        target
    }

    fn promise(&self, pid: u32) -> PathBuf {
        self.sockets().join(format!("{pid}.target"))
    }

    pub(crate) fn orders(&self) -> io::Result<Orders> {
        Ok(serde_json::from_slice(&fs::read(self.0.join("orders"))?)?)
    }

    /// Makes a file for [`Record::save`]. A process that calls `exec` can come to have several.
    pub(crate) fn add_record(&self, record: &Record) -> io::Result<File> {
        self.create_record(record).inspect_err(|_| crate::directory::mark_incomplete(&self.0))
    }

    fn create_record(&self, record: &Record) -> io::Result<File> {
        let file = tempfile::NamedTempFile::new_in(&self.0)?;
        record.save(file.as_file())?;
        let name = self.0.join("records").join(file.path().file_name().unwrap_or_default());
        Ok(file.persist(name)?)
    }

    pub(crate) fn records(&self) -> io::Result<Vec<Record>> {
        let read = |path: &Path| Ok(serde_json::from_slice(&fs::read(path)?)?);
        // A read that overlaps the write of a process that still runs can be torn.
        let read_twice = |path: PathBuf| read(&path).or_else(|_: io::Error| read(&path));
        fs::read_dir(self.0.join("records"))?.map(|entry| read_twice(entry?.path())).collect()
    }
}
