//! Multiply-adds that mix half and single precision.

use wavetap_isa::Op::{self, *};

use crate::ir::Value;
use crate::lift::helper::OperandType::{B32, F16, F32};
use crate::lift::vector::floats::Floats;
use crate::lift::vector::{Alu, Env, Part, Results};

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let (alu, ty) = match op {
        VFmaMixF32 | VMadMixF32 => (alu.raw(), F32),
        VFmaMixloF16 | VMadMixloF16 => (alu.raw().write_to(Part::LOW), F16),
        VFmaMixhiF16 | VMadMixhiF16 => (alu.raw().write_to(Part::HIGH), F16),
        _ => return None,
    };
    let floats = alu.floats(ty);
    let [a, b, c] = [0, 1, 2].map(|index| single(alu.source(index, B32), index, alu.env));
    if matches!(op, VFmaMixF32 | VFmaMixloF16 | VFmaMixhiF16) {
        return Some(alu.gives(ty, floats.fma_of_singles(a, b, c)));
    }
    // The unfused form rounds to single precision on its way.
    let singles = Floats::new(F32, floats.env);
    let sum = singles.unfused(singles.flushed(a), singles.flushed(b), singles.flushed(c));
    Some(alu.gives(ty, floats.narrowed(singles.flushed(sum))))
}

/// `op_sel_hi` says that a source is a half, and `op_sel` which one.
fn single(word: Value, index: usize, env: Env) -> Value {
    let (bit, halves) = (|bits: u8| u32::from(bits >> index & 1), Floats::new(F16, env));
    let value = match bit(env.op_sel_hi) {
        0 => Floats::new(F32, env).as_input(word),
        _ => halves.widened(halves.as_input(word.field(16 * bit(env.op_sel), 16))),
    };
    value & !u64::from(bit(env.abs) << 31) ^ u64::from(bit(env.neg) << 31)
}
