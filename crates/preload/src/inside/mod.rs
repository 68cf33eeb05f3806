//! The state behind the hooks, in one process of the program. None exists until the process looks for a GPU.

mod gpu_choice;
mod host_pages;
mod memory;
mod modules;
mod observer;
pub(crate) mod paths;

use std::ffi::CStr;
use std::fmt::Display;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;
use std::{process, ptr, thread};

use wavetap_findings::Kinds;
use wavetap_isa::Target;
use wavetap_kfd::{Config, Driver};
use wavetap_live::print_to_program_stderr as print;
use wavetap_output::OutputName;
use wavetap_runtime::spawn_thread;

pub(crate) use self::memory::{Buffers, caller, install_memory_hooks};
use self::observer::Recorder;
use crate::session::{Failure, OuterRun, Record, ResultFiles, RunConfig, Session, Settings};

/// The virtual machine as this process sees it, before any GPU is opened. A forked child inherits it.
struct Setup {
    session: Session,
    run: RunConfig,
    config: Config,
    /// The root of the tree that stands for the driver's files under `/sys` and `/dev`.
    system_files: PathBuf,
    /// Whether a debugger was there before the GPU.
    is_debugged: bool,
}

impl Setup {
    fn get() -> Option<&'static Self> {
        static SETUP: OnceLock<Setup> = OnceLock::new();
        if let Some(setup) = SETUP.get() {
            return Some(setup);
        }
        let session = Session::current()?;
        Some(SETUP.get_or_init(|| Self::new(session).unwrap_or_else(|error| cannot_start(error))))
    }

    fn new(session: Session) -> io::Result<Self> {
        let run = session.config().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("the `wavetap run` that started this process has ended"),
            _ => error,
        })?;
        let promised = session.take_promised_target(process::id());
        let target = gpu_choice::target(run.settings.target, promised);
        let target = target.and_then(gpu_choice::check_override).unwrap_or_else(|problem| refuse(problem));
        let config = configure(&run.settings, target);

        let system_files = paths::write_tree(&session, &config, &config.target.to_string())?;
        Ok(Self { session, run, config, system_files, is_debugged: promised.is_some() })
    }
}

fn configure(settings: &Settings, target: Target) -> Config {
    let mut config = Config::new(target);
    config.gpus = settings.gpus.unwrap_or(config.gpus);
    config.memory = settings.memory.unwrap_or(config.memory);
    config.has_pcie_atomics = !settings.lacks_pcie_atomics;
    config.options = settings.options;
    config
}

/// Decides which GPUs another process of `session` has or will have. Its debugger must know before it opens them.
pub(crate) fn predict_gpus(session: &Session, pid: u32) -> io::Result<Config> {
    let settings = session.config()?.settings;
    if session.records()?.iter().any(|record| record.pid == pid && record.driver == Some(pid)) {
        say(gpu_not_debuggable(pid));
    }
    let target = gpu_choice::target_of_other_process(pid, settings.target);
    session.promise_target(pid, target)?;
    Ok(configure(&settings, target))
}

/// Whether the driver's threads must stay in the program's own process. Normally they form a second one, so that they go
/// on while a debugger has stopped the program. But ThreadSanitizer ends a program that has such threads, and
/// LeakSanitizer warns of each, unless a debugger is attached, under which it does not run.
fn sanitizer_forbids_driver_process(is_debugged: bool) -> bool {
    // SAFETY: the name is a C string.
    let has = |symbol: &CStr| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) }.is_null();
    wavetap_emu::find_thread_sanitizer() || has(c"__lsan_do_leak_check") && !is_debugged
}

fn gpu_not_debuggable(pid: u32) -> String {
    format!(
        "only the host's threads of process {pid} can be debugged: a sanitizer or sandbox keeps the virtual driver \
         among them. With AddressSanitizer, start the program under the debugger"
    )
}

/// The ID of this process or, on one of the driver's threads, that of their program.
pub(crate) fn program_id() -> u32 {
    let own = process::id();
    Process::last().filter(|process| process.driver.process_id() == own).map_or(own, |process| process.pid)
}

/// Whether this process runs under `wavetap run`.
pub(crate) fn is_active() -> bool {
    Session::current().is_some()
}

/// Whether this process runs under `wavetap check`. It need not have opened the GPU yet.
pub(crate) fn is_checked() -> bool {
    Setup::get().is_some_and(|setup| setup.config.options.checks != Kinds::NONE)
}

/// Notes that the process uses the GPU through ROCr, and not through `/dev/kfd` alone.
pub(crate) fn note_rocr() {
    Process::current().inspect(|process| process.recorder.checking.note_rocr());
}

/// Whether this process has opened the virtual GPU.
pub(crate) fn has_virtual_gpu() -> bool {
    Process::current().is_some()
}

/// A process that has opened the GPU.
pub(crate) struct Process {
    pid: u32,
    driver: Driver,
    recorder: Arc<Recorder>,
    held: Mutex<memory::Held>,
    /// The device and inode of the driver's descriptors.
    file: (u64, u64),
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

impl Process {
    /// A forked child has none of its parent's threads. As with the kernel's driver, it must open the GPU anew.
    pub(crate) fn current() -> Option<&'static Self> {
        Self::last().filter(|process| process.pid == process::id())
    }

    fn last() -> Option<&'static Self> {
        // SAFETY: the pointer is null or was leaked.
        unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
    }

    /// This process, if `file` is a descriptor of its virtual `/dev/kfd`.
    pub(crate) fn behind(file: RawFd) -> Option<&'static Self> {
        Self::current().and_then(|_| Self::with_file(&status(file)?))
    }

    /// The same for the status of a descriptor.
    pub(crate) fn with_file(status: &libc::stat) -> Option<&'static Self> {
        Self::current().filter(|process| (status.st_dev, status.st_ino) == process.file)
    }

    /// Opens the GPU, unless it is open.
    pub(crate) fn start() -> &'static Self {
        static STARTING: Mutex<()> = Mutex::new(());
        Self::current().unwrap_or_else(|| {
            let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
            Self::current().unwrap_or_else(|| Self::new().unwrap_or_else(|error| cannot_start(error)))
        })
    }

    fn new() -> io::Result<&'static Self> {
        let Setup { session, run, config, is_debugged, .. } = Setup::get().ok_or(io::ErrorKind::NotFound)?;
        let pid = process::id();
        let record = |files: &ResultFiles<OutputName>| Record {
            pid,
            summary: (config.options.checks != Kinds::NONE).then(Default::default),
            files: files.expand(pid).unwrap_or_else(|error| refuse(error)),
            ..Record::default()
        };
        let outer = run.outer.iter().map(|outer| (outer.session(), record(&outer.files)));
        let recorder =
            Arc::new(Recorder::new(config, &run.settings.selection, session, record(&run.settings.files), outer)?);
        let driver = if sanitizer_forbids_driver_process(*is_debugged) {
            Driver::new(config.clone(), recorder.clone())?
        } else {
            crate::heap::open();
            Driver::debuggable(config.clone(), recorder.clone(), &session.sockets())?
        };
        recorder.update(|record| record.driver = Some(driver.process_id()));
        if *is_debugged && driver.process_id() == pid {
            say(gpu_not_debuggable(pid));
        }
        let file = status(driver.open()?.as_raw_fd()).ok_or_else(io::Error::last_os_error)?;
        let file = (file.st_dev, file.st_ino);
        let process: &Self =
            Box::leak(Box::new(Self { pid, driver, recorder: recorder.clone(), held: Mutex::default(), file }));
        PROCESS.store(ptr::from_ref(process).cast_mut(), Ordering::Release);
        if let Some(deadline) = run.deadline {
            spawn_thread("gpu timeout", move || {
                thread::sleep(deadline.duration_since(SystemTime::now()).unwrap_or_default());
                process.driver.halt();
                wavetap_live::flush();
                recorder.update(|record| record.halted = true);
            })?;
        }
        Ok(process)
    }

    pub(crate) fn driver(&self) -> &Driver {
        &self.driver
    }
}

/// What the kernel says of a descriptor. The hook on `fstat` would change that.
pub(crate) fn status(file: RawFd) -> Option<libc::stat> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: a successful call fills in `status`.
    unsafe { (libc::syscall(libc::SYS_fstat, file, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

/// Prints a message that is no finding.
pub(crate) fn say(message: impl Display) {
    print(format_args!("wavetap: {message}"));
}

/// Ends the process without its exit handlers, which would wait for the GPU.
fn exit(failure: Failure) -> ! {
    wavetap_live::flush();
    crate::exit::exit_immediately(failure as i32)
}

/// Ends a process that cannot use the GPU.
fn refuse(problem: impl Display) -> ! {
    say(problem);
    if let Some(session) = Session::current() {
        let record = Record { pid: process::id(), failure: Some(Failure::BadInput), ..Record::default() };
        let outer = session.config().map(|run| run.outer).unwrap_or_default();
        outer.iter().map(OuterRun::session).chain([session]).for_each(|session| _ = session.add_record(&record));
    }
    exit(Failure::BadInput)
}

/// Ends a process whose ROCm runtime has ignored the virtual GPU, as it does with a chip that is too new for it.
pub(crate) fn refuse_runtime() -> ! {
    let chip = Process::start().driver.config().target.chip();
    refuse(format_args!("this program's ROCm runtime does not know {chip}; use a newer one, or another --gpu"))
}

fn cannot_start(error: io::Error) -> ! {
    refuse(format_args!("cannot start the virtual GPU: {error}"))
}
