//! Loads that write straight into LDS. Their bytes may not be used until the wave that issued them has waited.
//!
//! A barrier does not wait for such a load. So if one is still under way when its wave arrives there, the other waves
//! may not use its bytes either, until the next barrier. That holds in whichever order the emulator runs the waves.

use std::collections::VecDeque;
use std::ops::Range;

use wavetap_isa::hazard::{Hazard, Loads};

use crate::state::Wave;

/// The bytes that one load writes.
#[derive(Clone)]
struct Target {
    /// How many loads into LDS the wave had issued before.
    number: u64,
    bytes: Vec<Range<u32>>,
}

impl Target {
    fn overlaps(&self, used: &Range<u32>) -> bool {
        self.bytes.iter().any(|own| own.start < used.end && used.start < own.end)
    }
}

/// A wave's latest loads into LDS, youngest first.
#[derive(Default)]
pub(super) struct WaveLdsLoads {
    targets: VecDeque<Target>,
    /// One for each load that is still under way.
    hazards: Vec<Hazard>,
}

impl WaveLdsLoads {
    /// Learns which loads are under way. This must come before `loads` counts the next instruction, since a flat
    /// access raises the counter that it has to wait for.
    pub(super) fn update(&mut self, loads: &Loads) {
        self.hazards.clear();
        self.hazards.extend(loads.pending_into_lds());
    }

    /// Records the bytes of a new load.
    pub(super) fn add(&mut self, lanes: impl Iterator<Item = Range<u32>>) {
        let mut bytes: Vec<Range<u32>> = Vec::new();
        for lane in lanes {
            match bytes.last_mut() {
                Some(run) if run.end == lane.start => run.end = lane.end,
                _ => bytes.push(lane),
            }
        }
        self.targets.push_front(Target { number: self.targets.front().map_or(0, |last| last.number + 1), bytes });
        self.targets.truncate(self.hazards.len() + 1);
    }

    /// Whether the wave has ever loaded into LDS.
    pub(super) fn has_any(&self) -> bool {
        !self.targets.is_empty()
    }

    fn pending(&self) -> impl Iterator<Item = (&Target, Hazard)> {
        self.targets.iter().zip(self.hazards.iter().copied())
    }

    /// The youngest load that may still write some of `used`.
    pub(super) fn conflict(&self, used: &Range<u32>) -> Option<Hazard> {
        self.pending().find(|(target, _)| target.overlaps(used)).map(|(_, hazard)| hazard)
    }
}

/// A load that was under way when its wave arrived at a barrier.
struct Crossing {
    wave: u32,
    /// How many barriers a wave has passed once it is past that one.
    barrier: u64,
    target: Target,
    hazard: Hazard,
}

/// The loads into LDS that the waves of a workgroup have taken across its last barrier, or to its next.
#[derive(Default)]
pub(crate) struct GroupLdsLoads(Vec<Crossing>);

impl GroupLdsLoads {
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tells that `wave` arrives at a barrier.
    pub(super) fn arrive(&mut self, wave: &Wave, own: &WaveLdsLoads) {
        self.0.retain(|crossing| crossing.barrier >= wave.barriers_passed);
        let (index, barrier) = (wave.index(), wave.barriers_passed + 1);
        let crossing =
            |(target, hazard): (&Target, _)| Crossing { wave: index, barrier, target: target.clone(), hazard };
        self.0.extend(own.pending().map(crossing));
    }

    /// Tells that `wave` writes what could be a flag. By that, the other waves can learn of the loads that it has
    /// waited for, with no further barrier.
    pub(super) fn signal(&mut self, wave: &Wave, own: &WaveLdsLoads) {
        let oldest_pending = own.pending().last().map_or(u64::MAX, |(target, _)| target.number);
        self.0.retain(|crossing| crossing.wave != wave.index() || crossing.target.number >= oldest_pending);
    }

    /// Another wave whose load may still write some of `used`, and the hazard that this was at the barrier.
    pub(super) fn conflict(&self, wave: &Wave, used: &Range<u32>) -> Option<(u32, Hazard)> {
        let concerns = |it: &&Crossing| it.barrier == wave.barriers_passed && it.wave != wave.index();
        self.0.iter().filter(concerns).find(|it| it.target.overlaps(used)).map(|it| (it.wave, it.hazard))
    }
}
