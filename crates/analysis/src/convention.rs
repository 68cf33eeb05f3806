//! The registers of LLVM's calling convention for AMD GPUs.

use wavetap_isa::{Reg, RegSet, Regs};

use crate::registers::{agprs, sgprs, vgprs};

/// Where a function finds its return address.
pub const RETURN_ADDRESS: Regs = Regs::new(Reg::Sgpr(30), 2);
/// The stack pointer. The stack grows upwards.
pub const STACK_POINTER: Reg = Reg::Sgpr(32);
/// The frame pointer, in functions that have one.
pub const FRAME_POINTER: Reg = Reg::Sgpr(33);

/// Whether a function must return with `reg` unchanged, by the convention of LLVM 21 and later.
/// Earlier versions also preserve all other SGPRs from s32 on.
pub fn is_callee_saved(reg: Reg) -> bool {
    match reg {
        Reg::Sgpr(number) => number >= 96 || number >= 32 && number % 16 < 8,
        Reg::Vgpr(number) => number >= 40 && number % 16 >= 8,
        Reg::Agpr(number) => number >= 32,
        _ => matches!(reg, Reg::ExecLo | Reg::ExecHi),
    }
}

/// What a callee may read: its arguments, the return address, and the stack and frame pointers.
pub(crate) fn callee_inputs() -> RegSet {
    sgprs(0..34) | vgprs(0..32)
}

/// What a caller may read after a call: the results, and a superset of the callee-saved registers of every version.
pub(crate) fn read_after_return() -> RegSet {
    sgprs(32..106) | vgprs(0..32) | vgprs(40..256) | agprs(32..256)
}
