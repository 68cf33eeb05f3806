//! Dot products of the parts of two registers, added to a third.

use wavetap_isa::Generation;
use wavetap_isa::Op::{self, *};

use super::integer::accumulated;
use crate::ir::Arithmetic::{DotBytes, DoubleToSingle, FloatToInteger, HalfToSingle, IntegerToSingle, SingleToDouble};
use crate::ir::Value;
use crate::lift::helper::OperandType::{self, B32, F32};
use crate::lift::helper::{Raw, call, call_if};
use crate::lift::integers::overflows;
use crate::lift::vector::floats::Floats;
use crate::lift::vector::{Alu, Env, Results};
use crate::numeric::dot::{Product, sum_on_gfx11, sum_on_gfx12, sum_on_gfx950};
use crate::numeric::{Bf16, F16, Float, Format};

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let by_neg = [0, 1].map(|source| alu.env.neg >> source & 1 != 0);
    Some(match op {
        VDot2I32I16 | VDot2cI32I16 => integers(alu, op, 16, Some([true; 2])),
        VDot4I32I8 | VDot4cI32I8 => integers(alu, op, 8, Some([true; 2])),
        VDot8I32I4 | VDot8cI32I4 => integers(alu, op, 4, Some([true; 2])),
        VDot4I32Iu8 => integers(alu, op, 8, Some(by_neg)),
        VDot8I32Iu4 => integers(alu, op, 4, Some(by_neg)),
        VDot2U32U16 => integers(alu, op, 16, None),
        VDot4U32U8 => integers(alu, op, 8, None),
        VDot8U32U4 => integers(alu, op, 4, None),

        VDot2F32F16 | VDot2accF32F16 => into_single::<F16>(alu, op),
        VDot2F32Bf16 | VDot2accF32Bf16 => into_single::<Bf16>(alu, op),
        VDot2F16F16 => into_half::<F16>(alu),
        VDot2Bf16Bf16 => into_half::<Bf16>(alu),

        VDot4F32Fp8Fp8 => small_floats(alu, [Format::FP8, Format::FP8]),
        VDot4F32Fp8Bf8 => small_floats(alu, [Format::FP8, Format::BF8]),
        VDot4F32Bf8Fp8 => small_floats(alu, [Format::BF8, Format::FP8]),
        VDot4F32Bf8Bf8 => small_floats(alu, [Format::BF8, Format::BF8]),
        _ => return None,
    })
}

/// Source `index`, with the halves that `op_sel` and `op_sel_hi` pick in its low and its high half.
fn selected<'b>(alu: Alu<'_, 'b>, index: usize) -> Value<'b> {
    let word = alu.source(index, B32);
    match [alu.env.op_sel, alu.env.op_sel_hi].map(|select| 16 * u32::from(select >> index & 1)) {
        [0, 16] => word,
        [low, high] => word.field(low, 16) | word.field(high, 16) << 16,
    }
}

/// The third source, or the destination of an operation that accumulates.
fn addend<'b>(alu: Alu<'_, 'b>, op: Op, ty: OperandType) -> Value<'b> {
    let accumulates = matches!(op, VDot2cI32I16 | VDot4cI32I8 | VDot8cI32I4 | VDot2accF32F16 | VDot2accF32Bf16);
    if accumulates { alu.old(ty) } else { alu.source(2, ty) }
}

/// If the sum has a sign, `signs` tells whether the parts of each source have one.
fn integers<'a, 'b>(alu: Alu<'a, 'b>, op: Op, bits: u32, signs: Option<[bool; 2]>) -> Results<'a, 'b> {
    let alu = alu.raw();
    let selects = bits == 16 || alu.env.chip.generation() >= Generation::Gfx11;
    let [a, b] = [0, 1].map(|index| if selects { selected(alu, index) } else { alu.source(index, B32) });
    let (c, signed) = (addend(alu, op, B32), signs.unwrap_or_default());
    let bytes = |a: Value<'b>, b: Value<'b>| a.binary(DotBytes { signed }, b);
    let products = match bits {
        8 => bytes(a, b),
        // In the high half of a byte, a nibble is sixteen times itself.
        4 => (bytes(a << 4 & 0xf0f0_f0f0, b << 4 & 0xf0f0_f0f0) + bytes(a & 0xf0f0_f0f0, b & 0xf0f0_f0f0))
            .shift_right_signed(8),
        _ => {
            let half =
                |word: Value<'b>, first| if signed[0] { word.signed_field(first, 16) } else { word.field(first, 16) };
            let [low, high] = [0, 16].map(|first| half(a, first) * half(b, first));
            if signed[0] && alu.env.clamp {
                // The sum of the two products alone can overflow.
                let sum = call(&[low, high, c], |(low, high, c): (i32, i32, i32)| {
                    (i64::from(low) + i64::from(high) + i64::from(c)).clamp(i32::MIN.into(), i32::MAX.into()) as i32
                });
                return alu.gives(B32, sum);
            }
            accumulated(alu, low, high)
        }
    };
    if signs.is_none() || !alu.env.clamp {
        return alu.gives(B32, accumulated(alu, products, c));
    }
    let sum = products + c;
    alu.gives(B32, overflows(products, c, sum).select(c.shift_right_signed(31) ^ i32::MAX as u64, sum))
}

/// Two products of 16-bit floats of type `F`, added to a single.
fn into_single<'a, 'b, F: Float + Raw>(alu: Alu<'a, 'b>, op: Op) -> Results<'a, 'b> {
    let (alu, env, generation) = (alu.raw(), alu.env, alu.env.chip.generation());
    let is_gfx950 = env.chip.version() == (9, 5, 0);
    // CDNA 2 and 3 flush every denormal in the sum, according to their manuals.
    let flushes = env.chip.has_unified_vgprs() && !is_gfx950;
    let alu = match generation >= Generation::Gfx11 {
        _ if flushes => alu.flush_denormals(),
        // Captures show that `clamp` does nothing for bf16. There are none for f16.
        true if F::FORMAT == Format::BF16 => alu.keep_denormals().ignore_clamp().repeat_constants(),
        true if env.dual => alu.keep_denormals().repeat_constants(),
        _ => alu.keep_denormals(),
    };
    // Outside VOP3P, `abs` stands for `neg_hi`.
    let signs =
        |index: usize| u64::from(env.neg >> index & 1) << 15 | u64::from((env.neg_hi | env.abs) >> index & 1) << 31;
    let sources @ [a, b, c] =
        [selected(alu, 0) ^ signs(0), selected(alu, 1) ^ signs(1), with_modifiers(addend(alu, op, F32), env)];
    let sum = match generation {
        _ if is_gfx950 => call(
            &sources,
            #[inline(always)]
            |(a, b, c): (u32, u32, f32)| sum_on_gfx950(two_products::<F>(a, b, false), c),
        ),
        Generation::Gfx9 | Generation::Gfx10 => precise_sum(Floats::new(F::TYPE, env), flushes, a, b, c),
        Generation::Gfx11 if F::FORMAT == Format::F16 => {
            let (quick, doubtful) = halves_on_gfx11(a, b, c);
            call_if(doubtful, quick, &sources, |(a, b, c): (u32, u32, f32)| {
                sum_on_gfx11(two_products::<F16>(a, b, false), c)
            })
        }
        _ => fixed_point_sum::<F, f32>(generation, sources),
    };
    alu.gives(F32, sum)
}

/// Sums in double precision and rounds once. No captures say what gfx10 and most of gfx9 really do.
fn precise_sum<'b>(factors: Floats, flushes: bool, a: Value<'b>, b: Value<'b>, c: Value<'b>) -> Value<'b> {
    let factor = |word: Value<'b>, first| {
        let half = if flushes { factors.flushed(word.field(first, 16)) } else { word.field(first, 16) };
        if factors.ty == OperandType::F16 { factors.promoted(half) } else { half << 16 }.unary(SingleToDouble)
    };
    [0, 16]
        .into_iter()
        .fold(c.unary(SingleToDouble), |sum, first| sum.float_add(factor(a, first).float_multiply(factor(b, first))))
        .unary(DoubleToSingle)
}

/// A shortcut for [`sum_on_gfx11`], which half-precision attention spends its time in: a product of halves is exact as
/// a single, and a sum of units fits into a dword. Also gives the lanes whose terms are not finite, or too tiny for it.
fn halves_on_gfx11<'b>(a: Value<'b>, b: Value<'b>, c: Value<'b>) -> (Value<'b>, Value<'b>) {
    const EXPONENT: u64 = 0xff << 23;
    let power_of_two = |exponent: i64| ((127 + exponent) << 23) as u64;
    // Powers of two are kept as the bits of singles, so that integer arithmetic can multiply and compare them.
    let [(first, first_unit), (second, second_unit)] = [0, 16].map(|half| {
        let [a, b] = [a, b].map(|word| (word >> half).unary(HalfToSingle));
        let [a_weight, b_weight] = [a, b].map(|factor| (factor & EXPONENT).max(power_of_two(-14)));
        let product = a.float_multiply(b);
        (product, (product & EXPONENT).equals(0).select(a.like(0), a_weight + b_weight - power_of_two(24)))
    });
    let unit = first_unit.max(second_unit).max((c & EXPONENT).max(power_of_two(-74)) - (26 << 23));
    let units = |term: Value<'b>| term.float_multiply(unit.like(2 * power_of_two(0)) - unit).unary(FloatToInteger);
    // A term whose sign is not the addend's gets one more unit of its own sign.
    let (inverted, own_sign) = (((first ^ c) >> 31) + ((second ^ c) >> 31), (!c).shift_right_signed(31));
    let sum = (units(c) + units(first) + units(second) + ((inverted ^ own_sign) - own_sign)).unary(IntegerToSingle);
    let sum = sum.float_multiply(unit);
    let is_tiny = ((c & EXPONENT) - 1).below(power_of_two(-64));
    let is_special = (first.float_add(second).float_add(c) & EXPONENT).equals(EXPONENT);
    // Only the units of zeros are this small.
    ((sum & EXPONENT).below(power_of_two(-96)).select(c.like(0), sum), is_tiny | is_special)
}

/// As the adders of gfx11 and gfx12 sum. `R` is the type of the addend and of the result.
fn fixed_point_sum<F: Float, R: Float + Raw>(generation: Generation, sources: [Value; 3]) -> Value {
    match generation {
        Generation::Gfx11 => call(
            &sources,
            #[inline(always)]
            |(a, b, c): (u32, u32, R)| sum_on_gfx11(two_products::<F>(a, b, F::FORMAT == Format::BF16), c),
        ),
        _ => call(
            &sources,
            #[inline(always)]
            |(a, b, c): (u32, u32, R)| sum_on_gfx12(two_products::<F>(a, b, false), c),
        ),
    }
}

#[inline(always)]
fn two_products<F: Float>(a: u32, b: u32, flush: bool) -> [Product; 2] {
    [
        Product::new(factor::<F>(a, flush), F::FORMAT, factor::<F>(b, flush), F::FORMAT),
        Product::new(factor::<F>(a >> 16, flush), F::FORMAT, factor::<F>(b >> 16, flush), F::FORMAT),
    ]
}

/// The value of the low half of `word`.
#[inline(always)]
fn factor<F: Float>(word: u32, flush: bool) -> f64 {
    let value = F::from_code(word.into());
    if flush { value.flushed() } else { value }.to_f64()
}

fn into_half<'a, 'b, F: Float + Raw>(alu: Alu<'a, 'b>) -> Results<'a, 'b> {
    let alu = alu.keep_denormals().repeat_constants();
    let (sources @ [a, b, c], floats) = (alu.sources([B32, B32, F::TYPE]), alu.floats(F::TYPE));
    let sum = fixed_point_sum::<F, F>(alu.env.chip.generation(), sources);
    if !floats.rounding().saturate {
        return alu.gives(F::TYPE, sum);
    }
    let terms = [a, a >> 16, b, b >> 16, c].map(|half| floats.is_finite(half));
    let overflowed =
        terms.into_iter().fold(floats.magnitude(sum).equals(floats.infinity()), |all, is_finite| all & is_finite);
    alu.gives(F::TYPE, sum - overflowed.to_dword())
}

/// Applies the modifiers of a single-precision addend. From gfx11 on, `neg_hi` takes its absolute value.
fn with_modifiers(addend: Value, env: Env) -> Value {
    let takes_abs = (env.neg_hi | env.abs) & 4 != 0 && env.chip.generation() >= Generation::Gfx11;
    addend & !(u64::from(takes_abs) << 31) ^ u64::from(env.neg & 4 != 0) << 31
}

fn small_floats<'a, 'b>(alu: Alu<'a, 'b>, formats: [Format; 2]) -> Results<'a, 'b> {
    let (alu, values) = (alu.raw().keep_denormals(), formats.map(Format::values));
    let sources = [selected(alu, 0), selected(alu, 1), with_modifiers(alu.source(2, F32), alu.env)];
    alu.gives(
        F32,
        call(&sources, move |(a, b, c): (u32, u32, f32)| {
            let factor = |source: usize, word: u32, byte: usize| values[source][usize::from(word.to_le_bytes()[byte])];
            let product = |byte| Product::new(factor(0, a, byte), formats[0], factor(1, b, byte), formats[1]);
            sum_on_gfx12::<f32, 4>(std::array::from_fn(product), c)
        }),
    )
}
