//! Instructions whose register numbers are offset by M0.

use wavetap_isa::hazard::Facts;
use wavetap_isa::{Class, Generation, Inst, Op, Operand, Reg, Regs, Role};

use crate::fault::Excess;

/// The facts of `inst` with the registers that it really uses, if M0 can change those. In `indexing_mode`, it offsets
/// the registers of ordinary vector instructions too.
pub(super) fn resolved_facts(inst: &Inst, m0: u32, indexing_mode: bool) -> Result<Option<Facts>, Excess> {
    let applies = inst.indexes_registers() || indexing_mode;
    applies.then(|| Ok(Facts::new(&resolve(inst, m0, indexing_mode)?))).transpose()
}

/// The facts of `v_movrels` or the like, with the registers that it uses for this M0. `None` if it has none.
pub fn resolve_indexing(inst: &Inst, m0: u32) -> Option<Facts> {
    resolved_facts(inst, m0, false).ok()?
}

fn resolve(inst: &Inst, m0: u32, indexing_mode: bool) -> Result<Inst, Excess> {
    let is_indexing_mode = indexing_mode && inst.isa().chip().generation() < Generation::Gfx10;
    let indices = match inst.op() {
        Op::VMovrelsB32 | Op::SMovrelsB32 | Op::SMovrelsB64 => [m0, 0, 0, 0],
        Op::VMovreldB32 | Op::SMovreldB32 | Op::SMovreldB64 => [0, 0, 0, m0],
        Op::VMovrelsdB32 => [m0, 0, 0, m0],
        Op::VMovrelsd2B32 | Op::SMovrelsd2B32 | Op::VSwaprelB32 => [m0 & 0x3ff, 0, 0, m0 >> 16 & 0x3ff],
        _ if is_indexing_mode && inst.class() == Class::VectorAlu => {
            [12, 13, 14, 15].map(|bit| (m0 >> bit & 1) * (m0 & 0xff))
        }
        _ => return Ok(*inst),
    };
    let mut resolved = *inst;
    for (role, index) in [Role::Src0, Role::Src1, Role::Src2, Role::Dst].into_iter().zip(indices) {
        let Some(Operand::Regs(Regs { first, count })) = inst.operand(role) else { continue };
        let offset = |number: u8| u8::try_from(index).ok()?.checked_add(number);
        let moved = match first {
            Reg::Vgpr(number) => offset(number).map(Reg::Vgpr),
            Reg::Sgpr(number) if inst.class() == Class::ScalarAlu => offset(number).map(Reg::Sgpr),
            _ => continue,
        };
        let rebuilt = moved.and_then(|first| resolved.rebuild().operand(role, Regs { first, count }).finish().ok());
        resolved = rebuilt.ok_or(Excess::Index { register: first, index })?;
    }
    Ok(resolved)
}
