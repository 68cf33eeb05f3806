//! Float arithmetic. Most operations share one formula among the types.

use wavetap_isa::Generation;
use wavetap_isa::Op::{self, *};

use crate::ir::Arithmetic::{self, Ceiling, Floor, RoundToEven, SingleToDouble, Truncate};
use crate::ir::Value;
use crate::lift::helper::OperandType::{self, B32, F64, I16};
use crate::lift::helper::call_if;
use crate::lift::vector::floats::Floats;
use crate::lift::vector::{Alu, Results};
use crate::numeric::functions::{Nans, two_over_pi_segment};
use crate::numeric::{Float, exact};

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let ty = OperandType::of_float(op.source_type()?)?;
    let (floats, flushing) = (alu.floats(ty), alu.flush_denormals());
    let unfused = |a, b, c| flushing.floats(ty).unfused(a, b, c);
    Some(match op {
        VAddF16 | VAddF32 | VAddF64 => alu.map(ty, |[a, b]| floats.add(a, b)),
        VSubF16 | VSubF32 => alu.map(ty, |[a, b]| floats.add(a, floats.negated(b))),
        VSubrevF16 | VSubrevF32 => alu.map(ty, |[a, b]| floats.add(floats.negated(a), b)),
        VMulF16 | VMulF32 | VMulF64 => alu.map(ty, |[a, b]| floats.multiply(a, b)),
        VFmaF16 | VFmaLegacyF16 | VFmaF32 | VFmaF64 | VFmaakF16 | VFmaakF32 => {
            alu.map(ty, |[a, b, c]| floats.fma(a, b, c))
        }
        VFmamkF16 | VFmamkF32 => alu.map(ty, |[a, c, constant]| floats.fma(a, constant, c)),
        VFmacF16 | VFmacF32 | VFmacF64 => alu.map(ty, |[a, b]| floats.fma(a, b, alu.old(ty))),
        VMadF16 | VMadLegacyF16 | VMadF32 | VMadakF16 | VMadakF32 => flushing.map(ty, |[a, b, c]| unfused(a, b, c)),
        VMadmkF16 | VMadmkF32 => flushing.map(ty, |[a, c, constant]| unfused(a, constant, c)),
        VMacF16 | VMacF32 => flushing.map(ty, |[a, b]| unfused(a, b, flushing.old(ty))),

        VTruncF16 | VTruncF32 | VTruncF64 => alu.map(ty, |[a]| integral(floats, a, Truncate)),
        VFloorF16 | VFloorF32 | VFloorF64 => alu.map(ty, |[a]| integral(floats, a, Floor)),
        VCeilF16 | VCeilF32 | VCeilF64 => alu.map(ty, |[a]| integral(floats, a, Ceiling)),
        VRndneF16 | VRndneF32 | VRndneF64 => alu.map(ty, |[a]| integral(floats, a, RoundToEven)),
        VFractF16 | VFractF32 | VFractF64 => alu.map(ty, |[a]| {
            // The sum can be -0 when rounding down, and that of a tiny negative number can round up to 1.
            let fraction = floats.add(a, floats.negated(integral(floats, a, Floor)));
            let fraction = floats.is_zero(fraction).select(a.like(0), fraction);
            fraction.equals(floats.one()).select(a.like(floats.one() - 1), fraction)
        }),
        VLdexpF16 => alu.convert([ty, I16], ty, |[a, exponent]| ldexp(floats, a, exponent)),
        VLdexpF32 | VLdexpF64 => alu.convert([ty, B32], ty, |[a, exponent]| ldexp(floats, a, exponent)),
        VFrexpMantF16 | VFrexpMantF32 | VFrexpMantF64 => alu.map(ty, |[a]| floats.passed_on(frexp(floats, a).0)),
        VFrexpExpI16F16 => alu.convert([ty], I16, |[a]| frexp(floats, a).1),
        VFrexpExpI32F32 | VFrexpExpI32F64 => alu.convert([ty], B32, |[a]| frexp(floats, a).1),
        VTrigPreopF64 => alu.helper(|(angle, segment): (f64, u32)| two_over_pi_segment(angle, segment)),
        _ => return choice(alu, op, ty),
    })
}

/// Minima, maxima and medians.
fn choice<'a, 'b>(alu: Alu<'a, 'b>, op: Op, ty: OperandType) -> Option<Results<'a, 'b>> {
    // An operation that picks one of its sources passes on a denormal that it was allowed to read.
    let alu = if alu.env.mode.flushes_inputs(ty.precision()?) { alu } else { alu.keep_denormals() };
    let nans = match alu.env.chip.generation() {
        generation if generation >= Generation::Gfx12 => Nans::Lose,
        _ if alu.env.is_ieee() => Nans::SignalingWin,
        _ => Nans::LoseUnchanged,
    };
    let floats = alu.floats(ty);
    let (min, max) = (|a, b| floats.min(a, b, nans), |a, b| floats.max(a, b, nans));
    let (minimum, maximum) = (|a, b| floats.min(a, b, Nans::Win), |a, b| floats.max(a, b, Nans::Win));
    Some(match op {
        VMinF16 | VMinF32 | VMinF64 => alu.map(ty, |[a, b]| min(a, b)),
        VMaxF16 | VMaxF32 | VMaxF64 => alu.map(ty, |[a, b]| max(a, b)),
        VMin3F16 | VMin3F32 => alu.map(ty, |[a, b, c]| min(min(a, b), c)),
        VMax3F16 | VMax3F32 => alu.map(ty, |[a, b, c]| max(max(a, b), c)),
        VMinmaxF16 | VMinmaxF32 => alu.map(ty, |[a, b, c]| max(min(a, b), c)),
        VMaxminF16 | VMaxminF32 => alu.map(ty, |[a, b, c]| min(max(a, b), c)),
        VMed3F16 | VMed3F32 => alu.map(ty, |[a, b, c]| {
            // With a NaN among the three, the result is their minimum.
            let (has_nan, low) = (floats.is_nan(a) | floats.is_nan(b) | floats.is_nan(c), min(a, b));
            has_nan.select(min(low, c), max(low, min(max(a, b), c)))
        }),
        VMinimumF16 | VMinimumF32 | VMinimumF64 => alu.map(ty, |[a, b]| minimum(a, b)),
        VMaximumF16 | VMaximumF32 | VMaximumF64 => alu.map(ty, |[a, b]| maximum(a, b)),
        VMinimum3F16 | VMinimum3F32 => alu.map(ty, |[a, b, c]| minimum(minimum(a, b), c)),
        VMaximum3F16 | VMaximum3F32 => alu.map(ty, |[a, b, c]| maximum(maximum(a, b), c)),
        VMinimummaximumF16 | VMinimummaximumF32 => alu.map(ty, |[a, b, c]| maximum(minimum(a, b), c)),
        VMaximumminimumF16 | VMaximumminimumF32 => alu.map(ty, |[a, b, c]| minimum(maximum(a, b), c)),
        _ => return None,
    })
}

fn integral(floats: Floats, value: Value, rounding: Arithmetic) -> Value {
    floats.with_nan_of(value, floats.demoted(floats.promoted(value).unary(rounding)))
}

/// `2^exponent` as a double, for an exponent in its normal range.
pub(super) fn power_of_two(exponent: Value) -> Value {
    exponent.like(0).pack((exponent + 1023) << 20)
}

fn ldexp<'b>(floats: Floats, value: Value<'b>, exponent: Value<'b>) -> Value<'b> {
    if floats.ty != F64 {
        // The product is exact as a double.
        let factor = power_of_two(exponent.min_signed(512).max_signed(512u64.wrapping_neg()));
        return floats
            .with_nan_of(value, floats.narrowed(floats.promoted(value).unary(SingleToDouble).float_multiply(factor)));
    }
    let (quick, env) = (value.float_multiply(power_of_two(exponent)), floats.env);
    let doubtful = !(exponent + 1022).below(2045) | floats.may_differ(quick);
    call_if(doubtful, quick, &[value, exponent], move |(value, exponent): (f64, i32)| {
        exact::ldexp::<f64>(value, exponent, env.rounding(f64::FORMAT)).with_nans_of([value], env.is_ieee())
    })
}

/// C's `frexp`: a fraction in [0.5, 1) and its exponent. Zeros, infinities and NaNs come back with exponent 0.
fn frexp(floats: Floats, value: Value) -> (Value, Value) {
    let (width, is_denormal) = (floats.format.mantissa_bits, floats.exponent_field(value).equals(0));
    let promoted = floats.promoted(value);
    let normal =
        is_denormal.select(floats.demoted(promoted.float_multiply(promoted.float(f64::from(width).exp2()))), value);
    let fraction = normal & !floats.infinity() | (floats.one() - floats.smallest_normal());
    let field = floats.exponent_field(normal);
    let exponent = field - is_denormal.select(field.like(width.into()), 0) - (floats.format.bias as u64 - 1);
    let is_ordinary = floats.is_finite(value) & !floats.is_zero(value);
    (is_ordinary.select(fraction, value), is_ordinary.select(exponent, 0))
}
