//! Which registers a load may be about to fill.

use wavetap_isa::{Counter, Flow, Isa, RegSet, Waits};

use crate::analysis::{Effect, Function};
use crate::registers::Extent;

const COUNTERS: [Counter; 5] = [Counter::Load, Counter::Lds, Counter::Km, Counter::Sample, Counter::Bvh];

/// For each counter, the destinations of the loads since it was last waited down to zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Loading([RegSet; COUNTERS.len()]);

impl Loading {
    /// The state in which `function` is entered. A caller leaves it to the callee to wait.
    pub fn at_entry(function: &Function) -> Self {
        if function.is_kernel() { Self::default() } else { Self::anything(function.isa()) }
    }

    fn anything(isa: Isa) -> Self {
        let all = Extent::EVERYTHING.registers();
        Self(COUNTERS.map(|counter| isa.counter_limit(counter).map_or(RegSet::EMPTY, |_| all)))
    }

    /// The state at the start of each block.
    pub fn at_blocks(function: &Function) -> Vec<Self> {
        let states = function.flow_forward(
            Self::at_entry(function),
            |block, state| block.instructions.clone().for_each(|index| state.step(function.effect(index))),
            |known, other| {
                let joined = Self(std::array::from_fn(|index| known.0[index] | other.0[index]));
                std::mem::replace(known, joined) != joined
            },
        );
        states.into_iter().map(Option::unwrap_or_default).collect()
    }

    /// Lets an instruction of the kernel pass.
    #[inline]
    pub fn step(&mut self, effect: &Effect) {
        if effect.may_call && effect.inst.flow() != Flow::IndirectJump {
            *self = Self::anything(effect.inst.isa());
        } else if effect.concerns_loads {
            self.issue(effect);
        }
    }

    /// Like [`Loading::step`], for code whose callees wait for their loads.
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
