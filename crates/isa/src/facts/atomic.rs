//! Atomic read-modify-write operations, which mean the same in every address space.

use super::number::NumberType;

/// What an atomic does to the value in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Atomic {
    /// How the new value is computed.
    pub op: AtomicOp,
    /// The type of the value.
    pub ty: NumberType,
    /// Whether a dword holds two such values, which are updated independently.
    pub packed: bool,
    /// Where the instruction has its operands.
    pub operands: AtomicOperands,
    /// Whether the old value goes to [`Role::Dst`](crate::Role::Dst).
    pub returns: bool,
}

impl Atomic {
    /// How many bytes it updates at one address.
    pub const fn bytes(self) -> u16 {
        (self.ty.bits() / 8) as u16 * if self.packed { 2 } else { 1 }
    }
}

/// The new value in memory, in terms of the `old` one and of the operands `data` and `other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AtomicOp {
    /// `data`
    Swap,
    /// `if old == other { data } else { old }`
    CompareSwap,
    /// `old + data`
    Add,
    /// `old - data`
    Sub,
    /// `data - old`
    ReverseSub,
    /// `if old >= data { old - data } else { 0 }`
    SaturatingSub,
    /// `if old >= data { old - data } else { old }`
    ConditionalSub,
    /// `if old >= data { old - data } else { old + other }`
    WrappingSub,
    /// The smaller of `old` and `data`.
    Min,
    /// The larger of `old` and `data`.
    Max,
    /// `if old >= data { 0 } else { old + 1 }`
    Inc,
    /// `if old == 0 || old > data { data } else { old - 1 }`
    Dec,
    /// `old & data`
    And,
    /// `old | data`
    Or,
    /// `old ^ data`
    Xor,
    /// `old & !data | other`
    MaskOr,
    /// Each dword of `data` whose top bit is set replaces that of `old`, without that bit.
    ConditionalSwap,
    /// `old` plus the number of active lanes, once for the wave.
    Append,
    /// `old` minus the number of active lanes, once for the wave.
    Consume,
    /// An addition that takes place only when it is the wave's turn: `global_atomic_ordered_add_b64`.
    OrderedAdd,
    /// An update of a GDS counter, in the order in which waves were launched.
    OrderedCount,
    /// An arrival at a barrier that is kept in LDS.
    BarrierArrive,
    /// Pushes and pops on a stack of ray-tracing nodes.
    BvhStack,
}

/// Where an atomic has the operands that [`AtomicOp`] calls `data` and `other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOperands {
    /// `data` starts [`Role::Data`](crate::Role::Data). `other` is [`Role::Data2`](crate::Role::Data2) in LDS
    /// operations, and otherwise follows `data` in the same operand.
    Data,
    /// The two are the other way round, as in the compare-and-swap of LDS before gfx11.
    CompareFirst,
    /// `data` is read from a second address in LDS, as in `ds_add_src2_u32`.
    InLds,
}
