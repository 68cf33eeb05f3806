//! Atomics. Their meanings are the same in every address space.

use wavetap_isa::{Access, AtomicOp, AtomicOperands, Generation, Modifier, NumberType, Role, Space};

use super::address::{Addressing, LdsAddressing, Locate};
use super::place::Port;
use super::transfer::{Way, transfer, two_addresses};
use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::memory::Site;
use crate::numeric::functions::{Nans, max, min};
use crate::numeric::{Bf16, F16, Float, Rounding, exact};
use crate::wave::{Precision, Row, Wave, lanes_of};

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

/// What an atomic makes of the value in memory.
#[derive(Clone, Copy)]
pub(super) struct Atomic {
    pub(super) wide: bool,
    function: fn(Values) -> u64,
    /// It adds integers, as most do, which is not worth a call.
    adds: bool,
    rules: FloatRules,
}

impl Atomic {
    pub(super) fn of(code: &Lowering, space: Space) -> Lowered<Self> {
        let atomic = code.inst.atomic().ok_or(UNSUPPORTED)?;
        let (wide, single) = (atomic.ty.bits() == 64, atomic.ty.bits() == 32);
        let is_plain_add = atomic.op == AtomicOp::Add && !atomic.packed;
        let by_mode = code.mode.flushes_inputs(if single { Precision::Single } else { Precision::HalfOrDouble });
        let flush = match (space, is_plain_add) {
            (_, true) if wide => false,
            (Space::Lds, _) => by_mode,
            // CDNA 3's manual says that it flushes too, but LLVM counts on it not to.
            (_, true) => code.generation() == Generation::Gfx9 && !code.chip().is_gfx94x(),
            _ => by_mode && single,
        };
        let nans = if code.generation() >= Generation::Gfx12 { Nans::Lose } else { Nans::SignalingWin };
        let keeps_old_nan = space != Space::Lds && code.generation() < Generation::Gfx12;
        let rules = FloatRules { flush, nans, keeps_old_nan };
        let adds = is_plain_add && !atomic.ty.is_float();
        Ok(Self { wide, adds, function: meaning(atomic.op, atomic.ty).ok_or(UNSUPPORTED)?, rules })
    }

    #[inline(always)]
    pub(super) fn apply(self, old: u64, data: u64, other: u64) -> u64 {
        if self.adds {
            return old.wrapping_add(data);
        }
        (self.function)(Values { old, data, other, rules: self.rules })
    }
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
        (Add, _) => |v| v.old.wrapping_add(v.data),
        (Sub, _) => |v| v.old.wrapping_sub(v.data),
        (ReverseSub, _) => |v| v.data.wrapping_sub(v.old),
        (SaturatingSub, _) => |v| v.old.saturating_sub(v.data),
        (ConditionalSub, _) => |v| v.old.checked_sub(v.data).unwrap_or(v.old),
        (WrappingSub, _) => |v| v.old.checked_sub(v.data).unwrap_or(v.old + v.other),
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

pub(super) fn lower(code: &mut Lowering, access: Access) -> Lowered {
    let (operands, atomic) = (code.inst.atomic().ok_or(UNSUPPORTED)?.operands, Atomic::of(code, access.space)?);
    let dwords = 1 + usize::from(atomic.wide);
    let addressing = Addressing::of(code, access.space)?;
    let data = match operands {
        AtomicOperands::InLds => datum_from_lds(code, dwords as u32)?,
        _ => code.row(Role::Data)?,
    };
    let second = code.inst.operand(Role::Data2).map(|_| code.row(Role::Data2)).transpose()?;
    let returned = code.inst.operand(Role::Dst).map(|_| code.row(Role::Dst)).transpose()?;
    code.polls |= returned.is_some() && access.space != Space::Lds;
    let other = second.unwrap_or(data.plus(dwords));
    let (mut parts, mut count) = ([(addressing, data, other); 2], 1);
    if access.addresses == 2 {
        let [first, second] = two_addresses(code, addressing);
        (parts, count) = ([(first, data, data), (second, other, other)], 2);
    } else if operands == AtomicOperands::CompareFirst {
        parts[0] = (addressing, other, data);
    }
    let site = Site::at(code.pc);
    code.push(Step::new(move |wave, context| {
        let mut port = Port { wave, context, site };
        // A debugger can have the instruction tried again, so no lane may be done if another faults.
        let may_retry = port.wave.debug.attached && access.space != Space::Lds;
        for lane in lanes_of(if may_retry { port.wave.exec() } else { 0 }) {
            let place = addressing.place(port.wave, lane, 0, 4 * dwords as u32);
            port.update(place, atomic.wide, |old| old).map_err(|kind| kind.in_lane(lane))?;
        }
        for lane in lanes_of(port.wave.exec()) {
            let mut olds = [0; 2];
            for (old, &(addressing, data, other)) in olds.iter_mut().zip(&parts[..count]) {
                let [data, other] = [data, other].map(|rows| lane_value(port.wave, rows, lane, atomic.wide));
                let place = addressing.place(port.wave, lane, 0, 4 * dwords as u32);
                let updated = port.update(place, atomic.wide, |old| atomic.apply(old, data, other));
                *old = updated.map_err(|kind| kind.in_lane(lane))?;
            }
            let Some(returned) = returned else { continue };
            for (part, old) in olds[..count].iter().enumerate() {
                for dword in 0..dwords {
                    port.wave.row_mut(returned.plus(part * dwords + dword))[lane] = (old >> (32 * dword)) as u32;
                }
            }
        }
        Ok(())
    }));
    Ok(())
}

#[inline(always)]
fn lane_value(wave: &Wave, rows: Row, lane: usize, wide: bool) -> u64 {
    u64::from(wave.row(rows)[lane]) | if wide { u64::from(wave.row(rows.plus(1))[lane]) << 32 } else { 0 }
}

/// The `src2` forms find their datum in LDS, at a distance in dwords that the offset or the address's top bits give.
fn datum_from_lds(code: &mut Lowering, dwords: u32) -> Lowered<Row> {
    let (offset, address) = (code.inst.modifier(Modifier::Offset), code.row(Role::Addr)?.into());
    let source = code.map(address, move |address| {
        let distance = if offset & 0x8000 != 0 { address as i32 >> 17 } else { offset << 17 >> 17 };
        (address & 0x1_ffff).wrapping_add_signed(4 * distance)
    });
    let datum = code.temporaries(dwords);
    transfer(code, Addressing::Lds(LdsAddressing { lanes: source.into(), offset: 0 }), 4 * dwords, datum, Way::Load)?;
    Ok(datum)
}
