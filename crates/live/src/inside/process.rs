//! The state of the tools in one process, from the runtime's start to its shutdown.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::SystemTime;
use std::{fs, io, ptr};

use wavetap_output::{Inputs, OutputName, SharedDescriptor};

use super::completion::OpenQueues;
use super::dispatches::Dispatches;
use super::loading::Loader;
use super::managed::ManagedVariables;
use super::queues::CountedQueues;
use super::snapshots::WatchList;
use super::trace::Trace;
use super::{Embedding, lock, say};
use crate::protocol::{Event, Instrumentation, Journal, SharedDirectory, standard_error};
use crate::rocr::{Api, TableError};

/// Anything that goes wrong inside the program ends as a message, so errors need no type of their own.
pub(super) type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) struct ProcessState {
    pub pid: u32,
    pub embedding: Embedding,
    /// The table entries that the tools' hooks have replaced.
    pub runtime: Api,
    pub options: Instrumentation,
    pub directory: SharedDirectory,
    pub journal: Journal,
    /// A thread that needs several of these locks takes them in this order.
    pub loader: Mutex<Loader>,
    pub managed: Mutex<ManagedVariables>,
    pub watched: Mutex<WatchList>,
    pub trace: Mutex<Option<Trace>>,
    pub dispatches: Dispatches,
    pub queues: OpenQueues,
    pub counted_queues: CountedQueues,
    /// The GPU's cooperative queue behind each intercept queue of that kind.
    pub cooperative_queues: Mutex<HashMap<usize, usize>>,
}

static CURRENT: AtomicPtr<ProcessState> = AtomicPtr::new(ptr::null_mut());

impl ProcessState {
    /// The state for which the hooks were last installed. In a forked child, that is the parent's.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or was leaked.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
    }

    /// Like [`Self::current`], but `None` in a forked child, which has neither its parent's threads nor its GPU memory.
    pub fn own() -> Option<&'static Self> {
        Self::current().filter(|process| process.pid == (process.embedding.program_id)())
    }

    /// `None` outside `wavetap run`, or if the tools cannot start.
    pub fn start(runtime: std::result::Result<Api, TableError>, embedding: Embedding) -> Option<&'static Self> {
        Self::start_in(SharedDirectory::of_this_process()?, runtime, embedding)
    }

    /// Like [`Self::start`], for the run that has this directory.
    pub fn start_in(
        directory: SharedDirectory,
        runtime: std::result::Result<Api, TableError>,
        embedding: Embedding,
    ) -> Option<&'static Self> {
        if own_library().is_some_and(|library| directory.is_for_another(&library)) {
            return None;
        }
        let opened = directory.instrumentation().and_then(|options| Ok((options, directory.add_journal()?)));
        let (mut options, journal) =
            opened.inspect_err(|error| say(format_args!("cannot start the tools: {error}"))).ok()?;
        if let (Err(error), false) = (&runtime, options.is_requested) {
            say(format_args!("{error}; code that was instrumented beforehand will get no report"));
            return None;
        }
        let pid = std::process::id();
        let runtime = begin_journal(&journal, &mut options, pid).and_then(|()| Ok(runtime?));
        let runtime = runtime.inspect_err(|error| fail(&directory, &journal, &options, error.as_ref())).ok()?;

        let process: &Self = Box::leak(Box::new(Self {
            pid,
            embedding,
            runtime,
            options,
            directory,
            journal,
            loader: Mutex::default(),
            managed: Mutex::default(),
            watched: Mutex::default(),
            trace: Mutex::default(),
            dispatches: Dispatches::default(),
            queues: OpenQueues::default(),
            counted_queues: CountedQueues::default(),
            cooperative_queues: Mutex::default(),
        }));
        CURRENT.store(ptr::from_ref(process).cast_mut(), Ordering::Release);
        if let Some(deadline) = process.options.deadline {
            wavetap_output::stop_waiting_when(move || SystemTime::now() >= deadline);
        }
        process.options.streams().for_each(|name| _ = process.check(process.clear(name)));
        Some(process)
    }

    /// Reports an error, if `result` is one. The program goes on, and the run fails at its end.
    pub fn check<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| fail(&self.directory, &self.journal, &self.options, error.as_ref())).ok()
    }

    /// Reports an error as [`Self::check`] does.
    pub fn fail(&self, message: impl Into<String>) {
        self.check::<()>(Err(message.into().into()));
    }

    /// Tells the user once of something that does not make the run fail. It is printed when an error would be.
    pub fn warn(&self, message: String) {
        if !is_new(&message) {
            return;
        }
        let message = format!("warning: {message}");
        if shares_standard_error(&self.options) {
            if self.directory.is_first_to_print(&message) {
                say(message);
            }
        } else if self.journal.add(&Event::Note(message.clone())).is_err() {
            say(message);
        }
    }

    pub fn path(&self, name: &OutputName) -> Result<PathBuf> {
        Ok(Path::new(&self.options.working_directory).join(name.expand(self.pid)?))
    }

    pub fn open(&self, name: &OutputName) -> Result<Stream> {
        let stream = match self.shared_descriptor(name) {
            Some(descriptor) => descriptor.open(&name.expand(self.pid)?)?,
            None => self.directory.open_stream(&self.path(name)?, &self.options.inputs)?,
        };
        Ok(Stream(Some(stream)))
    }

    fn clear(&self, name: &OutputName) -> Result<()> {
        if self.shared_descriptor(name).is_none() {
            self.directory.clear_stream(&self.path(name)?, &self.options.inputs)?;
        }
        Ok(())
    }

    fn shared_descriptor(&self, name: &OutputName) -> Option<&SharedDescriptor> {
        self.options.descriptors.iter().find(|(shared, _)| shared == name).map(|(_, descriptor)| descriptor)
    }

    /// Appends while no other process does, since a pipe takes a long write in pieces that could interleave.
    pub fn append_exclusively(&self, stream: &mut Stream, bytes: &[u8]) -> Result<()> {
        // Locking fails if the directory is gone. The run has then ended, and the bytes are still worth writing.
        let _lock = self.directory.lock("writing");
        stream.append(bytes)
    }
}

/// Writes the journal's first line, with the names of this process's outputs. The collector needs that line even if
/// the names cannot be expanded. Then adds the process's own files to those that no output may replace.
fn begin_journal(journal: &Journal, options: &mut Instrumentation, pid: u32) -> Result<()> {
    let expand = |name: &OutputName| Ok(name.expand(pid)?.into_os_string());
    let outputs: Result<Vec<_>> = options.outputs.iter().map(expand).collect();
    match outputs.and_then(|outputs| Ok((options.report.as_ref().map(expand).transpose()?, outputs))) {
        Ok((report, outputs)) => journal.add(&Event::Started { pid, report, outputs })?,
        Err(error) => {
            journal.add(&Event::Started { pid, report: None, outputs: Vec::new() })?;
            return Err(error);
        }
    }
    let inputs = own_inputs();
    options.inputs.merge(&inputs);
    Ok(journal.add(&Event::Uses(inputs))?)
}

/// The files of this process: its executable, its libraries and those among its arguments. If a script has started it,
/// the command line of `run` names none of them.
fn own_inputs() -> Inputs {
    let mut inputs = Inputs::default();
    let maps = fs::read("/proc/thread-self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mut mapped: Vec<_> = maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).collect();
    mapped.dedup();
    inputs.add(mapped);
    inputs.add(["/proc/thread-self/exe"]);
    inputs.add_command(std::env::args_os());
    inputs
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

/// An output that other processes may append to as well. It is closed after an error, which is thus reported once.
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

/// Makes the run fail, and sees to it that the user reads the cause exactly once.
///
/// The cause is printed at once if this process shares the command's standard error, since the run may go on for
/// hours. If a script or a test runner has redirected that, the command prints the cause at the end.
fn fail(
    directory: &SharedDirectory,
    journal: &Journal,
    options: &Instrumentation,
    error: &(dyn std::error::Error + 'static),
) {
    let causes = || std::iter::successors(Some(error), |error| error.source());
    let message = causes().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    // A mistake in the options comes back with every code object.
    if !is_new(&message) {
        return;
    }
    let is_unsupported = causes().any(|cause| cause.downcast_ref().is_some_and(wavetap_tools::Error::is_unsupported));
    let is_printed = shares_standard_error(options);
    let is_recorded = journal.add(&Event::Failed { message: message.clone(), is_unsupported, is_printed }).is_ok();
    if !is_recorded || is_printed && directory.is_first_to_print(&message) {
        say(format_args!("error: {}", wavetap_object::text::escape(&message)));
    }
}

/// Whether this process has not reported `message` before, even if it has started the runtime again since.
fn is_new(message: &str) -> bool {
    static REPORTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    lock(&REPORTED).insert(message.to_owned())
}

/// Whether what this process prints reaches the command's standard error.
fn shares_standard_error(options: &Instrumentation) -> bool {
    options.standard_error.is_some() && standard_error() == options.standard_error
}
