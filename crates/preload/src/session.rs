//! The private directory that a supervisor shares with every process of its program.
//!
//! Files, unlike descriptors, reach a process through any number of scripts and launchers. Both sides are one
//! executable, and the directory ends with the run, so its formats need no version.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::ops::AddAssign;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wavetap_emu::{Stats, Tier};
use wavetap_findings::{Finding, Findings, Kind, Kinds, Selection, Severity, Summary};
use wavetap_isa::Target;
use wavetap_output::{NameError, OutputName};
use wavetap_runtime::Options;

/// Names the directory. Where it is not set, the hooks do nothing.
pub(crate) const VARIABLE: &str = "WAVETAP_SESSION";

/// What the virtual GPUs are like, and what to record of their work. A field that is `None` gets a default.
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
    /// How kernels are run.
    pub options: Options,
    /// The filters and suppressions for the checks.
    pub selection: Selection,
    /// The files that the run is to write.
    pub files: ResultFiles<OutputName>,
}

/// The files of `--stats`, `--findings` and `--sarif`. Each process expands a name for itself, and the results of all
/// processes for which it comes out the same are added up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultFiles<Name> {
    /// For the [`Counts`].
    pub stats: Option<Name>,
    /// For the findings as JSON lines.
    pub findings: Option<Name>,
    /// For the findings as SARIF.
    pub sarif: Option<Name>,
}

impl<Name> Default for ResultFiles<Name> {
    fn default() -> Self {
        Self { stats: None, findings: None, sarif: None }
    }
}

impl ResultFiles<OutputName> {
    /// The files of process `pid`, with this process's environment.
    pub(crate) fn expand(&self, pid: u32) -> Result<ResultFiles<OsString>, NameError> {
        let expand = |name: &Option<OutputName>| name.as_ref().map(|it| it.expand(pid).map(Into::into)).transpose();
        Ok(ResultFiles { stats: expand(&self.stats)?, findings: expand(&self.findings)?, sarif: expand(&self.sarif)? })
    }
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
    /// As in [`Stats`].
    by_tier: [u64; Tier::ALL.len()],
    fallbacks: u64,
}

impl Counts {
    pub(crate) fn of_dispatch(
        &Stats { waves, wave_instructions, lane_instructions, by_tier, fallbacks, .. }: &Stats,
    ) -> Self {
        Self { dispatches: 1, waves, wave_instructions, lane_instructions, by_tier, fallbacks }
    }

    /// The counts that the emulator keeps.
    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        (stats.waves, stats.wave_instructions, stats.lane_instructions) =
            (self.waves, self.wave_instructions, self.lane_instructions);
        (stats.by_tier, stats.fallbacks) = (self.by_tier, self.fallbacks);
        stats
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.dispatches += other.dispatches;
        self.waves += other.waves;
        self.wave_instructions += other.wave_instructions;
        self.lane_instructions += other.lane_instructions;
        self.by_tier.iter_mut().zip(other.by_tier).for_each(|(own, more)| *own += more);
        self.fallbacks += other.fallbacks;
    }
}

/// Why a run must not count as a success. The values are wavetap's exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Failure {
    /// The program cannot run as it was asked to.
    BadInput = 1,
    /// The program did something wrong on the GPU.
    Finding = 3,
    /// The program needs something that the virtual GPU lacks.
    Unsupported = 4,
}

impl Failure {
    /// How a finding makes its run fail. A timeout is the supervisor's to report.
    pub(crate) fn of(finding: &Finding) -> Option<Self> {
        match (finding.severity, finding.kind) {
            (Severity::Warning, _) | (_, Kind::Timeout) => None,
            (_, Kind::Unsupported) => Some(Self::Unsupported),
            _ => Some(Self::Finding),
        }
    }
}

/// What the supervisor tells the processes of its program.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunConfig {
    pub settings: Settings,
    /// When to stop the GPUs and say where their waves are.
    pub deadline: Option<SystemTime>,
    /// The runs that this one was started under. Each gets a [`Record`] of every process too.
    pub outer: Vec<OuterRun>,
}

/// A `wavetap run` whose program has started this run.
#[derive(Serialize, Deserialize)]
pub(crate) struct OuterRun {
    directory: OsString,
    pub files: ResultFiles<OutputName>,
}

impl OuterRun {
    pub(crate) fn session(&self) -> Session {
        Session(self.directory.clone().into())
    }
}

impl RunConfig {
    /// The time limit starts now. If this process is itself under a run, all that this outer run has asked for still
    /// holds, and its GPUs are the default.
    pub(crate) fn new(mut settings: Settings) -> Self {
        let deadline = settings.options.timeout.and_then(|timeout| SystemTime::now().checked_add(timeout));
        let current = Session::current().and_then(|session| Some((session.config().ok()?, session)));
        let Some((mut around, session)) = current else { return Self { settings, deadline, outer: Vec::new() } };
        let Settings { target, gpus, memory, lacks_pcie_atomics, options, selection, files } = around.settings;
        settings.target = settings.target.or(target);
        settings.gpus = settings.gpus.or(gpus);
        settings.memory = settings.memory.or(memory);
        settings.lacks_pcie_atomics |= lacks_pcie_atomics;
        if !settings.options.strict && settings.options.checks == Kinds::NONE {
            settings.selection = selection;
        }
        settings.options = settings.options.inside(options);
        around.outer.push(OuterRun { directory: session.0.into(), files });
        Self { settings, deadline: deadline.into_iter().chain(around.deadline).min(), outer: around.outer }
    }
}

/// What a process that has opened the GPU tells the supervisor. It is kept current, so it survives a crash.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub pid: u32,
    /// The ID of the process that its driver's threads belong to, which can be its own.
    pub driver: Option<u32>,
    pub files: ResultFiles<OsString>,
    pub counts: Counts,
    /// These are only kept if a file or the summary is to get them.
    pub findings: Findings,
    /// The faults that a debugger has caught and not yet passed on.
    pub caught: Findings,
    /// What the checks have covered, if there are any.
    pub summary: Option<Summary>,
    pub failure: Option<Failure>,
    /// Whether it has stopped its GPUs at the deadline, and said where their waves were.
    pub halted: bool,
}

impl Record {
    pub(crate) fn add(&mut self, finding: &Finding) {
        self.failure = self.failure.or(Failure::of(finding));
        if self.keeps_findings() {
            self.caught.remove(finding);
            self.findings.add(finding.clone());
        }
    }

    /// Like [`Record::add`], for a fault that will be added again if the debugger passes it on, and must count once.
    pub(crate) fn add_caught(&mut self, finding: &Finding) {
        self.failure = self.failure.or(Failure::of(finding));
        if self.keeps_findings() {
            self.caught.add(finding.clone());
        }
    }

    pub(crate) fn keeps_findings(&self) -> bool {
        self.files.findings.is_some() || self.files.sarif.is_some() || self.summary.is_some()
    }

    /// Overwrites the file in one call, which only `SIGKILL` can cut short. If the record has become
    /// shorter, the end of the old one stays behind it, and readers ignore that.
    pub(crate) fn save(&self, file: &File) -> io::Result<()> {
        file.write_all_at(&serde_json::to_vec(self)?, 0)
    }
}

/// A run's directory.
pub(crate) struct Session(PathBuf);

impl Session {
    pub(crate) fn create(directory: &Path, run: &RunConfig) -> io::Result<Self> {
        let session = Self(directory.to_owned());
        fs::create_dir(session.0.join("records"))?;
        fs::DirBuilder::new().mode(0o700).create(session.sockets())?;
        fs::write(session.0.join("config"), serde_json::to_vec(run)?)?;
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

    /// The directory of the sockets through which debuggers reach the drivers. Only this user can enter it.
    pub(crate) fn sockets(&self) -> PathBuf {
        self.0.join("debug")
    }

    /// Makes process `pid` choose this GPU when it opens one, because its debugger has already been told of it.
    pub(crate) fn promise_target(&self, pid: u32, target: Target) -> io::Result<()> {
        fs::write(self.promise(pid), target.to_string())
    }

    /// The promise is used up, since the process may `exec` another program that no debugger has been told about.
    pub(crate) fn take_promised_target(&self, pid: u32) -> Option<Target> {
        let target = fs::read_to_string(self.promise(pid)).ok()?.parse().ok();
        let _ = fs::remove_file(self.promise(pid));
        target
    }

    fn promise(&self, pid: u32) -> PathBuf {
        self.sockets().join(format!("{pid}.target"))
    }

    pub(crate) fn config(&self) -> io::Result<RunConfig> {
        Ok(serde_json::from_slice(&fs::read(self.0.join("config"))?)?)
    }

    /// Makes a file for [`Record::save`]. A process that calls `exec` can come to have several.
    pub(crate) fn add_record(&self, record: &Record) -> io::Result<File> {
        self.create_record(record).inspect_err(|_| wavetap_output::run_directory::mark_incomplete(&self.0))
    }

    fn create_record(&self, record: &Record) -> io::Result<File> {
        let file = tempfile::NamedTempFile::new_in(&self.0)?;
        record.save(file.as_file())?;
        let name = self.0.join("records").join(file.path().file_name().unwrap_or_default());
        Ok(file.persist(name)?)
    }

    pub(crate) fn records(&self) -> io::Result<Vec<Record>> {
        let read = |path: &Path| Ok(Record::deserialize(&mut serde_json::Deserializer::from_slice(&fs::read(path)?))?);
        // A read that overlaps the write of a process that still runs can be torn.
        let read_twice = |path: PathBuf| read(&path).or_else(|_: io::Error| read(&path));
        fs::read_dir(self.0.join("records"))?.map(|entry| read_twice(entry?.path())).collect()
    }
}
