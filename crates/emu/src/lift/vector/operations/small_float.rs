//! Conversions to and from floats of 8 bits.

use wavetap_isa::Op::{self, *};
use wavetap_isa::{Generation, Modifier, NumberType};

use super::convert::with_byte;
use crate::ir::Value;
use crate::lift::formats::{format_of, has_fnuz};
use crate::lift::helper::OperandType::{B32, B64, F32, U16};
use crate::lift::helper::call;
use crate::lift::vector::{Alu, Env, Results};
use crate::numeric::{Direction, Float, Format, Rounding};
use crate::state::Mode;

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let ty = match op {
        VCvtF32Fp8 | VCvtPkF32Fp8 | VCvtPkFp8F32 | VCvtSrFp8F32 => NumberType::Fp8,
        VCvtF32Bf8 | VCvtPkF32Bf8 | VCvtPkBf8F32 | VCvtSrBf8F32 => NumberType::Bf8,
        _ => return None,
    };
    let (env, byte_sel) = (alu.env, alu.lifter.inst.modifier(Modifier::ByteSel) as u8);
    let format = format_of(ty, env.chip)?;
    let values = format.values();
    let widened = |code: Value<'b>| {
        call(&[code], move |(code,): (u32,)| {
            let value = values[code as usize % 256] as f32;
            if value.is_nan() && !has_fnuz(env.chip) { f32::invalid() } else { value }
        })
    };
    let nearest = |value| call(&[value], move |(value,): (f32,)| narrow(value, format, Direction::NearestEven, env));
    Some(match op {
        VCvtF32Fp8 | VCvtF32Bf8 => alu.raw().convert([B32], F32, |[a]| widened(a >> (8 * u64::from(byte_sel & 3)))),
        VCvtPkF32Fp8 | VCvtPkF32Bf8 => alu.convert([U16], B64, |[a]| widened(a).pack(widened(a >> 8))),
        VCvtPkFp8F32 | VCvtPkBf8F32 => alu.convert([F32; 2], U16, |[a, b]| nearest(a) | nearest(b) << 8),
        _ => alu.convert([F32, B32], B32, |sources| {
            let code = call(&sources, move |(value, random): (f32, u32)| {
                narrow(value, format, Direction::Stochastic(random), env)
            });
            with_byte(alu.old(B32), u64::from(byte_sel | env.op_sel >> 2), code)
        }),
    })
}

#[inline(never)]
fn narrow(value: f32, format: Format, direction: Direction, env: Env) -> u32 {
    // gfx12 gives one NaN for all, and does not saturate an infinity. CDNA does, according to its manuals.
    let on_gfx12 = env.chip.generation() >= Generation::Gfx12;
    let value = if on_gfx12 && value.is_nan() { f32::invalid() } else { value };
    let saturate = env.mode.has(Mode::FP16_OVERFLOW) && !(on_gfx12 && value.is_infinite());
    format.encode(value.into(), Rounding { saturate, ..Rounding::toward(direction) }) as u32
}
