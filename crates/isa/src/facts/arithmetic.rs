//! Families of ALU operations: comparisons, scalar logic, scaled conversions and matrix multiplications.

use std::cmp::Ordering;

use super::number::NumberType;

/// A comparison of the first source with the second. A scalar one sets SCC, and a vector one gives a lane mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Comparison {
    /// When the result is true.
    pub predicate: Predicate,
    /// The type of the sources.
    pub ty: NumberType,
    /// Whether the lane mask goes to EXEC, as that of `v_cmpx` does.
    pub writes_exec: bool,
}

/// When a comparison is true. If a source is a NaN, only `Unordered`, `True` and those that start with `Not` hold.
// Each value has one bit for each outcome in which it holds: 1 less, 2 equal, 4 greater and 8 unordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Predicate {
    False = 0,
    Less = 1,
    Equal = 2,
    LessOrEqual = 3,
    Greater = 4,
    /// Only floats have this. Integers that differ are `NotEqual`, however the mnemonic spells it.
    LessOrGreater = 5,
    GreaterOrEqual = 6,
    Ordered = 7,
    Unordered = 8,
    NotGreaterOrEqual = 9,
    NotLessOrGreater = 10,
    NotGreater = 11,
    NotLessOrEqual = 12,
    NotEqual = 13,
    NotLess = 14,
    True = 15,
    /// The second source is a mask of float classes, such as quiet NaN or negative zero, and the first is in one.
    Class = 16,
}

impl Predicate {
    /// The result for sources in this order, where `None` means that one is a NaN. The order does not decide
    /// [`Predicate::Class`], which gives `None`.
    pub fn holds(self, order: Option<Ordering>) -> Option<bool> {
        let outcome = match order {
            Some(Ordering::Less) => 1,
            Some(Ordering::Equal) => 2,
            Some(Ordering::Greater) => 4,
            None => 8,
        };
        (self != Predicate::Class).then_some(self as u8 & outcome != 0)
    }
}

/// A scalar operation on bits, which sets SCC if its result is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ScalarLogic {
    /// The function of the sources.
    pub op: LogicOp,
    /// `B32` or `B64`.
    pub ty: NumberType,
    /// If this is given, the second source is EXEC and the result goes to EXEC.
    pub exec: Option<ExecUpdate>,
}

/// A function of the bits of the sources `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum LogicOp {
    And,
    Or,
    Xor,
    Nand,
    Nor,
    Xnor,
    /// `!a & b`
    AndNot0,
    /// `a & !b`
    AndNot1,
    /// `!a | b`
    OrNot0,
    /// `a | !b`
    OrNot1,
    /// `!a`
    Not,
    /// Sets all four bits of each group of four in `a` that has any bit set.
    WholeQuads,
}

/// What the destination of a scalar operation on EXEC receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExecUpdate {
    /// EXEC as it was before, as in `s_and_saveexec_b64`.
    SaveOld,
    /// The new EXEC, as in `s_andn2_wrexec_b64`.
    SaveNew,
}

/// A conversion between a small float and a wider one that applies an `f32` scale: one of `v_cvt_scalef32_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ScaledConversion {
    /// The type of the results.
    pub to: NumberType,
    /// The type of the values before the conversion.
    pub from: NumberType,
    /// How many values each lane converts.
    pub count: u8,
    /// Whether the values come from the first and the second source in turn, and not all from the first.
    pub interleaved: bool,
}

/// The matrices of D = A × B + C, as MFMA, WMMA and their sparse forms compute it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MatrixShape {
    /// The rows of A, C and D.
    pub m: u8,
    /// The columns of B, C and D.
    pub n: u8,
    /// The columns of A and the rows of B.
    pub k: u8,
    /// How many independent products the instruction computes.
    pub blocks: u8,
    /// The type of A's elements.
    pub a: NumberType,
    /// The type of B's elements.
    pub b: NumberType,
    /// The type of C's elements.
    pub c: NumberType,
    /// The type of D's elements.
    pub d: NumberType,
    /// Whether A holds only two of every four values along K. The third source then says which, and C is read from
    /// D's registers.
    pub sparse: bool,
}
