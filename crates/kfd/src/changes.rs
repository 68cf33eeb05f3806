//! Waiting for a change of memory that raises no interrupt, such as that of a signal which has no event.
//!
//! The queues announce the stores that their packets make, which ends a wait at once. A store by the CPU or by a wave is
//! noticed at the next poll. There is no lock, since a debugger can stop a waiting thread of the program anywhere.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{ptr, thread};

/// How long a thread spins before it sleeps.
pub(crate) const SPIN: Duration = Duration::from_micros(200);
/// The interval between polls starts at the minimum, and doubles up to the maximum.
pub(crate) const MIN_POLL_INTERVAL: Duration = Duration::from_micros(100);
pub(crate) const MAX_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Counts the announced stores, in a futex.
#[derive(Default)]
pub(crate) struct Changes(AtomicU32);

impl Changes {
    pub(crate) fn announce(&self) {
        self.0.fetch_add(1, SeqCst);
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32, ptr::null());
    }

    /// Calls `look` until it has a result.
    pub(crate) fn wait<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        let (start, mut interval) = (Instant::now(), MIN_POLL_INTERVAL);
        loop {
            let seen = self.0.load(SeqCst);
            if let Some(result) = look() {
                return result;
            } else if start.elapsed() < SPIN {
                thread::yield_now();
            } else {
                self.futex(libc::FUTEX_WAIT, seen, &libc::timespec { tv_sec: 0, tv_nsec: interval.as_nanos() as _ });
                interval = MAX_POLL_INTERVAL.min(2 * interval);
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
