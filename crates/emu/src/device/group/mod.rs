//! A workgroup: its waves take turns on one host thread.

mod debugged;
mod stuck;

use std::ops::Range;

pub(super) use debugged::News;

use super::plan::{POISON, Plan, WorkItems};
use super::{Dispatch, Host, Stats};
use crate::code::{Block, Cache, Done};
use crate::fault::{Fault, FaultKind, Raised};
use crate::memory::View;
use crate::strict::GroupLdsLoads;
use crate::wave::{Slot, Status, Wave, lanes_of};

/// The instructions that a wave may execute before the next wave of its workgroup gets to.
const WAVE_FUEL: i32 = 4096;
/// What a block that polls costs on top, so that waiting waves give way sooner.
const POLL_COST: i32 = 128;
/// The instructions that a workgroup may execute before the schedule hears from it.
const GROUP_FUEL: u64 = 1 << 18;
/// The same in rounds with polls. A loop that waits can also store and meet at barriers, as when it counts its tries.
const POLLING_ROUNDS: u32 = 16;

/// What a workgroup did with its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Finished,
    Busy,
    /// It polled, and also worked or changed memory.
    Polling,
    /// It only polled.
    Waiting,
    /// It will do the same for ever, unless something else changes memory.
    Stuck,
}

/// A workgroup's barrier. Waves that have ended are not waited for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub(crate) members: u32,
    pub(crate) arrived: u32,
    /// How many times all members have arrived.
    completions: u64,
}

impl Barrier {
    #[inline(always)]
    pub(crate) fn arrive(&mut self) {
        self.arrived += 1;
        self.settle();
    }

    #[inline(always)]
    fn leave(&mut self) {
        self.members -= 1;
        self.settle();
    }

    #[inline(always)]
    fn settle(&mut self) {
        if self.arrived >= self.members.max(1) {
            (self.arrived, self.completions) = (0, self.completions + 1);
        }
    }
}

/// What a step can reach beyond its wave.
pub(crate) struct Context<'a> {
    pub(crate) memory: &'a mut View,
    pub(crate) lds: &'a mut [u8],
    pub(crate) barrier: &'a mut Barrier,
    pub(crate) lds_loads: &'a mut GroupLdsLoads,
    pub(crate) host: &'a dyn Host,
    pub(crate) dispatch: &'a Dispatch,
    pub(crate) stats: &'a mut Stats,
    pub(crate) strict: bool,
    /// A wave has changed global memory or read a clock, so what follows may differ from what went before.
    pub(crate) changed: bool,
}

/// What a thread lends to the workgroup that it runs.
pub(super) struct Runner<'a> {
    pub(super) cache: &'a mut Cache,
    pub(super) memory: &'a mut View,
    pub(super) plan: &'a Plan,
    pub(super) host: &'a dyn Host,
    pub(super) stats: &'a mut Stats,
}

/// What happened while each wave had one go.
#[derive(Default)]
struct Round {
    polled: bool,
    /// Some wave did something other than poll until its fuel ran out.
    worked: bool,
    changed: bool,
}

#[derive(Default)]
pub(super) struct Group {
    pub(super) number: u64,
    /// Its place on the GPU, which only a debugger is told.
    pub(super) slot: u32,
    /// The schedule's epoch when this turn began, and the last in which the workgroup was counted as stuck.
    pub(super) taken_in: u64,
    pub(super) stuck_in: u64,
    /// The first `count` are in use.
    waves: Vec<Wave>,
    count: usize,
    lds: Vec<u8>,
    barrier: Barrier,
    /// Only strict mode keeps these.
    lds_loads: GroupLdsLoads,
    turns: u32,
    was_stuck: bool,
}

impl Group {
    /// Fits the workgroup to a dispatch, whatever it ran before.
    pub(super) fn adopt(&mut self, plan: &Plan) -> std::io::Result<()> {
        self.count = 0;
        for index in self.waves.len() as u32..plan.waves_per_group {
            self.waves.push(Wave::new(index, plan.grant)?);
        }
        self.waves[..plan.waves_per_group as usize].iter_mut().for_each(|wave| plan.adopt(wave));
        self.lds.resize(plan.lds_size, 0);
        Ok(())
    }

    /// Becomes workgroup `number`, and says how many waves that has.
    pub(super) fn start(&mut self, number: u64, plan: &Plan, items: &mut WorkItems) -> usize {
        self.count = plan.start(number, &mut self.waves, items);
        self.barrier = Barrier { members: self.count as u32, ..Barrier::default() };
        (self.number, self.turns, self.was_stuck, self.taken_in, self.stuck_in) = (number, 0, false, 0, 0);
        if plan.strict {
            self.lds.as_chunks_mut().0.fill(POISON.to_le_bytes());
            self.lds_loads.clear();
        }
        self.count
    }

    pub(super) fn waves(&self) -> &[Wave] {
        &self.waves[..self.count]
    }

    /// Runs until the workgroup finishes, seems to wait for another, or has used its fuel.
    pub(super) fn turn(&mut self, runner: &mut Runner) -> Result<Progress, Box<Fault>> {
        self.turns = self.turns.wrapping_add(1);
        if self.was_stuck || self.turns.is_multiple_of(16) {
            self.was_stuck = self.is_stuck(runner)?;
            if self.was_stuck {
                return Ok(Progress::Stuck);
            }
        }
        let (limit, mut polled) = (runner.stats.wave_instructions + GROUP_FUEL, 0);
        loop {
            let round = self.round(runner, 0..self.count, WAVE_FUEL)?;
            polled += u32::from(round.polled);
            if self.barrier.members == 0 {
                return Ok(Progress::Finished);
            } else if !round.worked && !round.changed {
                return Ok(Progress::Waiting);
            } else if !round.worked || polled == POLLING_ROUNDS || runner.stats.wave_instructions >= limit {
                return Ok(if polled > 0 { Progress::Polling } else { Progress::Busy });
            }
        }
    }

    /// Gives each wave that can run one go.
    fn round(&mut self, runner: &mut Runner, waves: Range<usize>, fuel: i32) -> Result<Round, Box<Fault>> {
        let Runner { cache, memory, plan, host, stats } = runner;
        let (lds, barrier, dispatch, strict) = (&mut self.lds[..], &mut self.barrier, &plan.dispatch, plan.strict);
        let (lds_loads, host) = (&mut self.lds_loads, *host);
        let mut context = Context { memory, lds, barrier, lds_loads, host, dispatch, stats, strict, changed: false };
        let mut round = Round::default();
        for wave in &mut self.waves[waves] {
            if wave.status == Status::AtBarrier && wave.barriers_passed < context.barrier.completions {
                (wave.status, wave.barriers_passed) = (Status::Running, context.barrier.completions);
            }
            if wave.status != Status::Running {
                continue;
            }
            let polled = match run_wave(wave, cache, &mut context, fuel) {
                Ok(polled) => polled,
                Err(raised) => return Err(fault_in(Some(wave), raised)),
            };
            if wave.status == Status::Ended {
                context.barrier.leave();
            }
            round.polled |= polled;
            round.worked |= !polled || wave.status != Status::Running;
        }
        round.changed = context.changed;
        Ok(round)
    }

    /// A fault of the whole workgroup, placed at the first wave that could run or else at the first that waits.
    pub(super) fn fault(&self, kind: FaultKind) -> Box<Fault> {
        let with = |status| self.waves().iter().find(|wave| wave.status == status);
        fault_in([Status::Running, Status::AtBarrier, Status::Halted].into_iter().find_map(with), kind.into())
    }
}

#[cold]
fn fault_in(wave: Option<&Wave>, raised: Raised) -> Box<Fault> {
    let (kind, lane) = *raised.0;
    Box::new(Fault {
        kind,
        pc: wave.map_or(0, Wave::pc),
        instruction: None,
        callers: wave.map_or(Vec::new(), |wave| wave.callers().collect()),
        workgroup: wave.map_or([0; 3], Wave::workgroup),
        wave: wave.map_or(0, Wave::index),
        lane: lane.or_else(|| lanes_of(wave?.exec()).next().map(|lane| lane as u32)),
    })
}

/// Runs blocks until the wave stops or its fuel is spent, and says whether it polled.
#[inline(always)]
fn run_wave(wave: &mut Wave, cache: &mut Cache, context: &mut Context, mut fuel: i32) -> Result<bool, Raised> {
    let mut polled = false;
    while fuel > 0 && wave.status == Status::Running {
        let block = cache.block(wave, context.memory)?;
        let count = block.members.len() as u64;
        let cost = count as i32 + if block.polls { POLL_COST } else { 0 };
        // A block that leads to itself ends in a branch, so it has not changed its flavor.
        loop {
            context.stats.wave_instructions += count;
            context.stats.lane_instructions += u64::from(block.head * wave.exec().count_ones());
            if context.strict { run_checked(block, wave, context) } else { run_steps(block, wave, context) }?;
            context.stats.lane_instructions += u64::from(std::mem::take(&mut wave.scalars[Slot::LANE_COUNT]));
            fuel -= cost;
            if wave.pc != block.start || fuel <= 0 || !block.hot {
                break;
            }
        }
        polled |= block.polls;
    }
    Ok(polled)
}

#[inline(always)]
fn run_steps(block: &Block, wave: &mut Wave, context: &mut Context) -> Done {
    wave.pc = block.end;
    for step in &block.steps {
        step.run(wave, context).inspect_err(|_| wave.pc = block.pc_of_step(step))?;
    }
    Ok(())
}

/// Shows each instruction to the wave's checker before it runs.
#[inline(never)]
fn run_checked(block: &Block, wave: &mut Wave, context: &mut Context) -> Done {
    for member in &block.members {
        wave.pc = member.pc;
        context.host.trace(member.pc, wave.exec());
        if let Some(mut checker) = wave.checker.take() {
            checker.before(wave, context, member).map_err(FaultKind::Strict)?;
            wave.checker = Some(checker);
        }
        wave.pc = block.end;
        let done = block.steps[member.steps.clone()].iter().try_for_each(|step| step.run(wave, context));
        done.inspect_err(|_| wave.pc = member.pc)?;
    }
    Ok(())
}
