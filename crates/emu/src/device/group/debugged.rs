//! A workgroup's turn under a debugger.

use std::ops::Range;

use super::runner::WaveChecks;
use super::runner::{GroupRun, Pace};
use super::{Group, Runner, WAVE_FUEL, fault_in};
use crate::backend::{Fuel, Program};
use crate::debug::{Watchpoint, Workgroup};
use crate::lift::decode;
use crate::state::{Status, Wave};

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
        Workgroup { number: self.number, slot: self.slot, lds: self.lds.bytes(), waves: &mut self.waves[..self.count] }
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
        single: &Program,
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
        single: &Program,
        watchpoints: &[Option<Watchpoint>],
    ) -> News {
        let mut run = runner.for_group(self.lds.bytes(), &mut self.barrier, &mut self.shared_checks);
        let mut news = News::default();
        for wave in self.waves[waves].iter_mut().filter(|wave| wave.stop().is_none()) {
            if wave.status == Status::AtBarrier && wave.barriers_passed < run.context.barrier.completions {
                wave.pass_barrier(run.context.barrier.completions);
                run.context.monitor.iter_mut().for_each(|monitor| monitor.pass_barrier(wave));
            }
            if wave.status != Status::Running {
                continue;
            }
            wave.debug.revision += 1;
            wave.load_scratch(run.context.memory);
            let polled = run_until_stop(wave, self.checks.get_mut(wave.index as usize), single, watchpoints, &mut run);
            if wave.status == Status::Ended {
                run.context.leave(wave);
                news.for_debugger |= wave.is_stepping();
            } else {
                wave.store_scratch(run.context.memory);
            }
            news.for_debugger |= wave.stop().is_some();
            news.worked |= !polled || wave.status != Status::Running;
        }
        news.worked |= run.context.changed;
        news
    }
}

/// Gives a wave one go, and says whether it polled. It runs whole blocks unless something must be seen between two
/// instructions.
fn run_until_stop<'a>(
    wave: &mut Wave,
    mut checks: Option<&mut WaveChecks>,
    single: &'a Program,
    watchpoints: &[Option<Watchpoint>],
    run: &mut GroupRun<'a>,
) -> bool {
    let (whole, is_watched) = (run.job.program, watchpoints.iter().any(Option::is_some));
    let mut fuel = Fuel::new(WAVE_FUEL);
    while wave.status == Status::Running && wave.stop().is_none() && fuel.left > 0 {
        let careful = is_watched || wave.is_stepping() || wave.enabled_exceptions() != 0;
        wave.debug.raised = 0;
        wave.debug.footprint.clear();
        run.job.program = if careful { single } else { whole };
        // One block at a time, since any can enable an exception.
        let mut for_one_block = Fuel { left: 1, ..fuel };
        match run.run_wave(
            wave,
            checks.as_deref_mut(),
            &mut for_one_block,
            if careful { Pace::Watched } else { Pace::Fastest },
        ) {
            Ok(()) if careful => wave.review(watchpoints),
            Ok(()) => {}
            Err(raised) => {
                let mut fault = fault_in(Some(wave), raised);
                fault.instruction = decode(run.context.memory, run.job.plan.program.settings.isa, wave.pc).ok();
                wave.stop_at(fault);
            }
        }
        fuel = Fuel { left: fuel.left - (1 - for_one_block.left), ..for_one_block };
    }
    run.job.program = whole;
    fuel.has_polled
}
