//! Makes sure that what a finished kernel wrote is in memory, and counts the kernels that have not finished.
//!
//! A snapshot reads device memory without the GPU's help, so it misses whatever is still in the L2 cache. A GPU writes
//! that cache back when a packet ends with a release fence of system scope, which HIP leaves out where it can. So each
//! dispatch gets that fence here. A kernel that faults or is still running never reaches it, and makes the results
//! partial.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use super::lock;
use crate::rocr::{Packet, Signal};

/// How long the last kernels get to finish. The program can learn that one has finished a moment before the tools do.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// How many dispatches of one queue have been submitted, and how many have finished.
pub(super) struct QueueProgress {
    submitted: AtomicU64,
    /// The GPU subtracts 1 for each that finishes. The host never changes it, so it works without PCIe atomics.
    signal: Signal,
}

impl QueueProgress {
    /// The value that the signal must start with.
    pub const START: i64 = i64::MAX;

    pub fn new(signal: Signal) -> Self {
        Self { submitted: AtomicU64::new(0), signal }
    }

    /// Adds `dispatch` to `packets`, with the fence, and arranges for its completion to be counted.
    pub fn submit(&self, mut dispatch: Packet, packets: &mut Vec<Packet>) {
        self.submitted.fetch_add(1, SeqCst);
        dispatch.release_to_system();
        if dispatch.completion_signal == Signal::default() {
            dispatch.completion_signal = self.signal;
            packets.push(dispatch);
        } else {
            // The program's signal stays where it is, since it gets the kernel's start and end times.
            packets.extend([dispatch, Packet::barrier(self.signal)]);
        }
    }

    /// Waits for the dispatches, and gives the number that have not finished by `deadline`.
    pub fn unfinished_at(&self, deadline: Instant) -> u64 {
        loop {
            // SAFETY: a queue's signal is never destroyed, and `OpenQueues::close` comes before the runtime's shutdown.
            let finished = Self::START.abs_diff(unsafe { self.signal.value() });
            let unfinished = self.submitted.load(SeqCst).saturating_sub(finished);
            if unfinished == 0 || Instant::now() >= deadline {
                return unfinished;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// The queues whose dispatches are being counted.
#[derive(Default)]
pub(super) struct OpenQueues {
    /// By the address of the queue.
    open: Mutex<HashMap<usize, &'static QueueProgress>>,
    /// The number of dispatches that had not finished when their queue was closed.
    abandoned: AtomicU64,
}

impl OpenQueues {
    pub fn open(&self, queue: usize, progress: &'static QueueProgress) {
        lock(&self.open).insert(queue, progress);
    }

    /// Stops following the queues that `is_closing` picks, and gives the number of kernels that never finished so far.
    pub fn close(&self, is_closing: impl Fn(usize) -> bool) -> u64 {
        let closing: Vec<_> = lock(&self.open).extract_if(|&queue, _| is_closing(queue)).collect();
        let deadline = Instant::now() + GRACE_PERIOD;
        let unfinished = closing.iter().map(|(_, progress)| progress.unfinished_at(deadline)).sum();
        self.abandoned.fetch_add(unfinished, SeqCst) + unfinished
    }
}
