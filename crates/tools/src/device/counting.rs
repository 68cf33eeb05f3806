//! Emits the code that adds to counters. A wave makes one atomic addition to each counter, whichever lanes are active.
//!
//! On chips with scalar atomics, that needs no VGPR and leaves EXEC alone. On the others, lane 0 makes a vector atomic.

use wavetap_isa::{Class, Generation, Inst, Modifier, Op, Operand, Reg, Regs, Role};
use wavetap_rewrite::{Code, Data, Result};

use super::{for_lanes, halves};
use crate::manifest::COUNTER_BYTES;

/// Offsets below these limits fit in the instruction's offset field on every chip that has the instruction.
const SCALAR_OFFSET_LIMIT: u64 = 1 << 20;
const VECTOR_OFFSET_LIMIT: u64 = 1 << 11;
/// The scope of the whole GPU. By default, a gfx12 atomic is atomic only within its compute unit.
const DEVICE_SCOPE: i32 = 2;

/// The location of some consecutive counters.
#[derive(Clone, Copy)]
pub(crate) struct CounterLocation {
    pub data: Data,
    /// The offset of the kernel's counters in `data`.
    pub start: u64,
    /// Registers that hold the address of the kernel's counters.
    pub base: Option<Regs>,
    /// The offset among the kernel's counters.
    pub offset: u64,
    pub has_scalar_atomics: bool,
}

/// What to add to a counter.
#[derive(Clone, Copy)]
pub(crate) enum Amount {
    Nothing,
    /// It must come first in a list. It also zeroes the high half of the 64-bit value, which the others rely on.
    One,
    /// The number of active lanes.
    Lanes,
    Sgpr(Reg),
}

/// Puts the address of a kernel's counters into the registers that are reserved for it.
pub(crate) fn load_base_address(code: &mut Code<'_>, data: Data, start: u64, base: Regs) -> Result<()> {
    let address = code.address_of(data, start)?;
    code.op(Op::SMovB64, base, &[address.into()])
}

/// Adds `amounts` to the counters from `location` on. `next` is the instruction that follows.
pub(crate) fn add(code: &mut Code<'_>, location: CounterLocation, amounts: &[Amount], next: &Inst) -> Result<()> {
    let is_scalar = location.has_scalar_atomics;
    let end = location.offset + (amounts.len() * COUNTER_BYTES) as u64;
    let (base, offset) = match location.base {
        Some(base) if end <= if is_scalar { SCALAR_OFFSET_LIMIT } else { u32::MAX.into() } => (base, location.offset),
        _ => (code.address_of(location.data, location.start + location.offset)?, 0),
    };
    if !is_scalar {
        return add_with_vector_atomics(code, base, offset, amounts);
    }
    let (isa, value) = (code.isa(), code.sgprs(2)?);
    for (&amount, offset) in amounts.iter().zip((offset as i32..).step_by(COUNTER_BYTES)) {
        match amount {
            Amount::Nothing => continue,
            Amount::One => code.op(Op::SMovB64, value, &[Operand::Int(1)])?,
            Amount::Lanes => count_lanes(code, value.first)?,
            Amount::Sgpr(source) => code.op(Op::SMovB32, value.first, &[source.into()])?,
        }
        let atomic = isa.build(Op::SAtomicAddU64).operand(Role::Data, value).operand(Role::Base, base);
        code.build(atomic.modifier(Modifier::Offset, offset))?;
    }
    if next.class() == Class::ScalarMemory {
        // A scalar atomic must not share a clause with another scalar memory instruction, and `s_nop` ends the clause.
        code.build(isa.build(Op::SNop).operand(Role::Imm, Operand::Imm(0)))?;
    }
    Ok(())
}

fn add_with_vector_atomics(code: &mut Code<'_>, base: Regs, mut offset: u64, amounts: &[Amount]) -> Result<()> {
    let (isa, lanes, value) = (code.isa(), code.sgprs(1)?.first, code.vgprs(2)?);
    count_lanes(code, lanes)?;
    code.op(for_lanes(isa, [Op::SMovB32, Op::SMovB64]), isa.exec(), &[Operand::Int(1)])?;
    // The high half of every amount is zero, so that register also serves as the address offset of 0.
    let [low, mut lane_offset] = halves(value);
    if offset + (amounts.len() * COUNTER_BYTES) as u64 > VECTOR_OFFSET_LIMIT {
        lane_offset = code.vgprs(1)?.first;
        code.op(Op::VMovB32, lane_offset, &[Operand::constant(std::mem::take(&mut offset) as u32)])?;
    }
    let scope = if isa.chip().generation() >= Generation::Gfx12 { DEVICE_SCOPE } else { 0 };
    for (&amount, offset) in amounts.iter().zip((offset as i32..).step_by(COUNTER_BYTES)) {
        match amount {
            Amount::Nothing => continue,
            Amount::One => code.op(Op::VLshlrevB64, value, &[Operand::Int(0), Operand::Int(1)])?,
            Amount::Lanes => code.op(Op::VMovB32, low, &[lanes.into()])?,
            Amount::Sgpr(source) => code.op(Op::VMovB32, low, &[source.into()])?,
        }
        let atomic = isa.build(Op::GlobalAtomicAddU64).operand(Role::Addr, lane_offset).operand(Role::Data, value);
        code.build(
            atomic.operand(Role::Base, base).modifier(Modifier::Offset, offset).modifier(Modifier::Scope, scope),
        )?;
    }
    Ok(())
}

fn count_lanes(code: &mut Code<'_>, count: Reg) -> Result<()> {
    let isa = code.isa();
    code.op(for_lanes(isa, [Op::SBcnt1I32B32, Op::SBcnt1I32B64]), count, &[isa.exec().into()])
}
