//! How many registers a kernel can have while its largest workgroup still fits on a compute unit.

use wavetap_analysis::EffectSummary;
use wavetap_isa::{Generation, Reg, RegSet, Regs};
use wavetap_object::{Field, KernelDescriptor};

use super::Kernel;
use crate::error::{Error, Result};
use crate::registers::{RegisterCounts, set};

/// Enough VGPRs for an instruction's operands and some inserted code.
const WORKING_VGPRS: u32 = 16;

/// The registers that the kernel's code can touch.
pub(super) fn own_registers(
    descriptor: &KernelDescriptor,
    summary: &EffectSummary,
    calls_pointers: bool,
) -> RegisterCounts {
    let (chip, all) = (descriptor.chip(), descriptor.vgprs());
    // The registers in which a wave starts count even if nothing reads them.
    let initial = RegisterCounts { sgprs: descriptor.user_sgpr_count() + 5, vgprs: 3, agprs: 0 };
    let named = RegisterCounts::of(summary.reads | summary.writes).max(initial);
    // An index, or a callee in another object, can touch registers that no instruction here names.
    if !summary.is_indexed && !calls_pointers {
        return named;
    }
    let (vgprs, agprs) = match descriptor.accum_offset() {
        Some(offset) => (offset.min(all), if named.agprs > 0 { all.saturating_sub(offset) } else { 0 }),
        None => (all, if named.agprs > 0 { all } else { 0 }),
    };
    named.max(RegisterCounts {
        sgprs: descriptor.sgprs().min(chip.max_sgprs()),
        vgprs: vgprs.min(256),
        agprs: agprs.min(256),
    })
}

impl Kernel {
    /// The most vector registers that a wave can have, counted as the descriptor counts them.
    fn vector_limit(&self) -> u32 {
        let (chip, size) = (self.isa.chip(), self.isa.wave_size());
        // In CU mode, a workgroup of RDNA runs on two SIMDs and not on four.
        let is_cu_mode = chip.generation() >= Generation::Gfx10 && !self.descriptor.is_set(Field::WgpMode);
        let waves_per_simd = self.largest_workgroup.div_ceil(size.lanes()).div_ceil(if is_cu_mode { 2 } else { 4 });
        let granule = chip.vgpr_allocation_granule(size);
        let share = chip.vgprs_per_simd(size) / waves_per_simd / granule * granule;
        share.min(chip.max_vgprs()).max(self.descriptor.vgprs())
    }

    /// The number of vector registers that the descriptor must declare for `counts`.
    pub(super) fn vector_count(&self, counts: RegisterCounts) -> u32 {
        match counts.agprs {
            agprs if agprs > 0 && self.isa.chip().has_unified_vgprs() => counts.vgprs.next_multiple_of(4) + agprs,
            agprs => counts.vgprs.max(agprs),
        }
    }

    /// Divides the register file so that probes that use `wanted` fit, if they can.
    ///
    /// If the kernel's AGPRs leave too few VGPRs for that, they are renamed to VGPRs where the chip allows it.
    pub(crate) fn allocate_registers(&mut self, wanted: RegisterCounts) {
        let (limit, all) = (self.vector_limit(), self.own.max(wanted));
        let vgprs = if self.isa.chip().has_unified_vgprs() { limit.saturating_sub(all.agprs) / 4 * 4 } else { limit };
        let first = self.own.vgprs.next_multiple_of(2);
        let renames = vgprs < all.vgprs.max(WORKING_VGPRS) && wanted.agprs == 0 && first + all.agprs <= limit.min(256);
        self.agprs_at = (renames && all.agprs > 0).then_some(first as u8);
        let vgprs = if self.agprs_at.is_some() { limit } else { vgprs.max(self.own.vgprs) };
        self.usable =
            RegisterCounts { sgprs: self.isa.chip().max_sgprs(), vgprs: vgprs.min(256), agprs: 0 }.registers();
        self.unused = RegisterCounts::EVERYTHING.registers() - self.own.registers();
    }

    /// The kernel's own registers as the copy names them.
    pub(crate) fn own_registers(&self) -> RegSet {
        self.rename_set(self.own.registers())
    }

    /// Fails if a user names registers that the kernel does not have.
    pub(crate) fn check_own(&self, regs: Regs) -> Result<()> {
        let (named, RegisterCounts { sgprs, vgprs, agprs }) = (RegisterCounts::of(set(regs)), self.own);
        if self.own.max(named) == self.own {
            return Ok(());
        }
        Err(Error::Invalid(format!("the kernel has no {regs}: it uses {sgprs} SGPRs, {vgprs} VGPRs and {agprs} AGPRs")))
    }

    /// Fails if the kernel cannot also have `wanted`.
    pub(crate) fn check_fits(&self, wanted: RegisterCounts, who: impl FnOnce() -> String) -> Result<()> {
        let (own, limit) = (RegisterCounts::of(self.own_registers()), self.vector_limit());
        let total = self.vector_count(own.max(wanted));
        if total <= limit {
            return Ok(());
        }
        let spelled = |it: RegisterCounts| match it.agprs {
            0 => format!("{} VGPRs", it.vgprs),
            agprs => format!("{} VGPRs and {agprs} AGPRs", it.vgprs),
        };
        Err(Error::Invalid(format!(
            "{} needs {} and the kernel {}, which makes {total}, but its largest workgroup of {} work-items allows {limit}",
            who(),
            spelled(wanted),
            spelled(own),
            self.largest_workgroup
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
}
