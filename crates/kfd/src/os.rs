//! Small wrappers of system calls.

use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::{io, ptr};

use crate::abi::PAGE_SIZE;
use crate::config::CLOCK_HZ;

/// Turns a system call's -1 into its error.
pub(crate) fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Locks state that is consistent between any two statements, so that a panic elsewhere does not matter.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn sysconf(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` takes no pointer.
    unsafe { libc::sysconf(name) }.max(1) as u64
}

pub(crate) fn cpu_count() -> u64 {
    sysconf(libc::_SC_NPROCESSORS_ONLN)
}

pub(crate) fn host_memory() -> u64 {
    sysconf(libc::_SC_PHYS_PAGES) * sysconf(libc::_SC_PAGESIZE)
}

/// The monotonic clock, in nanoseconds.
pub(crate) fn system_clock() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The monotonic clock, in a GPU's ticks.
pub(crate) fn gpu_clock() -> u64 {
    system_clock() / (1_000_000_000 / CLOCK_HZ)
}

/// Whether the process has something mapped at each of these pages.
pub(crate) fn is_mapped(address: u64, size: u64) -> bool {
    // SAFETY: an asynchronous `msync` does nothing but check the range.
    address.is_multiple_of(PAGE_SIZE) && unsafe { libc::msync(address as *mut _, size as usize, libc::MS_ASYNC) } == 0
}

/// Starts a thread inside someone else's program: it takes none of the signals that are sent to the process, and
/// if it panics the process ends, since the program would otherwise wait for it for ever.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `blocked`, and `pthread_sigmask` initialises `before`.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let thread = thread::Builder::new().name(name.to_owned()).spawn(|| {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
            std::process::abort();
        }
    });
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    thread
}
