//! Registers beyond those that the kernel's descriptor asks for. On hardware they belong to another wave, or to none.

use wavetap_isa::{Class, Generation, Inst, Op, Operand, Reg, RegSet, Regs, Role};
use wavetap_object::KernelDescriptor;

use crate::fault::{Excess, Violation};
use crate::state::Grant;

/// What a wave has used of its grant.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RegisterUse {
    grant: Grant,
    /// Registers that have passed the check.
    checked: RegSet,
    /// One more than the highest SGPR so far.
    sgprs: u32,
    /// Before gfx10, the special registers are the last of the granted SGPRs: how many of those, and for which.
    reserved: (u32, &'static str),
    /// The `MSG_DEALLOC_VGPRS` that the wave has sent, with its address.
    released_by: Option<(u64, Inst)>,
}

impl RegisterUse {
    pub(super) fn new(grant: &Grant) -> Self {
        Self { grant: *grant, checked: RegSet::EMPTY, sgprs: 0, reserved: (0, ""), released_by: None }
    }

    /// For a wave of this kernel that has just started.
    pub fn of_kernel(descriptor: &KernelDescriptor) -> Self {
        Self::new(&Grant::of(descriptor))
    }

    /// Checks the instruction at `pc`, which comes next and uses these registers.
    pub fn check(&mut self, inst: &Inst, registers: RegSet, pc: u64) -> Result<(), Violation> {
        self.check_allocation(inst, registers)?;
        if Self::is_release(inst) {
            (self.released_by, self.checked) = (Some((pc, *inst)), self.checked.scalars());
        }
        Ok(())
    }

    /// Like [`Self::check`], but takes no notice of a release, so the order of the instructions does not matter.
    pub fn check_allocation(&mut self, inst: &Inst, mut registers: RegSet) -> Result<(), Violation> {
        // Every flat access counts as reading FLAT_SCRATCH, even in a kernel that has none. Writing it is the use.
        if inst.class() == Class::VectorMemory {
            registers.remove(Regs::FLAT_SCRATCH);
        }
        self.check_registers(registers)
    }

    /// Checks a use of all these registers.
    pub fn check_registers(&mut self, registers: RegSet) -> Result<(), Violation> {
        let new = registers - self.checked;
        if !new.is_empty() {
            new.iter().try_for_each(|register| self.check_first_use(register))?;
            self.checked |= new;
        }
        Ok(())
    }

    /// Whether the instruction gives the wave's VGPRs back.
    #[inline]
    pub fn is_release(inst: &Inst) -> bool {
        const MSG_DEALLOC_VGPRS: u32 = 3;
        inst.op() == Op::SSendmsg
            && inst.isa().chip().generation() >= Generation::Gfx11
            && inst.operand(Role::Imm) == Some(Operand::Imm(MSG_DEALLOC_VGPRS))
    }

    fn check_first_use(&mut self, register: Reg) -> Result<(), Excess> {
        let within = |number: u8, granted, kind| {
            if u32::from(number) < granted { Ok(()) } else { Err(Excess::Register { register, granted, kind }) }
        };
        match register {
            Reg::Vgpr(_) if let Some(by) = self.released_by => return Err(Excess::Released { register, by }),
            Reg::Vgpr(number) => return within(number, self.grant.vgprs, "VGPRs"),
            Reg::Agpr(number) => return within(number, self.grant.agprs, "AGPRs"),
            _ if self.grant.chip.generation() >= Generation::Gfx10 => return Ok(()),
            Reg::Sgpr(number) => {
                within(number, self.grant.sgprs, "SGPRs")?;
                self.sgprs = self.sgprs.max(u32::from(number) + 1);
            }
            Reg::VccLo | Reg::VccHi => self.reserved = self.reserved.max((2, "vcc")),
            Reg::XnackMaskLo | Reg::XnackMaskHi => self.reserved = self.reserved.max((4, "xnack_mask")),
            Reg::FlatScratchLo | Reg::FlatScratchHi => self.reserved = self.reserved.max((6, "flat_scratch")),
            _ => {}
        }
        let ((reserved, special), granted) = (self.reserved, self.grant.sgprs);
        if self.sgprs + reserved > granted {
            return Err(Excess::Reserved { sgpr: self.sgprs - 1, special, reserved, granted });
        }
        Ok(())
    }
}
