//! The state of the tools in one process, from the runtime's start to its shutdown.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::SystemTime;

use super::completion::Completion;
use super::exchange::{Event, Exchange, Instrumentation, Journal, Orders, VARIABLE};
use super::hsa::Api;
use super::keeper::Watched;
use super::loading::Loader;
use super::queues::Queues;
use super::streams::own_inputs;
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
        let (Orders { instrumentation: mut orders, working_directory }, journal) =
            opened.inspect_err(|error| say(format_args!("cannot start the tools: {error}"))).ok()?;
        let pid = std::process::id();
        let unknown = "this version of the ROCm runtime has an interface for tools that wavetap does not know";
        let runtime = announce(&journal, &mut orders, pid).and_then(|()| Ok(runtime.ok_or(unknown)?));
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
        if let Some(deadline) = process.orders.deadline {
            wavetap_output::stop_waiting_when(move || SystemTime::now() >= deadline);
        }
        process.orders.streams().for_each(|name| _ = process.check(process.clear(name)));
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
        let stream = match self.shared_descriptor(name) {
            Some(descriptor) => descriptor.open(&name.expand(self.pid)?)?,
            None => self.exchange.open_stream(&self.path(name)?, &self.orders.inputs)?,
        };
        Ok(Stream(Some(stream)))
    }

    fn clear(&self, name: &OutputName) -> Result<()> {
        if self.shared_descriptor(name).is_none() {
            self.exchange.clear_stream(&self.path(name)?, &self.orders.inputs)?;
        }
        Ok(())
    }

    fn shared_descriptor(&self, name: &OutputName) -> Option<&wavetap_output::SharedDescriptor> {
        self.orders.descriptors.iter().find(|(shared, _)| shared == name).map(|(_, descriptor)| descriptor)
    }

    /// Appends while no other process does, since a pipe takes a long write in pieces.
    pub fn append_alone(&self, stream: &mut Stream, bytes: &[u8]) -> Result<()> {
        // With the exchange gone, the run has ended and only the order is lost.
        let _alone = self.exchange.lock("writing");
        stream.append(bytes)
    }
}

/// Begins the journal with the names of this process's outputs. It needs that line even if they are wrong.
/// Then adds the process's own files to those that no output may replace.
fn announce(journal: &Journal, orders: &mut Instrumentation, pid: u32) -> Result<()> {
    let expand = |name: &OutputName| Ok(name.expand(pid)?.into_os_string());
    let outputs: Result<Vec<_>> = orders.outputs.iter().map(expand).collect();
    match outputs.and_then(|outputs| Ok((orders.report.as_ref().map(expand).transpose()?, outputs))) {
        Ok((report, outputs)) => journal.add(&Event::Started { pid, report, outputs })?,
        Err(error) => {
            journal.add(&Event::Started { pid, report: None, outputs: Vec::new() })?;
            return Err(error);
        }
    }
    let inputs = own_inputs();
    orders.inputs.merge(&inputs);
    Ok(journal.add(&Event::Uses(inputs))?)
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

/// An output that other processes may append to as well. It is `None` after an error, which is thus reported once.
pub(super) struct Stream(Option<wavetap_output::Stream>);

impl Stream {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.0.as_mut().map_or(Ok(()), |stream| stream.append(bytes));
        Ok(written.inspect_err(|_| self.0 = None)?)
    }
}

pub(super) fn cannot_write(path: &Path, error: io::Error) -> Box<dyn std::error::Error + Send + Sync> {
    wavetap_output::Error::writing(path, error).into()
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
    // If the journal cannot take this, it has other means to tell the collector.
    _ = journal.add(&Event::Failed { is_unsupported });
}
