//! Conversions among integers and the floats of 16 bits and more.

use wavetap_isa::Op::{self, *};

use super::rounding::{Exact, LaneFloat, Round, Usual, fastest, is_usual};
use crate::numeric::{Bf16, Direction, F16, Float, Rounding, exact};
use crate::vector::{Env, Meaning, Old, lanes};

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    Some(match op {
        VCvtF64I32 => lanes(|a: i32| f64::from(a)),
        VCvtF64U32 => lanes(|a: u32| f64::from(a)),
        VCvtF64F32 => lanes(widen_to_f64),
        VCvtF32F16 => lanes(|a: F16, env| a.to_f32().passed_on(env)),
        VCvtF32Bf16 => lanes(|a: u16, env| Bf16(a).to_f32().quieted().as_input(env)),
        VCvtF32Ubyte0 => lanes(|a: u32| f32::from(a as u8)),
        VCvtF32Ubyte1 => lanes(|a: u32| f32::from((a >> 8) as u8)),
        VCvtF32Ubyte2 => lanes(|a: u32| f32::from((a >> 16) as u8)),
        VCvtF32Ubyte3 => lanes(|a: u32| f32::from((a >> 24) as u8)),
        VCvtOffF32I4 => lanes(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        VCvtI32I16 => lanes(|a: i16| i32::from(a)),
        VCvtU32U16 => lanes(|a: u16| u32::from(a)),

        VCvtF32I32 if is_usual::<f32>(env) => lanes(|a: i32| a as f32),
        VCvtF32U32 if is_usual::<f32>(env) => lanes(|a: u32| a as f32),
        VCvtF16I16 if is_usual::<F16>(env) => lanes(|a: i16| F16::from_f32(a.into())),
        VCvtF16U16 if is_usual::<F16>(env) => lanes(|a: u16| F16::from_f32(a.into())),
        VCvtF32I32 => lanes(|a: i32, env| Exact::convert::<f32>(a.into(), env)),
        VCvtF32U32 => lanes(|a: u32, env| Exact::convert::<f32>(a.into(), env)),
        VCvtF32F64 => fastest::<f32>(lanes(Usual::convert::<f32>), lanes(Exact::convert::<f32>), env),
        VCvtF16F32 => {
            fastest::<F16>(lanes(F16::from_f32), lanes(|a: f32, env| Exact::convert::<F16>(a.into(), env)), env)
        }
        VCvtF16I16 => lanes(|a: i16, env| Exact::convert::<F16>(a.into(), env)),
        VCvtF16U16 => lanes(|a: u16, env| Exact::convert::<F16>(a.into(), env)),

        VCvtI32F32 => lanes(|a: f32| to_i32(a.trunc().into())),
        VCvtU32F32 => lanes(|a: f32| to_u32(a.trunc().into())),
        VCvtI32F64 => lanes(|a: f64| to_i32(a.trunc())),
        VCvtU32F64 => lanes(|a: f64| to_u32(a.trunc())),
        VCvtI16F16 => lanes(|a: F16| to_i16(a.to_f64().trunc())),
        VCvtU16F16 => lanes(|a: F16| to_u16(a.to_f64().trunc())),
        VCvtFloorI32F32 => lanes(|a: f32| to_i32(nan_as_infinity(a).floor())),
        VCvtNearestI32F32 => lanes(|a: f32| to_i32((nan_as_infinity(a) + 0.5).floor())),
        VCvtNormI16F16 => lanes(snorm::<F16>),
        VCvtNormU16F16 => lanes(unorm::<F16>),

        VPackB32F16 => lanes(|a: F16, b: F16, env| pack(a.passed_on(env).0, b.passed_on(env).0)),
        VCvtPkU16U32 => lanes(|a: u32, b: u32| pack(a.min(0xffff) as u16, b.min(0xffff) as u16)),
        VCvtPkI16I32 => lanes(|a: i32, b: i32| pack(to_i16(a.into()), to_i16(b.into()))),
        VCvtPkU16F32 => lanes(|a: f32, b: f32| pack(to_u16(a.trunc().into()), to_u16(b.trunc().into()))),
        VCvtPkI16F32 => lanes(|a: f32, b: f32| pack(to_i16(a.trunc().into()), to_i16(b.trunc().into()))),
        VCvtPkNormI16F16 => lanes(|a: F16, b: F16| pack(snorm(a), snorm(b))),
        VCvtPkNormU16F16 => lanes(|a: F16, b: F16| pack(unorm(a), unorm(b))),
        VCvtPkNormI16F32 => lanes(|a: f32, b: f32| pack(snorm(a), snorm(b))),
        VCvtPkNormU16F32 => lanes(|a: f32, b: f32| pack(unorm(a), unorm(b))),
        VCvtPkU8F32 => lanes(into_byte),
        VCvtPkaccumU8F32 => lanes(|a, byte, Old(word), env| into_byte(a, byte, word, env)),
        VSatPkU8I16 => lanes(|a: i32| pack_bytes(a << 16 >> 16, a >> 16, 0, 255)),
        VAshrPkU8I32 => lanes(|a: i32, b: i32, by: u32| pack_bytes(a.wrapping_shr(by), b.wrapping_shr(by), 0, 255)),
        VAshrPkI8I32 => lanes(|a: i32, b: i32, by: u32| pack_bytes(a.wrapping_shr(by), b.wrapping_shr(by), -128, 127)),

        VCvtPkBf16F32 if F16::rounding(env).saturate => lanes(|a: f32, b: f32| {
            let narrow =
                |value: f32| exact::convert::<Bf16>(value.into(), Rounding { saturate: true, ..Rounding::NEAREST }).0;
            pack(narrow(a), narrow(b))
        }),
        VCvtPkBf16F32 => lanes(|a: f32, b: f32| pack(Bf16::from_f32(a).0, Bf16::from_f32(b).0)),
        // The manual says that this always rounds to nearest, but an MI350X rounds as MODE says.
        VCvtPkF16F32 if F16::rounding(env) != Rounding::NEAREST => lanes(|a: f32, b: f32, env| {
            pack(Exact::convert::<F16>(a.into(), env).0, Exact::convert::<F16>(b.into(), env).0)
        }),
        VCvtPkF16F32 => lanes(|a, b| pack(F16::from_f32(a).0, F16::from_f32(b).0)),
        VCvtPkRtzF16F32 => lanes(|a, b, env| pack(truncated_half(a, env), truncated_half(b, env))),
        VCvtSrF16F32 => lanes(|a, random, env| stochastic::<F16>(a, random, env).as_output(env).0),
        VCvtSrBf16F32 => lanes(|a, random, env| stochastic::<Bf16>(a, random, env).0),
        _ => return None,
    })
}

/// The host's conversion makes every NaN quiet, which a GPU does only in IEEE mode.
#[inline(always)]
fn widen_to_f64(value: f32, env: Env) -> f64 {
    let stays_signaling = value.passed_on(env).is_signaling();
    f64::from_bits(f64::from(value).to_bits() & !if stays_signaling { <f64 as Float>::QUIET } else { 0 })
}

#[inline(always)]
fn nan_as_infinity(value: f32) -> f64 {
    if value.is_nan() { f32::INFINITY.copysign(value) } else { value }.into()
}

/// Rounds to the nearest integer of a range, and gives its low 32 bits. A NaN becomes 0.
#[inline(always)]
fn saturate(value: f64, low: impl Into<f64>, high: impl Into<f64>) -> u32 {
    // Adding this leaves the integer in the low bits of the mantissa. Unlike a cast, that vectorises.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    if value.is_nan() { 0 } else { (value.clamp(low.into(), high.into()) + SHIFTER).to_bits() as u32 }
}

#[inline(always)]
fn to_i32(value: f64) -> u32 {
    saturate(value, i32::MIN, i32::MAX)
}

#[inline(always)]
fn to_u32(value: f64) -> u32 {
    saturate(value, 0, u32::MAX)
}

#[inline(always)]
fn to_i16(value: f64) -> u16 {
    saturate(value, i16::MIN, i16::MAX) as u16
}

#[inline(always)]
fn to_u16(value: f64) -> u16 {
    saturate(value, 0, u16::MAX) as u16
}

#[inline(always)]
fn snorm<F: Float>(value: F) -> u16 {
    saturate(value.to_f64() * 32767.0, -32767, 32767) as u16
}

#[inline(always)]
fn unorm<F: Float>(value: F) -> u16 {
    to_u16(value.to_f64() * 65535.0)
}

#[inline(always)]
fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

#[inline(always)]
fn pack_bytes(first: i32, second: i32, low: i32, high: i32) -> u16 {
    u16::from_le_bytes([first.clamp(low, high) as u8, second.clamp(low, high) as u8])
}

#[inline(always)]
fn into_byte(value: f32, byte: u32, word: u32, env: Env) -> u32 {
    let whole = match f32::rounding(env).direction {
        Direction::Up => value.ceil(),
        Direction::Down | Direction::TowardZero => value.floor(),
        _ => value.round_ties_even(),
    };
    with_byte(word, byte, saturate(whole.into(), 0, 255) as u8)
}

/// `word` with byte number `index % 4` replaced.
#[inline(always)]
pub(super) fn with_byte(word: u32, index: u32, byte: u8) -> u32 {
    word & !(0xff << (index % 4 * 8)) | u32::from(byte) << (index % 4 * 8)
}

fn truncated_half(value: f32, env: Env) -> u16 {
    exact::convert::<F16>(value.into(), Rounding { direction: Direction::TowardZero, ..F16::rounding(env) }).0
}

/// Rounds stochastically. Here `FP16_OVFL` makes even a true infinity finite.
fn stochastic<F: Float>(value: f32, random: u32, env: Env) -> F {
    let rounded: F = exact::convert(value.into(), Rounding::toward(Direction::Stochastic(random)));
    F::from_code(rounded.code() - u64::from(rounded.is_infinite() && F16::rounding(env).saturate))
}
