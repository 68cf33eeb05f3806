//! Float arithmetic. Most operations share one lane function among the types.

use wavetap_isa::Op::{self, *};
use wavetap_isa::{Generation, NumberType};

use super::rounding::{Exact, LaneFloat, Round, Usual, fastest, is_usual, unfused};
use crate::numeric::functions::{self, Nans, addend_or_invalid, cos_turns, frexp, max, median, min, sin_turns};
use crate::numeric::{F16, Float, division, exact, power_of_two};
use crate::vector::{Env, Meaning, Old, lanes};
use crate::wave::Mode;

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    match op.source_type()? {
        NumberType::F16 => any_width::<F16>(op, env).or_else(|| below_64_bits::<F16>(op, env)),
        NumberType::F32 => any_width::<f32>(op, env).or_else(|| below_64_bits::<f32>(op, env)).or_else(|| graphics(op)),
        NumberType::F64 => any_width::<f64>(op, env),
        _ => None,
    }
}

fn any_width<F: LaneFloat>(op: Op, env: Env) -> Option<Meaning> {
    Some(match op {
        VTruncF16 | VTruncF32 | VTruncF64 => lanes(|a: F, env| integral(a, f64::trunc, env)),
        VFloorF16 | VFloorF32 | VFloorF64 => lanes(|a: F, env| integral(a, f64::floor, env)),
        VCeilF16 | VCeilF32 | VCeilF64 => lanes(|a: F, env| integral(a, f64::ceil, env)),
        VRndneF16 | VRndneF32 | VRndneF64 => lanes(|a: F, env| integral(a, f64::round_ties_even, env)),
        VFrexpMantF16 | VFrexpMantF32 | VFrexpMantF64 => lanes(|a: F, env| frexp(a).0.passed_on(env)),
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

        VDivScaleF32 | VDivScaleF64 => lanes(|a: F, b: F, c: F, env| {
            let (scaled, undo) = division::scale(a, b, c, F::rounding(env));
            (passed_on_by_div_scale(scaled, env), undo)
        })
        .shortcut(
            |_: F, b: F, c: F, _: Env| division::is_ordinary(b, c),
            |a: F, _: F, _: F, env| (passed_on_by_div_scale(a, env), false),
        ),
        VDivFmasF32 | VDivFmasF64 => lanes(div_fmas::<F>)
            .shortcut(
                |a: F, b: F, c: F, undo: bool, env| !undo & is_usual::<F>(env) & !a.fma(b, c).may_differ_on_gpu(),
                |a: F, b: F, c: F, _: bool, env| a.fma(b, c).as_output(env),
            )
            .keep_denormals(),
        VDivFixupF16 | VDivFixupLegacyF16 | VDivFixupF32 | VDivFixupF64 => {
            // The quotient is not flushed, as a source or as the result.
            lanes(|a: F, b: F, c: F, env| {
                division::fixup(a, b.as_input(env), c.as_input(env), F::rounding(env)).passed_on(env)
            })
            .shortcut(
                |a: F, b: F, c: F, _: Env| division::is_ordinary(b, c) & (a.magnitude() < F::INFINITY),
                |a: F, b: F, c: F, _: Env| a.with_sign(b.is_negative() != c.is_negative()),
            )
            .keep_denormals()
        }

        VMinF16 | VMinF32 | VMinF64 => choice::<F>(lanes(|a: F, b: F, env| min(a, b, nans(env))), env),
        VMaxF16 | VMaxF32 | VMaxF64 => choice::<F>(lanes(|a: F, b: F, env| max(a, b, nans(env))), env),
        VMinimumF16 | VMinimumF32 | VMinimumF64 => choice::<F>(lanes(|a: F, b: F| min(a, b, Nans::Win)), env),
        VMaximumF16 | VMaximumF32 | VMaximumF64 => choice::<F>(lanes(|a: F, b: F| max(a, b, Nans::Win)), env),

        _ => fastest::<F>(rounded::<F, Usual>(op)?, rounded::<F, Exact>(op)?, env),
    })
}

fn rounded<F: LaneFloat, R: Round>(op: Op) -> Option<Meaning> {
    Some(match op {
        VAddF16 | VAddF32 | VAddF64 => lanes(R::add::<F>),
        VSubF16 | VSubF32 => lanes(|a: F, b: F, env| R::add(a, -b, env)),
        VSubrevF16 | VSubrevF32 => lanes(|a: F, b: F, env| R::add(-a, b, env)),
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
            // The sum can be -0 when rounding down, and that of a tiny negative number can round up to 1.
            let fraction = R::add(a, -integral(a, f64::floor, env), env);
            let fraction = if fraction.is_zero() { F::from_code(0) } else { fraction };
            if fraction.code() == F::ONE { F::from_code(F::ONE - 1) } else { fraction }
        }),
        _ => return None,
    })
}

fn below_64_bits<F: LaneFloat>(op: Op, env: Env) -> Option<Meaning> {
    Some(match op {
        VExpF16 | VExpF32 | VExpLegacyF32 | VSExpF16 | VSExpF32 => {
            transcendental::<F>(lanes(|a: F, env| approximate(a, f64::exp2, env)))
        }
        VLogF16 | VLogF32 | VLogLegacyF32 | VSLogF16 | VSLogF32 => {
            transcendental::<F>(lanes(|a: F, env| approximate(a, f64::log2, env)))
        }
        // The sine and the cosine run on the transcendental unit too, but treat denormals as MODE says.
        VSinF16 | VSinF32 => lanes(|a: F, env| approximate(a, sin_turns, env)).round_to_nearest(),
        VCosF16 | VCosF32 => {
            let cosine = lanes(|a: F, env| approximate(a, cos_turns, env)).round_to_nearest();
            if op == VCosF32 { cosine.scale_in_any_denormal_mode() } else { cosine }
        }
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
    let factors = |a: f32, b: f32| if a == 0.0 || b == 0.0 { (0.0, 0.0) } else { (a, b) };
    let mul = |a: f32, b: f32, env| if a == 0.0 || b == 0.0 { 0.0 } else { Exact::mul(a, b, env) };
    let fma = move |a: f32, b: f32, c: f32, env| {
        let (a, b) = factors(a, b);
        Exact::fma(a, b, c, env)
    };
    let mad = move |a: f32, b: f32, c: f32, env| {
        let (a, b) = factors(a, b);
        unfused::<f32, Exact>(a, b, c, env)
    };
    let cube = |meaning: Meaning| meaning.keep_denormals().scale_in_any_denormal_mode();
    Some(match op {
        VMulDx9ZeroF32 => lanes(mul),
        VMullitF32 => {
            lanes(move |a, b: f32, c: f32, env| if b > f32::MIN && c > 0.0 { mul(a, b, env) } else { f32::MIN })
        }
        VFmaDx9ZeroF32 => lanes(fma).flush_denormals(),
        VFmacDx9ZeroF32 => lanes(move |a, b, Old(c), env| fma(a, b, c, env)).flush_denormals(),
        VMadLegacyF32 => lanes(mad).flush_denormals(),
        VMacLegacyF32 => lanes(move |a, b, Old(c), env| mad(a, b, c, env)).flush_denormals(),
        VCubeidF32 => cube(lanes(|x, y, z| cube_face(x, y, z)[0])),
        VCubescF32 => cube(lanes(|x, y, z, env| cube_face(x, y, z)[1].passed_on(env))),
        VCubetcF32 => cube(lanes(|x, y, z, env| cube_face(x, y, z)[2].passed_on(env))),
        VCubemaF32 => cube(lanes(|x, y, z, env| Exact::fma(cube_face(x, y, z)[3].flushed(), 2.0, 0.0, env))),
        _ => return None,
    })
}

/// The number of the face that a direction points at, its two coordinates there, and its major axis.
fn cube_face(x: f32, y: f32, z: f32) -> [f32; 4] {
    // Denormals count as zeros in the choice of the face, but are not flushed in the coordinates.
    let size = |axis: f32| axis.flushed().abs();
    let is_negative = |axis: f32| axis.flushed() < 0.0;
    if size(z) >= size(x) && size(z) >= size(y) {
        if is_negative(z) { [5.0, -x, -y, z] } else { [4.0, x, -y, z] }
    } else if size(y) >= size(x) {
        if is_negative(y) { [3.0, x, -z, y] } else { [2.0, x, z, y] }
    } else if is_negative(x) {
        [1.0, z, -y, x]
    } else {
        [0.0, -z, -y, x]
    }
}

#[inline(always)]
fn integral<F: LaneFloat>(value: F, round: impl Fn(f64) -> f64, env: Env) -> F {
    if value.is_nan() { value.passed_on(env) } else { F::from_f64(round(value.to_f64())) }
}

#[inline(always)]
fn ldexp<F: LaneFloat, R: Round>(value: F, exponent: i32, env: Env) -> F {
    let scaled = if F::FORMAT.bits() < 64 {
        R::convert(value.to_f64() * power_of_two(exponent.clamp(-512, 512)), env)
    } else if exponent.unsigned_abs() < 1023 {
        R::mul(value, F::from_f64(power_of_two(exponent)), env)
    } else {
        exact::ldexp(value.to_f64(), exponent, F::rounding(env))
    };
    if value.is_nan() { value.passed_on(env) } else { scaled }
}

/// On gfx11, a signaling NaN stays so even in IEEE mode.
#[inline(always)]
fn passed_on_by_div_scale<F: LaneFloat>(value: F, env: Env) -> F {
    if env.chip.generation() == Generation::Gfx11 { value } else { value.passed_on(env) }
}

#[inline(always)]
fn div_fmas<F: LaneFloat>(a: F, b: F, c: F, undo: bool, env: Env) -> F {
    let sum = division::fmas(a, b, c, undo, F::rounding(env));
    sum.with_nans_of([a, b, addend_or_invalid(a, b, c)], env).as_output(env)
}

/// Computes in double precision and rounds to nearest, which is within the bounds that the manuals give.
#[inline(always)]
fn approximate<F: LaneFloat>(value: F, function: impl Fn(f64) -> f64, env: Env) -> F {
    let result = F::from_f64(function(value.to_f64())).with_nans_of([value], env);
    // FP16_OVFL makes the result of every finite source finite, even that of a pole such as 1 / 0.
    let saturates = F::rounding(env).saturate & result.is_infinite() & !value.is_infinite();
    if saturates { F::from_code(result.code() - 1) } else { result }
}

/// The transcendental unit ignores the rounding mode, and has no single-precision denormals.
fn transcendental<F: Float>(meaning: Meaning) -> Meaning {
    if F::FORMAT.bits() == 32 { meaning.flush_denormals() } else { meaning }.round_to_nearest()
}

/// An operation that picks one of its sources passes on a denormal that it was allowed to read.
fn choice<F: LaneFloat>(meaning: Meaning, env: Env) -> Meaning {
    if env.mode.flushes_inputs(F::PRECISION) { meaning } else { meaning.keep_denormals() }
}

#[inline(always)]
fn nans(env: Env) -> Nans {
    if env.chip.generation() >= Generation::Gfx12 {
        Nans::Lose
    } else if env.mode.has(Mode::IEEE) {
        Nans::SignalingWin
    } else {
        Nans::LoseUnchanged
    }
}
