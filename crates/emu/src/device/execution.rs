//! A dispatch from its start to its end.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::plan::Plan;
use super::schedule::{Schedule, Stop};
use super::worker::Worker;
use super::{Device, Host, Stats, lock};
use crate::fault::Fault;
use crate::wave::{Status, Wave};

/// A dispatch that ends sooner than this is not worth another thread.
const ALONE: Duration = Duration::from_micros(200);

/// Why [`Execution::run`] returned, if not for a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave has ended.
    Finished,
    /// The host asked for a pause. Another call goes on from there.
    Paused,
}

/// A dispatch that has started. While it is not running, its waves can be inspected. Dropping it ends them.
pub struct Execution<'a> {
    device: &'a Device,
    plan: Plan,
    schedule: Schedule,
}

impl<'a> Execution<'a> {
    pub(super) fn new(device: &'a Device, plan: Plan) -> Self {
        Self { device, schedule: Schedule::new(&plan, &device.options), plan }
    }

    /// Runs waves on the calling thread, and on more if the dispatch is long. A fault is final.
    pub fn run(&mut self, host: &dyn Host) -> Result<Outcome, Box<Fault>> {
        let (device, plan) = (self.device, &self.plan);
        self.schedule.resume();
        let schedule = Mutex::new(&mut self.schedule);
        let work = |between_jobs: &mut dyn FnMut()| {
            let mut worker = lock(&device.idle).pop().unwrap_or_else(|| Worker::new(device));
            worker.work(plan, &schedule, host, between_jobs);
            lock(&device.idle).push(worker);
        };
        thread::scope(|scope| {
            let started = Instant::now();
            let mut helpers = plan.groups.min(device.options.threads.get() as u64).saturating_sub(1);
            work(&mut || {
                if helpers > 0 && started.elapsed() > ALONE {
                    for _ in 0..std::mem::take(&mut helpers) {
                        // If the host has no thread to give, those that there are do all the work.
                        _ = thread::Builder::new().name("wavetap-emu".into()).spawn_scoped(scope, || work(&mut || ()));
                    }
                }
            });
        });
        match self.schedule.stop() {
            Some(Stop::Fault(fault)) => {
                let instruction = device.instruction_at(fault.pc, plan.grant.size);
                Err(Box::new(Fault { instruction, ..Fault::clone(fault) }))
            }
            Some(Stop::Pause) if !self.schedule.is_finished() => Ok(Outcome::Paused),
            _ => Ok(Outcome::Finished),
        }
    }

    /// The waves that have started and not ended, in the order of the grid.
    pub fn waves(&self) -> Vec<&Wave> {
        let mut groups: Vec<_> = self.schedule.parked().collect();
        groups.sort_by_key(|group| group.number);
        groups.into_iter().flat_map(|group| group.waves()).filter(|wave| wave.status != Status::Ended).collect()
    }

    /// How many workgroups have not started.
    pub fn unstarted_workgroups(&self) -> u64 {
        self.schedule.unstarted()
    }

    /// What has been executed so far.
    pub fn stats(&self) -> Stats {
        self.schedule.stats
    }
}
