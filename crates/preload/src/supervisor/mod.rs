//! The supervisor: the `wavetap run` process, which starts the program, waits for it and collects its results.

mod descendants;
mod signals;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, io, thread};

pub use signals::end_like;
use wavetap_findings::{Findings, Summary};

use crate::session::{self, Counts, Failure, RunConfig, Session, Settings};

/// How long the processes get, after the deadline, to say where their waves were.
const GRACE: Duration = Duration::from_secs(5);

/// What to give a program instead of the machine's GPUs.
#[derive(Clone, Copy, Debug)]
pub struct VirtualGpu<'a> {
    /// The library that exports the hooks.
    pub library: &'a Path,
    /// What the GPUs are like.
    pub settings: &'a Settings,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By itself, or by a signal.
    Status(ExitStatus),
    /// Its time ran out, and all its processes were killed.
    TimedOut,
}

/// What came of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOutcome {
    /// The ID of the first process.
    pub pid: u32,
    /// How that process ended.
    pub ending: Ending,
    /// A process that must not count as a success, and why. It has printed the details.
    pub failure: Option<(u32, Failure)>,
    /// The counts for each file that the name of `--stats` came to.
    pub stats: BTreeMap<PathBuf, Counts>,
    /// The findings for each file that the name of `--findings` came to.
    pub findings: BTreeMap<PathBuf, Findings>,
    /// The same for `--sarif`.
    pub sarif: BTreeMap<PathBuf, Findings>,
    /// What `wavetap check` has found in all processes, and what it has covered.
    pub checked: (Findings, Summary),
    /// Whether a process could not leave its record in the temporary directory.
    pub is_incomplete: bool,
}

/// Why a program could not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program did not start.
    #[error("cannot run {}{}", program.display(), path_advice(program, source))]
    Start {
        /// Its name.
        program: OsString,
        /// The cause.
        source: io::Error,
    },
    /// The directory that the program's processes share failed.
    #[error("cannot use a temporary directory in {}", wavetap_output::temporary_root().display())]
    Session(#[source] io::Error),
    /// This process has outlived the `wavetap run` that gave it its GPU.
    #[error("the `wavetap run` that started process {0} has ended, and with it the way to its virtual GPU")]
    Orphan(u32),
    /// The program was lost.
    #[error("cannot wait for the program")]
    Wait(#[source] io::Error),
}

/// As in a shell, a bare name is only looked for in `PATH`.
fn path_advice(program: &OsStr, error: &io::Error) -> String {
    let is_here =
        error.kind() == io::ErrorKind::NotFound && !program.as_bytes().contains(&b'/') && Path::new(program).is_file();
    if is_here { format!(" (write ./{} for the file in this directory)", program.display()) } else { String::new() }
}

/// Whether the kernel's own driver has a GPU that this user may open.
pub fn has_real_gpu() -> bool {
    let is_gpu = |node: fs::DirEntry| fs::read_to_string(node.path().join("gpu_id")).is_ok_and(|id| id.trim() != "0");
    File::options().read(true).write(true).open("/dev/kfd").is_ok()
        && fs::read_dir("/sys/class/kfd/kfd/topology/nodes").is_ok_and(|nodes| nodes.flatten().any(is_gpu))
}

/// Runs `program` to its end, on a virtual GPU if one is given.
///
/// This is for a process that does nothing else: from now on, the signals that it gets go to the program.
pub fn supervise(
    mut program: Command,
    gpu: Option<VirtualGpu>,
    timeout: Option<Duration>,
) -> Result<RunOutcome, Error> {
    let mut injection = None;
    if let Some(VirtualGpu { library, settings }) = gpu {
        let run = RunConfig::new(settings.clone());
        injection.insert(Injection::new(library, &run).map_err(Error::Session)?).apply(&mut program);
    }
    let session = injection.as_ref().map(|injection| &injection.session);
    // A driver's process outlives its program by a moment. Where nothing else reaps orphans, it would stay a zombie,
    // and its CPU time would be nobody's.
    if timeout.is_some() || session.is_some() {
        descendants::adopt_orphans();
    }
    let child = signals::spawn(&mut program)
        .map_err(|source| Error::Start { program: program.get_program().into(), source })?;
    let pid = child.id();
    let ending = wait(child, timeout, session).map_err(Error::Wait)?;

    let is_incomplete =
        session.is_some_and(|session| wavetap_output::run_directory::is_incomplete(session.directory()));
    let (stats, findings, sarif, checked) = Default::default();
    let mut outcome = RunOutcome { pid, ending, failure: None, stats, findings, sarif, checked, is_incomplete };
    // A record that cannot be read must not cost the program's status.
    let records = session.map_or(Ok(Vec::new()), Session::records);
    outcome.is_incomplete |= records.is_err();
    let mut records = records.unwrap_or_default();
    // The directory lists them in no order, and this one is nearly that in which the processes started.
    records.sort_by_key(|record| record.pid);
    for record in records {
        record.driver.into_iter().filter(|&driver| driver != record.pid).for_each(descendants::reap_if_adopted);
        outcome.failure = outcome.failure.or(record.failure.map(|failure| (record.pid, failure)));
        if let Some(summary) = &record.summary {
            outcome.checked.0.extend(record.findings.iter().chain(record.caught.iter()).cloned());
            outcome.checked.1 += summary;
        }
        if let Some(file) = record.files.stats {
            *outcome.stats.entry(file.into()).or_default() += record.counts;
        }
        for (file, by_file) in
            [(record.files.findings, &mut outcome.findings), (record.files.sarif, &mut outcome.sarif)]
        {
            if let Some(file) = file {
                by_file
                    .entry(file.into())
                    .or_default()
                    .extend(record.findings.iter().chain(record.caught.iter()).cloned());
            }
        }
    }
    Ok(outcome)
}

/// A session's directory, and the library that is preloaded to lead processes to it. Dropping this ends the session.
pub(crate) struct Injection {
    session: Session,
    library: PathBuf,
    _directory: tempfile::TempDir,
}

impl Injection {
    pub(crate) fn new(library: &Path, run: &RunConfig) -> io::Result<Self> {
        let directory = wavetap_output::run_directory::create()?;
        let session = Session::create(directory.path(), run)?;
        let mut library = library.to_owned();
        // The loader splits `LD_PRELOAD` at these, and knows no way to quote them.
        if library.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
            let link = directory.path().join("wavetap");
            std::os::unix::fs::symlink(&library, &link)?;
            library = link;
        }
        Ok(Self { session, library, _directory: directory })
    }

    pub(crate) fn apply(&self, program: &mut Command) {
        program.env(session::VARIABLE, self.session.directory());
        extend(program, "LD_PRELOAD", self.library.as_os_str());
        // AddressSanitizer refuses to start unless it is the first library, to be sure of its hooks. Ours pass calls on.
        extend(program, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    }
}

/// Appends `item` to an environment variable whose items are separated by colons.
fn extend(program: &mut Command, variable: &str, item: &OsStr) {
    let before = env::var_os(variable).filter(|value| !value.is_empty());
    program.env(variable, before.map_or(item.into(), |before| [&*before, item].join(OsStr::new(":"))));
}

fn wait(child: Child, timeout: Option<Duration>, session: Option<&Session>) -> io::Result<Ending> {
    let Some(timeout) = timeout else { return descendants::reap_until(child.id()).map(Ending::Status) };
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(descendants::reap_until(child.id())));
    if let Ok(status) = ended.recv_timeout(timeout) {
        return status.map(Ending::Status);
    }
    let start = Instant::now();
    let is_busy = |record: &session::Record| !record.halted && descendants::is_running(record.pid);
    // A record that cannot be read is being written just now.
    let has_busy_process = |session: &Session| session.records().map_or(true, |all| all.iter().any(is_busy));
    while start.elapsed() < GRACE && session.is_some_and(has_busy_process) {
        thread::sleep(Duration::from_millis(5));
    }
    descendants::kill_all(GRACE);
    Ok(Ending::TimedOut)
}
