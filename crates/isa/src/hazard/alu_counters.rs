//! The counters of `s_waitcnt_depctr`, which gfx12 calls `s_wait_alu`.
//!
//! Each constant is the operand that waits for one counter: that counter's bits are zero, and all others are one.
//! So the bitwise AND of two operands waits for both.

use super::immediate;
use crate::{Inst, Op, Reg};

/// `sa_sdst`: the scalar ALU's writes of SGPRs.
pub(super) const SALU_WRITES: u16 = 0xfffe;
/// `va_vcc`: the vector ALU's writes of VCC.
pub(super) const VALU_WRITES_VCC: u16 = 0xfffd;
/// `va_sdst`: the vector ALU's writes of other SGPRs.
pub(super) const VALU_WRITES_SGPR: u16 = 0xf1ff;
/// `va_vdst`: the vector ALU's writes of VGPRs.
pub(super) const VALU_WRITES_VGPR: u16 = 0x0fff;
/// `vm_vsrc`: the memory instructions that have yet to read their operands.
pub(super) const MEMORY_READS: u16 = 0xffe3;
pub(super) const EVERYTHING: u16 = 0;

/// Whether `inst` waits for all that `mask` does.
pub(super) fn waits_for(inst: &Inst, mask: u16) -> bool {
    inst.op() == Op::SWaitcntDepctr && immediate(inst) as u16 & !mask == 0
}

pub(super) fn is_vcc(register: Reg) -> bool {
    matches!(register, Reg::VccLo | Reg::VccHi)
}

/// The wait for the vector ALU's write of a scalar register.
pub(super) fn valu_writes(register: Reg) -> u16 {
    if is_vcc(register) { VALU_WRITES_VCC } else { VALU_WRITES_SGPR }
}
