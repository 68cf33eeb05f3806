//! The debugger's side: the hooks of a process that debugs another one on a virtual GPU.
//!
//! Under `wavetap run`, any debugger has them. `wavetap debug` turns its own on with [`Debugging`].

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use wavetap_kfd::{Config, DebuggerSide};

use crate::inside::{self, say};
use crate::session::{self, RunConfig, Session};
use crate::supervisor::{Error, Injection, VirtualGpu};

pub(crate) static SIDE: DebuggerSide = DebuggerSide::new(find);

/// How many [`Debugging`] values exist.
static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// While this lasts, amd-dbgapi in this process reaches virtual GPUs instead of the machine's.
///
/// The executable must export the hooks.
pub struct Debugging(Option<Injection>);

impl Debugging {
    /// Makes virtual GPUs for the programs that are given to [`Debugging::prepare`].
    pub fn start(gpu: VirtualGpu) -> Result<Self, Error> {
        let run = RunConfig::new(gpu.settings.clone());
        Ok(Self::new(Some(Injection::new(gpu.library, &run).map_err(Error::Session)?)))
    }

    /// For a process that runs already. `None` if it is not under a `wavetap run` with a virtual GPU.
    pub fn join(pid: u32) -> Result<Option<Self>, Error> {
        let Some(session) = session_of(pid) else { return Ok(None) };
        match session.config() {
            Ok(_) => Ok(Some(Self::new(None))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::Orphan(pid)),
            Err(error) => Err(Error::Session(error)),
        }
    }

    /// Whether this process is itself under a `wavetap run` with a virtual GPU. It then has the hooks already.
    pub fn is_inherited() -> bool {
        inside::is_active()
    }

    /// Gives `program` the GPUs of [`Debugging::start`]. Any number of programs can have them.
    pub fn prepare(&self, program: &mut Command) {
        self.0.as_ref().inspect(|injection| injection.apply(program));
    }

    fn new(injection: Option<Injection>) -> Self {
        GUARDS.fetch_add(1, Ordering::Relaxed);
        Self(injection)
    }
}

impl Drop for Debugging {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Whether this process debugs virtual GPUs without being under `wavetap run`.
pub(crate) fn is_active() -> bool {
    GUARDS.load(Ordering::Relaxed) > 0
}

/// The session that another process was started in.
fn session_of(pid: u32) -> Option<Session> {
    let environment = wavetap_object::Process::new(pid).environment();
    let value = environment.iter().find_map(|it| it.strip_prefix(session::VARIABLE.as_bytes())?.strip_prefix(b"="))?;
    Some(Session::at(OsStr::from_bytes(value).into()))
}

fn find(pid: u32) -> Option<(PathBuf, Config)> {
    // A program can overwrite its environment, as some do to change their title.
    let session = session_of(pid).or_else(Session::current)?;
    let found = inside::predict_gpus(&session, pid).map(|config| (session.sockets(), config));
    found.inspect_err(|error| say(format_args!("cannot reach the virtual GPU of process {pid}: {error}"))).ok()
}
