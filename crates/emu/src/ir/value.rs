//! Values under construction, with operators, so that formulas read as arithmetic.

use std::ops;

use wavetap_isa::Predicate;

use super::Arithmetic::{self, *};
use super::{Builder, Id, Op, Type};

/// A node of the code that a [`Builder`] makes.
#[derive(Clone, Copy)]
pub(crate) struct Value<'b> {
    builder: &'b Builder,
    id: Id,
}

/// A value, or a constant that takes the type of the value that it is combined with.
pub(crate) trait Operand<'b>: Copy {
    fn beside(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> Operand<'b> for u64 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        other.like(self)
    }
}

impl<'b> Value<'b> {
    pub(super) fn new(builder: &'b Builder, id: Id) -> Self {
        Self { builder, id }
    }

    pub(crate) fn builder(self) -> &'b Builder {
        self.builder
    }

    pub(crate) fn id(self) -> Id {
        self.id
    }

    pub(crate) fn ty(self) -> Type {
        self.builder.inspect(self.id, |node| node.ty)
    }

    pub(crate) fn is_uniform(self) -> bool {
        self.builder.inspect(self.id, |node| node.is_uniform)
    }

    pub(crate) fn constant(self) -> Option<u64> {
        self.builder.inspect(self.id, |node| if let Op::Constant(bits) = node.op { Some(bits) } else { None })
    }

    /// Its node's first three operands, if `is_wanted` accepts the node. A missing operand is the value itself.
    pub(crate) fn operands_if(self, is_wanted: impl FnOnce(&Op) -> bool) -> Option<[Self; 3]> {
        self.builder.inspect(self.id, |node| {
            let operand = |at: usize| Self { id: node.operands.get(at).copied().unwrap_or(self.id), ..self };
            is_wanted(&node.op).then(|| [0, 1, 2].map(operand))
        })
    }

    /// Its operands, if it is the result of this operation.
    pub(crate) fn as_result_of(self, operation: Arithmetic) -> Option<[Self; 3]> {
        self.operands_if(|op| matches!(*op, Op::Arithmetic(own, _) if own == operation))
    }

    /// A constant of the same type.
    pub(crate) fn like(self, bits: u64) -> Self {
        self.builder.constant(self.ty(), bits)
    }

    /// A float constant of the same width.
    pub(crate) fn float(self, number: f64) -> Self {
        self.like(if self.ty() == Type::B64 { number.to_bits() } else { (number as f32).to_bits().into() })
    }

    pub(crate) fn unary(self, operation: Arithmetic) -> Self {
        self.builder.arithmetic(operation, &[self])
    }

    pub(crate) fn binary(self, operation: Arithmetic, other: impl Operand<'b>) -> Self {
        self.builder.arithmetic(operation, &[self, other.beside(self)])
    }

    pub(crate) fn differs(self, other: impl Operand<'b>) -> Self {
        !self.equals(other)
    }

    /// `if_true` where this condition holds, and `if_false` elsewhere.
    pub(crate) fn select(self, if_true: Self, if_false: impl Operand<'b>) -> Self {
        self.builder.arithmetic(Select, &[self, if_true, if_false.beside(if_true)])
    }

    /// A condition as a dword: 1 or 0.
    pub(crate) fn to_dword(self) -> Self {
        self.select(self.builder.dword(1), 0)
    }

    /// This lane's bit of a lane mask.
    pub(crate) fn lane_bit(self) -> Self {
        match self.constant() {
            Some(bits) if bits == 0 || bits == self.ty().ones() => self.builder.bool(bits != 0),
            _ => self.binary(TestBit, self.builder.lane_id()),
        }
    }

    /// The mask of the active lanes in which this condition holds.
    pub(crate) fn ballot(self) -> Self {
        self.builder.add(Op::Ballot, &[self], self.builder.mask_type())
    }

    pub(crate) fn low(self) -> Self {
        if self.ty() == Type::B64 { self.unary(Low) } else { self }
    }

    pub(crate) fn high(self) -> Self {
        self.unary(High)
    }

    /// The same number in another type, filled up with zeros or cut off.
    pub(crate) fn resized(self, ty: Type) -> Self {
        match (self.ty(), ty) {
            (Type::B32, Type::B64) => self.pack(0),
            (Type::B64, Type::B32) => self.low(),
            _ => self,
        }
    }

    /// `width` bits from bit `first` on.
    pub(crate) fn field(self, first: u32, width: u32) -> Self {
        let shifted = self >> u64::from(first);
        if first + width == self.ty().bits() { shifted } else { shifted & ((1 << width) - 1) }
    }

    /// The same, with the highest of them copied to the bits above.
    pub(crate) fn signed_field(self, first: u32, width: u32) -> Self {
        let above = self.ty().bits() - width;
        (self << u64::from(above - first)).shift_right_signed(u64::from(above))
    }

    pub(crate) fn fma(self, factor: Self, addend: Self) -> Self {
        self.builder.arithmetic(Fma, &[self, factor, addend])
    }

    pub(crate) fn compare(self, predicate: Predicate, other: Self) -> Self {
        self.binary(FloatCompare(predicate), other)
    }
}

impl PartialEq for Value<'_> {
    /// Whether both are the same node.
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

macro_rules! methods {
    ($($method:ident $operation:ident,)*) => {
        impl<'b> Value<'b> {$(
            pub(crate) fn $method(self, other: impl Operand<'b>) -> Self {
                self.binary($operation, other)
            }
        )*}
    };
}

methods! {
    equals Equal,
    below Below,
    less Less,
    min Min,
    max Max,
    min_signed MinSigned,
    max_signed MaxSigned,
    shift_right_signed ShiftRightSigned,
    pack Pack,
    float_add FloatAdd,
    float_subtract FloatSubtract,
    float_multiply FloatMultiply,
    float_divide FloatDivide,
    float_min FloatMin,
    float_max FloatMax,
}

macro_rules! operators {
    ($($operator:ident $method:ident $operation:ident,)*) => {$(
        impl<'b, O: Operand<'b>> ops::$operator<O> for Value<'b> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.binary($operation, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u64::MAX
    }
}
