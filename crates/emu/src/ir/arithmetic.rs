//! The operations in which each lane works alone, and what each of them computes.

use wavetap_isa::Predicate;

use super::Type;
use crate::numeric::functions::addend_or_invalid;
use crate::numeric::{F16, Float, HostFloat};

/// Calls a macro with the names of the operations that have no parameter.
macro_rules! for_each_arithmetic {
    ($callback:ident) => {
        $callback! {
            Add Subtract Multiply MultiplyHigh MultiplyHighSigned And Or Xor ShiftLeft ShiftRight ShiftRightSigned
            Min Max MinSigned MaxSigned Equal Below Less Select TestBit CountOnes LeadingZeros PickBytes Pack Low High
            FloatAdd FloatSubtract FloatMultiply FloatDivide SquareRoot Fma FloatMin FloatMax
            Truncate Floor Ceiling RoundToEven HalfToSingle SingleToHalf SingleToDouble DoubleToSingle
            IntegerToSingle IntegerToDouble FloatToInteger
        }
    };
}
pub(crate) use for_each_arithmetic;

/// Integers wrap around, and a shift takes its count modulo the width.
///
/// Floats are `f32` in type B32 and `f64` in B64. They round to nearest and keep denormals. The first NaN among the
/// operands is passed on as a quiet one, and an invalid operation gives [`Float::invalid`]. That is how a GPU behaves
/// in the mode that compilers choose, and the lifter builds the other modes on top.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// The high dword of the product of two dwords.
    MultiplyHigh,
    MultiplyHighSigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Min,
    Max,
    MinSigned,
    MaxSigned,
    Equal,
    /// Less, without a sign.
    Below,
    /// Less, with a sign.
    Less,
    /// `[condition, if true, if false]`.
    Select,
    /// `[mask, number of a bit]`.
    TestBit,
    CountOnes,
    LeadingZeros,
    /// `[dword, selectors]`: each byte of the selectors picks the byte that its two low bits name, or gives zero if its
    /// top bit is set.
    PickBytes,
    /// The sum of the products of the four bytes of two dwords. `signed` tells how to read the bytes of each.
    DotBytes {
        signed: [bool; 2],
    },
    /// `[low dword, high dword]`.
    Pack,
    Low,
    High,

    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    SquareRoot,
    /// Zero times infinity is invalid even if the addend is a NaN.
    Fma,
    /// The first operand if it is less than the second, and otherwise the second, unchanged.
    FloatMin,
    FloatMax,
    FloatCompare(Predicate),
    Truncate,
    Floor,
    Ceiling,
    RoundToEven,
    /// An `f16` has the low half of its dword. The high half is zero in a result, and ignored in an operand.
    HalfToSingle,
    SingleToHalf,
    SingleToDouble,
    DoubleToSingle,
    /// The integers of these three are `i32`.
    IntegerToSingle,
    IntegerToDouble,
    /// Rounds toward zero. A NaN, or a number that does not fit, gives `i32::MIN`.
    FloatToInteger,
}

impl Arithmetic {
    /// The type of the result, given that of the operands.
    #[inline(always)]
    pub(crate) const fn result_type(self, ty: Type) -> Type {
        use Arithmetic::*;
        match self {
            Equal | Below | Less | TestBit | FloatCompare(_) => Type::Bool,
            Low | High | DoubleToSingle | FloatToInteger => Type::B32,
            Pack | SingleToDouble | IntegerToDouble => Type::B64,
            _ => ty,
        }
    }

    /// The type of each operand, or [`Type::Nothing`] where there is none.
    #[inline(always)]
    pub(crate) const fn operand_types(self, ty: Type) -> [Type; 3] {
        use Arithmetic::*;
        match self {
            Select => [Type::Bool, ty, ty],
            TestBit => [ty, Type::B32, Type::Nothing],
            Fma => [ty; 3],
            CountOnes | LeadingZeros | Low | High | SquareRoot | Truncate | Floor | Ceiling | RoundToEven
            | HalfToSingle | SingleToHalf | SingleToDouble | DoubleToSingle | IntegerToSingle | IntegerToDouble
            | FloatToInteger => [ty, Type::Nothing, Type::Nothing],
            _ => [ty, ty, Type::Nothing],
        }
    }

    /// The result in one lane. Values have zeros above the bits of their types.
    ///
    /// This has no branch that depends on a value, so a loop over lanes becomes host vector instructions.
    #[inline(always)]
    pub(crate) fn evaluate(self, ty: Type, [a, b, c]: [u64; 3]) -> u64 {
        use Arithmetic::*;
        let wide = ty == Type::B64;
        let signed = |value: u64| if wide { value as i64 } else { (value as i32).into() };
        let count = b as u32 & (ty.bits() - 1);
        let result = match self {
            Add => a.wrapping_add(b),
            Subtract => a.wrapping_sub(b),
            Multiply => a.wrapping_mul(b),
            MultiplyHigh => a.wrapping_mul(b) >> 32,
            MultiplyHighSigned => (signed(a).wrapping_mul(signed(b)) >> 32) as u64,
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            ShiftLeft if !wide => ((a as u32) << count).into(),
            ShiftRight if !wide => (a as u32 >> count).into(),
            ShiftRightSigned if !wide => (a as i32 >> count) as u64,
            ShiftLeft => a << count,
            ShiftRight => a >> count,
            ShiftRightSigned => (a as i64 >> count) as u64,
            Min => a.min(b),
            Max => a.max(b),
            MinSigned => signed(a).min(signed(b)) as u64,
            MaxSigned => signed(a).max(signed(b)) as u64,
            Equal => (a == b).into(),
            Below => (a < b).into(),
            Less => (signed(a) < signed(b)).into(),
            Select => {
                if a != 0 {
                    b
                } else {
                    c
                }
            }
            TestBit => a >> count & 1,
            CountOnes => a.count_ones().into(),
            LeadingZeros => if wide { a.leading_zeros() } else { (a as u32).leading_zeros() }.into(),
            PickBytes => {
                let (word, selectors) = (a as u32, b as u32);
                let byte = |at: u32| {
                    if selectors >> at & 0x80 == 0 { (word >> (8 * (selectors >> at & 3)) & 0xff) << at } else { 0 }
                };
                (byte(0) | byte(8) | byte(16) | byte(24)).into()
            }
            DotBytes { signed } => {
                let signs = signed.map(|signed| i32::from(signed) << 7);
                let byte = |word: u64, at: u32, sign: i32| ((word as i32 >> at & 0xff) ^ sign) - sign;
                let product = |at: u32| byte(a, at, signs[0]) * byte(b, at, signs[1]);
                (product(0) + product(8) + product(16) + product(24)) as u64
            }
            Pack => a | b << 32,
            Low => a,
            High => a >> 32,
            HalfToSingle => F16(a as u16).to_f32().quieted().code(),
            SingleToHalf => F16::from_f32(f32::from_code(a)).code(),
            SingleToDouble => f64::from(f32::from_code(a)).code(),
            DoubleToSingle => (f64::from_code(a) as f32).code(),
            IntegerToSingle => (a as i32 as f32).code(),
            IntegerToDouble => f64::from(a as i32).code(),
            _ if wide => self.on_floats::<f64>([a, b, c]),
            _ => self.on_floats::<f32>([a, b, c]),
        };
        result & self.result_type(ty).ones()
    }

    #[inline(always)]
    fn on_floats<F: HostFloat>(self, [a, b, c]: [u64; 3]) -> u64 {
        use Arithmetic::*;
        let (a, b, c) = (F::from_code(a), F::from_code(b), F::from_code(c));
        match self {
            FloatAdd => (a + b).with_nans_of([a, b], true),
            FloatSubtract => (a - b).with_nans_of([a, b], true),
            FloatMultiply => (a * b).with_nans_of([a, b], true),
            FloatDivide => (a / b).with_nans_of([a, b], true),
            SquareRoot => a.sqrt().with_nans_of([a], true),
            Fma => a.mul_add(b, c).with_nans_of([a, b, addend_or_invalid(a, b, c)], true),
            FloatMin => {
                if a < b {
                    a
                } else {
                    b
                }
            }
            FloatMax => {
                if a > b {
                    a
                } else {
                    b
                }
            }
            Truncate => a.trunc().with_nans_of([a], true),
            Floor => a.floor().with_nans_of([a], true),
            Ceiling => a.ceil().with_nans_of([a], true),
            RoundToEven => a.round_ties_even().with_nans_of([a], true),
            FloatCompare(predicate) => {
                // A predicate has one bit for each outcome in which it holds.
                let outcome = u8::from(a < b) | u8::from(a == b) << 1 | u8::from(a > b) << 2;
                return (predicate as u8 & (outcome | u8::from(outcome == 0) << 3) != 0).into();
            }
            FloatToInteger => {
                let whole = a.trunc().to_f64();
                // Adding this leaves the integer in the low bits of the mantissa. Unlike a cast, that vectorises.
                let shifted = (whole + (3u64 << 51) as f64).to_bits();
                return if whole.abs() <= i32::MAX.into() { shifted } else { 1 << 31 };
            }
            _ => unreachable!("{self:?} is not an operation on floats"),
        }
        .code()
    }
}
