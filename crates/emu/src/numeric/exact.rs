//! Correctly rounded arithmetic in every rounding mode. Each operation is a case of one fused multiply-add.

use super::format::Real;
use super::{Direction, Float, Rounding};

pub(crate) fn add<F: Float>(a: F, b: F, rounding: Rounding) -> F {
    scaled_fma(a.to_f64(), 1.0, b.to_f64(), 0, rounding)
}

pub(crate) fn mul<F: Float>(a: F, b: F, rounding: Rounding) -> F {
    scaled_fma(a.to_f64(), b.to_f64(), neutral(rounding), 0, rounding)
}

pub(crate) fn fma<F: Float>(a: F, b: F, c: F, rounding: Rounding) -> F {
    scaled_fma(a.to_f64(), b.to_f64(), c.to_f64(), 0, rounding)
}

pub(crate) fn ldexp<F: Float>(value: f64, exponent: i32, rounding: Rounding) -> F {
    scaled_fma(value, 1.0, neutral(rounding), exponent.clamp(-4096, 4096), rounding)
}

pub(crate) fn convert<F: Float>(value: f64, rounding: Rounding) -> F {
    F::from_code(F::FORMAT.encode(value, rounding))
}

/// `(a * b + c) * 2^scale`, rounded once.
pub(crate) fn scaled_fma<F: Float>(a: f64, b: f64, c: f64, scale: i32, rounding: Rounding) -> F {
    if !(a.is_finite() && b.is_finite() && c.is_finite()) {
        return convert(a.mul_add(b, c), rounding);
    }
    let sum = fused(a, b, c, rounding.direction);
    F::from_code(F::FORMAT.round(Real { exponent: sum.exponent + scale, ..sum }, rounding))
}

/// The zero that changes no sum, not even the sign of another zero.
fn neutral(rounding: Rounding) -> f64 {
    if rounding.direction == Direction::Down { 0.0 } else { -0.0 }
}

fn fused(a: f64, b: f64, c: f64, direction: Direction) -> Real {
    let [a, b, addend] = [a, b, c].map(Real::of);
    let product = Real {
        negative: a.negative != b.negative,
        significand: a.significand * b.significand,
        exponent: a.exponent + b.exponent,
    };
    let sum = match (product.significand, addend.significand) {
        (0, _) => addend,
        (_, 0) => product,
        _ => {
            // The larger term has at most 106 bits and fits whole. The smaller loses bits only when it is so much
            // smaller that cancellation takes one bit at most.
            let exponent = product.magnitude().max(addend.magnitude()) - 125;
            let signed = |term: Real| term.in_units(exponent) as i128 * if term.negative { -1 } else { 1 };
            let total = signed(product) + signed(addend);
            Real { negative: total < 0, significand: total.unsigned_abs(), exponent }
        }
    };
    let cancelled = sum.significand == 0 && product.negative != addend.negative;
    Real { negative: if cancelled { direction == Direction::Down } else { sum.negative }, ..sum }
}
