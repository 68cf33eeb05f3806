//! Two values in a register or a register pair, and multiply-adds that mix half and single precision.

use wavetap_isa::Op::{self, *};

use super::rounding::{Exact, LaneFloat, Round, Usual, fastest, is_usual, unfused};
use crate::numeric::{F16, Float};
use crate::vector::{Env, Meaning, Part, lanes, packed};

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    match op.each_half() {
        Some(each_half) => super::meaning(each_half, env).map(packed),
        None if op == VPkMovB32 => Some(lanes(move_pair).raw()),
        None => mixed(op, env),
    }
}

#[inline(always)]
fn move_pair(a: u64, b: u64, env: Env) -> u64 {
    let dword = |pair: u64, source: u8| pair >> (32 * (env.op_sel >> source & 1)) & 0xffff_ffff;
    dword(a, 0) | dword(b, 1) << 32
}

fn mixed(op: Op, env: Env) -> Option<Meaning> {
    let meaning = match op {
        VFmaMixF32 => mix_into::<f32, true>(env),
        VMadMixF32 => mix_into::<f32, false>(env),
        VFmaMixloF16 => mix_into::<F16, true>(env).write_to(Part::LOW),
        VMadMixloF16 => mix_into::<F16, false>(env).write_to(Part::LOW),
        VFmaMixhiF16 => mix_into::<F16, true>(env).write_to(Part::HIGH),
        VMadMixhiF16 => mix_into::<F16, false>(env).write_to(Part::HIGH),
        _ => return None,
    };
    Some(meaning.raw())
}

fn mix_into<F: LaneFloat, const FUSED: bool>(env: Env) -> Meaning {
    let exact = lanes(mix::<F, Exact, FUSED>);
    // The unfused form rounds to single precision on its way.
    if FUSED || is_usual::<f32>(env) { fastest::<F>(lanes(mix::<F, Usual, FUSED>), exact, env) } else { exact }
}

/// `op_sel_hi` says that a source is a half, and `op_sel` which one.
#[inline(always)]
fn mixed_source(word: u32, index: u8, env: Env) -> f32 {
    let bit = |bits: u8| u32::from(bits >> index & 1);
    let half = F16((word >> (16 * bit(env.op_sel))) as u16).as_input(env).to_f32();
    let value = if bit(env.op_sel_hi) != 0 { half } else { f32::from_bits(word).as_input(env) };
    f32::from_bits(value.to_bits() & !(bit(env.abs) << 31) ^ bit(env.neg) << 31)
}

#[inline(always)]
fn mix<F: LaneFloat, R: Round, const FUSED: bool>(a: u32, b: u32, c: u32, env: Env) -> F {
    let (a, b, c) = (mixed_source(a, 0, env), mixed_source(b, 1, env), mixed_source(c, 2, env));
    if FUSED {
        R::mixed_fma(a, b, c, env)
    } else {
        R::convert(unfused::<f32, R>(a.flushed(), b.flushed(), c.flushed(), env).flushed().into(), env)
    }
}
