//! Runs one wave of a workgroup, block by block.

use crate::backend::{Block, BlockFinder, Executor, Fuel, LaneAddresses, Observer, Program, ProgramKey};
use crate::device::plan::Plan;
use crate::fault::Raised;
use crate::state::{
    Barrier, Context, Host, Row, Slot, Stats, Status, Tier, View, Wave, WorkgroupMonitor, is_scratch, lanes_of,
};
use crate::strict::{Checker, GroupLdsLoads, Transitions};
use crate::undefined::{NodeStates, Registers, Tracker};

/// What the checks of a dispatch remember of one wave.
#[derive(Default)]
pub(super) struct WaveChecks {
    pub(super) strict: Checker,
    pub(super) registers: Registers,
}

/// What they remember of a workgroup.
#[derive(Default)]
pub(super) struct GroupChecks {
    pub(super) lds_loads: GroupLdsLoads,
    pub(super) monitor: Option<Box<dyn WorkgroupMonitor>>,
}

/// What a thread runs code with.
pub(in crate::device) struct Tools {
    finder: BlockFinder,
    executor: Executor,
    transitions: Transitions,
    node_states: NodeStates,
}

impl Tools {
    pub(in crate::device) fn new(tier: Tier) -> Self {
        let (finder, transitions, node_states) = Default::default();
        Self { finder, executor: Executor::new(tier), transitions, node_states }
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
        GroupChecks { lds_loads, monitor }: &'a mut GroupChecks,
    ) -> GroupRun<'a> {
        let Self { tools, memory, job, stats } = self;
        let (dispatch_id, has_exact_lds, monitor) =
            (job.plan.dispatch.id, job.plan.has_exact_sizes, monitor.as_deref_mut());
        GroupRun {
            tools,
            job: *job,
            context: Context {
                memory,
                lds,
                barrier,
                host: job.host,
                stats,
                dispatch_id,
                has_exact_lds,
                monitor,
                changed: false,
            },
            lds_loads,
        }
    }
}

impl GroupRun<'_> {
    /// Runs blocks until the wave stops or its fuel is spent.
    #[inline(always)]
    pub(super) fn run_wave(
        &mut self,
        wave: &mut Wave,
        checks: Option<&mut WaveChecks>,
        fuel: &mut Fuel,
        pace: Pace,
    ) -> Result<(), Raised> {
        if checks.is_some() || pace != Pace::Fastest {
            return self.run_with_checks(wave, checks, fuel, pace);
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
        checks: Option<&mut WaveChecks>,
        fuel: &mut Fuel,
        pace: Pace,
    ) -> Result<(), Raised> {
        let (Tools { finder, executor, transitions, node_states }, context) = (&mut *self.tools, &mut self.context);
        let Assignment { plan, program, .. } = self.job;
        let (checker, registers) = checks.map(|checks| (&mut checks.strict, &mut checks.registers)).unzip();
        let mut strict = checker.zip(plan.strict.as_ref());
        let mut registers = registers.filter(|_| plan.program.settings.watch.undefined);
        let replaced = plan.monitor.as_ref().map_or(&[][..], |monitor| monitor.replaced_functions());
        let is_fastest = pace == Pace::Fastest && executor.takes_shortcuts();
        while fuel.left > 0 && wave.status == Status::Running {
            if replaced.contains(&wave.pc) {
                call_monitor(wave, context, registers.as_deref_mut());
                // Every function starts by waiting for all that its caller has under way.
                strict.iter_mut().for_each(|(checker, _)| **checker = Checker::default());
                fuel.left -= 1;
                continue;
            }
            let block = finder.next_block(program, wave, context.memory)?;
            if is_fastest && strict.is_none() && registers.is_none() {
                executor.run(program, block, wave, context, fuel)?;
                continue;
            }
            let keeps_rules = strict.as_mut().is_none_or(|(checker, automaton)| {
                is_fastest && checker.skips(block, wave, context, self.lds_loads, transitions, automaton)
            });
            let exec = wave.exec();
            let reads_only_defined = registers.as_ref().is_none_or(|registers| {
                block.usage().is_some_and(|usage| registers.are_defined_for(usage, exec, wave.all_lanes()))
            });
            if !(is_fastest && keeps_rules && reads_only_defined) {
                let rules = strict.as_mut().filter(|_| !keeps_rules);
                let mut rules = rules.map(|(checker, automaton)| checker.observer(block, self.lds_loads, automaton));
                let mut tracker = registers.as_deref_mut().map(|registers| Tracker::new(block, registers, node_states));
                let mut footprint = (pace == Pace::Watched).then_some(Footprint);
                let mut observers = [as_observer(&mut rules), as_observer(&mut tracker), as_observer(&mut footprint)];
                let is_observed = observers.iter().any(Option::is_some);
                executor.interpret(block, wave, context, fuel, is_observed.then_some(&mut observers))?;
                continue;
            }
            let result = run_one_block(executor, program, block, wave, context, fuel);
            match (registers.as_deref_mut().and_then(|registers| Some((registers, block.usage()?))), result) {
                (Some((registers, usage)), Ok(())) => registers.follow(usage, exec, usize::MAX),
                (Some((registers, usage)), Err(Raised::UndefinedLoad)) => {
                    let position = block.instructions.partition_point(|&(pc, _)| pc < wave.pc);
                    registers.follow(usage, exec, position);
                    executor.finish(
                        block,
                        position,
                        wave,
                        context,
                        &mut Tracker::new(block, registers, node_states),
                    )?;
                }
                (_, result) => result?,
            }
        }
        Ok(())
    }
}

fn as_observer(observer: &mut Option<impl Observer>) -> Option<&mut dyn Observer> {
    Some(observer.as_mut()?)
}

#[inline(always)]
fn run_one_block(
    executor: &mut Executor,
    program: &Program,
    block: &Block,
    wave: &mut Wave,
    context: &mut Context,
    fuel: &mut Fuel,
) -> Result<(), Raised> {
    // With this little fuel, host code comes back after one block. It also does before the block, if buffers have just
    // been unmapped.
    let (mut for_one_block, mut result) = (Fuel { left: 1, ..*fuel }, Ok(()));
    while for_one_block.left == 1 && result.is_ok() {
        result = executor.run(program, block, wave, context, &mut for_one_block);
    }
    *fuel = Fuel { left: fuel.left - block.cost(), ..for_one_block };
    result
}

/// Has the monitor stand in for the function that the wave has just entered. By the calling convention, the argument and
/// the result are in `v[0:1]`, and the return address is in `s[30:31]`.
#[cold]
fn call_monitor(wave: &mut Wave, context: &mut Context, mut registers: Option<&mut Registers>) {
    let ([low, high], exec) = ([0, 1].map(Row::new), wave.exec());
    for lane in lanes_of(exec) {
        let argument = u64::from(wave.row(low)[lane]) | u64::from(wave.row(high)[lane]) << 32;
        let result = context.monitor.as_mut().map_or(0, |monitor| monitor.call(wave, wave.pc, lane as u32, argument));
        (wave.row_mut(low)[lane], wave.row_mut(high)[lane]) = (result as u32, (result >> 32) as u32);
    }
    registers.iter_mut().for_each(|registers| [low, high].into_iter().for_each(|row| registers.define_row(row, exec)));
    let return_address = wave.scalars.pair(Slot::sgpr(30));
    wave.calls.pop_if(|call| call.returns_to == return_address);
    (wave.pc, context.changed) = (return_address, true);
}

/// Records the global memory that an instruction reaches.
struct Footprint;

impl Observer for Footprint {
    fn access(&mut self, _: usize, wave: &mut Wave, _: &mut Context, addresses: &LaneAddresses) -> Result<(), Raised> {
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
