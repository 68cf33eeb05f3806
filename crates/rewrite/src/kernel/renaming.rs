//! Renames a kernel's AGPRs to VGPRs.
//!
//! Where both share one register file, the AGPRs lie above the VGPRs, and may leave too few of those for a probe.
//! Every instruction of these chips accepts either kind, so the copy can call them all VGPRs. For most kernels nothing
//! is renamed, and these methods return their arguments.

use wavetap_analysis::Live;
use wavetap_isa::{Inst, Op, Operand, Reg, RegSet, Regs, Role};

use super::Kernel;
use crate::error::Result;
use crate::registers::agprs;

impl Kernel {
    /// Whether the copy names the AGPRs as VGPRs.
    pub(crate) fn renames_agprs(&self) -> bool {
        self.agprs_at.is_some()
    }

    /// The name that the copy has for one of the original's registers.
    pub(crate) fn rename_regs(&self, regs: Regs) -> Regs {
        match (regs.first, self.agprs_at) {
            (Reg::Agpr(number), Some(first)) => Regs::new(Reg::Vgpr(first.saturating_add(number)), regs.count),
            _ => regs,
        }
    }

    pub(crate) fn rename_set(&self, registers: RegSet) -> RegSet {
        if !self.renames_agprs() {
            return registers;
        }
        registers.iter().map(|reg| self.rename_regs(reg.into())).collect()
    }

    /// The live registers as the copy names them, with those that tools keep or reserve. The analysis assumes that an
    /// index or an unknown callee can read any register, so those that the kernel does not have are removed.
    pub(crate) fn rename_live(&self, live: Live, kept: RegSet) -> Live {
        let rename = |registers: RegSet| self.rename_set((registers | kept) - self.unused) | self.reserved;
        Live { active: rename(live.active), inactive: rename(live.inactive).vectors() }
    }

    /// `inst` with the copy's names for its registers.
    #[inline]
    pub(crate) fn rename(&self, inst: Inst) -> Result<Inst> {
        if self.renames_agprs() { self.rebuild_with_vgprs(inst) } else { Ok(inst) }
    }

    fn rebuild_with_vgprs(&self, inst: Inst) -> Result<Inst> {
        if !(inst.reads() | inst.writes()).intersects(&agprs(0..256)) {
            return Ok(inst);
        }
        let mut builder = match inst.op() {
            Op::VAccvgprReadB32 | Op::VAccvgprWriteB32 | Op::VAccvgprMovB32 => self.isa.build(Op::VMovB32),
            _ => inst.rebuild(),
        };
        let rename = |operand: Operand| operand.regs().map_or(operand, |regs| self.rename_regs(regs).into());
        let operands: Vec<(Role, Operand)> = inst.operands().collect();
        for (role, operand) in operands {
            builder = builder.operand(role, rename(operand));
        }
        Ok(builder.finish()?)
    }
}
