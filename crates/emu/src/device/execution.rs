//! A dispatch from its start to its end.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::Device;
use super::debugger::Debugger;
use super::floats::DefaultFloats;
use super::group::Group;
use super::plan::Plan;
use super::schedule::{Schedule, Stop};
use super::worker::Worker;
use crate::backend::lock;
use crate::debug::{Control, Workgroup};
use crate::fault::Fault;
use crate::state::{Host, Stats, Status, Wave};

/// A dispatch that ends sooner than this is not worth another thread.
const ALONE: Duration = Duration::from_micros(200);
/// How often the host is asked about a pause by a calling thread that only waits for the others.
const WAITING_POLL: Duration = Duration::from_millis(20);

/// Why [`Execution::run`] returned, if not for a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave has ended.
    Finished,
    /// The host asked for a pause, or there is something for a debugger to do. Another call goes on from there.
    Paused,
}

/// A dispatch that has started. While it is not running, its waves can be inspected. Dropping it ends them.
pub struct Execution<'a> {
    device: &'a Device,
    plan: Plan,
    schedule: Schedule,
    debugger: Option<Debugger>,
}

impl<'a> Execution<'a> {
    pub(super) fn new(device: &'a Device, plan: Plan) -> Self {
        Self { device, schedule: Schedule::new(&plan, &device.options), plan, debugger: None }
    }

    /// Runs waves on the calling thread, and on more if the dispatch is long. A fault is final.
    ///
    /// Under a debugger a fault only stops its wave. The run then pauses when a wave has stopped, when a wave has
    /// ended in a single step, and when the dispatch [is idle](Self::is_idle).
    pub fn run(&mut self, host: &dyn Host) -> Result<Outcome, Box<Fault>> {
        let (device, plan) = (self.device, &self.plan);
        self.schedule.resume();
        if let Some(debugger) = &mut self.debugger {
            debugger.run(device, plan, &mut self.schedule, host);
        } else {
            let schedule = Mutex::new(&mut self.schedule);
            device.share(plan.groups, host, &|worker, between_jobs| {
                worker.work(device, plan, &schedule, host, between_jobs)
            });
        }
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

    /// Puts the dispatch under a [debugger](crate::debug), or changes what that asks for. `None` takes the debugger
    /// away, and all waves go on.
    pub fn debug(&mut self, control: Option<Control>) {
        match (self.debugger.take(), control) {
            (None, Some(control)) => self.debugger = Some(Debugger::attach(control, &self.plan, &mut self.schedule)),
            (Some(debugger), Some(control)) => self.debugger.insert(debugger).control = control,
            (Some(debugger), None) => debugger.detach(self.device, &mut self.schedule),
            (None, None) => {}
        }
    }

    /// Resumes one wave for a single step and has it make that at once, while no other runs. So a debugger can take
    /// a breakpoint out for the step. A wave that waits at a barrier makes its step in a later run.
    pub fn step(&mut self, workgroup: u64, index: usize, host: &dyn Host) {
        if let Some(debugger) = &mut self.debugger {
            debugger.step(self.device, &self.plan, &mut self.schedule, host, (workgroup, index));
        }
    }

    /// Whether nothing can run until the debugger resumes a wave or lets new ones start.
    pub fn is_idle(&self) -> bool {
        self.debugger.as_ref().is_some_and(|debugger| debugger.is_idle(&self.plan, &self.schedule))
    }

    /// The resident workgroups in the order of the grid. There are none to see without a debugger.
    pub fn workgroups(&mut self) -> impl Iterator<Item = Workgroup<'_>> {
        self.schedule.parked_mut().filter(|_| self.debugger.is_some()).map(Group::view)
    }

    /// One of [`Self::workgroups`], by its number.
    pub fn workgroup(&mut self, number: u64) -> Option<Workgroup<'_>> {
        self.schedule.find(number).filter(|_| self.debugger.is_some()).map(Group::view)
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

/// What one thread does. Between its jobs it calls its second argument, which may start more threads.
type Work<'a> = dyn Fn(&mut Worker, &mut dyn FnMut()) + Sync + 'a;

impl Device {
    pub(super) fn with_worker(&self, work: impl FnOnce(&mut Worker)) {
        let _floats = DefaultFloats::set();
        let mut worker = lock(&self.idle).pop().unwrap_or_else(|| Worker::new(self));
        work(&mut worker);
        lock(&self.idle).push(worker);
    }

    /// Does `work` on the calling thread, and on up to `most` threads in all if it takes long.
    pub(super) fn share(&self, most: u64, host: &dyn Host, work: &Work) {
        let work = |between_jobs: &mut dyn FnMut()| self.with_worker(|worker| work(worker, between_jobs));
        thread::scope(|scope| {
            let (started, mut ending) = (Instant::now(), None);
            let helpers = most.min(self.options.threads.get() as u64).saturating_sub(1);
            work(&mut || {
                if helpers > 0 && ending.is_none() && started.elapsed() > ALONE {
                    // The channel closes once every helper has dropped its sender.
                    let (working, receiver) = mpsc::channel::<()>();
                    ending = Some(receiver);
                    for working in std::iter::repeat_n(working, helpers as usize) {
                        let help = move || {
                            crate::unseen_by_sanitizer(|| work(&mut || ()));
                            drop(working);
                        };
                        // If the host has no thread to give, those that there are do all the work.
                        _ = thread::Builder::new().name("wavetap-emu".into()).spawn_scoped(scope, help);
                    }
                }
            });
            // Some hosts learn of Ctrl-C only on this thread, as Python does. The helpers get the answer when they ask.
            while ending.as_ref().is_some_and(|it| it.recv_timeout(WAITING_POLL) == Err(RecvTimeoutError::Timeout)) {
                host.should_pause();
            }
        });
    }
}
