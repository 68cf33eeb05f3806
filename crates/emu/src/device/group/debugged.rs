//! A workgroup's turn under a debugger.

use std::ops::Range;

use super::{Context, Group, POLL_COST, Runner, WAVE_FUEL, fault_in, run_wave};
use crate::code::Cache;
use crate::debug::{Watchpoint, Workgroup};
use crate::wave::{Status, Wave};

/// The instructions in a turn. They are few, because a stop is reported only when every workgroup has had one.
const TURN_FUEL: u64 = 1 << 15;

/// What happened in some turns.
#[derive(Clone, Copy, Default)]
pub(in crate::device) struct News {
    /// A wave has stopped, or has ended in a step.
    pub(in crate::device) for_debugger: bool,
    /// Some wave did more than poll.
    pub(in crate::device) worked: bool,
}

impl std::ops::BitOrAssign for News {
    fn bitor_assign(&mut self, other: Self) {
        self.for_debugger |= other.for_debugger;
        self.worked |= other.worked;
    }
}

impl Group {
    pub(in crate::device) fn view(&mut self) -> Workgroup<'_> {
        Workgroup { number: self.number, slot: self.slot, lds: &mut self.lds, waves: &mut self.waves[..self.count] }
    }

    pub(in crate::device) fn is_finished(&self) -> bool {
        self.barrier.members == 0
    }

    /// Whether a turn would change anything.
    pub(in crate::device) fn is_ready(&self) -> bool {
        (0..self.count).any(|index| self.waves[index].stop().is_none() && self.can_run(index))
    }

    pub(in crate::device) fn is_stepping(&self) -> bool {
        self.waves().iter().any(|wave| wave.is_stepping() && wave.status != Status::Ended)
    }

    /// Runs the waves that have not stopped. `single` has the blocks of one instruction.
    pub(in crate::device) fn debugged_turn(
        &mut self,
        runner: &mut Runner,
        single: &mut Cache,
        watchpoints: &[Option<Watchpoint>],
    ) -> News {
        let (limit, stepping) = (runner.stats.wave_instructions + TURN_FUEL, self.is_stepping());
        let mut news = News::default();
        loop {
            let round = self.debugged_round(0..self.count, runner, single, watchpoints);
            news |= round;
            let has_stepped = stepping && news.for_debugger;
            if has_stepped || !round.worked || runner.stats.wave_instructions >= limit || !self.is_ready() {
                return news;
            }
        }
    }

    /// Gives one go to each of these waves that can run.
    pub(in crate::device) fn debugged_round(
        &mut self,
        waves: Range<usize>,
        runner: &mut Runner,
        single: &mut Cache,
        watchpoints: &[Option<Watchpoint>],
    ) -> News {
        let Runner { cache, memory, plan, host, stats } = runner;
        let (lds, barrier, dispatch, strict) = (&mut self.lds[..], &mut self.barrier, &plan.dispatch, plan.strict);
        let (lds_loads, host) = (&mut self.lds_loads, *host);
        let mut context = Context { memory, lds, barrier, lds_loads, host, dispatch, stats, strict, changed: false };
        let mut news = News::default();
        for wave in self.waves[waves].iter_mut().filter(|wave| wave.stop().is_none()) {
            if wave.status == Status::AtBarrier && wave.barriers_passed < context.barrier.completions {
                wave.pass_barrier(context.barrier.completions);
            }
            if wave.status != Status::Running {
                continue;
            }
            wave.debug.revision += 1;
            wave.load_scratch(context.memory);
            let polled = run_until_stop(wave, cache, single, watchpoints, &mut context);
            if wave.status == Status::Ended {
                context.barrier.leave();
                news.for_debugger |= wave.is_stepping();
            } else {
                wave.store_scratch(context.memory);
            }
            news.for_debugger |= wave.stop().is_some();
            news.worked |= !polled || wave.status != Status::Running;
        }
        news.worked |= context.changed;
        news
    }
}

/// Gives a wave one go, and says whether it polled. It runs whole blocks unless something must be seen between two
/// instructions.
fn run_until_stop(
    wave: &mut Wave,
    whole: &mut Cache,
    single: &mut Cache,
    watchpoints: &[Option<Watchpoint>],
    context: &mut Context,
) -> bool {
    let watching = watchpoints.iter().any(Option::is_some);
    let (start, mut polls) = (context.stats.wave_instructions, 0);
    while wave.status == Status::Running
        && wave.stop().is_none()
        && context.stats.wave_instructions - start + polls * (POLL_COST as u64) < WAVE_FUEL as u64
    {
        let careful = watching || wave.is_stepping() || wave.enabled_exceptions() != 0;
        wave.debug.raised = 0;
        wave.debug.footprint.clear();
        match run_wave(wave, if careful { single } else { whole }, context, 1) {
            Ok(polled) => {
                polls += u64::from(polled);
                if careful {
                    wave.review(watchpoints);
                }
            }
            Err(raised) => {
                let mut fault = fault_in(Some(wave), raised);
                fault.instruction = single.instruction_at(wave, context.memory);
                wave.stop_at(fault);
            }
        }
    }
    polls > 0
}
