//! The registers that an instruction reads and writes.

use crate::isa::Revision;
use crate::tables::implicit;
use crate::{Encoding, Extension, Inst, Modifier, Operand, Reg, RegSet, Regs, Role, Special};

/// SDWA's selector for the whole register, and its choice to keep what it does not write.
const WHOLE: i32 = 6;
const PRESERVE: i32 = 2;

impl Inst {
    /// The registers whose values the instruction depends on, implicit ones included.
    ///
    /// A result that keeps part of its old value counts as read, as with `s_cmov`, `v_fmac`, DPP and 16-bit loads.
    /// The lanes that EXEC switches off do not count as kept. The mode register is not tracked.
    pub fn reads(&self) -> RegSet {
        if let Some([x, y]) = self.dual() {
            return x.reads() | y.reads();
        }
        let mut set = self.implicit(self.effects().reads);
        let is_read = |role| role != Role::CarryOut && (role != Role::Dst || self.keeps_old_result());
        self.for_operands(is_read, |operand| match operand {
            Operand::Regs(regs) => set.insert(regs),
            Operand::Special(Special::Vccz) => set.insert(self.isa.vcc()),
            Operand::Special(Special::Execz) => set.insert(self.isa.exec()),
            Operand::Special(Special::Scc) => set.insert(Reg::Scc),
            Operand::Special(Special::LdsDirect) => set.insert(Reg::M0),
            _ => {}
        });
        if self.flag(Modifier::Lds) || self.flag(Modifier::Gds) || self.flag(Modifier::RowEn) {
            set.insert(Reg::M0);
        }
        set
    }

    /// The registers that the instruction may change, implicit ones included.
    pub fn writes(&self) -> RegSet {
        if let Some([x, y]) = self.dual() {
            return x.writes() | y.writes();
        }
        let mut set = self.implicit(self.effects().writes);
        let is_written = |role| match role {
            Role::Dst | Role::CarryOut => true,
            Role::Src0 => self.effects().swaps,
            Role::Addr => self.effects().swaps && self.encoding() == Encoding::Ds,
            Role::MoreAddr(2 | 3) => self.effects().swaps,
            _ => false,
        };
        self.for_operands(is_written, |operand| operand.regs().into_iter().for_each(|regs| set.insert(regs)));
        set
    }

    /// Whether M0 or a register chooses which registers the instruction touches, as in `v_movrels_b32`.
    ///
    /// [`Inst::reads`] and [`Inst::writes`] then give only those for an index of zero.
    #[inline]
    pub fn indexes_registers(&self) -> bool {
        self.effects().indexed
    }

    /// Like a filter on [`Inst::operands`], but it does not decode those that are left out.
    #[inline]
    fn for_operands(&self, is_wanted: impl Fn(Role) -> bool, mut visit: impl FnMut(Operand)) {
        for slot in self.shape().slots().iter().filter(|slot| is_wanted(slot.role)) {
            if let Some(operand) = self.plain_registers(slot).map(Operand::Regs).or_else(|| self.read(slot).ok()?) {
                visit(operand);
            }
        }
        self.unlisted_operands().filter(|&(role, _)| is_wanted(role)).for_each(|(_, operand)| visit(operand));
    }

    fn keeps_old_result(&self) -> bool {
        let vector = || self.operand(Role::Dst).and_then(Operand::regs).is_some_and(|regs| regs.first.is_vector());
        self.effects().keeps
            || self.is_half(Role::Dst)
            || self.flag(Modifier::Tfe)
            || match self.extension() {
                Some(Extension::Dpp16 | Extension::Dpp8) => vector(),
                Some(Extension::Sdwa) => {
                    self.modifier(Modifier::DstUnused) == PRESERVE && self.modifier(Modifier::DstSel) != WHOLE
                }
                None => false,
            }
            || self.writes_16_bits()
    }

    /// Whether the result goes to one half of its register and leaves the other, without being named as a half.
    fn writes_16_bits(&self) -> bool {
        let narrow = || self.effects().narrow && self.extension() != Some(Extension::Sdwa);
        match self.isa.revision {
            Revision::Gfx8 => false,
            // gfx9 zeroes the high half, except in the operations that came with `op_sel`. Some older ones are
            // known to obey the bit for the result's half too, so the low half counts as kept wherever that bit is set.
            Revision::Gfx9 | Revision::Gfx90a | Revision::Gfx94x => {
                narrow() && (self.has_modifier(Modifier::OpSelDst) || self.shape().op_sel_dst.get(&self.words))
            }
            _ => narrow(),
        }
    }

    #[inline]
    fn implicit(&self, which: u8) -> RegSet {
        let mut set = RegSet::EMPTY;
        // The 32- and 64-bit scalar operations on EXEC exist for both wave sizes, and touch as much as they name.
        let scalar_width =
            || self.shape().slots().first().filter(|_| self.encoding() == Encoding::Sop1).map(|slot| slot.registers);
        let has_register = !self.isa.chip().has_architected_flat_scratch();
        if which & implicit::EXEC != 0 {
            set.insert(scalar_width().map_or(self.isa.exec(), |count| Regs::new(Reg::ExecLo, count)));
        }
        for (bit, regs) in
            [(implicit::VCC, self.isa.vcc()), (implicit::SCC, Reg::Scc.into()), (implicit::M0, Reg::M0.into())]
        {
            if which & bit != 0 {
                set.insert(regs);
            }
        }
        if which & implicit::FLAT_SCRATCH != 0 && has_register {
            set.insert(Regs::FLAT_SCRATCH);
        }
        set
    }
}
