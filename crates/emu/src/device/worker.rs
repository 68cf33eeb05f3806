//! One host thread's share of a dispatch.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use super::group::{Group, Progress, Runner};
use super::plan::{Plan, WorkItems};
use super::schedule::{Job, Schedule};
use super::{Device, Host, Stats, lock};
use crate::code::{Cache, Translator};
use crate::fault::{Fault, FaultKind};
use crate::memory::View;

/// Short workgroups are taken in runs of about this many instructions, so that threads seldom meet at the schedule.
const BATCH_INSTRUCTIONS: u64 = 1 << 15;
/// Spare workgroups that a thread keeps.
const SPARES: usize = 4;

/// What a thread keeps between dispatches.
pub(super) struct Worker {
    cache: Cache,
    /// Blocks of one instruction, for a debugger.
    single: Cache,
    memory: View,
    work_items: WorkItems,
    #[expect(clippy::vec_box, reason = "workgroups move between here and the schedule")]
    spares: Vec<Box<Group>>,
}

/// How a job ended: with a workgroup still in flight, or without.
type Left = Option<(Box<Group>, Result<Progress, Box<Fault>>)>;

impl Worker {
    pub(super) fn new(device: &Device) -> Self {
        let (cache, memory) = (Cache::new(device.translator), View::new(device.memory.clone()));
        let single = Cache::new(Translator { single: true, ..device.translator });
        Self { cache, single, memory, work_items: WorkItems::default(), spares: Vec::new() }
    }

    /// Takes jobs until there are none.
    pub(super) fn work(
        &mut self,
        plan: &Plan,
        schedule: &Mutex<&mut Schedule>,
        host: &dyn Host,
        between_jobs: &mut dyn FnMut(),
    ) {
        self.distrust_code();
        let (mut batch, mut idle_passes) = (1, 0u32);
        loop {
            let Some(job) = lock(schedule).take(batch) else { return };
            let mut stats = Stats::default();
            let (left, unstarted) = match job {
                Job::Start(mut numbers) => (self.start(&mut numbers, plan, host, &mut stats), numbers),
                Job::Resume(group) => (Ok(self.turn(group, plan, host, &mut stats)), 0..0),
            };
            batch = if stats.wave_instructions < BATCH_INSTRUCTIONS { batch * 2 } else { batch / 2 }.clamp(1, 1024);
            let pause = host.should_pause();

            let mut schedule = lock(schedule);
            schedule.stats += stats;
            schedule.give_back(unstarted);
            let mut idle = false;
            match left {
                Ok(None) => {
                    schedule.finish();
                    idle_passes = 0;
                }
                Ok(Some((group, Ok(progress)))) => idle = schedule.park(group, progress),
                Ok(Some((group, Err(fault)))) => {
                    schedule.fail(fault);
                    schedule.park(group, Progress::Busy);
                }
                Err(fault) => schedule.fail(fault),
            }
            if pause {
                schedule.pause();
            }
            drop(schedule);

            if idle {
                idle_passes = idle_passes.saturating_add(1);
                if idle_passes < 64 { std::thread::yield_now() } else { std::thread::sleep(Duration::from_micros(50)) }
            }
            between_jobs();
        }
    }

    /// Code may have been replaced since this worker last ran.
    pub(super) fn distrust_code(&mut self) {
        self.cache.distrust();
        self.single.distrust();
    }

    /// What a workgroup needs for its turn under a debugger.
    pub(super) fn lend<'a>(
        &'a mut self,
        plan: &'a Plan,
        host: &'a dyn Host,
        stats: &'a mut Stats,
    ) -> (Runner<'a>, &'a mut Cache) {
        (Runner { cache: &mut self.cache, memory: &mut self.memory, plan, host, stats }, &mut self.single)
    }

    fn start(
        &mut self,
        numbers: &mut Range<u64>,
        plan: &Plan,
        host: &dyn Host,
        stats: &mut Stats,
    ) -> Result<Left, Box<Fault>> {
        let mut group = self.spares.pop().unwrap_or_default();
        if group.adopt(plan).is_err() {
            return Err(group.fault(FaultKind::HostMemory));
        }
        let mut runner = Runner { cache: &mut self.cache, memory: &mut self.memory, plan, host, stats };
        for number in numbers {
            runner.stats.waves += group.start(number, plan, &mut self.work_items) as u64;
            match group.turn(&mut runner) {
                Ok(Progress::Finished) if runner.stats.wave_instructions < 8 * BATCH_INSTRUCTIONS => {}
                Ok(Progress::Finished) => break,
                progress => return Ok(Some((group, progress))),
            }
        }
        self.keep(group);
        Ok(None)
    }

    fn turn(&mut self, mut group: Box<Group>, plan: &Plan, host: &dyn Host, stats: &mut Stats) -> Left {
        match group.turn(&mut Runner { cache: &mut self.cache, memory: &mut self.memory, plan, host, stats }) {
            Ok(Progress::Finished) => self.keep(group),
            progress => return Some((group, progress)),
        }
        None
    }

    fn keep(&mut self, group: Box<Group>) {
        if self.spares.len() < SPARES {
            self.spares.push(group);
        }
    }
}
