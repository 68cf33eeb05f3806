//! Dot products of the parts of two registers, added to a third.

use wavetap_isa::Generation;
use wavetap_isa::Op::{self, *};

use super::elements::values_of;
use super::rounding::LaneFloat;
use crate::numeric::dot::{Product, sum_on_gfx11, sum_on_gfx12, sum_on_gfx950};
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

        VDot2F32F16 | VDot2accF32F16 => into_f32::<F16>(op, env),
        VDot2F32Bf16 | VDot2accF32Bf16 => into_f32::<Bf16>(op, env),
        VDot2F16F16 => return Some(into_half::<F16>(env)),
        VDot2Bf16Bf16 => return Some(into_half::<Bf16>(env)),

        VDot4F32Fp8Fp8 => lanes(|a, b, c, env| bytes(a, Format::FP8, b, Format::FP8, c, env)).keep_denormals(),
        VDot4F32Fp8Bf8 => lanes(|a, b, c, env| bytes(a, Format::FP8, b, Format::BF8, c, env)).keep_denormals(),
        VDot4F32Bf8Fp8 => lanes(|a, b, c, env| bytes(a, Format::BF8, b, Format::FP8, c, env)).keep_denormals(),
        VDot4F32Bf8Bf8 => lanes(|a, b, c, env| bytes(a, Format::BF8, b, Format::BF8, c, env)).keep_denormals(),
        _ => return None,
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
    let selects = BITS == 16 || env.chip.generation() >= Generation::Gfx11;
    let (a, b) = if selects { (selected(a, 0, env), selected(b, 1, env)) } else { (a, b) };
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

/// A way to add two products of 16-bit floats of type `F` to a float of type `R`, which is also that of the result.
trait Adder: 'static {
    fn dot2<F: Float, R: Float>(a: u32, b: u32, c: R) -> R;
}

/// Sums in double precision and rounds once. No captures say what gfx10 and the rest of gfx9 really do.
struct Precise<const FLUSH: bool>;
struct Gfx950;
struct Gfx11;
struct Gfx12;

impl<const FLUSH: bool> Adder for Precise<FLUSH> {
    #[inline(always)]
    fn dot2<F: Float, R: Float>(a: u32, b: u32, c: R) -> R {
        let value = |word| factor::<F>(word, FLUSH);
        R::from_f64(c.to_f64() + value(a) * value(b) + value(a >> 16) * value(b >> 16))
    }
}

impl Adder for Gfx950 {
    #[inline(always)]
    fn dot2<F: Float, R: Float>(a: u32, b: u32, c: R) -> R {
        sum_on_gfx950(two_products::<F>(a, b, false), c)
    }
}

impl Adder for Gfx11 {
    #[inline(always)]
    fn dot2<F: Float, R: Float>(a: u32, b: u32, c: R) -> R {
        sum_on_gfx11(two_products::<F>(a, b, F::FORMAT == Format::BF16), c)
    }
}

impl Adder for Gfx12 {
    #[inline(always)]
    fn dot2<F: Float, R: Float>(a: u32, b: u32, c: R) -> R {
        sum_on_gfx12(two_products::<F>(a, b, false), c)
    }
}

/// The value of the low half of `word`.
#[inline(always)]
fn factor<F: Float>(word: u32, flush: bool) -> f64 {
    let value = F::from_code(word.into());
    if flush { value.flushed() } else { value }.to_f64()
}

#[inline(always)]
fn two_products<F: Float>(a: u32, b: u32, flush: bool) -> [Product; 2] {
    [
        Product::new(factor::<F>(a, flush), F::FORMAT, factor::<F>(b, flush), F::FORMAT),
        Product::new(factor::<F>(a >> 16, flush), F::FORMAT, factor::<F>(b >> 16, flush), F::FORMAT),
    ]
}

fn into_f32<F: Float + 'static>(op: Op, env: Env) -> Meaning {
    let meaning = match env.chip.generation() {
        Generation::Gfx9 if env.chip.version() == (9, 5, 0) => return using::<F, Gfx950>(op).keep_denormals(),
        // CDNA 2 and 3 flush every denormal in the sum, according to their manuals.
        Generation::Gfx9 if env.chip.has_unified_vgprs() => return using::<F, Precise<true>>(op).flush_denormals(),
        generation if generation < Generation::Gfx11 => return using::<F, Precise<false>>(op).keep_denormals(),
        Generation::Gfx11 => using::<F, Gfx11>(op),
        _ => using::<F, Gfx12>(op),
    };
    // Captures show that `clamp` does nothing for bf16. There are none for f16.
    if F::FORMAT == Format::BF16 {
        meaning.ignore_clamp().repeat_constants()
    } else if env.dual {
        meaning.repeat_constants()
    } else {
        meaning
    }
    .keep_denormals()
}

fn using<F: Float + 'static, A: Adder>(op: Op) -> Meaning {
    #[inline(always)]
    fn sum<F: Float, A: Adder>(a: u32, b: u32, c: f32, env: Env) -> f32 {
        // Outside VOP3P, `abs` stands for `neg_hi`.
        let signs =
            |index: u8| u32::from(env.neg >> index & 1) << 15 | u32::from((env.neg_hi | env.abs) >> index & 1) << 31;
        A::dot2::<F, f32>(selected(a, 0, env) ^ signs(0), selected(b, 1, env) ^ signs(1), addend(c, env))
    }
    if matches!(op, VDot2accF32F16 | VDot2accF32Bf16) {
        lanes(|a, b, Old(c), env| sum::<F, A>(a, b, c, env))
    } else {
        lanes(sum::<F, A>)
    }
}

fn into_half<F: LaneFloat>(env: Env) -> Meaning {
    #[inline(always)]
    fn sum<F: LaneFloat, A: Adder>(a: u32, b: u32, c: F, env: Env) -> F {
        let sum = A::dot2::<F, F>(a, b, c);
        let overflowed = sum.is_infinite() & Precise::<false>::dot2::<F, f64>(a, b, c.to_f64()).is_finite();
        if overflowed & F::rounding(env).saturate { F::from_code(sum.code() - 1) } else { sum }
    }
    let meaning =
        if env.chip.generation() == Generation::Gfx11 { lanes(sum::<F, Gfx11>) } else { lanes(sum::<F, Gfx12>) };
    meaning.keep_denormals().repeat_constants()
}

/// Applies the modifiers of a single-precision addend. From gfx11 on, `neg_hi` takes its absolute value.
#[inline(always)]
fn addend(c: f32, env: Env) -> f32 {
    let takes_abs = (env.neg_hi | env.abs) & 4 != 0 && env.chip.generation() >= Generation::Gfx11;
    let c = if takes_abs { c.abs() } else { c };
    if env.neg & 4 != 0 { -c } else { c }
}

fn bytes(a: u32, a_format: Format, b: u32, b_format: Format, c: f32, env: Env) -> f32 {
    let (a_values, b_values) = (values_of(a_format), values_of(b_format));
    let (a, b) = (selected(a, 0, env).to_le_bytes(), selected(b, 1, env).to_le_bytes());
    let product = |i: usize| Product::new(a_values[usize::from(a[i])], a_format, b_values[usize::from(b[i])], b_format);
    sum_on_gfx12::<f32, 4>(std::array::from_fn(product), addend(c, env))
}
