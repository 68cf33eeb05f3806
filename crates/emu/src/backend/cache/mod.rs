//! The code cache, which all threads and dispatches of a device share.

mod block;
mod finder;
mod program;
mod region;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

pub(crate) use self::block::Block;
pub(super) use self::block::POLL_COST;
pub(crate) use self::finder::BlockFinder;
pub(super) use self::program::Advice;
pub(crate) use self::program::{Program, ProgramKey};
use crate::state::{Tier, View};

/// The programs of a device, up to a limit on their size. Those that have not run for longest are dropped first.
pub(crate) struct CodeCache {
    tier: Tier,
    hot_after: u32,
    /// Half of this is for the programs that are kept, and half for the one that runs to grow into.
    limit: usize,
    /// The bytes of all programs that exist, which they keep up to date themselves.
    size: Arc<AtomicUsize>,
    programs: Mutex<Programs>,
}

#[derive(Default)]
struct Programs {
    /// Each with the time of its last use.
    by_key: HashMap<ProgramKey, (Arc<Program>, u64)>,
    /// Counts the uses.
    time: u64,
}

impl CodeCache {
    /// A block is compiled for `tier` once it has run `hot_after` times. `limit` is in bytes.
    pub(crate) fn new(tier: Tier, hot_after: u32, limit: usize) -> Self {
        Self { tier, hot_after, limit, size: Arc::default(), programs: Mutex::default() }
    }

    /// The program for a kernel. It starts out empty if the guest's code has changed, or if it had grown too large.
    pub(crate) fn program(&self, key: ProgramKey, memory: &mut View) -> Arc<Program> {
        let programs = &mut *lock(&self.programs);
        programs.time += 1;
        let known =
            programs.by_key.remove(&key).map(|(program, _)| program).filter(|it| !it.is_full() && it.matches(memory));
        if self.size() > self.limit / 2 {
            programs.shrink_to(self.limit / 4);
        }
        let program = known.unwrap_or_else(|| Arc::new(Program::new(key, programs.time, self)));
        programs.by_key.insert(key, (program.clone(), programs.time));
        program
    }

    /// The bytes that the programs take, with their IR and their host code.
    pub(crate) fn size(&self) -> usize {
        self.size.load(Ordering::Relaxed)
    }
}

impl Programs {
    fn shrink_to(&mut self, limit: usize) {
        let mut by_age: Vec<_> = self.by_key.drain().collect();
        by_age.sort_by_key(|(_, (_, time))| std::cmp::Reverse(*time));
        let mut size = 0;
        self.by_key.extend(by_age.into_iter().take_while(|(_, (program, _))| {
            size += program.size();
            size <= limit
        }));
    }
}

/// Locks a mutex, and ignores poisoning. A panic ends the process, or is passed on when its thread is joined, so other
/// threads need not add to it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
