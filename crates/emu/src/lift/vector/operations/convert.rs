//! Conversions among integers and the floats of 16 bits and more.

use wavetap_isa::Op::{self, *};
use wavetap_isa::Predicate;

use crate::ir::Arithmetic::{FloatToInteger, HalfToSingle, IntegerToDouble, IntegerToSingle, SingleToHalf};
use crate::ir::{Operand, Value};
use crate::lift::helper::OperandType::{self, B32, F32, F64, I16, U16};
use crate::lift::helper::call;
use crate::lift::vector::floats::Floats;
use crate::lift::vector::{Alu, Env, Results};
use crate::numeric::{Bf16, Direction, F16, Float, Rounding, exact};

const HALF: OperandType = OperandType::F16;
const SIGN: u64 = 1 << 31;

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let env = alu.env;
    let (halves, singles) = (Floats::new(HALF, env), Floats::new(F32, env));
    let byte = |number: u32| alu.convert([B32], F32, |[a]| a.field(8 * number, 8).unary(IntegerToSingle));
    let pair = |ty, each: &dyn Fn(Value<'b>) -> Value<'b>| {
        alu.convert([ty; 2], B32, |[a, b]| each(a) & 0xffff | each(b) << 16)
    };
    let shifted_bytes = |least, most| {
        alu.convert([B32; 3], U16, |[a, b, by]| {
            pack_bytes([a, b].map(|value| value.shift_right_signed(by)), least, most)
        })
    };
    Some(match op {
        VCvtF64I32 => alu.convert([B32], F64, |[a]| a.unary(IntegerToDouble)),
        VCvtF64U32 => alu.convert([B32], F64, |[a]| unsigned_to_double(a)),
        VCvtF64F32 => alu.convert([F32], F64, |[a]| singles.widened(a)),
        VCvtF32F16 => alu.convert([HALF], F32, |[a]| halves.widened(a)),
        VCvtF32Bf16 => alu.convert([U16], F32, |[a]| singles.as_input(singles.quieted(a << 16))),
        VCvtF32Ubyte0 => byte(0),
        VCvtF32Ubyte1 => byte(1),
        VCvtF32Ubyte2 => byte(2),
        VCvtF32Ubyte3 => byte(3),
        VCvtOffF32I4 => alu
            .convert([B32], F32, |[a]| a.signed_field(0, 4).unary(IntegerToSingle).float_multiply(a.float(1.0 / 16.0))),
        VCvtI32I16 => alu.convert([I16], B32, |[a]| a),
        VCvtU32U16 => alu.convert([U16], B32, |[a]| a),

        VCvtF32I32 if singles.rounding().is_usual() => alu.convert([B32], F32, |[a]| a.unary(IntegerToSingle)),
        VCvtF32U32 if singles.rounding().is_usual() => alu.convert([B32], F32, |[a]| {
            // Both halves convert exactly, so there is one rounding.
            let [high, low] = [a >> 16, a & 0xffff].map(|half| half.unary(IntegerToSingle));
            high.float_multiply(a.float(65536.0)).float_add(low)
        }),
        VCvtF32I32 => alu.convert([B32], F32, |[a]| alu.floats(F32).narrowed(a.unary(IntegerToDouble))),
        VCvtF32U32 => alu.convert([B32], F32, |[a]| alu.floats(F32).narrowed(unsigned_to_double(a))),
        VCvtF32F64 => alu.convert([F64], F32, |[a]| alu.floats(F32).narrowed(a)),
        VCvtF16F32 => alu.convert([F32], HALF, |[a]| alu.floats(HALF).narrowed(a)),
        VCvtF16I16 => alu.convert([I16], HALF, |[a]| alu.floats(HALF).narrowed(a.unary(IntegerToSingle))),
        VCvtF16U16 => alu.convert([U16], HALF, |[a]| alu.floats(HALF).narrowed(a.unary(IntegerToSingle))),

        VCvtI32F32 => alu.convert([F32], B32, |[a]| to_i32(a)),
        VCvtI32F64 => alu.convert([F64], B32, |[a]| to_i32(a)),
        VCvtU32F32 => alu.convert([F32], B32, |[a]| to_u32(a)),
        VCvtU32F64 => alu.convert([F64], B32, |[a]| to_u32(a)),
        VCvtI16F16 => alu.convert([HALF], I16, |[a]| to_i16(to_i32(a.unary(HalfToSingle)))),
        VCvtU16F16 => alu.convert([HALF], U16, |[a]| to_u32(a.unary(HalfToSingle)).min(0xffff)),
        VCvtFloorI32F32 => alu.helper(|(a,): (f32,)| nan_as_infinity(a).floor() as i32),
        VCvtNearestI32F32 => alu.helper(|(a,): (f32,)| (nan_as_infinity(a) + 0.5).floor() as i32),
        VCvtNormI16F16 => alu.helper(|(a,): (F16,)| snorm(a)),
        VCvtNormU16F16 => alu.helper(|(a,): (F16,)| unorm(a)),

        VPackB32F16 => pair(HALF, &|a| halves.passed_on(a)),
        VCvtPkU16U32 => pair(B32, &|a| a.min(0xffff)),
        VCvtPkI16I32 => pair(B32, &to_i16),
        VCvtPkU16F32 => pair(F32, &|a| to_u32(a).min(0xffff)),
        VCvtPkI16F32 => pair(F32, &|a| to_i16(to_i32(a))),
        VCvtPkNormI16F16 => pair(HALF, &|a| call(&[a], |(a,): (F16,)| snorm(a))),
        VCvtPkNormU16F16 => pair(HALF, &|a| call(&[a], |(a,): (F16,)| unorm(a))),
        VCvtPkNormI16F32 => pair(F32, &|a| call(&[a], |(a,): (f32,)| snorm(a))),
        VCvtPkNormU16F32 => pair(F32, &|a| call(&[a], |(a,): (f32,)| unorm(a))),
        VCvtPkU8F32 => alu.convert([F32, B32, B32], B32, |[a, byte, word]| with_byte(word, byte, to_byte(a, env))),
        VCvtPkaccumU8F32 => alu.convert([F32, B32], B32, |[a, byte]| with_byte(alu.old(B32), byte, to_byte(a, env))),
        VSatPkU8I16 => {
            alu.convert([B32], U16, |[a]| pack_bytes([0, 16].map(|first| a.signed_field(first, 16)), 0, 255))
        }
        VAshrPkU8I32 => shifted_bytes(0, 255),
        VAshrPkI8I32 => shifted_bytes(-128, 127),

        VCvtPkBf16F32 if halves.rounding().saturate => pair(F32, &|a| {
            call(&[a], |(a,): (f32,)| {
                exact::convert::<Bf16>(a.into(), Rounding { saturate: true, ..Rounding::NEAREST })
            })
        }),
        VCvtPkBf16F32 => {
            pair(F32, &|a| singles.is_nan(a).select(a | singles.quiet(), a + 0x7fff + a.field(16, 1)) >> 16)
        }
        // The manual says that this always rounds to nearest, but an MI350X rounds as MODE says.
        VCvtPkF16F32 if halves.rounding().flush => pair(F32, &|a| halves.flushed(halves.narrowed(a))),
        VCvtPkF16F32 => pair(F32, &|a| halves.narrowed(a)),
        VCvtPkRtzF16F32 => pair(F32, &|a| {
            let nearest = a.unary(SingleToHalf);
            let is_too_far =
                singles.magnitude(nearest.unary(HalfToSingle)).compare(Predicate::Greater, singles.magnitude(a));
            let truncated = nearest - is_too_far.to_dword();
            if halves.rounding().flush { halves.flushed(truncated) } else { truncated }
        }),
        VCvtSrF16F32 => alu.helper(move |(a, random): (f32, u32)| env.as_output(stochastic::<F16>(a, random, env)).0),
        VCvtSrBf16F32 => alu.helper(move |(a, random): (f32, u32)| stochastic::<Bf16>(a, random, env).0),
        _ => return None,
    })
}

fn unsigned_to_double(value: Value) -> Value {
    let lowered = (value ^ SIGN).unary(IntegerToDouble);
    lowered.float_add(lowered.float(SIGN as f64))
}

/// Rounds a single or a double toward zero, and saturates. A NaN becomes 0.
fn to_i32(value: Value) -> Value {
    let whole = value.compare(Predicate::Ordered, value).select(value.unary(FloatToInteger), 0);
    value.compare(Predicate::GreaterOrEqual, value.float(SIGN as f64)).select(whole.like(SIGN - 1), whole)
}

fn to_u32(value: Value) -> Value {
    let (positive, middle) = (value.float_max(value.like(0)), value.float(SIGN as f64));
    let upper = positive.float_subtract(middle).unary(FloatToInteger).min(SIGN - 1) | SIGN;
    positive.compare(Predicate::GreaterOrEqual, middle).select(upper, positive.unary(FloatToInteger))
}

fn limited(value: Value, least: i32, most: i32) -> Value {
    value.max_signed(least as u64).min_signed(most as u64)
}

fn to_i16(value: Value) -> Value {
    limited(value, i16::MIN.into(), i16::MAX.into())
}

fn pack_bytes(values: [Value; 2], least: i32, most: i32) -> Value {
    let [low, high] = values.map(|value| limited(value, least, most));
    low & 0xff | high << 8
}

/// Rounds a single as MODE says, and saturates it to a byte.
fn to_byte(value: Value, env: Env) -> Value {
    use crate::ir::Arithmetic::{Ceiling, Floor, RoundToEven};
    let rounding = match env.rounding(f32::FORMAT).direction {
        Direction::Up => Ceiling,
        Direction::Down | Direction::TowardZero => Floor,
        _ => RoundToEven,
    };
    to_u32(value.unary(rounding)).min(0xff)
}

/// `word` with byte number `index % 4` replaced.
pub(super) fn with_byte<'b>(word: Value<'b>, index: impl Operand<'b>, byte: Value<'b>) -> Value<'b> {
    let shift = index.beside(word) << 3;
    word & !(word.like(0xff) << shift) | byte << shift
}

fn nan_as_infinity(value: f32) -> f64 {
    if value.is_nan() { f32::INFINITY.copysign(value) } else { value }.into()
}

fn snorm<F: Float>(value: F) -> i16 {
    ((value.to_f64() * 32767.0).round_ties_even() as i16).max(-32767)
}

fn unorm<F: Float>(value: F) -> u16 {
    (value.to_f64() * 65535.0).round_ties_even() as u16
}

/// Rounds stochastically. Here `FP16_OVFL` makes even a true infinity finite.
fn stochastic<F: Float>(value: f32, random: u32, env: Env) -> F {
    let rounded: F = exact::convert(value.into(), Rounding::toward(Direction::Stochastic(random)));
    F::from_code(rounded.code() - u64::from(rounded.is_infinite() && env.rounding(F16::FORMAT).saturate))
}
