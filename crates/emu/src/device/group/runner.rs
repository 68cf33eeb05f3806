//! Runs one wave of a workgroup, block by block.

use crate::backend::{BlockFinder, Executor, Fuel, LaneAddresses, Observer, Program, ProgramKey};
use crate::device::plan::Plan;
use crate::fault::Raised;
use crate::state::{Barrier, Context, Host, Stats, Status, Tier, View, Wave, is_scratch, lanes_of};
use crate::strict::{Checker, GroupLdsLoads, Transitions};

/// What a thread runs code with.
pub(in crate::device) struct Tools {
    finder: BlockFinder,
    executor: Executor,
    transitions: Transitions,
}

impl Tools {
    pub(in crate::device) fn new(tier: Tier) -> Self {
        Self { finder: BlockFinder::default(), executor: Executor::new(tier), transitions: Transitions::default() }
    }

    pub(in crate::device) fn prepare_for(&mut self, program: &Program, key: ProgramKey) {
        if key.settings.strict {
            self.transitions.reset(program.number);
        }
    }
}

/// What a thread has been given to run.
#[derive(Clone, Copy)]
pub(in crate::device) struct Assignment<'a> {
    pub(in crate::device) plan: &'a Plan,
    pub(in crate::device) program: &'a Program,
    pub(in crate::device) host: &'a dyn Host,
}

/// What a thread lends to the workgroup that it runs.
pub(in crate::device) struct Runner<'a> {
    pub(in crate::device) tools: &'a mut Tools,
    pub(in crate::device) memory: &'a mut View,
    pub(in crate::device) job: Assignment<'a>,
    pub(in crate::device) stats: &'a mut Stats,
}

/// How a wave is run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Fastest,
    /// Without host code, which does not record what a wave reads.
    Interpreted,
    /// The same, and the global memory that the wave reaches is recorded for watchpoints.
    Watched,
}

/// A thread and a workgroup together.
pub(super) struct GroupRun<'a> {
    tools: &'a mut Tools,
    pub(super) job: Assignment<'a>,
    pub(super) context: Context<'a>,
    lds_loads: &'a mut GroupLdsLoads,
}

impl Runner<'_> {
    #[inline(always)]
    pub(super) fn for_group<'a>(
        &'a mut self,
        lds: &'a mut [u8],
        barrier: &'a mut Barrier,
        lds_loads: &'a mut GroupLdsLoads,
    ) -> GroupRun<'a> {
        let Self { tools, memory, job, stats } = self;
        let (dispatch_id, strict) = (job.plan.dispatch.id, job.plan.strict.is_some());
        GroupRun {
            tools,
            job: *job,
            context: Context { memory, lds, barrier, host: job.host, stats, dispatch_id, strict, changed: false },
            lds_loads,
        }
    }
}

impl GroupRun<'_> {
    /// Runs blocks until the wave stops or its fuel is spent. In strict mode the wave has a checker.
    #[inline(always)]
    pub(super) fn run_wave(
        &mut self,
        wave: &mut Wave,
        checker: Option<&mut Checker>,
        fuel: &mut Fuel,
        pace: Pace,
    ) -> Result<(), Raised> {
        if checker.is_some() || pace != Pace::Fastest {
            return self.run_with_checks(wave, checker, fuel, pace);
        }
        while fuel.left > 0 && wave.status == Status::Running {
            let block = self.tools.finder.next_block(self.job.program, wave, self.context.memory)?;
            self.tools.executor.run(self.job.program, block, wave, &mut self.context, fuel)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn run_with_checks(
        &mut self,
        wave: &mut Wave,
        checker: Option<&mut Checker>,
        fuel: &mut Fuel,
        pace: Pace,
    ) -> Result<(), Raised> {
        let (Tools { finder, executor, transitions }, context, program) =
            (&mut *self.tools, &mut self.context, self.job.program);
        let mut strict = checker.zip(self.job.plan.strict.as_ref());
        while fuel.left > 0 && wave.status == Status::Running {
            let block = finder.next_block(program, wave, context.memory)?;
            let mut footprint = Footprint;
            let watcher: &mut dyn Observer = if pace == Pace::Watched { &mut footprint } else { &mut () };
            let Some((checker, automaton)) = &mut strict else {
                executor.interpret(block, wave, context, fuel, (pace == Pace::Watched).then_some(watcher))?;
                continue;
            };
            if pace == Pace::Fastest
                && executor.takes_shortcuts()
                && checker.skips(block, wave, context, self.lds_loads, transitions, automaton)
            {
                // With this little fuel, host code comes back after one block. It also does before the block, if
                // buffers have just been unmapped.
                let mut for_one_block = Fuel { left: 1, ..*fuel };
                while for_one_block.left == 1 {
                    executor.run(program, block, wave, context, &mut for_one_block)?;
                }
                *fuel = Fuel { left: fuel.left - block.cost(), ..for_one_block };
            } else {
                executor.interpret(
                    block,
                    wave,
                    context,
                    fuel,
                    Some(&mut (&mut checker.observer(block, self.lds_loads, automaton), watcher)),
                )?;
            }
        }
        Ok(())
    }
}

/// Records the global memory that an instruction reaches.
struct Footprint;

impl Observer for Footprint {
    fn access(&mut self, _: usize, wave: &mut Wave, addresses: &LaneAddresses) -> Result<(), Raised> {
        let size = addresses.size();
        for lane in lanes_of(addresses.lanes) {
            // The dwords of a lane's own memory lie apart.
            for first in (0..size).step_by(4) {
                let address = addresses.target(lane, first..size.min(first + 4)).global_address();
                if let Some(start) = address.and_then(|it| if is_scratch(it) { wave.placed(it) } else { Some(it) }) {
                    wave.debug
                        .footprint
                        .push((addresses.access.direction, start..start.saturating_add(size.min(4).into())));
                }
            }
        }
        Ok(())
    }
}
