//! One host thread's share of a dispatch.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Device;
use super::group::{Assignment, Group, Progress, Runner, Tools};
use super::plan::{Plan, WorkItems};
use super::schedule::{Job, Schedule};
use crate::backend::{Program, ProgramKey, lock};
use crate::fault::{Fault, FaultKind};
use crate::state::{Host, Stats, View};

/// Short workgroups are taken in runs of about this many instructions, so that threads seldom meet at the schedule.
const BATCH_INSTRUCTIONS: u64 = 1 << 16;
/// Spare workgroups that a thread keeps.
const SPARES: usize = 4;

/// What a thread keeps between dispatches.
pub(super) struct Worker {
    tools: Tools,
    memory: View,
    work_items: WorkItems,
    #[expect(clippy::vec_box, reason = "workgroups move between here and the schedule")]
    spares: Vec<Box<Group>>,
}

/// How a job ended: with a workgroup still in flight, or without.
type Left = Option<(Box<Group>, Result<Progress, Box<Fault>>)>;

impl Worker {
    pub(super) fn new(device: &Device) -> Self {
        let (tools, memory) = (Tools::new(device.options.tier), View::new(device.memory.clone()));
        Self { tools, memory, work_items: WorkItems::default(), spares: Vec::new() }
    }

    /// The program with this key, as it is now. Code may have been replaced since this worker last ran.
    pub(super) fn program(&mut self, device: &Device, key: ProgramKey) -> Arc<Program> {
        let program = device.code.program(key, &mut self.memory);
        self.tools.prepare_for(&program, key);
        program
    }

    /// Takes jobs until there are none.
    pub(super) fn work(
        &mut self,
        device: &Device,
        plan: &Plan,
        schedule: &Mutex<&mut Schedule>,
        host: &dyn Host,
        between_jobs: &mut dyn FnMut(),
    ) {
        let mut program = self.program(device, plan.program);
        let (mut batch, mut idle_passes) = (1, 0u32);
        loop {
            let Some(job) = lock(schedule).take(batch) else { break };
            if program.is_full() {
                program = self.program(device, plan.program);
            }
            let (mut stats, assignment) = (Stats::default(), Assignment { plan, program: &program, host });
            let (left, unstarted) = match job {
                Job::Start(mut numbers) => (self.start(&mut numbers, assignment, &mut stats), numbers),
                Job::Resume(group) => (Ok(self.turn(group, assignment, &mut stats)), 0..0),
            };
            batch = if stats.wave_instructions < BATCH_INSTRUCTIONS { batch * 2 } else { batch / 2 }.clamp(1, 1024);
            if matches!(left, Ok(Some((_, Ok(Progress::Polling | Progress::Waiting | Progress::Stuck))))) {
                host.polling();
            }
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
        self.spares.iter_mut().for_each(|group| group.release_monitor());
    }

    /// What a workgroup needs for its turn.
    pub(super) fn runner<'a>(&'a mut self, job: Assignment<'a>, stats: &'a mut Stats) -> Runner<'a> {
        Runner { tools: &mut self.tools, memory: &mut self.memory, job, stats }
    }

    fn start(&mut self, numbers: &mut Range<u64>, job: Assignment, stats: &mut Stats) -> Result<Left, Box<Fault>> {
        let (plan, mut group) = (job.plan, self.spares.pop().unwrap_or_default());
        if group.adopt(plan).is_err() {
            return Err(group.fault(FaultKind::HostMemory));
        }
        let mut runner = Runner { tools: &mut self.tools, memory: &mut self.memory, job, stats };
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

    fn turn(&mut self, mut group: Box<Group>, job: Assignment, stats: &mut Stats) -> Left {
        match group.turn(&mut self.runner(job, stats)) {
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
