//! Tracks the loads that may be pending, so that inserted code waits before it touches their destinations.

use wavetap_analysis::{Effect, Function, dataflow};
use wavetap_isa::{Counter, Flow, Isa, RegSet, Waits};

use crate::registers::RegisterCounts;

const COUNTERS: [Counter; 5] = [Counter::Load, Counter::Lds, Counter::Km, Counter::Sample, Counter::Bvh];

/// For each counter, the destinations of the loads since it was last waited down to zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct PendingLoads([RegSet; COUNTERS.len()]);

impl PendingLoads {
    /// The state in which `function` is entered. By the calling convention, a caller does not wait for its loads.
    pub fn at_entry(function: &Function) -> Self {
        if function.is_kernel() { Self::default() } else { Self::anything(function.isa()) }
    }

    fn anything(isa: Isa) -> Self {
        let all = RegisterCounts::EVERYTHING.registers();
        Self(COUNTERS.map(|counter| isa.counter_limit(counter).map_or(RegSet::EMPTY, |_| all)))
    }

    /// The state at the start of each block that can be reached.
    pub fn at_blocks(function: &Function) -> Vec<Option<Self>> {
        dataflow::forward(
            function,
            Self::at_entry(function),
            |block, state| {
                function.blocks()[block].instructions.clone().for_each(|index| state.step(function.effect(index)))
            },
            |known, other| {
                let mut has_grown = false;
                for (known, &other) in known.0.iter_mut().zip(&other.0) {
                    has_grown |= !(other - *known).is_empty();
                    *known |= other;
                }
                has_grown
            },
        )
    }

    /// Applies one of the kernel's instructions. After a call, the callee's loads may still be pending.
    #[inline]
    pub fn step(&mut self, effect: &Effect) {
        if effect.may_call && effect.inst.flow() != Flow::IndirectJump {
            *self = Self::anything(effect.inst.isa());
        } else if effect.loads_or_waits {
            self.issue(effect);
        }
    }

    /// Like [`PendingLoads::step`], for code whose callees wait for their loads.
    pub fn issue(&mut self, effect: &Effect) {
        self.complete(effect.waits);
        for (registers, _) in self.0.iter_mut().zip(COUNTERS).filter(|it| effect.counters.contains(it.1)) {
            *registers |= effect.writes;
        }
    }

    /// Forgets the loads that are surely done after `waits`.
    pub fn complete(&mut self, waits: Waits) {
        for (registers, _) in self.0.iter_mut().zip(COUNTERS).filter(|it| waits.get(it.1) == Some(0)) {
            *registers = RegSet::EMPTY;
        }
    }

    pub fn map(self, rename: impl Fn(RegSet) -> RegSet) -> Self {
        Self(self.0.map(rename))
    }

    pub fn registers(&self) -> RegSet {
        self.0.iter().fold(RegSet::EMPTY, |all, &registers| all | registers)
    }

    /// What to wait for before `used` is touched.
    pub fn waits_for(&self, used: RegSet) -> Waits {
        let busy = self.0.iter().zip(COUNTERS).filter(|(registers, _)| registers.intersects(&used));
        busy.fold(Waits::default(), |waits, (_, counter)| waits.with(counter, 0))
    }
}
