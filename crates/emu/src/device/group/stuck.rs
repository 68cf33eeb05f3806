//! Proves that a workgroup is stuck, by watching it come back to an earlier state.

use super::runner::Pace;
use super::{Group, Runner, WAVE_FUEL};
use crate::fault::Fault;
use crate::state::{Mode, Scalars, Status, Wave};

/// The longest loop that is followed: in blocks for one wave, and in rounds for a workgroup.
const BLOCKS: usize = 256;
const ROUNDS: usize = 16;

/// Everything in a wave that its future depends on.
struct Snapshot {
    place: (u64, Status, Mode),
    scalars: Scalars,
    vectors: Vec<u32>,
    scratch: Vec<u8>,
}

impl Snapshot {
    fn of(wave: &Wave) -> Self {
        let (scalars, scratch) = (wave.scalars.clone(), wave.scratch.clone());
        Self { place: (wave.pc, wave.status, wave.mode), scalars, vectors: vectors(wave).collect(), scratch }
    }

    fn matches(&self, wave: &Wave) -> bool {
        self.place == (wave.pc, wave.status, wave.mode)
            && self.scalars == wave.scalars
            && vectors(wave).eq(self.vectors.iter().copied())
            && self.scratch == wave.scratch
    }
}

fn vectors(wave: &Wave) -> impl Iterator<Item = u32> {
    wave.grant.rows().flat_map(|row| wave.row(row).iter().copied())
}

/// What a test for a cycle has seen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Observed {
    Cycle,
    NoCycle,
    /// Global memory has changed. That can free other workgroups, so this turn must count as progress.
    Store,
}

impl Group {
    /// Runs the workgroup for a while. A loop that reads no memory is endless, but it is not stuck on anything.
    #[cold]
    pub(super) fn is_stuck(&mut self, runner: &mut Runner) -> Result<bool, Box<Fault>> {
        if self.watch(runner, Pace::Fastest)? != Observed::Cycle {
            return Ok(false);
        }
        // Only the interpreter records what waves read.
        self.waves.iter_mut().for_each(|wave| wave.last_read = None);
        if self.watch(runner, Pace::Interpreted)? != Observed::Cycle {
            return Ok(false);
        }
        let reads = self.waves().iter().any(|wave| wave.last_read.is_some());
        Ok(self.barrier.members > 0 && (reads || !(0..self.count).any(|index| self.can_run(index))))
    }

    fn watch(&mut self, runner: &mut Runner, pace: Pace) -> Result<Observed, Box<Fault>> {
        // Loops of different lengths would take long to line up, so each wave gets to cycle alone if it can.
        let mut observed = Observed::Cycle;
        for index in 0..self.count {
            observed = self.watch_alone(index, runner, pace)?;
            if observed == Observed::NoCycle {
                // The interpreter and host code leave different values in dead registers, which the first try settles.
                observed = self.watch_alone(index, runner, pace)?;
            }
            if observed != Observed::Cycle {
                break;
            }
        }
        // That can have put the waves out of their usual step, which they find again during the first try.
        for _ in 0..2 {
            if observed == Observed::NoCycle {
                observed = self.watch_together(runner, pace)?;
            }
        }
        Ok(observed)
    }

    pub(super) fn can_run(&self, index: usize) -> bool {
        let wave = &self.waves[index];
        wave.status == Status::Running
            || wave.status == Status::AtBarrier && wave.barriers_passed < self.barrier.completions
    }

    fn watch_alone(&mut self, index: usize, runner: &mut Runner, pace: Pace) -> Result<Observed, Box<Fault>> {
        if !self.can_run(index) {
            return Ok(Observed::Cycle);
        }
        let (before, lds, barrier) = (Snapshot::of(&self.waves[index]), self.lds.clone(), self.barrier);
        for _ in 0..BLOCKS {
            if self.round(runner, index..index + 1, 1, pace)?.changed {
                return Ok(Observed::Store);
            } else if self.barrier != barrier || self.lds != lds {
                break;
            } else if before.matches(&self.waves[index]) {
                return Ok(Observed::Cycle);
            }
        }
        Ok(Observed::NoCycle)
    }

    /// For loops with a barrier in them.
    fn watch_together(&mut self, runner: &mut Runner, pace: Pace) -> Result<Observed, Box<Fault>> {
        let before: Vec<_> = self.waves().iter().map(Snapshot::of).collect();
        let (lds, arrived) = (self.lds.clone(), self.barrier.arrived);
        for _ in 0..ROUNDS {
            if self.round(runner, 0..self.count, WAVE_FUEL, pace)?.changed {
                return Ok(Observed::Store);
            }
            let same_waves = before.iter().zip(&self.waves).all(|(before, wave)| before.matches(wave));
            if same_waves && self.barrier.arrived == arrived && self.lds == lds {
                return Ok(Observed::Cycle);
            }
        }
        Ok(Observed::NoCycle)
    }
}
