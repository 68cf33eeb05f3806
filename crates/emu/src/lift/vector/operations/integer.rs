//! Integer arithmetic.

use wavetap_isa::Op::{self, *};
use wavetap_isa::{NumberType, Role};

use crate::ir::Arithmetic::{MultiplyHigh, MultiplyHighSigned};
use crate::ir::{Type, Value};
use crate::lift::helper::OperandType::{self, B32, B64, I16, U16};
use crate::lift::helper::{Raw, call};
use crate::lift::integers::{add_with_carry, overflows, subtract_with_borrow};
use crate::lift::vector::{Alu, Results};

/// An operation whose true result wraps around into its type, or saturates under `clamp`. The one expression is a
/// formula in the first case, and is computed in `i64` by a helper in the second.
macro_rules! fitted {
    ($alu:ident, $result:ty, |$($source:ident: $ty:ty),*| $value:expr) => {
        if $alu.env.clamp {
            $alu.helper(|($($source,)*): ($($ty,)*)| {
                $(let $source = i64::from($source);)*
                i64::clamp($value, <$result>::MIN.into(), <$result>::MAX.into()) as $result
            })
        } else {
            $alu.convert([$(<$ty>::TYPE),*], <$result>::TYPE, |[$($source),*]| $value)
        }
    };
}

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let clamp = alu.env.clamp;
    let carry = || matches!(op, VAddCoCiU32 | VSubCoCiU32 | VSubrevCoCiU32).then(|| alu.condition());
    // Under `clamp`, a result with the flag set becomes `limit`.
    let saturated = |ty, (value, flag): (Value<'b>, Value<'b>), limit: u64| {
        alu.gives_with_flag(ty, (if clamp { flag.select(value.like(limit), value) } else { value }, flag))
    };
    Some(match op {
        VAddNcU16 => fitted!(alu, u16, |a: u16, b: u16| a + b),
        VAddNcI16 => fitted!(alu, i16, |a: i16, b: i16| a + b),
        VAddNcU32 => alu.map(B32, |[a, b]| accumulated(alu, b, a)),
        VAddNcI32 => fitted!(alu, i32, |a: i32, b: i32| a + b),
        VSubNcU16 => fitted!(alu, u16, |a: u16, b: u16| a - b),
        VSubNcI16 => fitted!(alu, i16, |a: i16, b: i16| a - b),
        VSubNcU32 => alu.map(B32, |[a, b]| if clamp { a.max(b) } else { a } - b),
        VSubNcI32 => fitted!(alu, i32, |a: i32, b: i32| a - b),
        VSubrevU16 => fitted!(alu, u16, |a: u16, b: u16| b - a),
        VSubrevNcU32 => alu.map(B32, |[a, b]| if clamp { b.max(a) } else { b } - a),
        VAddCoU32 | VAddCoCiU32 => {
            let [a, b] = alu.sources([B32; 2]);
            saturated(B32, add_with_carry(a, b, carry()), u64::MAX)
        }
        VSubCoU32 | VSubCoCiU32 => {
            let [a, b] = alu.sources([B32; 2]);
            saturated(B32, subtract_with_borrow(a, b, carry()), 0)
        }
        VSubrevCoU32 | VSubrevCoCiU32 => {
            let [a, b] = alu.sources([B32; 2]);
            saturated(B32, subtract_with_borrow(b, a, carry()), 0)
        }
        VAdd3U32 => alu.map(B32, |[a, b, c]| a + b + c),
        VXadU32 => alu.map(B32, |[a, b, c]| (a ^ b) + c),
        VAddLshlU32 => alu.map(B32, |[a, b, by]| (a + b) << by),
        VLshlAddU32 => alu.map(B32, |[a, by, c]| (a << by) + c),
        VLshlAddU64 => alu.convert([B64, B32, B64], B64, |[a, by, c]| {
            (a << (by & 7).below(5).select(by & 7, 0).resized(Type::B64)) + c
        }),

        VMulLoU16 => fitted!(alu, u16, |a: u16, b: u16| a * b),
        VMulLoU32 => alu.map(B32, |[a, b]| a * b),
        VMulHiU32 => alu.map(B32, |[a, b]| a.binary(MultiplyHigh, b)),
        VMulHiI32 => alu.map(B32, |[a, b]| a.binary(MultiplyHighSigned, b)),
        VMulU32U24 => fitted!(alu, u32, |a: u32, b: u32| a.u24() * b.u24()),
        VMulI32I24 => fitted!(alu, i32, |a: u32, b: u32| a.i24() * b.i24()),
        VMulHiU32U24 => alu.map(B32, |[a, b]| a.u24().binary(MultiplyHigh, b.u24())),
        VMulHiI32I24 => alu.map(B32, |[a, b]| a.i24().binary(MultiplyHighSigned, b.i24())),
        VMadU16 | VMadLegacyU16 => fitted!(alu, u16, |a: u16, b: u16, c: u16| a * b + c),
        VMadI16 | VMadLegacyI16 => fitted!(alu, i16, |a: i16, b: i16, c: i16| a * b + c),
        VMadU32U16 => fitted!(alu, u32, |a: u16, b: u16, c: u32| a * b + c),
        VMadI32I16 => fitted!(alu, i32, |a: i16, b: i16, c: i32| a * b + c),
        VMadU32U24 => fitted!(alu, u32, |a: u32, b: u32, c: u32| a.u24() * b.u24() + c),
        VMadI32I24 => fitted!(alu, i32, |a: u32, b: u32, c: i32| a.i24() * b.i24() + c),
        VMadU64U32 => {
            let [a, b, c] = alu.sources([B32, B32, B64]);
            saturated(B64, add_with_carry(c, (a * b).pack(a.binary(MultiplyHigh, b)), None), u64::MAX)
        }
        VMadI64I32 => {
            let [a, b, c] = alu.sources([B32, B32, B64]);
            let product = (a * b).pack(a.binary(MultiplyHighSigned, b));
            let sum = product + c;
            let overflow = overflows(product.high(), c.high(), sum.high());
            let value = if clamp { overflow.select(c.shift_right_signed(63) ^ i64::MAX as u64, sum) } else { sum };
            // The flag is bit 64 of the true sum, which is its sign.
            alu.gives_with_flag(B64, (value, sum.high().less(0) ^ overflow))
        }

        VSadU8 => sum_of_distances(alu, |a, b| byte_distance(a, b, false)),
        VMsadU8 => sum_of_distances(alu, |a, b| byte_distance(a, b, true)),
        VSadHiU8 => sum_of_distances(alu, |a, b| byte_distance(a, b, false) << 16),
        VSadU16 => sum_of_distances(alu, |a, b| distance(a, b, 0, 16) + distance(a, b, 16, 16)),
        VSadU32 => sum_of_distances(alu, u32::abs_diff),
        VQsadPkU16U8 | VMqsadPkU16U8 => alu.helper(move |(bytes, reference, sums): (u64, u32, u64)| {
            (0..4).fold(0, |all, step| {
                let sum = byte_distance((bytes >> (8 * step)) as u32, reference, op == VMqsadPkU16U8);
                let sum = u64::from(sum) + (sums >> (16 * step) & 0xffff);
                all | if clamp { sum.min(0xffff) } else { sum & 0xffff } << (16 * step)
            })
        }),
        VLerpU8 => {
            alu.map(B32, |[a, b, round]| (a & b) + ((a ^ b) >> 1 & 0x7f7f_7f7f) + ((a ^ b) & round & 0x0101_0101))
        }

        _ => match op.source_type()? {
            NumberType::U16 => extreme(alu, op, U16, Value::min, Value::max)?,
            NumberType::I16 => extreme(alu, op, I16, Value::min_signed, Value::max_signed)?,
            NumberType::U32 => extreme(alu, op, B32, Value::min, Value::max)?,
            NumberType::I32 => extreme(alu, op, B32, Value::min_signed, Value::max_signed)?,
            _ => return None,
        },
    })
}

type Choice<'b> = fn(Value<'b>, Value<'b>) -> Value<'b>;

/// The minima, maxima and medians of integers.
fn extreme<'a, 'b>(
    alu: Alu<'a, 'b>,
    op: Op,
    ty: OperandType,
    min: Choice<'b>,
    max: Choice<'b>,
) -> Option<Results<'a, 'b>> {
    Some(match op {
        VMinU16 | VMinI16 | VMinU32 | VMinI32 => alu.map(ty, |[a, b]| min(a, b)),
        VMaxU16 | VMaxI16 | VMaxU32 | VMaxI32 => alu.map(ty, |[a, b]| max(a, b)),
        VMin3U16 | VMin3I16 | VMin3U32 | VMin3I32 => alu.map(ty, |[a, b, c]| min(min(a, b), c)),
        VMax3U16 | VMax3I16 | VMax3U32 | VMax3I32 => alu.map(ty, |[a, b, c]| max(max(a, b), c)),
        VMed3U16 | VMed3I16 | VMed3U32 | VMed3I32 => alu.map(ty, |[a, b, c]| max(min(a, b), min(max(a, b), c))),
        VMinmaxU32 | VMinmaxI32 => alu.map(ty, |[a, b, c]| max(min(a, b), c)),
        VMaxminU32 | VMaxminI32 => alu.map(ty, |[a, b, c]| min(max(a, b), c)),
        _ => return None,
    })
}

/// The low 24 bits of a source, without and with a sign.
trait Narrow {
    fn u24(self) -> Self;
    fn i24(self) -> Self;
}

impl Narrow for i64 {
    fn u24(self) -> Self {
        self & 0xff_ffff
    }

    fn i24(self) -> Self {
        self << 40 >> 40
    }
}

impl Narrow for Value<'_> {
    fn u24(self) -> Self {
        self.field(0, 24)
    }

    fn i24(self) -> Self {
        self.signed_field(0, 24)
    }
}

/// Adds the third source to a function of the first two.
fn sum_of_distances<'a, 'b>(
    alu: Alu<'a, 'b>,
    distances: impl Fn(u32, u32) -> u32 + Send + Sync + 'static,
) -> Results<'a, 'b> {
    alu.map(B32, |[a, b, c]| accumulated(alu, call(&[a, b], move |(a, b): (u32, u32)| distances(a, b)), c))
}

/// A sum without a sign, which saturates under `clamp`.
pub(super) fn accumulated<'b>(alu: Alu<'_, 'b>, term: Value<'b>, sum: Value<'b>) -> Value<'b> {
    sum + if alu.env.clamp { term.min(!sum) } else { term }
}

/// The absolute difference of one unsigned field of `a` and `b`.
#[inline(always)]
fn distance(a: u32, b: u32, first: u32, bits: u32) -> u32 {
    let mask = (1 << bits) - 1;
    (a >> first & mask).abs_diff(b >> first & mask)
}

/// The sum of four bytes' distances. A `masked` sum skips the bytes where the reference is zero.
#[inline(always)]
fn byte_distance(a: u32, reference: u32, masked: bool) -> u32 {
    let one = |first| if masked & (reference >> first & 0xff == 0) { 0 } else { distance(a, reference, first, 8) };
    one(0) + one(8) + one(16) + one(24)
}

/// `v_mqsad_u32_u8`, whose sums take four registers.
pub(in crate::lift::vector) fn wide_sliding_distances(alu: Alu, op: Op) -> Option<()> {
    let lifter = (op == VMqsadU32U8).then_some(alu.lifter)?;
    let [bytes, reference] = alu.raw().sources([B64, B32]);
    for step in 0..4 {
        let sum = lifter.dword(Role::Src2, step);
        let window = (bytes >> (8 * step as u64)).low();
        alu.put(
            step,
            accumulated(alu, call(&[window, reference], |(a, b): (u32, u32)| byte_distance(a, b, true)), sum),
        );
    }
    Some(())
}
