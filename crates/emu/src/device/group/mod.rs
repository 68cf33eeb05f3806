//! A workgroup: its waves take turns on one host thread.

mod debugged;
mod runner;
mod stuck;

use std::ops::Range;

use fastrand::Rng;

pub(super) use debugged::News;
pub(super) use runner::{Assignment, Runner, Tools};

use self::runner::{GroupChecks, Pace, WaveChecks};
use super::plan::{POISON, Plan, WorkItems};
use crate::backend::Fuel;
use crate::fault::{Fault, FaultKind, Raised};
use crate::state::{Barrier, Lds, Status, Wave, lanes_of};
use crate::strict::Checker;

/// The instructions that a wave may execute before the next wave of its workgroup gets to.
const WAVE_FUEL: i64 = 4096;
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
    /// The schedule's last inquiry in which it has had a turn.
    pub(super) heard_in: u64,
    /// The first `count` are in use.
    waves: Vec<Wave>,
    count: usize,
    lds: Lds,
    barrier: Barrier,
    /// One for each wave, if the dispatch is checked at all.
    checks: Vec<WaveChecks>,
    shared_checks: GroupChecks,
    /// What chooses the order of the waves, if that is shuffled.
    shuffle: Option<Rng>,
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
        self.lds.resize(plan.lds_size);
        let is_checked = plan.strict.is_some() || plan.monitor.is_some();
        self.checks.resize_with(if is_checked { plan.waves_per_group as usize } else { 0 }, WaveChecks::default);
        if self.shared_checks.monitor.is_none() {
            self.shared_checks.monitor = plan.monitor.clone().map(|monitor| monitor.for_workgroups());
        }
        Ok(())
    }

    /// Must be called before the workgroup is fitted to another dispatch.
    pub(super) fn release_monitor(&mut self) {
        self.shared_checks.monitor = None;
    }

    /// Becomes the workgroup that starts at position `number`, and says how many waves that has.
    pub(super) fn start(&mut self, number: u64, plan: &Plan, items: &mut WorkItems) -> usize {
        let in_grid = plan.shuffle.as_ref().map_or(number, |shuffle| shuffle.workgroup(number));
        self.shuffle = plan.shuffle.as_ref().map(|shuffle| shuffle.for_waves(number));
        self.count = plan.start(in_grid, &mut self.waves, items);
        self.barrier = Barrier { members: self.count as u32, ..Barrier::default() };
        (self.number, self.turns, self.was_stuck, self.taken_in, self.stuck_in) = (number, 0, false, 0, 0);
        self.heard_in = 0;
        if !self.checks.is_empty() {
            self.start_checks(in_grid, plan);
        }
        self.count
    }

    fn start_checks(&mut self, number: u64, plan: &Plan) {
        for checks in &mut self.checks {
            checks.strict = Checker::default();
            if plan.program.settings.watch.undefined {
                plan.start_definedness(&mut checks.registers);
            }
        }
        if plan.poisons() {
            self.lds.bytes().as_chunks_mut().0.fill(POISON.to_le_bytes());
        }
        self.shared_checks.lds_loads.clear();
        if let Some(monitor) = &mut self.shared_checks.monitor {
            monitor.start(number, self.count);
        }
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
            let round = match self.shuffle.as_mut().map(Rng::fork) {
                None => self.round(runner, 0..self.count, WAVE_FUEL, Pace::Fastest)?,
                Some(random) => self.shuffled_round(runner, random)?,
            };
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

    /// Like [`Self::round`], in any order and with goes of any length.
    #[cold]
    fn shuffled_round(&mut self, runner: &mut Runner, mut random: Rng) -> Result<Round, Box<Fault>> {
        let (mut order, mut all) = (Vec::from_iter(0..self.count), Round::default());
        random.shuffle(&mut order);
        for index in order {
            let one = self.round(runner, index..index + 1, WAVE_FUEL >> random.u8(..8), Pace::Fastest)?;
            all = Round {
                polled: all.polled | one.polled,
                worked: all.worked | one.worked,
                changed: all.changed | one.changed,
            };
        }
        Ok(all)
    }

    /// Gives each wave that can run one go.
    #[inline(always)]
    fn round(&mut self, runner: &mut Runner, waves: Range<usize>, fuel: i64, pace: Pace) -> Result<Round, Box<Fault>> {
        let mut run = runner.for_group(self.lds.bytes(), &mut self.barrier, &mut self.shared_checks);
        let mut round = Round::default();
        for wave in &mut self.waves[waves] {
            if wave.status == Status::AtBarrier && wave.barriers_passed < run.context.barrier.completions {
                (wave.status, wave.barriers_passed) = (Status::Running, run.context.barrier.completions);
                run.context.monitor.iter_mut().for_each(|monitor| monitor.pass_barrier(wave));
            }
            if wave.status != Status::Running {
                continue;
            }
            let mut fuel = Fuel::new(fuel);
            if let Err(raised) = run.run_wave(wave, self.checks.get_mut(wave.index as usize), &mut fuel, pace) {
                return Err(fault_in(Some(wave), raised));
            }
            let polled = fuel.has_polled;
            if wave.status == Status::Ended {
                run.context.leave(wave);
            }
            round.polled |= polled;
            round.worked |= !polled || wave.status != Status::Running;
        }
        round.changed = run.context.changed;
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
    let (kind, lane) = raised.into_fault();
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
