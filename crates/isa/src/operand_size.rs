//! Operands whose size or presence depends on other fields of the instruction.

use crate::isa::Revision;
use crate::tables::{Field, Slot};
use crate::{Encoding, Inst, Modifier, NumberType, Operand, Regs, Role, Type};

impl Inst {
    /// How many registers a slot with this code names; `None` if it is switched off.
    #[inline(always)]
    pub(crate) fn registers(&self, slot: &Slot, code: u32) -> Option<u8> {
        use Encoding::*;
        match self.encoding() {
            _ if slot.ty == Type::Mask => Some(self.isa.mask_registers()),
            Sop1 | Sop2 | Sopk | Sopc | Vop1 | Vop2 | Vopc | Vop3 | Vopd | Ds => Some(slot.registers),
            _ => self.varying_registers(slot, code),
        }
    }

    #[inline(never)]
    fn varying_registers(&self, slot: &Slot, code: u32) -> Option<u8> {
        match self.encoding() {
            Encoding::Flat | Encoding::Global | Encoding::Scratch => self.flat_registers(slot),
            Encoding::Buffer => self.buffer_registers(slot),
            Encoding::Image => self.image_registers(slot),
            Encoding::Vop3p => Some(self.matrix_registers(slot)),
            Encoding::Export => self.exports(slot.role).then_some(1),
            Encoding::Smem if slot.role == Role::SOffset && self.isa.revision >= Revision::Gfx101x => {
                (code != self.isa.null_code()).then_some(1)
            }
            _ => Some(slot.registers),
        }
    }

    /// Operands that have no slot: the result that an atomic returns in its data registers, and further addresses.
    #[inline]
    pub(crate) fn unlisted_operands(&self) -> impl Iterator<Item = (Role, Operand)> + '_ {
        let result =
            (self.effects().returns_in_data && self.returns_old_value()).then(|| self.returned_data()).flatten();
        let addresses = (1..).map_while(|part| Some((Role::MoreAddr(part), self.more_address(part)?.into())));
        result.map(|regs| (Role::Dst, regs.into())).into_iter().chain(addresses)
    }

    fn returned_data(&self) -> Option<Regs> {
        let data = self.read(self.shape().slot(Role::Data)?).ok()??.regs()?;
        Some(Regs::new(data.first, data.count.div_ceil(self.values_in_data())))
    }

    /// The modifier whose lowest bit asks an atomic for the old value.
    #[inline]
    pub(crate) fn return_modifier(&self) -> Modifier {
        [Modifier::Th, Modifier::Sc0].into_iter().find(|&modifier| self.has_modifier(modifier)).unwrap_or(Modifier::Glc)
    }

    #[inline]
    fn returns_old_value(&self) -> bool {
        self.modifier(self.return_modifier()) & 1 != 0
    }

    /// The code of a scalar base that says `off`.
    #[inline]
    pub(crate) fn off_code(&self) -> u32 {
        if self.isa.revision < Revision::Gfx101x { 127 } else { self.isa.null_code() }
    }

    #[inline]
    fn flat_registers(&self, slot: &Slot) -> Option<u8> {
        let base = || self.shape().slot(Role::Base).map(|base| base.field.get(&self.words));
        let scratch = self.encoding() == Encoding::Scratch;
        let present = match slot.role {
            Role::Dst if self.is_atomic() => self.returns_old_value(),
            Role::Dst => !self.flag(Modifier::Lds),
            // gfx10.3 has a second `off`, which switches the vector address off too.
            Role::Base => {
                base() != Some(self.off_code())
                    && !(scratch && self.isa.revision == Revision::Gfx103x && base() == Some(127))
            }
            Role::Addr if scratch && self.has_modifier(Modifier::Sve) => self.flag(Modifier::Sve),
            Role::Addr if scratch => base() == Some(self.off_code()),
            Role::Addr if base() == Some(self.off_code()) => return Some(2),
            _ => true,
        };
        present.then_some(slot.registers)
    }

    #[inline]
    fn buffer_registers(&self, slot: &Slot) -> Option<u8> {
        match slot.role {
            Role::Addr => Some(u8::from(self.flag(Modifier::Offen)) + u8::from(self.flag(Modifier::Idxen)))
                .filter(|&count| count > 0),
            Role::Dst | Role::Data => {
                (!self.flag(Modifier::Lds)).then(|| slot.registers + u8::from(self.flag(Modifier::Tfe)))
            }
            _ => Some(slot.registers),
        }
    }

    /// A matrix of 6- or 4-bit floats takes fewer registers than one of 8-bit floats.
    #[inline]
    fn matrix_registers(&self, slot: &Slot) -> u8 {
        if slot.registers < 8 || self.op().source_type() != Some(NumberType::F8f6f4) {
            return slot.registers;
        }
        let format = match slot.role {
            Role::Src0 => self.modifier(Modifier::Cbsz) + self.modifier(Modifier::MatrixAFmt),
            Role::Src1 => self.modifier(Modifier::Blgp) + self.modifier(Modifier::MatrixBFmt),
            _ => 0,
        };
        let is_known = |modifier| self.modifier(modifier) <= 4;
        match format {
            _ if !is_known(Modifier::MatrixAFmt) || !is_known(Modifier::MatrixBFmt) => slot.registers,
            2 | 3 => slot.registers / 4 * 3,
            4 => slot.registers / 2,
            _ => slot.registers,
        }
    }

    /// A compressed export takes its four values from two registers.
    fn exports(&self, role: Role) -> bool {
        let source =
            [Role::Src0, Role::Src1, Role::Src2, Role::Src3].iter().position(|&source| source == role).unwrap_or(0);
        let bits = if self.flag(Modifier::Compr) { 3 << (2 * source) } else { 1 << source };
        self.modifier(Modifier::Enable) & bits != 0
    }

    /// The byte offset of a memory access.
    #[inline]
    pub(crate) fn offset(&self, field: &Field) -> i32 {
        let signed = match self.encoding() {
            Encoding::Global | Encoding::Scratch => true,
            Encoding::Flat | Encoding::Buffer => self.isa.revision >= Revision::Gfx12,
            Encoding::Smem => self.isa.revision > Revision::Gfx8,
            _ => false,
        };
        let spare = if signed { 32 - field.width() } else { 0 };
        (field.get(&self.words) << spare) as i32 >> spare
    }
}
