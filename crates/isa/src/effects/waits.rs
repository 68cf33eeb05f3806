//! The counters of operations in flight: who increments them, and who waits for them.

use crate::isa::Revision;
use crate::{Class, Counter, Direction, Encoding, Inst, Isa, Op, Operand, Role};

impl Counter {
    /// The instruction that waits for this counter alone, from gfx12 on.
    fn own_wait(self) -> Op {
        match self {
            Counter::Load => Op::SWaitLoadcnt,
            Counter::Store => Op::SWaitStorecnt,
            Counter::Sample => Op::SWaitSamplecnt,
            Counter::Bvh => Op::SWaitBvhcnt,
            Counter::Lds => Op::SWaitDscnt,
            Counter::Km => Op::SWaitKmcnt,
            Counter::Export => Op::SWaitExpcnt,
            Counter::Async => Op::SWaitAsynccnt,
            Counter::Tensor => Op::SWaitTensorcnt,
            Counter::X => Op::SWaitXcnt,
        }
    }
}

/// A set of counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counters(u16);

impl Counters {
    /// Whether the set holds the counter.
    #[inline]
    pub fn contains(self, counter: Counter) -> bool {
        self.0 >> counter as u8 & 1 != 0
    }

    /// Whether the set holds no counter.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The counters of the set.
    pub fn iter(self) -> impl Iterator<Item = Counter> {
        Counter::ALL.iter().copied().filter(move |&counter| self.contains(counter))
    }

    fn with(self, counter: Counter, present: bool) -> Counters {
        Counters(self.0 | u16::from(present) << counter as u8)
    }
}

/// For some counters, the count that they must have fallen to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Waits([Option<u8>; Counter::ALL.len()]);

impl Waits {
    /// Also waits until `counter` is at most `count`.
    #[must_use]
    pub fn with(mut self, counter: Counter, count: u8) -> Waits {
        self.0[counter as usize] = Some(self.get(counter).map_or(count, |old| old.min(count)));
        self
    }

    /// The count that is waited for.
    #[inline]
    pub fn get(&self, counter: Counter) -> Option<u8> {
        self.0[counter as usize]
    }

    /// The counters that are waited for, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (Counter, u8)> + use<> {
        Counter::ALL.iter().zip(self.0).filter_map(|(&counter, count)| Some((counter, count?)))
    }

    /// Whether nothing is waited for.
    pub fn is_empty(&self) -> bool {
        *self == Waits::default()
    }
}

/// A part of a count in `s_waitcnt`: its counter, its lowest bit there, its width, and its lowest bit in the count.
type Piece = (Counter, u32, u32, u32);

impl Isa {
    fn waitcnt_layout(self) -> &'static [Piece] {
        use Counter::{Export, Lds, Load};
        match self.revision {
            Revision::Gfx8 => &[(Load, 0, 4, 0), (Export, 4, 3, 0), (Lds, 8, 4, 0)],
            Revision::Gfx9 | Revision::Gfx90a | Revision::Gfx94x => {
                &[(Load, 0, 4, 0), (Load, 14, 2, 4), (Export, 4, 3, 0), (Lds, 8, 4, 0)]
            }
            Revision::Gfx101x | Revision::Gfx103x => {
                &[(Load, 0, 4, 0), (Load, 14, 2, 4), (Export, 4, 3, 0), (Lds, 8, 6, 0)]
            }
            _ => &[(Load, 10, 6, 0), (Export, 0, 3, 0), (Lds, 4, 6, 0)],
        }
    }

    /// A counter's count in the immediate of `s_waitcnt`.
    pub(crate) fn waitcnt_count(self, bits: u32, counter: Counter) -> u8 {
        let pieces = self.waitcnt_layout().iter().filter(|piece| piece.0 == counter);
        pieces.fold(0, |count, &(_, from, width, to)| count | (bits >> from & ((1 << width) - 1)) << to) as u8
    }

    /// The largest count that a wait can name, or `None` if the chip lacks the counter.
    pub fn counter_limit(self, counter: Counter) -> Option<u8> {
        match counter {
            Counter::Export if self.revision == Revision::Gfx125x => None,
            Counter::Load | Counter::Export | Counter::Lds => Some(self.waitcnt_count(!0, counter)),
            Counter::Store => (self.revision >= Revision::Gfx101x).then_some(63),
            Counter::Sample => (self.revision == Revision::Gfx12).then_some(63),
            Counter::Bvh => (self.revision == Revision::Gfx12).then_some(7),
            Counter::Km => (self.revision >= Revision::Gfx12).then_some(31),
            Counter::Async | Counter::Tensor | Counter::X => (self.revision == Revision::Gfx125x).then_some(63),
        }
    }

    /// This chip's counter for what the newest chips count on `counter`.
    fn counter_for(self, counter: Counter) -> Counter {
        match counter {
            _ if self.counter_limit(counter).is_some() => counter,
            Counter::Km => Counter::Lds,
            Counter::Store | Counter::Sample | Counter::Bvh => Counter::Load,
            _ => counter,
        }
    }

    /// The instructions that wait for `waits`. A counter that the chip lacks stands for the one that does its job.
    pub fn wait(self, waits: Waits) -> Vec<Inst> {
        let own = waits.iter().filter_map(|(counter, count)| {
            let counter = self.counter_for(counter);
            Some((counter, count.min(self.counter_limit(counter)?)))
        });
        let waits = own.fold(Waits::default(), |waits, (counter, count)| waits.with(counter, count));
        let build = |op, bits| self.build(op).operand(Role::Imm, Operand::Imm(bits));
        let mut builders = Vec::new();
        if self.revision >= Revision::Gfx12 {
            builders.extend(waits.iter().map(|(counter, count)| build(counter.own_wait(), count.into())));
        } else {
            if waits.iter().any(|(counter, _)| counter != Counter::Store) {
                let piece = |&(counter, from, width, to): &Piece| {
                    (u32::from(waits.get(counter).unwrap_or(u8::MAX)) >> to & ((1 << width) - 1)) << from
                };
                builders.push(build(Op::SWaitcnt, self.waitcnt_layout().iter().map(piece).sum()));
            }
            let stores = waits.get(Counter::Store);
            builders
                .extend(stores.map(|count| build(Op::SWaitcntVscnt, count.into()).operand(Role::Src0, Operand::Null)));
        }
        builders.iter().map(|builder| builder.finish().expect("each counter of a chip has a wait")).collect()
    }
}

impl Inst {
    /// The counters that the instruction increments until it completes.
    pub fn counters(&self) -> Counters {
        let (effects, encoding) = (self.effects(), self.encoding());
        let counter = effects.counts.or(match effects.class {
            Class::ScalarMemory => Some(Counter::Km),
            Class::Lds => Some(Counter::Lds),
            Class::VectorMemory => Some(match self.direction() {
                Some(Direction::Store) => Counter::Store,
                Some(Direction::Atomic) if self.operand(Role::Dst).is_none() => Counter::Store,
                _ => Counter::Load,
            }),
            _ => None,
        });
        let Some(counter) = counter else { return Counters::default() };
        let translates = matches!(effects.class, Class::ScalarMemory | Class::VectorMemory)
            && self.isa.revision == Revision::Gfx125x;
        let counters = Counters::default().with(self.isa.counter_for(counter), true);
        counters.with(Counter::Lds, encoding == Encoding::Flat).with(Counter::X, translates)
    }

    /// What the instruction waits for. A count that is its counter's limit waits for nothing, and is left out.
    pub fn waits(&self) -> Waits {
        if self.class() != Class::Control {
            return Waits::default();
        }
        let isa = self.isa;
        let bits = if let Some(Operand::Imm(bits)) = self.operand(Role::Imm) { bits } else { 0 };
        let count = |counter| {
            let count = match (self.op(), counter) {
                (Op::SWaitIdle, _) => 0,
                (Op::SWaitcnt, _) if isa.revision >= Revision::Gfx12 => 0,
                (Op::SWaitcnt, Counter::Load | Counter::Export | Counter::Lds) => {
                    isa.waitcnt_count(bits, counter).into()
                }
                // With a register, the count is not known until it runs.
                (Op::SWaitcntVmcnt, Counter::Load)
                | (Op::SWaitcntVscnt, Counter::Store)
                | (Op::SWaitcntExpcnt, Counter::Export)
                | (Op::SWaitcntLgkmcnt, Counter::Lds) => {
                    (self.operand(Role::Src0) == Some(Operand::Null)).then_some(bits)?
                }
                (Op::SWaitLoadcntDscnt, Counter::Load) | (Op::SWaitStorecntDscnt, Counter::Store) => bits >> 8,
                (Op::SWaitLoadcntDscnt | Op::SWaitStorecntDscnt, Counter::Lds) => bits,
                (op, _) => (op == counter.own_wait()).then_some(bits)?,
            };
            let limit = isa.counter_limit(counter)?;
            Some(count as u8 & limit).filter(|&count| count < limit)
        };
        Waits(std::array::from_fn(|index| count(Counter::ALL[index])))
    }
}
