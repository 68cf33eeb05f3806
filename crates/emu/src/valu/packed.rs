//! Two values in a register or a register pair, and multiply-adds that mix half and single precision.

use wavetap_isa::Op::{self, *};

use super::convert::pack;
use super::rounding::{Exact, LaneFloat, Round, Usual, is_usual, unfused};
use crate::numeric::{F16, Float};
use crate::vector::{Env, Meaning, Old, clamp, lanes, packed};

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    let each_half = match op {
        VPkAddU16 => VAddNcU16,
        VPkAddI16 => VAddNcI16,
        VPkSubU16 => VSubNcU16,
        VPkSubI16 => VSubNcI16,
        VPkMovB32 => return Some(lanes(move_pair).raw()),
        _ if is_usual::<f32>(env) && is_usual::<F16>(env) => return mixed::<Usual>(op).or_else(|| by_name(op, env)),
        _ => return mixed::<Exact>(op).or_else(|| by_name(op, env)),
    };
    super::meaning(each_half, env).map(packed)
}

/// `v_pk_NAME` does `v_NAME` twice.
fn by_name(op: Op, env: Env) -> Option<Meaning> {
    let each_half = Op::from_name(&format!("v_{}", op.name().strip_prefix("v_pk_")?))?;
    super::meaning(each_half, env).map(packed)
}

#[inline(always)]
fn move_pair(a: u64, b: u64, env: Env) -> u64 {
    let dword = |pair: u64, source: u8| pair >> (32 * (env.op_sel >> source & 1)) & 0xffff_ffff;
    dword(a, 0) | dword(b, 1) << 32
}

fn mixed<R: Round>(op: Op) -> Option<Meaning> {
    Some(match op {
        VFmaMixF32 => lanes(mix::<R, true>).raw(),
        VMadMixF32 => lanes(mix::<R, false>).raw(),
        VFmaMixloF16 => lanes(mix_into_half::<R, true, false>).raw(),
        VMadMixloF16 => lanes(mix_into_half::<R, false, false>).raw(),
        VFmaMixhiF16 => lanes(mix_into_half::<R, true, true>).raw(),
        VMadMixhiF16 => lanes(mix_into_half::<R, false, true>).raw(),
        _ => return None,
    })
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
fn mix<R: Round, const FUSED: bool>(a: u32, b: u32, c: u32, env: Env) -> f32 {
    let (a, b, c) = (mixed_source(a, 0, env), mixed_source(b, 1, env), mixed_source(c, 2, env));
    if FUSED { R::fma(a, b, c, env) } else { unfused::<f32, R>(a.flushed(), b.flushed(), c.flushed(), env).flushed() }
}

#[inline(always)]
fn mix_into_half<R: Round, const FUSED: bool, const HIGH: bool>(
    a: u32,
    b: u32,
    c: u32,
    old: Old<u32>,
    env: Env,
) -> u32 {
    let half = R::convert::<F16>(mix::<R, FUSED>(a, b, c, env).into(), env).as_output(env);
    let half = if env.clamp { clamp(half, env) } else { half };
    if HIGH { pack(old.0 as u16, half.0) } else { pack(half.0, (old.0 >> 16) as u16) }
}
