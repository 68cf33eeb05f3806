//! Atomics. Their meanings are the same in every address space.

use wavetap_isa::{Access, AtomicOp, AtomicOperands, Generation, Modifier, NumberType, Role, Space};

use super::address::Address;
use crate::fault::FaultKind;
use crate::ir::{Shared, Type, Update, Value};
use crate::lift::{Lifted, Lifter};
use crate::numeric::functions::{Nans, max, min};
use crate::numeric::{Bf16, F16, Float, Rounding, exact};
use crate::state::Precision;

const UNSUPPORTED: FaultKind = FaultKind::Unsupported("this atomic");

/// The operands of one lane, each in the low bits.
#[derive(Clone, Copy)]
struct Values {
    old: u64,
    data: u64,
    /// What a compare-and-swap expects, or the second datum of an LDS operation.
    other: u64,
    rules: FloatRules,
}

/// How an atomic treats denormals and NaNs.
#[derive(Clone, Copy)]
struct FloatRules {
    flush: bool,
    nans: Nans,
    /// A sum of two NaNs is the one in memory, and not the operand.
    keeps_old_nan: bool,
}

/// What the instruction makes of the value in memory, and the type of that value.
pub(super) fn update_of(lifter: &Lifter, space: Space) -> Lifted<(Shared<Update>, Type)> {
    let atomic = lifter.inst.atomic().ok_or(UNSUPPORTED)?;
    let (wide, single) = (atomic.ty.bits() == 64, atomic.ty.bits() == 32);
    let is_plain_add = atomic.op == AtomicOp::Add && !atomic.packed;
    let by_mode = lifter.mode().flushes_inputs(if single { Precision::Single } else { Precision::HalfOrDouble });
    let flush = match (space, is_plain_add) {
        (_, true) if wide => false,
        (Space::Lds, _) => by_mode,
        // CDNA 3's manual says that it flushes too, but LLVM counts on it not to.
        (_, true) => lifter.generation() == Generation::Gfx9 && !lifter.chip().is_gfx94x(),
        _ => by_mode && single,
    };
    let nans = if lifter.generation() >= Generation::Gfx12 { Nans::Lose } else { Nans::SignalingWin };
    let keeps_old_nan = space != Space::Lds && lifter.generation() < Generation::Gfx12;
    let rules = FloatRules { flush, nans, keeps_old_nan };
    let update = if is_plain_add && !atomic.ty.is_float() {
        Update::Add
    } else {
        let function = meaning(atomic.op, atomic.ty).ok_or(UNSUPPORTED)?;
        Update::With(Box::new(move |old, data, other| function(Values { old, data, other, rules })))
    };
    Ok((Shared::new(update), if wide { Type::B64 } else { Type::B32 }))
}

fn meaning(op: AtomicOp, ty: NumberType) -> Option<fn(Values) -> u64> {
    use AtomicOp::*;
    use NumberType::{F32, F64, I32, I64};
    Some(match (op, ty) {
        (Add, NumberType::F16) => add_pair::<F16>,
        (Add, NumberType::Bf16) => add_pair::<Bf16>,
        (Add, F32) => add::<f32>,
        (Add, F64) => add::<f64>,
        (Min, F32) => |v| select::<f32>(v, min),
        (Min, F64) => |v| select::<f64>(v, min),
        (Max, F32) => |v| select::<f32>(v, max),
        (Max, F64) => |v| select::<f64>(v, max),
        (CompareSwap, F32) => swap_if_equal::<f32>,
        (CompareSwap, F64) => swap_if_equal::<f64>,
        _ if ty.is_float() => return None,
        (Min, I32) => |v| (v.old as i32).min(v.data as i32) as u64,
        (Min, I64) => |v| (v.old as i64).min(v.data as i64) as u64,
        (Max, I32) => |v| (v.old as i32).max(v.data as i32) as u64,
        (Max, I64) => |v| (v.old as i64).max(v.data as i64) as u64,
        (Min, _) => |v| v.old.min(v.data),
        (Max, _) => |v| v.old.max(v.data),
        (Swap, _) => |v| v.data,
        (CompareSwap, _) => |v| if v.old == v.other { v.data } else { v.old },
        (Sub, _) => |v| v.old.wrapping_sub(v.data),
        (ReverseSub, _) => |v| v.data.wrapping_sub(v.old),
        (SaturatingSub, _) => |v| v.old.saturating_sub(v.data),
        (ConditionalSub, _) => |v| v.old.checked_sub(v.data).unwrap_or(v.old),
        (WrappingSub, _) => |v| v.old.checked_sub(v.data).unwrap_or(v.old.wrapping_add(v.other)),
        (Inc, _) => |v| if v.old >= v.data { 0 } else { v.old + 1 },
        (Dec, _) => |v| if v.old == 0 || v.old > v.data { v.data } else { v.old - 1 },
        (And, _) => |v| v.old & v.data,
        (Or, _) => |v| v.old | v.data,
        (Xor, _) => |v| v.old ^ v.data,
        (MaskOr, _) => |v| v.old & !v.data | v.other,
        (ConditionalSwap, _) => |v| {
            let chosen = (v.data >> 31 & 0x1_0000_0001) * 0xffff_ffff;
            v.old & !chosen | v.data & chosen & 0x7fff_ffff_7fff_ffff
        },
        _ => return None,
    })
}

/// Atomics on 16-bit floats always work on two.
fn add_pair<F: Float>(v: Values) -> u64 {
    let half = |shift: u32| add::<F>(Values { old: v.old >> shift & 0xffff, data: v.data >> shift & 0xffff, ..v });
    half(0) | half(16) << 16
}

fn float<F: Float>(code: u64, flush: bool) -> F {
    if flush { F::from_code(code).flushed() } else { F::from_code(code) }
}

fn add<F: Float>(v: Values) -> u64 {
    let (old, data) = (float::<F>(v.old, v.rules.flush), float::<F>(v.data, v.rules.flush));
    let sum = if F::FORMAT.bits() < 32 { exact::add(old, data, Rounding::NEAREST) } else { old + data };
    let (first, second) = if v.rules.keeps_old_nan { (old, data) } else { (data, old) };
    match [first, second].into_iter().find(|operand| operand.is_nan()) {
        Some(nan) => nan.quieted(),
        None if sum.is_nan() => F::invalid(),
        None => float::<F>(sum.code(), v.rules.flush),
    }
    .code()
}

/// Denormals are flushed for the comparison only.
fn select<F: Float>(v: Values, choose: fn(F, F, Nans) -> F) -> u64 {
    let (old, data) = (float::<F>(v.old, v.rules.flush), float::<F>(v.data, v.rules.flush));
    match choose(old, data, v.rules.nans).code() {
        chosen if chosen == old.code() => v.old,
        chosen if chosen == data.code() => v.data,
        quieted => quieted,
    }
}

/// Here too, denormals are flushed for the comparison only, although the manuals say otherwise.
fn swap_if_equal<F: Float>(v: Values) -> u64 {
    let equal = float::<F>(v.old, v.rules.flush) == float::<F>(v.other, v.rules.flush);
    if equal { v.data } else { v.old }
}

pub(super) fn lift(lifter: &Lifter, access: Access) -> Lifted {
    let (operands, (update, ty)) =
        (lifter.inst.atomic().ok_or(UNSUPPORTED)?.operands, update_of(lifter, access.space)?);
    let dwords = ty.bits() as usize / 32;
    let data = if operands == AtomicOperands::InLds {
        datum_from_lds(lifter, ty)
    } else {
        lifter.get_rows(lifter.row(Role::Data), ty)
    };
    let other = match lifter.has_operand(Role::Data2) {
        true => lifter.get_rows(lifter.row(Role::Data2), ty),
        false if lifter.count(Role::Data) > dwords => lifter.get_rows(lifter.row(Role::Data).plus(dwords), ty),
        false => data,
    };
    let data_of_each_address = match operands {
        _ if access.addresses == 2 => vec![[data; 2], [other; 2]],
        AtomicOperands::CompareFirst => vec![[other, data]],
        _ => vec![[data, other]],
    };
    for (data, nth) in data_of_each_address.into_iter().zip(0..) {
        let old = Address::of(lifter, access.space, nth)?.atomic(update.clone(), data);
        if lifter.has_operand(Role::Dst) {
            lifter.put_rows(lifter.row(Role::Dst).plus(usize::from(nth) * dwords), old);
            lifter.polls.set(access.space != Space::Lds);
        }
    }
    Ok(())
}

/// The `src2` forms find their datum in LDS, at a distance in dwords that the offset or the address's top bits give.
fn datum_from_lds<'b>(lifter: &Lifter<'b>, ty: Type) -> Value<'b> {
    let (offset, address) = (lifter.inst.modifier(Modifier::Offset), lifter.get_row(lifter.row(Role::Addr)));
    let distance = if offset & 0x8000 != 0 {
        address.signed_field(17, 15)
    } else {
        address.like(offset as u64).signed_field(0, 15)
    };
    match Address::in_lds(address.field(0, 17) + (distance << 2), 0).load(ty.bits() / 8)[..] {
        [low, high] => low.pack(high),
        ref dwords => dwords[0],
    }
}
