//! How gfx950, gfx11 and gfx12 add up a dot product of floats.
//!
//! Their adders work in fixed point. The largest term decides the weight of the last bit, called the unit here, and
//! every term loses what it has below that before the sum is rounded to nearest. MODE plays no part. The rules come
//! from results captured on gfx950, gfx1100 and gfx1201, and no manual states them.
//!
//! A term has fewer than 40 bits above the unit, so all of this is exact in `f64`, where it vectorises.

use super::{Bf16, Float, Format, power_of_two};

/// The payload of the NaN that a NaN factor gives, as far as the result has room for it.
const MARKER: u64 = 0xa3d;

/// The exact product of two factors.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    value: f64,
    /// The finest unit that the adder can use with this product.
    unit: f64,
    has_nan_factor: bool,
}

impl Product {
    #[inline(always)]
    pub(crate) fn new(a: f64, a_format: Format, b: f64, b_format: Format) -> Self {
        // The exponents count as they are stored, so a denormal takes as much room as the smallest normal number.
        let weight = |factor, format: Format| larger(leading_bit(factor), power_of_two(1 - format.bias));
        let unit = weight(a, a_format) * weight(b, b_format) * power_of_two(-24);
        // A zero sets no limit. This is finer than the unit of any other product.
        let unit = if a * b == 0.0 { power_of_two(-500) } else { unit };
        Self { value: a * b, unit, has_nan_factor: a.is_nan() | b.is_nan() }
    }
}

/// gfx950 truncates the products, and then rounds down at every step but the last. It keeps denormals, and has one NaN.
#[inline(always)]
pub(crate) fn sum_on_gfx950<F: Float>(products: [Product; 2], addend: F) -> F {
    let rounded_down = |value: f64, unit: f64| in_units(value, unit).floor() * unit;
    let (c, product_unit) = (addend.to_f64(), coarsest_unit(products));
    let (mut of_products, mut total) = (0.0, c);
    for Product { value, .. } in products {
        of_products += in_units(value, product_unit).trunc() * product_unit;
        // A product of bf16 factors can overflow on its own.
        total += if value.abs() >= power_of_two(128) { value * f64::INFINITY } else { value };
    }
    let unit = larger(product_unit, 4.0 * addend_unit::<F>(c));
    // The products get eight more bits than the addend, and their sum with it is cut to 32 bits.
    let sum = rounded_down(of_products, unit * power_of_two(-8)) + rounded_down(c, unit);
    let sum = rounded_down(sum, larger(leading_bit(sum), f32::MIN_POSITIVE.into()) * power_of_two(-31));
    let rounded = F::from_f64(if total.is_finite() { sum } else { total }) + F::from_code(0);
    if total.is_nan() { F::invalid() } else { rounded }
}

/// gfx11 takes the sign of the addend as positive. It negates terms of the other sign by inverting their bits, which
/// leaves each of them one unit too far from zero, even a zero. Only `f16` sums have denormals.
#[inline(always)]
pub(crate) fn sum_on_gfx11<F: Float>(products: [Product; 2], addend: F) -> F {
    let has_denormals = F::FORMAT == Format::F16;
    let c = if has_denormals { addend } else { addend.flushed() }.to_f64();
    let unit = larger(coarsest_unit(products), addend_unit::<F>(c));
    let units = |term: f64| {
        let inverted = term.is_sign_negative() != c.is_sign_negative();
        (in_units(term.abs(), unit).floor() + if inverted { 1.0 } else { 0.0 }).copysign(term)
    };
    let sum = (units(c) + units(products[0].value) + units(products[1].value)) * unit;
    let rounds_to_normal = sum.abs() >= f64::from(f32::MIN_POSITIVE) * (1.0 - power_of_two(-25));
    finish(if has_denormals | rounds_to_normal { sum } else { 0.0 }, products, addend)
}

/// gfx12 adds the products first, and then the addend. It rounds terms down, and keeps denormals.
#[inline(always)]
pub(crate) fn sum_on_gfx12<F: Float, const N: usize>(products: [Product; N], addend: F) -> F {
    let (c, product_unit) = (addend.to_f64(), coarsest_unit(products));
    let mut of_products = 0.0;
    for product in products {
        of_products += in_units(product.value, product_unit).floor() * product_unit;
    }
    let unit = larger(product_unit, addend_unit::<F>(c));
    // An addend that is shifted out whole is dropped, not rounded down, unless the unit is itself tiny.
    let dropped = (c.abs() < unit) & (unit > power_of_two(1 - F::FORMAT.bias));
    let units = in_units(of_products, unit).floor() + if dropped { 0.0 } else { in_units(c, unit).floor() };
    finish(units * unit, products, addend)
}

#[inline(always)]
fn coarsest_unit<const N: usize>(products: [Product; N]) -> f64 {
    let mut unit = 0.0;
    for product in products {
        unit = larger(unit, product.unit);
    }
    unit
}

/// The finest unit that the adder can use with this addend.
#[inline(always)]
fn addend_unit<F: Float>(addend: f64) -> f64 {
    larger(leading_bit(addend), power_of_two(1 - F::FORMAT.bias)) * power_of_two(-26)
}

/// Rounds the sum, or replaces it if a term is not finite. A sum that rounds to zero is +0.
#[inline(always)]
fn finish<F: Float, const N: usize>(sum: f64, products: [Product; N], addend: F) -> F {
    let (mut of_products, mut has_nan_factor) = (0.0, false);
    for product in products {
        of_products += product.value;
        has_nan_factor |= product.has_nan_factor;
    }
    let total = of_products + addend.to_f64();
    let value = if total.is_finite() { sum } else { total };
    let rounded = if F::FORMAT == Format::BF16 {
        F::from_code(Bf16::truncating(value as f32 + 0.0).code())
    } else {
        F::from_f64(value) + F::from_code(0)
    };
    let marked = F::from_code(F::invalid().code() | MARKER & (F::QUIET - 1));
    // The four products of 8-bit floats have only one kind of NaN.
    let invalid = if N == 4 { marked } else { F::invalid() };
    if has_nan_factor {
        marked
    } else if addend.is_nan() & !of_products.is_nan() {
        addend.quieted()
    } else if total.is_nan() {
        invalid
    } else {
        rounded
    }
}

/// The largest power of two that is not above the magnitude, or zero.
#[inline(always)]
fn leading_bit(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits())
}

/// Divides by a power of two, with a multiplication.
#[inline(always)]
fn in_units(value: f64, unit: f64) -> f64 {
    value * f64::from_bits((2 * 1f64.to_bits()).wrapping_sub(unit.to_bits()))
}

/// One host instruction, which `f64::max` is not, because of its rule for NaNs.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
