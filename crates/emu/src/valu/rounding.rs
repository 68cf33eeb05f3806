//! Lets a lane function be written once, and compiled both for rounding to nearest and for every other mode.

use crate::numeric::{Float, Format, Rounding, exact};
use crate::vector::{Env, Value};
use crate::wave::{Mode, Precision};

/// A float that lane functions can take and give.
pub(crate) trait LaneFloat: Float + Value + 'static {
    const PRECISION: Precision = if Self::FORMAT.bits() == 32 { Precision::Single } else { Precision::HalfOrDouble };

    /// How MODE says to round a result of this type.
    #[inline(always)]
    fn rounding(env: Env) -> Rounding {
        let saturate = Self::FORMAT == Format::F16 && env.mode.has(Mode::FP16_OVERFLOW);
        Rounding { direction: env.mode.rounding(Self::PRECISION), saturate }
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
    fn convert<F: LaneFloat>(value: f64, env: Env) -> F;
}

/// The host's own arithmetic, which vectorises. It is right where [`is_usual`] says so.
pub(super) struct Usual;

/// Whatever MODE says, one lane at a time.
pub(super) struct Exact;

pub(super) fn is_usual<F: LaneFloat>(env: Env) -> bool {
    F::rounding(env) == Rounding::NEAREST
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
    fn convert<F: LaneFloat>(value: f64, _: Env) -> F {
        F::from_f64(value)
    }
}

impl Round for Exact {
    #[inline(never)]
    fn add<F: LaneFloat>(a: F, b: F, env: Env) -> F {
        exact::add(a, b, F::rounding(env))
    }

    #[inline(never)]
    fn mul<F: LaneFloat>(a: F, b: F, env: Env) -> F {
        exact::mul(a, b, F::rounding(env))
    }

    #[inline(never)]
    fn fma<F: LaneFloat>(a: F, b: F, c: F, env: Env) -> F {
        exact::fma(a, b, c, F::rounding(env))
    }

    #[inline(never)]
    fn convert<F: LaneFloat>(value: f64, env: Env) -> F {
        exact::convert(value, F::rounding(env))
    }
}

/// Multiplies and adds with a rounding after each, and no denormal product: the `mad` and `mac` of older chips.
#[inline(always)]
pub(super) fn unfused<F: LaneFloat, R: Round>(a: F, b: F, c: F, env: Env) -> F {
    R::add(R::mul(a, b, env).flushed(), c, env)
}
