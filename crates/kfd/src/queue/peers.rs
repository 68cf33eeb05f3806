//! Keeps a queue from waiting for ever for a process that has died.
//!
//! Processes that share memory wait for each other by polling it, and nothing tells whom a poll waits for. So once one
//! of them has died, a packet of the others that polls gets only so much time. A kernel that only computes runs on.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::machine::Machine;
use crate::os::{Pid, system_clock};

/// How long a packet runs before the first look, and between two looks.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct PeerWatch {
    /// On the system's clock.
    next_look: AtomicU64,
    dead: OnceLock<Pid>,
}

impl PeerWatch {
    pub(super) fn begin_packet(&self, machine: &Machine) {
        machine.revoke_lost_memory();
        self.postpone();
    }

    /// A packet calls this now and then while it polls.
    pub(super) fn look(&self, machine: &Machine) {
        if system_clock() >= self.next_look.load(Relaxed) {
            self.postpone();
            machine.sharers.find_dead().inspect(|&pid| _ = self.dead.set(pid));
        }
    }

    fn postpone(&self) {
        self.next_look.store(system_clock() + PATIENCE.as_nanos() as u64, Relaxed);
    }

    /// The process because of which the queue must stop.
    pub(super) fn dead(&self) -> Option<Pid> {
        self.dead.get().copied()
    }
}
