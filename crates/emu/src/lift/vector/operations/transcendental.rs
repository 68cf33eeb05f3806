//! Reciprocals, roots, exponentials, logarithms, sines and cosines.
//!
//! Each is computed with far more precision than its result has, and rounded to nearest. That is within the bounds
//! that the manuals give. The series here do not depend on the host's C library, so every host gives the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, TAU};

use wavetap_isa::Op::{self, *};
use wavetap_isa::Predicate;

use super::float::power_of_two;
use crate::ir::Arithmetic::{FloatToInteger, IntegerToDouble, RoundToEven, SingleToDouble, SquareRoot};
use crate::ir::{Type, Value};
use crate::lift::helper::OperandType;
use crate::lift::vector::floats::Floats;
use crate::lift::vector::{Alu, Results};

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let ty = OperandType::of_float(op.source_type()?)?;
    // The transcendental unit has no single-precision denormals, but the sine and the cosine treat them as MODE says.
    let unit = if ty == OperandType::F32 { alu.flush_denormals() } else { alu };
    let (alu, function): (_, fn(Floats, Value<'b>) -> Value<'b>) = match op {
        VRcpF16 | VRcpF32 | VRcpF64 | VRcpIflagF32 | VSRcpF16 | VSRcpF32 => {
            (unit, |floats, x| floats.demoted(reciprocal(x)))
        }
        VSqrtF16 | VSqrtF32 | VSqrtF64 | VSSqrtF16 | VSSqrtF32 => {
            (unit, |floats, x| floats.demoted(x.unary(SquareRoot)))
        }
        VRsqF16 | VRsqF32 | VRsqF64 | VSRsqF16 | VSRsqF32 => {
            (unit, |floats, x| floats.nearest(reciprocal(double(x).unary(SquareRoot))))
        }
        VExpF16 | VExpF32 | VExpLegacyF32 | VSExpF16 | VSExpF32 => (unit, exp2),
        VLogF16 | VLogF32 | VLogLegacyF32 | VSLogF16 | VSLogF32 => (unit, log2),
        VSinF16 | VSinF32 => (alu, |floats, x| floats.nearest(sine(double(x)))),
        VCosF16 => (alu, cosine),
        VCosF32 => (alu.scale_in_any_denormal_mode(), cosine),
        _ => return None,
    };
    let alu = alu.round_to_nearest();
    let floats = alu.floats(ty);
    Some(alu.map(ty, |[source]| {
        let result = function(floats, floats.promoted(source));
        if !floats.rounding().saturate {
            return floats.with_nan_of(source, result);
        }
        // FP16_OVFL makes the result of every finite source finite, even that of a pole such as 1 / 0.
        let overflowed = floats.magnitude(result).equals(floats.infinity()) & floats.is_finite(source);
        floats.with_nan_of(source, result - overflowed.to_dword())
    }))
}

fn double(value: Value) -> Value {
    if value.ty() == Type::B64 { value } else { value.unary(SingleToDouble) }
}

fn reciprocal(value: Value) -> Value {
    value.float(1.0).float_divide(value)
}

/// The sum of `coefficient(n) * x^n` for the first `terms` values of n.
fn series(x: Value, terms: i32, coefficient: impl Fn(i32) -> f64) -> Value {
    (0..terms - 1).rev().fold(x.float(coefficient(terms - 1)), |sum, n| sum.fma(x, x.float(coefficient(n))))
}

/// `base^n / n!`.
fn taylor_coefficient(base: f64, n: i32) -> f64 {
    (1..=n).fold(1.0, |product, factor| product * base / f64::from(factor))
}

/// The result, or the quiet form of the single `x` if that is a NaN.
fn unless_nan<'b>(floats: Floats, x: Value<'b>, result: Value<'b>) -> Value<'b> {
    x.compare(Predicate::Unordered, x).select(floats.demoted(x.float_add(x)), result)
}

fn exp2(floats: Floats, x: Value) -> Value {
    // Beyond these limits, every result rounds to zero or overflows.
    let limited = x.float_max(x.float(-200.0)).float_min(x.float(200.0));
    let whole = limited.unary(RoundToEven);
    let of_fraction = series(double(limited.float_subtract(whole)), 11, |n| taylor_coefficient(LN_2, n));
    unless_nan(floats, x, floats.nearest(of_fraction.float_multiply(power_of_two(whole.unary(FloatToInteger)))))
}

fn log2(floats: Floats, x: Value) -> Value {
    // x is a power of two times a number near 1, whose logarithm is 2 artanh((m - 1) / (m + 1)).
    let exponent = (x - x.float(FRAC_1_SQRT_2)).shift_right_signed(23);
    let near_one = double(x - (exponent << 23));
    let one = near_one.float(1.0);
    let ratio = near_one.float_subtract(one).float_divide(near_one.float_add(one));
    let sum = series(ratio.float_multiply(ratio), 8, |n| 2.0 / LN_2 / f64::from(2 * n + 1));
    let ordinary = floats.nearest(ratio.fma(sum, exponent.unary(IntegerToDouble)));
    let is = |predicate, number: f64| x.compare(predicate, x.float(number));
    let code = |bits: u64| ordinary.like(bits);
    let of_positive = is(Predicate::Equal, f64::INFINITY).select(code(floats.infinity()), ordinary);
    let of_others = is(Predicate::Equal, 0.0).select(code(floats.sign() | floats.infinity()), floats.invalid());
    unless_nan(floats, x, is(Predicate::Greater, 0.0).select(of_positive, of_others))
}

const SIGN: u64 = 1 << 63;

/// The sine of an angle in whole turns, as doubles. It is exact at every quarter.
fn sine(turns: Value) -> Value {
    let angle = turns.float_subtract(turns.unary(RoundToEven));
    let is_beyond_quarter = (angle & !SIGN).compare(Predicate::Greater, angle.float(0.25));
    let folded = is_beyond_quarter.select((angle & SIGN | angle.float(0.5)).float_subtract(angle), angle);
    let sum =
        series(folded.float_multiply(folded), 9, |n| taylor_coefficient(TAU, 2 * n + 1) * f64::from(1 - n % 2 * 2));
    turns.compare(Predicate::Equal, turns.like(0)).select(turns, folded.float_multiply(sum))
}

fn cosine(floats: Floats, x: Value) -> Value {
    let turns = double(x);
    let angle = turns.float_subtract(turns.unary(RoundToEven));
    let complement = angle.float(0.25).float_subtract(angle & !SIGN);
    floats.nearest(angle.compare(Predicate::Unordered, angle).select(angle, sine(complement)))
}
