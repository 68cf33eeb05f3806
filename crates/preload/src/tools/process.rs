//! The state of the tools in one process, from the runtime's start to its shutdown.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::completion::Completion;
use super::exchange::{Event, Exchange, Instrumentation, Journal, Orders, VARIABLE};
use super::hsa::Api;
use super::keeper::Watched;
use super::loading::Loader;
use super::queues::Queues;
use super::trace::Trace;
use crate::OutputName;
pub(super) use crate::images::lock;
use crate::inside::say;

/// Anything that goes wrong inside the program ends as a message, so it needs no type.
pub(super) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) struct Process {
    pub pid: u32,
    /// The entries that the hooks hide.
    pub runtime: Api,
    pub orders: Instrumentation,
    pub exchange: Exchange,
    pub journal: Journal,
    working_directory: PathBuf,
    /// Whoever needs several of the locks takes them in this order.
    pub loader: Mutex<Loader>,
    pub watched: Mutex<Watched>,
    pub trace: Mutex<Option<Trace>>,
    pub queues: Queues,
    pub completion: Completion,
}

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

impl Process {
    /// The process for which the hooks were last installed. In a forked child, that is the parent.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or was leaked.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
    }

    /// The process, unless this is its forked child, which has neither its threads nor its GPU memory.
    pub fn own() -> Option<&'static Self> {
        Self::current().filter(|process| process.pid == crate::inside::program_id())
    }

    /// `None` outside `wavetap run`, or if the tools cannot start.
    pub fn start(runtime: Option<Api>) -> Option<&'static Self> {
        let exchange = Exchange(std::env::var_os(VARIABLE)?.into());
        if own_library().is_some_and(|library| exchange.is_for_another(&library)) {
            return None;
        }
        let opened = exchange.orders().and_then(|orders| Ok((orders, exchange.add_journal()?)));
        let (Orders { instrumentation: orders, working_directory }, journal) =
            opened.inspect_err(|error| say(format_args!("cannot start the tools: {error}"))).ok()?;
        let pid = std::process::id();
        let unknown = "this version of the ROCm runtime has an interface for tools that wavetap does not know";
        let runtime = announce(&journal, &orders, pid).and_then(|()| Ok(runtime.ok_or(unknown)?));
        let runtime = runtime.inspect_err(|error| fail(&journal, error.as_ref())).ok()?;

        let process: &Self = Box::leak(Box::new(Self {
            pid,
            runtime,
            orders,
            exchange,
            journal,
            working_directory: working_directory.into(),
            loader: Mutex::default(),
            watched: Mutex::default(),
            trace: Mutex::default(),
            queues: Queues::default(),
            completion: Completion::default(),
        }));
        CURRENT.store(ptr::from_ref(process).cast_mut(), Ordering::Release);
        Some(process)
    }

    /// Tells the user and the collector of an error. The program goes on, and the run fails at its end.
    pub fn check<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| fail(&self.journal, error.as_ref())).ok()
    }

    pub fn path(&self, name: &OutputName) -> Result<PathBuf> {
        Ok(self.working_directory.join(name.expand(self.pid)?))
    }

    pub fn open(&self, name: &OutputName) -> Result<Stream> {
        let path = self.path(name)?;
        // Opening standard output anew would give it a position of its own, and the program would write over it.
        let is_printed = name.fixed().is_some_and(|path| path == Path::new("-") || path == Path::new("/dev/stdout"));
        let printed = || io::stdout().as_fd().try_clone_to_owned().map(File::from);
        match if is_printed { printed() } else { self.exchange.append_to(&path) } {
            Ok(file) => Ok(Stream { file: Some(file), path: if is_printed { "standard output".into() } else { path } }),
            Err(error) => Err(cannot_write(&path, error)),
        }
    }

    /// Appends while no other process does, since a pipe takes a long write in pieces.
    pub fn append_alone(&self, stream: &mut Stream, bytes: &[u8]) -> Result<()> {
        // With the exchange gone, the run has ended and only the order is lost.
        let _alone = self.exchange.lock("writing");
        stream.append(bytes)
    }
}

/// Begins the journal with the names of this process's outputs. It needs that line even if they are wrong.
fn announce(journal: &Journal, orders: &Instrumentation, pid: u32) -> Result<()> {
    let expand = |name: &OutputName| Ok(name.expand(pid)?.into_os_string());
    let outputs: Result<Vec<_>> = orders.outputs.iter().map(expand).collect();
    match outputs.and_then(|outputs| Ok((orders.report.as_ref().map(expand).transpose()?, outputs))) {
        Ok((report, outputs)) => Ok(journal.add(&Event::Started { pid, report, outputs })?),
        Err(error) => {
            journal.add(&Event::Started { pid, report: None, outputs: Vec::new() })?;
            Err(error)
        }
    }
}

/// The file that this code was loaded from.
fn own_library() -> Option<PathBuf> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: a successful call fills in `found`, whose name lasts as long as the library.
    let name = unsafe {
        let is_found = libc::dladdr((&raw const CURRENT).cast(), found.as_mut_ptr()) != 0;
        is_found.then(|| CStr::from_ptr(found.assume_init().dli_fname))
    };
    Some(OsStr::from_bytes(name?.to_bytes()).into())
}

/// An output that other processes may append to as well.
pub(super) struct Stream {
    /// `None` after an error, which is thus reported once.
    file: Option<File>,
    path: PathBuf,
}

impl Stream {
    /// Appends in one piece, with no buffer that a crash could lose.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.as_mut().map_or(Ok(()), |file| file.write_all(bytes));
        written.inspect_err(|_| self.file = None).map_err(|error| cannot_write(&self.path, error))
    }
}

pub(super) fn cannot_write(path: &Path, error: io::Error) -> Box<dyn std::error::Error + Send + Sync> {
    format!("cannot write {}: {error}", path.display()).into()
}

fn fail(journal: &Journal, error: &(dyn std::error::Error + 'static)) {
    let causes = || std::iter::successors(Some(error), |error| error.source());
    let message = causes().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    // A mistake in the options comes back with every code object.
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&SAID).insert(message.clone()) {
        say(wavetap_object::text::escape(&message));
    }
    let is_unsupported = causes().any(|cause| cause.downcast_ref().is_some_and(wavetap_tools::Error::is_unsupported));
    // With the journal gone, so is the collector.
    _ = journal.add(&Event::Failed { is_unsupported });
}
