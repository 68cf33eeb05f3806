//! Spills VGPRs to scratch at a point where every register may be live, EXEC and SCC included.

use wavetap_isa::{Counter, Generation, Modifier, Op, Reg, RegSet, Regs, Role};

use super::Code;
use crate::error::{Error, Result};
use crate::kernel::Slot;
use crate::registers::set;

/// Moves whole VGPRs to scratch and back, and leaves all else as it is.
pub(super) struct Spill {
    vgprs: Vec<(Reg, Slot)>,
    base: Base,
    keeps_scc: bool,
}

/// Which SGPR addresses the frame during the spill.
#[derive(Clone, Copy)]
enum Base {
    Free(Reg),
    /// [`BORROWED`] is used, and is saved in M0 meanwhile.
    ThroughM0,
    /// [`BORROWED`] is used, and is saved in a slot by a scalar store, which needs no register but FLAT_SCRATCH.
    ThroughMemory(Slot),
}

const BORROWED: Reg = Reg::Sgpr(0);

impl Spill {
    /// `busy` are the scalars that must not change. The slots are taken from `next` on.
    pub fn new(code: &Code<'_>, vgprs: RegSet, busy: RegSet, next: &mut Slot) -> Result<Self> {
        let mut slot = || std::mem::replace(next, Slot(next.0 + 1));
        let free = (code.kernel.usable.scalars() | set(Regs::VCC)) - busy;
        let base = match free.iter().next() {
            Some(reg) => Base::Free(reg),
            None if !code.kernel.frame.needs_base() => Base::Free(BORROWED),
            None if !busy.contains(Reg::M0) => Base::ThroughM0,
            None if code.isa().chip().generation() == Generation::Gfx9 => Base::ThroughMemory(slot()),
            None => return Err(Error::Unsupported("no register of any kind is free to address scratch with".into())),
        };
        Ok(Self { vgprs: vgprs.iter().map(|reg| (reg, slot())).collect(), base, keeps_scc: busy.contains(Reg::Scc) })
    }

    pub fn store<'a>(&self, code: &mut Code<'a>) -> Result<()> {
        self.transfer(code, Code::<'a>::store_slots)
    }

    pub fn load<'a>(&self, code: &mut Code<'a>) -> Result<()> {
        self.transfer(code, Code::<'a>::load_slots)
    }

    fn transfer<'a>(
        &self,
        code: &mut Code<'a>,
        access: fn(&mut Code<'a>, Regs, Slot, Option<Reg>) -> Result<()>,
    ) -> Result<()> {
        let spare = match self.base {
            Base::Free(reg) => reg,
            Base::ThroughM0 => code.mov(Reg::M0, BORROWED).map(|()| BORROWED)?,
            Base::ThroughMemory(slot) => {
                let store = code.isa().build(Op::SStoreB32).operand(Role::Data, BORROWED);
                let offset = code.kernel.frame.linear_offset(slot) as i32;
                code.build(store.operand(Role::Base, Regs::FLAT_SCRATCH).modifier(Modifier::Offset, offset))?;
                code.wait(Counter::Km).map(|()| BORROWED)?
            }
        };
        let base = code.frame_base(|_| Ok(spare))?;
        // Inverting EXEC twice reaches every lane with no need to save it.
        let both_halves = |code: &mut Code<'a>| {
            (0..2).try_for_each(|_| {
                self.vgprs.iter().try_for_each(|&(reg, slot)| access(code, reg.into(), slot, base))?;
                code.invert_lanes()
            })
        };
        if self.keeps_scc { code.keeping_scc(both_halves) } else { both_halves(code) }?;
        match self.base {
            Base::Free(_) => Ok(()),
            Base::ThroughM0 => code.mov(BORROWED, Reg::M0),
            Base::ThroughMemory(slot) => {
                code.scalar_load(BORROWED.into(), Regs::FLAT_SCRATCH, code.kernel.frame.linear_offset(slot))?;
                // A dirty line must not outlive the wave, whose scratch goes to another.
                code.test(Op::SDcacheWb, &[])?;
                code.wait(Counter::Km)
            }
        }
    }
}
