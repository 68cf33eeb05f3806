//! Float arithmetic. An operation's name ends in its type, and most share one lane function among the types.

use wavetap_isa::Generation;
use wavetap_isa::Op::{self, *};

use super::rounding::{Exact, LaneFloat, Round, Usual, is_usual, unfused};
use crate::numeric::functions::{self, Nans, cos_turns, frexp, max, median, min, sin_turns};
use crate::numeric::{Direction, F16, Float, Rounding, division, exact, power_of_two};
use crate::vector::{Env, Meaning, Old, lanes};
use crate::wave::Mode;

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    match op.name().rsplit_once('_')?.1 {
        "f16" => any_width::<F16>(op, env).or_else(|| below_64_bits::<F16>(op, env)),
        "f32" => any_width::<f32>(op, env).or_else(|| below_64_bits::<f32>(op, env)).or_else(|| graphics(op)),
        "f64" => any_width::<f64>(op, env),
        _ => None,
    }
}

fn any_width<F: LaneFloat>(op: Op, env: Env) -> Option<Meaning> {
    Some(match op {
        VTruncF16 | VTruncF32 | VTruncF64 => lanes(|a: F| integral(a, f64::trunc)),
        VFloorF16 | VFloorF32 | VFloorF64 => lanes(|a: F| integral(a, f64::floor)),
        VCeilF16 | VCeilF32 | VCeilF64 => lanes(|a: F| integral(a, f64::ceil)),
        VRndneF16 | VRndneF32 | VRndneF64 => lanes(|a: F| integral(a, f64::round_ties_even)),
        VFrexpMantF16 | VFrexpMantF32 | VFrexpMantF64 => lanes(|a: F| frexp(a).0),
        VFrexpExpI16F16 => lanes(|a: F16| frexp(a).1 as i16),
        VFrexpExpI32F32 | VFrexpExpI32F64 => lanes(|a: F| frexp(a).1),

        VRcpF16 | VRcpF32 | VRcpF64 | VRcpIflagF32 | VSRcpF16 | VSRcpF32 => {
            transcendental::<F>(lanes(|a: F, env| approximate(a, f64::recip, env)))
        }
        VRsqF16 | VRsqF32 | VRsqF64 | VSRsqF16 | VSRsqF32 => {
            transcendental::<F>(lanes(|a: F, env| approximate(a, |a| a.sqrt().recip(), env)))
        }
        VSqrtF16 | VSqrtF32 | VSqrtF64 | VSSqrtF16 | VSSqrtF32 => {
            transcendental::<F>(lanes(|a: F, env| approximate(a, f64::sqrt, env)))
        }
        VTrigPreopF64 => lanes(functions::two_over_pi_segment),

        VDivScaleF32 | VDivScaleF64 => lanes(division::scale::<F>)
            .shortcut(|_: F, b: F, c: F| division::is_ordinary(b, c), |a: F, _: F, _: F| (a.quieted(), false)),
        VDivFmasF32 | VDivFmasF64 => {
            lanes(|a: F, b: F, c: F, undo, env| division::fmas(a, b, c, undo, F::rounding(env)).as_output(env))
                .shortcut(
                    |_: F, _: F, _: F, undo: bool, env| !undo & is_usual::<F>(env),
                    |a: F, b: F, c: F, _: bool, env| a.fma(b, c).as_output(env),
                )
                .keep_denormals()
        }
        VDivFixupF16 | VDivFixupLegacyF16 | VDivFixupF32 | VDivFixupF64 => {
            lanes(|a: F, b: F, c: F, env| division::fixup(a, b, c, F::rounding(env))).shortcut(
                |a: F, b: F, c: F, _: Env| division::is_ordinary(b, c) & (a.magnitude() < F::INFINITY),
                |a: F, b: F, c: F, _: Env| a.with_sign(b.is_negative() != c.is_negative()),
            )
        }

        VMinF16 | VMinF32 | VMinF64 => choice::<F>(lanes(|a: F, b: F, env| min(a, b, nans(env))), env),
        VMaxF16 | VMaxF32 | VMaxF64 => choice::<F>(lanes(|a: F, b: F, env| max(a, b, nans(env))), env),
        VMinimumF16 | VMinimumF32 | VMinimumF64 => choice::<F>(lanes(|a: F, b: F| min(a, b, Nans::Win)), env),
        VMaximumF16 | VMaximumF32 | VMaximumF64 => choice::<F>(lanes(|a: F, b: F| max(a, b, Nans::Win)), env),

        _ if is_usual::<F>(env) => return rounded::<F, Usual>(op),
        _ => return rounded::<F, Exact>(op),
    })
}

fn rounded<F: LaneFloat, R: Round>(op: Op) -> Option<Meaning> {
    Some(match op {
        VAddF16 | VAddF32 | VAddF64 => lanes(R::add::<F>),
        VSubF16 | VSubF32 => lanes(|a: F, b: F, env| R::add(a, -b, env)),
        VSubrevF16 | VSubrevF32 => lanes(|a: F, b: F, env| R::add(b, -a, env)),
        VMulF16 | VMulF32 | VMulF64 => lanes(R::mul::<F>),
        VFmaF16 | VFmaLegacyF16 | VFmaF32 | VFmaF64 | VFmaakF16 | VFmaakF32 => lanes(R::fma::<F>),
        VFmamkF16 | VFmamkF32 => lanes(|a: F, c: F, constant: F, env| R::fma(a, constant, c, env)),
        VFmacF16 | VFmacF32 | VFmacF64 => lanes(|a: F, b: F, Old(c), env| R::fma(a, b, c, env)),
        VMadF16 | VMadLegacyF16 | VMadF32 | VMadakF16 | VMadakF32 => lanes(unfused::<F, R>).flush_denormals(),
        VMadmkF16 | VMadmkF32 => {
            lanes(|a: F, c: F, constant: F, env| unfused::<F, R>(a, constant, c, env)).flush_denormals()
        }
        VMacF16 | VMacF32 => lanes(|a: F, b: F, Old(c), env| unfused::<F, R>(a, b, c, env)).flush_denormals(),
        VLdexpF16 => lanes(|a: F16, exponent: i16, env| ldexp::<F16, R>(a, exponent.into(), env)),
        VLdexpF32 | VLdexpF64 => lanes(ldexp::<F, R>),
        VFractF16 | VFractF32 | VFractF64 => lanes(|a: F, env| {
            // A tiny negative number would round up to 1.
            let fraction = R::add(a, -integral(a, f64::floor), env);
            if fraction.code() == F::ONE { F::from_code(F::ONE - 1) } else { fraction }
        }),
        _ => return None,
    })
}

fn below_64_bits<F: LaneFloat>(op: Op, env: Env) -> Option<Meaning> {
    Some(match op {
        VExpF16 | VExpF32 | VExpLegacyF32 | VSExpF16 | VSExpF32 => {
            // The limit keeps an overflow apart from a true infinity.
            let exp2 = |a: F, env| approximate(a, |a| if a.is_finite() { a.min(256.0) } else { a }.exp2(), env);
            transcendental::<F>(lanes(exp2))
        }
        VLogF16 | VLogF32 | VLogLegacyF32 | VSLogF16 | VSLogF32 => {
            let log2 = |a: F, env| if a.to_f64() < 0.0 { F::invalid() } else { approximate(a, f64::log2, env) };
            transcendental::<F>(lanes(log2))
        }
        VSinF16 | VSinF32 => lanes(|a: F, env| approximate(a, sin_turns, env)),
        VCosF16 | VCosF32 => lanes(|a: F, env| approximate(a, cos_turns, env)),
        _ => return choice_of_three::<F>(op).map(|meaning| choice::<F>(meaning, env)),
    })
}

fn choice_of_three<F: LaneFloat>(op: Op) -> Option<Meaning> {
    const WIN: Nans = Nans::Win;
    Some(match op {
        VMin3F16 | VMin3F32 => lanes(|a: F, b: F, c: F, env| min(min(a, b, nans(env)), c, nans(env))),
        VMax3F16 | VMax3F32 => lanes(|a: F, b: F, c: F, env| max(max(a, b, nans(env)), c, nans(env))),
        VMinmaxF16 | VMinmaxF32 => lanes(|a: F, b: F, c: F, env| max(min(a, b, nans(env)), c, nans(env))),
        VMaxminF16 | VMaxminF32 => lanes(|a: F, b: F, c: F, env| min(max(a, b, nans(env)), c, nans(env))),
        VMed3F16 | VMed3F32 => lanes(|a: F, b: F, c: F, env| median(a, b, c, nans(env))),
        VMinimum3F16 | VMinimum3F32 => lanes(|a: F, b: F, c: F| min(min(a, b, WIN), c, WIN)),
        VMaximum3F16 | VMaximum3F32 => lanes(|a: F, b: F, c: F| max(max(a, b, WIN), c, WIN)),
        VMinimummaximumF16 | VMinimummaximumF32 => lanes(|a: F, b: F, c: F| max(min(a, b, WIN), c, WIN)),
        VMaximumminimumF16 | VMaximumminimumF32 => lanes(|a: F, b: F, c: F| min(max(a, b, WIN), c, WIN)),
        _ => return None,
    })
}

/// Single-precision operations made for shaders: cube maps, and Direct3D 9's rule that zero times anything is zero.
fn graphics(op: Op) -> Option<Meaning> {
    let mul = |a: f32, b: f32, env| if a == 0.0 || b == 0.0 { 0.0 } else { Exact::mul(a, b, env) };
    let fma = |a: f32, b: f32, c: f32, env| if a == 0.0 || b == 0.0 { c.quieted() } else { Exact::fma(a, b, c, env) };
    let mad = move |a: f32, b: f32, c: f32, env| Exact::add(mul(a, b, env).flushed(), c, env);
    Some(match op {
        VMulDx9ZeroF32 => lanes(mul),
        VMullitF32 => {
            lanes(move |a, b: f32, c: f32, env| if b > f32::MIN && c > 0.0 { mul(a, b, env) } else { f32::MIN })
        }
        VFmaDx9ZeroF32 => lanes(fma).flush_denormals(),
        VFmacDx9ZeroF32 => lanes(move |a, b, Old(c), env| fma(a, b, c, env)).flush_denormals(),
        VMadLegacyF32 => lanes(mad).flush_denormals(),
        VMacLegacyF32 => lanes(move |a, b, Old(c), env| mad(a, b, c, env)).flush_denormals(),
        VCubeidF32 => lanes(|x, y, z| cube_face(x, y, z)[0]).flush_denormals(),
        VCubescF32 => lanes(|x, y, z| cube_face(x, y, z)[1].quieted()).flush_denormals(),
        VCubetcF32 => lanes(|x, y, z| cube_face(x, y, z)[2].quieted()).flush_denormals(),
        VCubemaF32 => lanes(|x, y, z, env| Exact::mul(cube_face(x, y, z)[3], 2.0, env)).flush_denormals(),
        _ => return None,
    })
}

/// The number of the face that a direction points at, its two coordinates there, and its major axis.
fn cube_face(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, z] } else { [4.0, x, -y, z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, y] } else { [2.0, x, z, y] }
    } else if x < 0.0 {
        [1.0, z, -y, x]
    } else {
        [0.0, -z, -y, x]
    }
}

#[inline(always)]
fn integral<F: Float>(value: F, round: impl Fn(f64) -> f64) -> F {
    F::from_f64(round(value.to_f64())).quieted()
}

#[inline(always)]
fn ldexp<F: LaneFloat, R: Round>(value: F, exponent: i32, env: Env) -> F {
    if F::FORMAT.bits() < 64 {
        R::convert(value.to_f64() * power_of_two(exponent.clamp(-512, 512)), env)
    } else if exponent.unsigned_abs() < 1023 {
        R::mul(value, F::from_f64(power_of_two(exponent)), env)
    } else {
        exact::ldexp(value.to_f64(), exponent, F::rounding(env))
    }
}

/// Computes in double precision and rounds to nearest, which is within the bounds that the manuals give.
#[inline(always)]
fn approximate<F: LaneFloat>(value: F, function: impl Fn(f64) -> f64, env: Env) -> F {
    let result = function(value.to_f64());
    let rounding = Rounding { direction: Direction::NearestEven, ..F::rounding(env) };
    if rounding.saturate { exact::convert(result, rounding) } else { F::from_f64(result) }
}

/// The transcendental unit has no single-precision denormals.
fn transcendental<F: Float>(meaning: Meaning) -> Meaning {
    if F::FORMAT.bits() == 32 { meaning.flush_denormals() } else { meaning }
}

/// An operation that picks one of its sources passes on a denormal that it was allowed to read.
fn choice<F: LaneFloat>(meaning: Meaning, env: Env) -> Meaning {
    if env.mode.flushes_inputs(F::PRECISION) { meaning } else { meaning.keep_denormals() }
}

#[inline(always)]
fn nans(env: Env) -> Nans {
    if env.mode.has(Mode::IEEE) && env.chip.generation() < Generation::Gfx12 { Nans::SignalingWin } else { Nans::Lose }
}
