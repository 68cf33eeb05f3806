//! Brings results out of device memory: before it is freed, at exit, on a fatal signal, and every so often in case
//! the process is killed outright.
//!
//! Memory is read through `/proc`, as AMD's debugger reads it. That needs nothing of the runtime, which may
//! be half torn down, or be the very thing that crashed. Such a read misses the GPU's caches, which
//! [`completion`](super::completion) deals with.

use std::ffi::c_int;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use wavetap_kfd::spawn_thread;

use super::exchange::Event;
use super::hsa::Executable;
use super::process::{Process, Result, lock};
use super::trace::Trace;

/// The least time between two copies. It grows so that copying takes at most a twentieth of the time.
const PERIOD: Duration = Duration::from_millis(100);
const PAUSE_PER_COPYING: u32 = 20;
/// How long a dying process waits. The thread that crashed may hold a lock that the keeper needs.
const PATIENCE: Duration = Duration::from_secs(3);
const NAP: Duration = Duration::from_millis(1);

/// `/proc/self` is the main thread's, which may have ended.
const MEMORY: &str = "/proc/thread-self/mem";

const FATAL_SIGNALS: [c_int; 12] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGPIPE, SIGTERM, SIGXCPU]
};

/// What a stretch of device memory holds.
pub(super) enum Contents {
    /// The counters of this code object.
    Counters(Arc<[u8]>),
    /// The output with this index, as the GPU with this number has it.
    Output { output: usize, gpu: usize },
}

struct Watch {
    number: usize,
    /// `None` for memory that lasts as long as the runtime.
    executable: Option<Executable>,
    addresses: Range<u64>,
    /// `None` once the journal knows of the copy.
    contents: Option<Contents>,
}

/// The device memory that holds results.
#[derive(Default)]
pub(super) struct Watched {
    watches: Vec<Watch>,
    count: usize,
}

impl Watched {
    pub fn add(&mut self, executable: Option<Executable>, addresses: Range<u64>, contents: Contents) {
        self.watches.push(Watch { number: self.count, executable, addresses, contents: Some(contents) });
        self.count += 1;
    }

    pub fn forget_all(&mut self) {
        self.watches.clear();
    }

    /// Copies what `is_wanted` picks. Memory that fails once is given up.
    fn copy(&mut self, process: &Process, is_wanted: impl Fn(&Watch) -> bool) {
        self.watches.retain_mut(|watch| !is_wanted(watch) || process.check(watch.copy(process)).is_some());
    }
}

impl Watch {
    fn copy(&mut self, Process { journal, .. }: &Process) -> Result<()> {
        let mut bytes = vec![0; (self.addresses.end - self.addresses.start) as usize];
        let read = File::open(MEMORY).and_then(|memory| memory.read_exact_at(&mut bytes, self.addresses.start));
        read.map_err(|error| format!("cannot read device memory through {MEMORY}: {error}"))?;
        // Most objects of a large library never run, and need not be stored.
        if matches!(self.contents, Some(Contents::Counters(_))) && bytes.iter().fold(0, |all, byte| all | byte) == 0 {
            return Ok(());
        }
        let copy = self.number;
        let kept = journal.keep(copy, &bytes).and_then(|()| match self.contents.take() {
            Some(Contents::Counters(object)) => {
                fs::write(journal.object(copy), object).and_then(|()| journal.add(&Event::Counters { copy }))
            }
            Some(Contents::Output { output, gpu }) => journal.add(&Event::Output { copy, gpu, output }),
            None => Ok(()),
        });
        Ok(kept.map_err(|error| format!("cannot keep this process's results: {error}"))?)
    }
}

/// The process that has the keeper's thread. A forked child does not.
static KEEPER: AtomicU32 = AtomicU32::new(0);
static FLUSHES_ASKED: AtomicU64 = AtomicU64::new(0);
static FLUSHES_DONE: AtomicU64 = AtomicU64::new(0);
/// The flush after which the process ends of its own will.
static LAST_FLUSH: AtomicU64 = AtomicU64::new(u64::MAX);
/// Whether records are on their way to the trace's file.
pub(super) static IS_WRITING: AtomicBool = AtomicBool::new(false);

/// Starts the thread and the signal handlers, now that there is something to lose.
pub(super) fn start() -> Result<()> {
    let pid = std::process::id();
    if KEEPER.swap(pid, SeqCst) != pid {
        spawn_thread("wavetap keeper", keep).inspect_err(|_| KEEPER.store(0, SeqCst))?;
        FATAL_SIGNALS.into_iter().for_each(catch_if_unhandled);
    }
    Ok(())
}

fn keep() {
    let mut due = Instant::now() + PERIOD;
    while let Some(process) = Process::own() {
        let (asked, start) = (FLUSHES_ASKED.load(SeqCst), Instant::now());
        let had_records = Trace::drain(process);
        if asked != FLUSHES_DONE.load(SeqCst) || start >= due {
            if asked >= LAST_FLUSH.load(SeqCst) {
                finish(process);
            } else {
                lock(&process.watched).copy(process, |_| true);
            }
            FLUSHES_DONE.store(asked, SeqCst);
            due = Instant::now() + PERIOD.max(start.elapsed() * PAUSE_PER_COPYING);
        } else if !had_records {
            thread::sleep(if process.orders.trace.is_some() { NAP } else { 10 * NAP });
        }
    }
}

/// Has the keeper's thread bring out all there is, because the process is about to die. A signal handler may call it.
pub(crate) fn flush() {
    if Process::own().is_some_and(|process| process.pid == KEEPER.load(SeqCst)) {
        let (ticket, mut start) = (FLUSHES_ASKED.fetch_add(1, SeqCst) + 1, Instant::now());
        while FLUSHES_DONE.load(SeqCst) < ticket && start.elapsed() < PATIENCE {
            // A process that is well waits for the reader of its trace, however slow.
            if IS_WRITING.load(SeqCst) && ticket >= LAST_FLUSH.load(SeqCst) {
                start = Instant::now();
            }
            thread::sleep(NAP);
        }
    }
}

/// Like [`flush`], for a process that skips its exit handlers. With any status but 0, it may do so from a crash.
pub(crate) fn conclude(status: c_int) {
    // The child of a `vfork` shares these variables.
    if KEEPER.load(SeqCst) == std::process::id() {
        if status == 0 {
            LAST_FLUSH.store(FLUSHES_ASKED.load(SeqCst) + 1, SeqCst);
        }
        flush();
    }
}

/// A program's own handler knows better what its signal means.
fn catch_if_unhandled(signal: c_int) {
    extern "C" fn die(signal: c_int) {
        flush();
        // SAFETY: both calls are safe in a handler. The signal comes again when the handler returns.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    // SAFETY: all zeros are a valid action, and `die` has a handler's signature.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
            (action.sa_sigaction, action.sa_flags) = (die as extern "C" fn(c_int) as usize, libc::SA_ONSTACK);
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// Takes the last copy of what an executable holds.
pub(super) fn release(process: &Process, executable: Executable) {
    Trace::drain(process);
    let mut watched = lock(&process.watched);
    // Once the program exits, the unloading of its code is the last that the tools hear of it.
    let is_exiting = IS_EXITING.load(SeqCst);
    watched.copy(process, |watch| is_exiting || watch.executable == Some(executable));
    watched.watches.retain(|watch| watch.executable != Some(executable));
}

pub(super) fn finish(process: &Process) {
    if let kernels @ 1.. = process.completion.close(|_| true) {
        process.check(process.journal.add(&Event::Unfinished { kernels }).map_err(Into::into));
    }
    Trace::drain(process);
    lock(&process.watched).copy(process, |_| true);
    process.check(process.journal.add(&Event::Finished).map_err(Into::into));
}

static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// HIP never shuts the runtime down.
pub(super) fn finish_at_exit() {
    extern "C" fn at_exit() {
        IS_EXITING.store(true, SeqCst);
        Process::own().into_iter().for_each(finish);
    }
    extern "C" fn at_quick_end() {
        flush();
    }
    unsafe extern "C" {
        fn at_quick_exit(handler: extern "C" fn()) -> c_int;
    }
    static ONCE: Once = Once::new();
    // SAFETY: the library is never unloaded.
    ONCE.call_once(|| _ = unsafe { (libc::atexit(at_exit), at_quick_exit(at_quick_end)) });
}
