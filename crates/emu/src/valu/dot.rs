//! Dot products of the parts of two registers, added to a third. Floats are summed in double precision.

use wavetap_isa::Op::{self, *};

use super::elements::values_of;
use crate::numeric::{Bf16, F16, Float, Format};
use crate::vector::{Env, Meaning, Old, lanes};

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    let meaning = match op {
        VDot2I32I16 => lanes(|a, b, c, env| signed(integers::<16>(a, b, BOTH, env), c, env)),
        VDot4I32I8 => lanes(|a, b, c, env| signed(integers::<8>(a, b, BOTH, env), c, env)),
        VDot8I32I4 => lanes(|a, b, c, env| signed(integers::<4>(a, b, BOTH, env), c, env)),
        VDot2cI32I16 => lanes(|a, b, Old(c), env| signed(integers::<16>(a, b, BOTH, env), c, env)),
        VDot4cI32I8 => lanes(|a, b, Old(c), env| signed(integers::<8>(a, b, BOTH, env), c, env)),
        VDot8cI32I4 => lanes(|a, b, Old(c), env| signed(integers::<4>(a, b, BOTH, env), c, env)),
        VDot4I32Iu8 => lanes(|a, b, c, env: Env| signed(integers::<8>(a, b, env.neg, env), c, env)),
        VDot8I32Iu4 => lanes(|a, b, c, env: Env| signed(integers::<4>(a, b, env.neg, env), c, env)),
        VDot2U32U16 => lanes(|a, b, c, env| unsigned(integers::<16>(a, b, 0, env), c, env)),
        VDot4U32U8 => lanes(|a, b, c, env| unsigned(integers::<8>(a, b, 0, env), c, env)),
        VDot8U32U4 => lanes(|a, b, c, env| unsigned(integers::<4>(a, b, 0, env), c, env)),

        VDot2F32F16 | VDot2accF32F16 if env.chip.has_unified_vgprs() => single::<F16, true>(op).flush_denormals(),
        VDot2F32Bf16 | VDot2accF32Bf16 if env.chip.has_unified_vgprs() => single::<Bf16, true>(op).flush_denormals(),
        VDot2F32F16 | VDot2accF32F16 => single::<F16, false>(op).keep_denormals(),
        VDot2F32Bf16 | VDot2accF32Bf16 => single::<Bf16, false>(op).keep_denormals(),
        VDot2F16F16 => return Some(lanes(narrow::<F16, false>).keep_denormals()),
        VDot2Bf16Bf16 => return Some(lanes(narrow::<Bf16, true>)),

        _ => match op.name().strip_prefix("v_dot4_f32_")? {
            "fp8_fp8" => lanes(|a, b, c, env| bytes(a, Format::FP8, b, Format::FP8, c, env)),
            "fp8_bf8" => lanes(|a, b, c, env| bytes(a, Format::FP8, b, Format::BF8, c, env)),
            "bf8_fp8" => lanes(|a, b, c, env| bytes(a, Format::BF8, b, Format::FP8, c, env)),
            _ => lanes(|a, b, c, env| bytes(a, Format::BF8, b, Format::BF8, c, env)),
        }
        .keep_denormals(),
    };
    Some(meaning.raw())
}

/// The `signs` of two signed sources.
const BOTH: u8 = 3;

/// Puts the halves that `op_sel` and `op_sel_hi` pick for source `index` in the low and the high half.
#[inline(always)]
fn selected(word: u32, index: u8, env: Env) -> u32 {
    let half = |select: u8| word >> (16 * (select >> index & 1)) & 0xffff;
    half(env.op_sel) | half(env.op_sel_hi) << 16
}

/// Bit `n` of `signs` says that the parts of source `n` are signed.
#[inline(always)]
fn integers<const BITS: u32>(a: u32, b: u32, signs: u8, env: Env) -> i64 {
    let (a, b) = if BITS == 16 { (selected(a, 0, env), selected(b, 1, env)) } else { (a, b) };
    let part = |word: u32, index: u8, first: u32| {
        let sign = i32::from(signs >> index & 1) << (BITS - 1);
        i64::from(((word >> first & ((1 << BITS) - 1)) as i32 ^ sign) - sign)
    };
    (0..32 / BITS).map(|i| part(a, 0, i * BITS) * part(b, 1, i * BITS)).sum()
}

#[inline(always)]
fn signed(products: i64, addend: i32, env: Env) -> i32 {
    let sum = products + i64::from(addend);
    (if env.clamp { sum.clamp(i32::MIN.into(), i32::MAX.into()) } else { sum }) as i32
}

#[inline(always)]
fn unsigned(products: i64, addend: u32, env: Env) -> u32 {
    let sum = products + i64::from(addend);
    (if env.clamp { sum.min(u32::MAX.into()) } else { sum }) as u32
}

#[inline(always)]
fn two_products<F: Float, const FLUSH: bool>(a: u32, b: u32, addend: f64) -> f64 {
    let value =
        |word: u32| if FLUSH { F::from_code(word.into()).flushed() } else { F::from_code(word.into()) }.to_f64();
    addend + value(a) * value(b) + value(a >> 16) * value(b >> 16)
}

/// Two products of 16-bit floats, with a single-precision sum. CDNA 2 and later flush every denormal in it.
fn single<F: Float + 'static, const FLUSH: bool>(op: Op) -> Meaning {
    #[inline(always)]
    fn sum<F: Float, const FLUSH: bool>(a: u32, b: u32, c: f32, env: Env) -> f32 {
        // Outside VOP3P, `abs` stands for `neg_hi`.
        let signs =
            |index: u8| u32::from(env.neg >> index & 1) << 15 | u32::from((env.neg_hi | env.abs) >> index & 1) << 31;
        let (a, b) = (selected(a, 0, env) ^ signs(0), selected(b, 1, env) ^ signs(1));
        two_products::<F, FLUSH>(a, b, if env.neg & 4 != 0 { -c } else { c }.into()) as f32
    }
    if matches!(op, VDot2accF32F16 | VDot2accF32Bf16) {
        lanes(|a, b, Old(c), env| sum::<F, FLUSH>(a, b, c, env))
    } else {
        lanes(sum::<F, FLUSH>)
    }
}

#[inline(always)]
fn narrow<F: Float, const FLUSH: bool>(a: u32, b: u32, c: F) -> F {
    let flush = |value: F| if FLUSH { value.flushed() } else { value };
    flush(F::from_f64(two_products::<F, FLUSH>(a, b, flush(c).to_f64())))
}

fn bytes(a: u32, a_format: Format, b: u32, b_format: Format, c: f32, env: Env) -> f32 {
    let (a_values, b_values) = (values_of(a_format), values_of(b_format));
    let c = if (env.neg_hi | env.abs) & 4 != 0 { c.abs() } else { c };
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    let products = pairs.map(|(a, b)| a_values[usize::from(a)] * b_values[usize::from(b)]);
    products.fold(f64::from(if env.neg & 4 != 0 { -c } else { c }), |sum, product| sum + product) as f32
}
