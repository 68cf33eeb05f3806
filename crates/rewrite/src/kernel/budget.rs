//! How many registers a kernel can have while its largest workgroup still fits on a compute unit.

use wavetap_isa::{Generation, Inst, Op, Operand, Reg, RegSet, Regs, Role};
use wavetap_object::{Field, KernelDescriptor};

use super::{Kernel, Survey};
use crate::analysis::Live;
use crate::registers::{Extent, agprs, set};
use crate::{Error, Result};

/// Enough VGPRs for an instruction's operands and some inserted code.
const WORKING_VGPRS: u32 = 16;

/// The registers that the kernel's code can touch.
pub(super) fn own_registers(descriptor: &KernelDescriptor, survey: &Survey) -> Extent {
    let (chip, all) = (descriptor.chip(), descriptor.vgprs());
    // The registers in which a wave starts count even if nothing reads them.
    let initial = Extent { sgprs: descriptor.user_sgpr_count() + 5, vgprs: 3, agprs: 0 };
    let named = Extent::of(survey.read | survey.written).max(initial);
    if !survey.reaches_further {
        return named;
    }
    let (vgprs, agprs) = match descriptor.accum_offset() {
        Some(offset) => (offset.min(all), if named.agprs > 0 { all.saturating_sub(offset) } else { 0 }),
        None => (all, if named.agprs > 0 { all } else { 0 }),
    };
    named.max(Extent { sgprs: descriptor.sgprs().min(chip.max_sgprs()), vgprs: vgprs.min(256), agprs: agprs.min(256) })
}

impl Kernel {
    /// The most vector registers that a wave can have, counted as the descriptor counts them.
    pub(crate) fn vector_limit(&self) -> u32 {
        let (chip, size) = (self.isa.chip(), self.isa.wave_size());
        let is_half = chip.generation() >= Generation::Gfx10 && !self.descriptor.is_set(Field::WgpMode);
        let waves_per_simd = self.largest_launch.div_ceil(size.lanes()).div_ceil(if is_half { 2 } else { 4 });
        let granule = chip.vgpr_allocation_granule(size);
        let share = chip.vgprs_per_simd(size) / waves_per_simd / granule * granule;
        share.min(chip.max_vgprs()).max(self.descriptor.vgprs())
    }

    /// What the descriptor must count for these registers.
    pub(crate) fn vector_count(&self, extent: Extent) -> u32 {
        match extent.agprs {
            agprs if agprs > 0 && self.isa.chip().has_unified_vgprs() => extent.vgprs.next_multiple_of(4) + agprs,
            agprs => extent.vgprs.max(agprs),
        }
    }

    /// Divides the register file so that probes that use `wanted` fit, if they can.
    ///
    /// In a unified file, a kernel's AGPRs can take the place of the low VGPRs that a probe needs. Those are then
    /// named as VGPRs, which every instruction there accepts.
    pub(crate) fn make_room(&mut self, wanted: Extent) {
        let (limit, all) = (self.vector_limit(), self.own.max(wanted));
        let vgprs = if self.isa.chip().has_unified_vgprs() { limit.saturating_sub(all.agprs) / 4 * 4 } else { limit };
        let first = self.own.vgprs.next_multiple_of(2);
        let folds = vgprs < all.vgprs.max(WORKING_VGPRS) && wanted.agprs == 0 && first + all.agprs <= limit.min(256);
        self.agprs_at = (folds && all.agprs > 0).then_some(first as u8);
        let vgprs = if self.agprs_at.is_some() { limit } else { vgprs.max(self.own.vgprs) };
        self.room = Extent { sgprs: self.isa.chip().max_sgprs(), vgprs: vgprs.min(256), agprs: 0 }.registers();
        self.foreign = Extent::EVERYTHING.registers() - self.own.registers();
    }

    /// The kernel's own registers as the copy names them.
    pub(crate) fn own_registers(&self) -> RegSet {
        self.fold_set(self.own.registers())
    }

    /// Fails if a user names registers that the kernel does not have.
    pub(crate) fn check_own(&self, regs: Regs) -> Result<()> {
        let (named, Extent { sgprs, vgprs, agprs }) = (Extent::of(set(regs)), self.own);
        if self.own.max(named) == self.own {
            return Ok(());
        }
        Err(Error::Invalid(format!("the kernel has no {regs}: it uses {sgprs} SGPRs, {vgprs} VGPRs and {agprs} AGPRs")))
    }

    /// Fails if the kernel cannot also have `wanted`.
    pub(crate) fn check_room(&self, wanted: Extent, who: impl FnOnce() -> String) -> Result<()> {
        let (own, limit) = (Extent::of(self.own_registers()), self.vector_limit());
        let total = self.vector_count(own.max(wanted));
        if total <= limit {
            return Ok(());
        }
        let spelled = |it: Extent| match it.agprs {
            0 => format!("{} VGPRs", it.vgprs),
            agprs => format!("{} VGPRs and {agprs} AGPRs", it.vgprs),
        };
        Err(Error::Invalid(format!(
            "{} needs {} and the kernel {}, which makes {total}, but its largest workgroup of {} work-items allows {limit}",
            who(),
            spelled(wanted),
            spelled(own),
            self.largest_launch
        )))
    }

    /// Sets `count` registers above the kernel's own aside.
    pub(crate) fn reserve(&mut self, vector: bool, count: u8) -> Option<Regs> {
        let (mut own, align) = (self.own, u32::from(count).next_power_of_two().min(4));
        let end = if vector { &mut own.vgprs } else { &mut own.sgprs };
        let first = end.next_multiple_of(align);
        *end = first + u32::from(count);
        let fits = own.sgprs <= self.isa.chip().max_sgprs()
            && own.vgprs <= 256
            && self.vector_count(own) <= self.vector_limit();
        let regs = fits.then(|| Regs::new(if vector { Reg::Vgpr } else { Reg::Sgpr }(first as u8), count))?;
        (self.own, self.reserved) = (own, self.reserved | set(regs));
        Some(regs)
    }

    /// Whether the copy names the AGPRs as VGPRs.
    pub(crate) fn folds(&self) -> bool {
        self.agprs_at.is_some()
    }

    /// The name that the copy has for one of the original's registers.
    pub(crate) fn fold_regs(&self, regs: Regs) -> Regs {
        match (regs.first, self.agprs_at) {
            (Reg::Agpr(number), Some(first)) => Regs::new(Reg::Vgpr(first.saturating_add(number)), regs.count),
            _ => regs,
        }
    }

    pub(crate) fn fold_set(&self, registers: RegSet) -> RegSet {
        if !self.folds() {
            return registers;
        }
        registers.iter().map(|reg| self.fold_regs(reg.into())).collect()
    }

    /// Narrows the result of the analysis, which assumes the worst of indices and pointers, to what the kernel has.
    pub(crate) fn fold_live(&self, live: Live, kept: RegSet) -> Live {
        let fold = |registers: RegSet| self.fold_set((registers | kept) - self.foreign) | self.reserved;
        Live { active: fold(live.active), inactive: fold(live.inactive).vectors() }
    }

    /// `inst` with the copy's names for its registers.
    #[inline]
    pub(crate) fn fold(&self, inst: Inst) -> Result<Inst> {
        if self.folds() { self.rename_agprs(inst) } else { Ok(inst) }
    }

    fn rename_agprs(&self, inst: Inst) -> Result<Inst> {
        if !(inst.reads() | inst.writes()).intersects(&agprs(0..256)) {
            return Ok(inst);
        }
        let mut builder = match inst.op() {
            Op::VAccvgprReadB32 | Op::VAccvgprWriteB32 | Op::VAccvgprMovB32 => self.isa.build(Op::VMovB32),
            _ => inst.rebuild(),
        };
        let rename = |operand: Operand| operand.regs().map_or(operand, |regs| self.fold_regs(regs).into());
        let operands: Vec<(Role, Operand)> = inst.operands().collect();
        for (role, operand) in operands {
            builder = builder.operand(role, rename(operand));
        }
        Ok(builder.finish()?)
    }
}
