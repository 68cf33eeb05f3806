//! Saves the results however the process ends: at exit, on a fatal signal, or as well as possible if it is killed.
//!
//! A background thread takes the periodic snapshots and drains the trace. A signal handler may neither allocate nor
//! take locks, so it asks that thread for a flush and waits.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use wavetap_runtime::spawn_thread;

use super::lock;
use super::process::{ProcessState, Result};
use super::trace::{self, Trace};
use crate::protocol::Event;

/// The least time between two periodic snapshots.
const PERIOD: Duration = Duration::from_millis(100);
/// The pause after a snapshot is at least this many times as long as the snapshot took, which bounds their cost.
const PAUSE_PER_SNAPSHOT: u32 = 20;
/// How long a dying process waits for a flush. The thread that crashed may hold a lock that the flush needs.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

const FATAL_SIGNALS: [c_int; 12] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGPIPE, SIGTERM, SIGXCPU]
};

/// The process that has started the thread. A forked child inherits this variable, but not the thread.
static THREAD_OWNER: AtomicU32 = AtomicU32::new(0);
static FLUSHES_ASKED: AtomicU64 = AtomicU64::new(0);
static FLUSHES_DONE: AtomicU64 = AtomicU64::new(0);
/// The number of the flush after which the process exits normally, which makes its results final.
static FINAL_FLUSH: AtomicU64 = AtomicU64::new(u64::MAX);

/// Starts the thread and the signal handlers, unless they are running. Call it once there are results to lose.
pub(super) fn protect_results() -> Result<()> {
    let pid = std::process::id();
    if THREAD_OWNER.swap(pid, SeqCst) != pid {
        spawn_thread("wavetap results", save_periodically).inspect_err(|_| THREAD_OWNER.store(0, SeqCst))?;
        FATAL_SIGNALS.into_iter().for_each(catch_if_unhandled);
    }
    Ok(())
}

fn save_periodically() {
    let mut due = Instant::now() + PERIOD;
    while let Some(process) = ProcessState::own() {
        let (asked, start) = (FLUSHES_ASKED.load(SeqCst), Instant::now());
        let had_records = Trace::drain(process);
        if asked != FLUSHES_DONE.load(SeqCst) || start >= due {
            if asked >= FINAL_FLUSH.load(SeqCst) {
                finish(process);
            } else {
                lock(&process.watched).save_all(process);
            }
            FLUSHES_DONE.store(asked, SeqCst);
            due = Instant::now() + PERIOD.max(start.elapsed() * PAUSE_PER_SNAPSHOT);
        } else if !had_records {
            thread::sleep(if process.options.trace.is_some() { POLL_INTERVAL } else { 10 * POLL_INTERVAL });
        }
    }
}

/// Saves the tools' results so far, because the process is about to die. A signal handler may call it.
pub fn flush() {
    if ProcessState::own().is_some_and(|process| process.pid == THREAD_OWNER.load(SeqCst)) {
        let (number, mut start) = (FLUSHES_ASKED.fetch_add(1, SeqCst) + 1, Instant::now());
        while FLUSHES_DONE.load(SeqCst) < number && start.elapsed() < FLUSH_TIMEOUT {
            // A process that exits normally waits for the reader of its trace, however slow that is.
            if trace::is_writing() && number >= FINAL_FLUSH.load(SeqCst) {
                start = Instant::now();
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

/// Like [`flush`], for a process that calls `_exit` and so skips its exit handlers. With status 0, the results count as
/// complete. With any other, the call may come from a crash handler.
pub fn flush_at_immediate_exit(status: c_int) {
    // The child of a `vfork` shares these variables with its parent, and must leave them alone.
    if THREAD_OWNER.load(SeqCst) == std::process::id() {
        if status == 0 {
            FINAL_FLUSH.store(FLUSHES_ASKED.load(SeqCst) + 1, SeqCst);
        }
        flush();
    }
}

/// A signal that the program handles itself need not be fatal, so that handler stays.
fn catch_if_unhandled(signal: c_int) {
    extern "C" fn flush_and_die(signal: c_int) {
        flush();
        // SAFETY: both calls are safe in a handler. The signal comes again when the handler returns.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    // SAFETY: all zeros are a valid action, and `flush_and_die` has a handler's signature.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = flush_and_die as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// Waits briefly for kernels that still run, saves everything, and marks the results as final.
pub(super) fn finish(process: &ProcessState) {
    if let kernels @ 1.. = process.queues.close(|_| true) {
        process.check(process.journal.add(&Event::Unfinished { kernels }).map_err(Into::into));
    }
    Trace::drain(process);
    lock(&process.managed).locate(process);
    lock(&process.watched).save_all(process);
    process.check(process.journal.add(&Event::Finished).map_err(Into::into));
}

/// Has [`finish`] run at exit. HIP never shuts the runtime down, so ROCr does not call `OnUnload`.
pub(super) fn finish_at_exit() {
    extern "C" fn at_exit() {
        if let Some(process) = ProcessState::own() {
            lock(&process.watched).is_exiting = true;
            finish(process);
        }
    }
    extern "C" fn flush_at_quick_exit() {
        flush();
    }
    unsafe extern "C" {
        fn at_quick_exit(handler: extern "C" fn()) -> c_int;
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handlers stay valid, since the library is never unloaded.
    ONCE.call_once(|| _ = unsafe { (libc::atexit(at_exit), at_quick_exit(flush_at_quick_exit)) });
}

/// Has a snapshot taken at exit before the handlers that are registered so far run.
///
/// A program with `__managed__` variables starts the runtime before it registers the handler that frees them. Handlers
/// run in reverse order, so the one of [`finish_at_exit`] comes too late for those variables.
pub(super) fn save_early_at_exit() {
    extern "C" fn at_exit() {
        if let Some(process) = ProcessState::own() {
            let mut watched = lock(&process.watched);
            watched.save_all(process);
            watched.is_exiting = true;
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler stays valid, since the library is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}
