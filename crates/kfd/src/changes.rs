//! Waiting for a change of memory that raises no interrupt, such as that of a signal which has no event.
//!
//! The queues announce the stores that their packets make, which ends a wait at once. A store by the CPU or by a wave
//! is noticed at the next poll. There is no lock, since a debugger can stop a waiting thread of the program anywhere.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{ptr, thread};

/// How long a thread spins before it sleeps.
pub(crate) const SPIN: Duration = Duration::from_micros(200);
/// The interval between polls is a fraction of the time that the wait has taken so far, within these bounds.
const MIN_INTERVAL: Duration = Duration::from_micros(100);
const MAX_INTERVAL: Duration = Duration::from_millis(10);

/// Counts the announced stores, in a futex.
#[derive(Default)]
pub(crate) struct Changes(AtomicU32);

impl Changes {
    pub(crate) fn announce(&self) {
        self.0.fetch_add(1, SeqCst);
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32, ptr::null());
    }

    /// Calls `look` until it has a result, and at least once every `longest_sleep`. The wait has begun at `start`.
    pub(crate) fn wait<T>(&self, start: Instant, longest_sleep: Duration, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            let seen = self.0.load(SeqCst);
            if let Some(result) = look() {
                return result;
            }
            let waited = start.elapsed();
            if waited < SPIN {
                thread::yield_now();
            } else {
                let sleep = (waited / 16).clamp(MIN_INTERVAL, MAX_INTERVAL).min(longest_sleep);
                self.futex(libc::FUTEX_WAIT, seen, &libc::timespec { tv_sec: 0, tv_nsec: sleep.as_nanos() as _ });
            }
        }
    }

    fn futex(&self, operation: libc::c_int, value: u32, timeout: *const libc::timespec) {
        // SAFETY: the word and the timeout outlive the call, which only reads them.
        unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout)
        };
    }
}
