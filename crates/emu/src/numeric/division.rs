//! The three steps that compilers put around Newton-Raphson iteration to make a correctly rounded quotient.
//!
//! Followed to the letter, the manuals' pseudocode does not divide: it scales by one power of two and back by
//! another. These rules give the values that were captured on gfx1100 and gfx1201, and with them clang's sequence
//! gives IEEE results, denormals included.

use super::format::Real;
use super::{Float, Format, Rounding, exact};

/// The power of two by which operands are moved away from the ends of the range.
fn step<F: Float>() -> i32 {
    if F::FORMAT.bits() == 64 { 128 } else { 64 }
}

/// A numerator whose exponent field is at most the first of these is scaled. So is a pair whose exponents are at least
/// the second apart.
pub(crate) fn scaling_limits(format: Format) -> (i32, i32) {
    match format.bits() {
        64 => (53, 768),
        32 => (24, 96),
        _ => (0, 96),
    }
}

/// Scales `value`, which is the numerator or the denominator, so that no step of the iteration is denormal or
/// overflows. If their exponents are far apart, the two are scaled differently, which [`fmas`] has to undo. A NaN
/// is returned as it is.
pub(crate) fn scale<F: Float>(value: F, denominator: F, numerator: F, rounding: Rounding) -> F {
    let (bias, step) = (F::FORMAT.bias, step::<F>());
    let (tiny_numerator, far) = scaling_limits(F::FORMAT);
    let quotient = numerator.exponent_field() - denominator.exponent_field();
    let undo = quotient.abs() >= far;
    if numerator.is_zero() | denominator.is_zero() {
        return F::invalid();
    }
    let is_denominator = value == denominator;
    let shift = if quotient >= far {
        step * i32::from(is_denominator)
    } else if denominator.exponent_field() == 0 {
        step
    } else if denominator.exponent_field() >= 2 * bias - 1 {
        -step * i32::from(is_denominator || !undo)
    } else if undo {
        step * i32::from(!is_denominator)
    } else {
        step * i32::from(numerator.exponent_field() <= tiny_numerator)
    };
    let stays = shift == 0 || value.is_zero() || value.magnitude() >= F::INFINITY;
    if stays { value } else { shifted(value, shift, rounding) }
}

/// `value * 2^shift`, with the oddities of `v_div_scale` below the normal range. A real numerator or denominator never
/// gets there.
fn shifted<F: Float>(value: F, shift: i32, rounding: Rounding) -> F {
    let (is_double, field) = (F::FORMAT.bits() == 64, Real::of(value.to_f64()).magnitude() + F::FORMAT.bias + shift);
    match field {
        1.. => exact::ldexp(value.to_f64(), shift, rounding),
        // Further down, the exponent wraps around and the result overflows.
        _ if field < if is_double { -11 } else { 0 } => exact::ldexp(value.to_f64(), i32::MAX, rounding),
        _ if rounding.flush => F::from_code(value.code() & F::SIGN),
        _ => exact::ldexp(value.to_f64(), shift, if is_double { rounding } else { Rounding::TOWARD_ZERO }),
    }
}

/// The iteration's last step, `residual * reciprocal + quotient`, with the scaling undone before it is rounded.
pub(crate) fn fmas<F: Float>(residual: F, reciprocal: F, quotient: F, undo: bool, rounding: Rounding) -> F {
    // Only a quotient near one end of the range was scaled, and it is still on that side of 1.
    let shift = if quotient.exponent_field() > F::FORMAT.bias { step::<F>() } else { -step::<F>() };
    let [a, b, c] = [residual, reciprocal, quotient].map(F::to_f64);
    exact::scaled_fma(a, b, c, if undo { shift } else { 0 }, rounding)
}

/// Gives `quotient` its sign, or replaces it where the operands are special or the true quotient is out of range.
pub(crate) fn fixup<F: Float>(quotient: F, denominator: F, numerator: F, rounding: Rounding) -> F {
    let negative = numerator.is_negative() != denominator.is_negative();
    let out_of_range = |exponent| exact::ldexp(if negative { -1.0 } else { 1.0 }, exponent, rounding);
    let underflow = -(F::FORMAT.bias + F::FORMAT.mantissa_bits as i32);
    // A half-precision quotient is computed in single precision, where it cannot underflow.
    let wide = F::FORMAT.bits() > 16;
    if numerator.is_nan() {
        numerator
    } else if denominator.is_nan() {
        denominator
    } else if numerator.is_zero() & denominator.is_zero() | numerator.is_infinite() & denominator.is_infinite() {
        F::invalid()
    } else if denominator.is_zero() | numerator.is_infinite() {
        F::from_code(F::INFINITY).with_sign(negative)
    } else if denominator.is_infinite() | numerator.is_zero() {
        F::from_code(0).with_sign(negative)
    } else if wide && numerator.exponent_field() - denominator.exponent_field() < underflow {
        out_of_range(i32::MIN)
    } else if quotient.magnitude() >= F::INFINITY {
        out_of_range(i32::MAX)
    } else {
        quotient.with_sign(negative)
    }
}
