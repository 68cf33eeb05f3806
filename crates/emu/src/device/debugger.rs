//! The schedule under a debugger.
//!
//! As many workgroups as the GPU holds are in flight, and they take turns in passes. A stop is reported at the end of
//! its pass, so that waves which are near a breakpoint reach it together, as on hardware. No deadlock is reported:
//! a wave may wait for one that has stopped.

use std::sync::Mutex;
use std::time::Duration;

use super::Device;
use super::group::{Assignment, Group, News};
use super::plan::{Plan, WorkItems};
use super::schedule::Schedule;
use crate::backend::{ProgramKey, lock};
use crate::debug::Control;
use crate::fault::FaultKind;
use crate::lift::Settings;
use crate::state::{Host, Stats, View};

/// How long to leave the host's cores to others when all waves poll.
const NAP: Duration = Duration::from_micros(50);

/// The programs for running whole blocks and for running single instructions.
fn program_keys(plan: &Plan) -> [ProgramKey; 2] {
    let key = plan.program;
    [false, true].map(|single_step| ProgramKey {
        settings: Settings { single_step, ..key.settings },
        is_debugged: true,
        ..key
    })
}

pub(super) struct Debugger {
    pub(super) control: Control,
    /// The number of the workgroup at which the next pass begins.
    next: u64,
    /// Workgroups that have finished, which keep their slots for their successors.
    #[expect(clippy::vec_box, reason = "workgroups move between here and the schedule")]
    spares: Vec<Box<Group>>,
    work_items: WorkItems,
}

impl Debugger {
    pub(super) fn attach(control: Control, plan: &Plan, schedule: &mut Schedule) -> Self {
        schedule.sort();
        for (group, slot) in schedule.parked_mut().zip(0..) {
            group.slot = slot;
            group.view().waves.iter_mut().for_each(|wave| wave.attach(plan.exceptions));
        }
        Self { control, next: 0, spares: Vec::new(), work_items: WorkItems::default() }
    }

    pub(super) fn detach(self, device: &Device, schedule: &mut Schedule) {
        let mut memory = View::new(device.memory.clone());
        schedule.parked_mut().flat_map(|group| group.view().waves).for_each(|wave| wave.detach(&mut memory));
    }

    pub(super) fn is_idle(&self, plan: &Plan, schedule: &Schedule) -> bool {
        !self.may_admit(plan, schedule) && !schedule.parked().any(Group::is_ready)
    }

    /// Runs passes until there is something to tell, the host wants a pause, or nothing can run.
    pub(super) fn run(&mut self, device: &Device, plan: &Plan, schedule: &mut Schedule, host: &dyn Host) {
        while schedule.stop().is_none() {
            self.admit(plan, schedule);
            let news = self.pass(device, plan, schedule, host);
            self.spares.extend(schedule.retire());
            if news.for_debugger || self.is_idle(plan, schedule) || host.should_pause() {
                schedule.pause();
            } else if !news.worked {
                std::thread::sleep(NAP);
            }
        }
    }

    pub(super) fn step(
        &mut self,
        device: &Device,
        plan: &Plan,
        schedule: &mut Schedule,
        host: &dyn Host,
        (number, index): (u64, usize),
    ) {
        let Some(group) = schedule.find(number).filter(|group| index < group.waves().len()) else { return };
        group.view().waves[index].resume(true);
        let mut stats = Stats::default();
        device.with_worker(|worker| {
            let single = worker.program(device, program_keys(plan)[1]);
            let mut runner = worker.runner(Assignment { plan, program: &single, host }, &mut stats);
            group.debugged_round(index..index + 1, &mut runner, &single, &self.control.watchpoints);
        });
        if group.is_finished() {
            self.spares.extend(schedule.retire());
        }
        schedule.stats += stats;
    }

    fn may_admit(&self, plan: &Plan, schedule: &Schedule) -> bool {
        !self.control.hold_new_waves && schedule.has_room(self.control.resident_waves / plan.waves_per_group as usize)
    }

    fn admit(&mut self, plan: &Plan, schedule: &mut Schedule) {
        while self.may_admit(plan, schedule) {
            let mut group = self.spares.pop().unwrap_or_else(|| {
                let mut group = Box::<Group>::default();
                group.slot = schedule.resident() as u32;
                group
            });
            if group.adopt(plan).is_err() {
                return schedule.fail(group.fault(FaultKind::HostMemory));
            }
            schedule.stats.waves += group.start(schedule.next_numbers(1).start, plan, &mut self.work_items) as u64;
            group.view().waves.iter_mut().for_each(|wave| wave.attach(plan.exceptions | self.control.exceptions));
            schedule.admit(group);
        }
    }

    fn pass(&mut self, device: &Device, plan: &Plan, schedule: &mut Schedule, host: &dyn Host) -> News {
        let ready = schedule.parked_mut().filter(|group| group.is_ready());
        let (stepping, mut others): (Vec<_>, Vec<_>) = ready.partition(|group| group.is_stepping());
        let first = others.partition_point(|group| group.number < self.next);
        others.rotate_left(first);
        // A step is answered at once, but the others must get somewhere too: it may be in a loop that waits for them.
        if !stepping.is_empty() {
            others.truncate(1);
        }
        let threads = if self.control.one_thread { 1 } else { stepping.len() + others.len() };
        let line = Mutex::new((stepping.into_iter(), others.into_iter(), &mut self.next));
        let take = || {
            let (stepping, others, next) = &mut *lock(&line);
            stepping.next().or_else(|| others.next().inspect(|group| **next = group.number + 1))
        };
        let total = Mutex::new((Stats::default(), News::default()));
        device.share(threads as u64, host, &|worker, between_turns| {
            let (mut stats, mut news) = (Stats::default(), News::default());
            let [whole, single] = program_keys(plan);
            let (single, whole) = (worker.program(device, single), worker.program(device, whole));
            let mut runner = worker.runner(Assignment { plan, program: &whole, host }, &mut stats);
            while let Some(group) = take() {
                news |= group.debugged_turn(&mut runner, &single, &self.control.watchpoints);
                if host.should_pause() {
                    break;
                }
                between_turns();
            }
            let mut total = lock(&total);
            total.0 += stats;
            total.1 |= news;
        });
        let (stats, news) = *lock(&total);
        schedule.stats += stats;
        news
    }
}
