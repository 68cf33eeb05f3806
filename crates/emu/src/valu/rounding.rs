//! Lets a lane function be written once, and compiled both for rounding to nearest and for every other mode.

use crate::numeric::functions::addend_or_invalid;
use crate::numeric::{Float, Format, Rounding, exact};
use crate::vector::{Env, Meaning, Value};
use crate::wave::{Mode, Precision};

/// A float that lane functions can take and give.
pub(crate) trait LaneFloat: Float + Value + 'static {
    const PRECISION: Precision = if Self::FORMAT.bits() == 32 { Precision::Single } else { Precision::HalfOrDouble };

    /// How MODE says to round a result of this type.
    #[inline(always)]
    fn rounding(env: Env) -> Rounding {
        let saturate = Self::FORMAT == Format::F16 && env.mode.has(Mode::FP16_OVERFLOW);
        let flush = env.mode.flushes_outputs(Self::PRECISION);
        Rounding { direction: env.mode.rounding(Self::PRECISION), saturate, flush }
    }

    /// A source as it reaches the result: a signaling NaN is made quiet only in IEEE mode.
    #[inline(always)]
    fn passed_on(self, env: Env) -> Self {
        if env.mode.has(Mode::IEEE) { self.quieted() } else { self }
    }

    /// Applies the GPU's rule for NaNs to a result. The first NaN among the sources is passed on, and any other NaN
    /// comes from an invalid operation.
    #[inline(always)]
    fn with_nans_of<const N: usize>(self, sources: [Self; N], env: Env) -> Self {
        let mut result = if self.is_nan() { Self::invalid() } else { self };
        for source in sources.into_iter().rev() {
            result = if source.is_nan() { source.passed_on(env) } else { result };
        }
        result
    }

    /// Applies MODE's rule for denormal sources, for a source that the instruction does not declare as a float.
    #[inline(always)]
    fn as_input(self, env: Env) -> Self {
        if env.mode.flushes_inputs(Self::PRECISION) { self.flushed() } else { self }
    }

    /// The same for a result.
    #[inline(always)]
    fn as_output(self, env: Env) -> Self {
        if env.mode.flushes_outputs(Self::PRECISION) { self.flushed() } else { self }
    }
}

impl<F: Float + Value + 'static> LaneFloat for F {}

/// A way to do the arithmetic that rounds.
pub(super) trait Round: 'static {
    fn add<F: LaneFloat>(a: F, b: F, env: Env) -> F;
    fn mul<F: LaneFloat>(a: F, b: F, env: Env) -> F;
    fn fma<F: LaneFloat>(a: F, b: F, c: F, env: Env) -> F;
    /// An FMA of single-precision sources, rounded once to any format.
    fn mixed_fma<F: LaneFloat>(a: f32, b: f32, c: f32, env: Env) -> F;
    fn convert<F: LaneFloat>(value: f64, env: Env) -> F;
}

/// The host's own arithmetic, which vectorises. Use it through [`fastest`].
pub(super) struct Usual;

/// Whatever MODE says, one lane at a time.
pub(super) struct Exact;

pub(super) fn is_usual<F: LaneFloat>(env: Env) -> bool {
    F::rounding(env).is_usual()
}

/// Combines the [`Usual`] and the [`Exact`] form of an operation with results of type `F`.
pub(super) fn fastest<F: LaneFloat>(usual: Meaning, exact: Meaning, env: Env) -> Meaning {
    if is_usual::<F>(env) { usual.corrected_by(exact) } else { exact }
}

impl Round for Usual {
    #[inline(always)]
    fn add<F: LaneFloat>(a: F, b: F, _: Env) -> F {
        a + b
    }

    #[inline(always)]
    fn mul<F: LaneFloat>(a: F, b: F, _: Env) -> F {
        a * b
    }

    #[inline(always)]
    fn fma<F: LaneFloat>(a: F, b: F, c: F, _: Env) -> F {
        a.fma(b, c)
    }

    #[inline(always)]
    fn mixed_fma<F: LaneFloat>(a: f32, b: f32, c: f32, _: Env) -> F {
        F::fma_of_f32(a, b, c)
    }

    #[inline(always)]
    fn convert<F: LaneFloat>(value: f64, _: Env) -> F {
        F::from_f64(value)
    }
}

impl Round for Exact {
    #[inline(never)]
    fn add<F: LaneFloat>(a: F, b: F, env: Env) -> F {
        exact::add(a, b, F::rounding(env)).with_nans_of([a, b], env)
    }

    #[inline(never)]
    fn mul<F: LaneFloat>(a: F, b: F, env: Env) -> F {
        exact::mul(a, b, F::rounding(env)).with_nans_of([a, b], env)
    }

    #[inline(never)]
    fn fma<F: LaneFloat>(a: F, b: F, c: F, env: Env) -> F {
        exact::fma(a, b, c, F::rounding(env)).with_nans_of([a, b, addend_or_invalid(a, b, c)], env)
    }

    #[inline(never)]
    fn mixed_fma<F: LaneFloat>(a: f32, b: f32, c: f32, env: Env) -> F {
        let result: F = exact::scaled_fma(a.into(), b.into(), c.into(), 0, F::rounding(env));
        if !result.is_nan() {
            return result;
        }
        let nan = f32::NAN.with_nans_of([a, b, addend_or_invalid(a, b, c)], env);
        if F::FORMAT == Format::F32 { F::from_code(nan.code()) } else { F::from_f64(nan.into()) }
    }

    #[inline(never)]
    fn convert<F: LaneFloat>(value: f64, env: Env) -> F {
        exact::convert(value, F::rounding(env))
    }
}

/// Multiplies and adds with a rounding after each, and no denormal product: the `mad` and `mac` of older chips.
#[inline(always)]
pub(super) fn unfused<F: LaneFloat, R: Round>(a: F, b: F, c: F, env: Env) -> F {
    let unflushed = Env { mode: env.mode.with_outputs_flushed(F::PRECISION, false), ..env };
    R::add(R::mul(a, b, unflushed).flushed(), c, env)
}
