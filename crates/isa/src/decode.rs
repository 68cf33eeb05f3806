//! Decodes bytes into instructions, and refuses the invalid ones.

use crate::isa::Revision;
use crate::operand_code::{LITERAL, LITERAL64};
use crate::tables::{AddressMode, NO_FORM, PATTERNS, Words, agrees};
use crate::{Encoding, Extension, Inst, Isa, Modifier, Op, Operand, Reg, Role, Type, WaveSize};

/// Why some bytes cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// They have an unknown opcode, or an operand or modifier that the operation cannot have.
    #[error("not a valid instruction")]
    Invalid,
    /// They end before the instruction does.
    #[error("the code ends in the middle of an instruction")]
    Truncated,
}

/// What may stand in the fields that an instruction does not use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnusedFields {
    /// Only what LLVM's disassembler accepts.
    Canonical,
    Anything,
}

impl Isa {
    /// Decodes the instruction at the start of `bytes` as hardware does, which ignores the fields that it does not use.
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Inst, DecodeError> {
        // Some forms differ only in such a field, so the canonical reading must come first.
        match self.decode_canonical(bytes) {
            Err(DecodeError::Invalid) => self.decode_bytes(bytes, UnusedFields::Anything),
            decoded => decoded,
        }
    }

    /// Decodes as LLVM's disassembler does, which refuses many instructions whose unused fields are not zero.
    #[inline]
    pub fn decode_canonical(self, bytes: &[u8]) -> Result<Inst, DecodeError> {
        self.decode_bytes(bytes, UnusedFields::Canonical)
    }

    #[inline]
    fn decode_bytes(self, bytes: &[u8], unused: UnusedFields) -> Result<Inst, DecodeError> {
        let mut words = Words::default();
        match bytes.first_chunk::<20>() {
            Some(chunk) => {
                words.iter_mut().zip(chunk.as_chunks().0).for_each(|(word, bytes)| *word = u32::from_le_bytes(*bytes))
            }
            None => {
                words.iter_mut().zip(bytes.as_chunks().0).for_each(|(word, bytes)| *word = u32::from_le_bytes(*bytes))
            }
        }
        match self.decode_words(words, unused) {
            Some(inst) if inst.size() <= bytes.len() => Ok(inst),
            None if bytes.len() >= 4 => Err(DecodeError::Invalid),
            _ => Err(DecodeError::Truncated),
        }
    }

    /// Decodes all of `bytes`, and gives each instruction's offset. After an error it goes on with the next word.
    pub fn instructions(self, bytes: &[u8]) -> impl Iterator<Item = (usize, Result<Inst, DecodeError>)> + Clone {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let decoded = self.decode(bytes.get(offset..).filter(|rest| !rest.is_empty())?);
            let start = offset;
            offset += decoded.as_ref().map_or(4, Inst::size);
            Some((start, decoded))
        })
    }

    pub(crate) fn decode_words(self, words: Words, unused: UnusedFields) -> Option<Inst> {
        let patterns = &self.column().patterns[usize::from(self.wave_size() == WaveSize::Wave64)];
        let mut candidates = patterns.candidates(words[0]).iter().map(|&index| &PATTERNS[usize::from(index)]);
        let mut inst = Inst { words, length: 0, form: NO_FORM, dual_y: NO_FORM, isa: self };
        while let Some(pattern) = candidates.next() {
            let Some(form) = pattern.form(&inst.words) else { continue };
            (inst.form, inst.dual_y) = (form, NO_FORM);
            let shape = inst.shape();
            let mut literal = inst.check(unused);
            if shape.encoding == Encoding::Vopd {
                inst.dual_y = candidates.find_map(|pattern| pattern.form(&inst.words))?;
                literal = Some(literal?.max(Inst { form: inst.dual_y, ..inst }.check(unused)?));
            }
            if let Some(literal) = literal {
                inst.length = shape.words + literal;
                inst.words = std::array::from_fn(|at| if at < inst.length.into() { inst.words[at] } else { 0 });
                return Some(inst);
            }
        }
        None
    }
}

impl Inst {
    /// Checks that the words are valid in this form. Gives the number of words that follow the encoding's own, for a
    /// literal or for the further addresses of an image operation.
    #[inline]
    fn check(&self, unused: UnusedFields) -> Option<u8> {
        let shape = self.shape();
        let fixed = if unused == UnusedFields::Canonical { &shape.canonical } else { &shape.fixed };
        if !agrees(&self.words, fixed, &shape.usual) {
            return None;
        }
        let mut extra = 0;
        for slot in shape.slots() {
            if self.plain_registers(slot).is_some() {
                continue;
            }
            match self.read(slot).ok()? {
                Some(Operand::Literal(_)) if slot.role == Role::Constant && slot.ty == Type::F64 => extra = 2,
                Some(Operand::Literal(_)) => extra = extra.max(1),
                Some(Operand::Literal64(_)) if shape.words == 1 => extra = 2,
                Some(Operand::Literal64(_)) => return None,
                _ => {}
            }
        }
        if extra == 2 && !self.literals_agree() {
            return None;
        }
        match shape.extension {
            Some(Extension::Dpp16) => self.dpp_is_valid().then_some(0),
            Some(Extension::Sdwa) => self.sdwa_is_valid().then_some(0),
            _ if shape.encoding == Encoding::Image => self.image_is_valid().then(|| self.modifier(Modifier::Nsa) as u8),
            // `v_nop` ignores its source, but these codes announce a second word.
            None if shape.encoding == Encoding::Vop1 && matches!(self.words[0] & 0x1ff, 0xe9 | 0xea | 0xf9 | 0xfa) => {
                None
            }
            _ if self.effects().is_memory => self.access_is_valid().then_some(0),
            _ => Some(extra),
        }
    }

    /// All sources share one literal, so they must agree on its size.
    fn literals_agree(&self) -> bool {
        let has =
            |code| self.shape().slots().iter().any(|slot| slot.field.get(&self.words) == code && slot.ty != Type::Imm);
        self.shape().slot(Role::Constant).is_some_and(|slot| slot.ty == Type::F64) || !(has(LITERAL) && has(LITERAL64))
    }

    pub(crate) fn access_is_valid(&self) -> bool {
        // A load into LDS writes no register, so it can have neither a status word nor a destination in AGPRs.
        let names_registers =
            || self.flag(Modifier::Tfe) || self.shape().slots().iter().any(|slot| slot.acc.get(&self.words));
        let through_resource = self.effects().address == AddressMode::Resource;
        let invalid = self.flag(Modifier::Lds) && names_registers()
            || self.isa.revision >= Revision::Gfx12 && self.modifier(Modifier::Offset) < 0 && through_resource
            || self.encoding() == Encoding::Scratch && self.operand(Role::Base) == Some(Reg::ExecHi.into());
        !invalid
    }

    fn dpp_is_valid(&self) -> bool {
        let (control, revision) = (self.modifier(Modifier::DppCtrl), self.isa.revision);
        let wide = self.shape().slots().iter().any(|slot| slot.registers == 2 && slot.ty != Type::Mask);
        // gfx1250 multiplies integers in its 64-bit unit too.
        let multiplies = matches!(self.op(), Op::VMulLoU32 | Op::VMulHiU32 | Op::VMulHiI32 | Op::VMadU32);
        match control {
            0x150..=0x15f => revision >= Revision::Gfx90a,
            _ if wide && self.isa.aligns_vgprs() || multiplies && revision == Revision::Gfx125x => false,
            0x160..=0x16f => revision >= Revision::Gfx101x,
            0x130 | 0x134 | 0x138 | 0x13c | 0x142 | 0x143 => revision < Revision::Gfx101x,
            0x101..=0x12f => control % 16 != 0,
            _ => matches!(control, 0..=0xff | 0x140 | 0x141),
        }
    }

    fn sdwa_is_valid(&self) -> bool {
        let selectors = [Modifier::DstSel, Modifier::Src0Sel, Modifier::Src1Sel];
        selectors.into_iter().all(|selector| self.modifier(selector) < 7) && self.modifier(Modifier::DstUnused) < 3
    }

    fn image_is_valid(&self) -> bool {
        let in_range = self.operands().all(|(_, operand)| {
            operand
                .regs()
                .is_none_or(|regs| !regs.first.is_vector() || regs.first.index() % 256 + usize::from(regs.count) <= 256)
        });
        let (needed, fields) = (self.address_registers(), self.address_fields());
        let fits = match self.isa.revision {
            // The last address field must be zero where it is not used.
            Revision::Gfx12 => {
                needed >= fields || self.traces_rays() || self.more_address_field(fields - 1).get(&self.words) == 0
            }
            _ if !self.flag(Modifier::Nsa) => true,
            Revision::Gfx11 => needed > 1,
            _ => needed <= fields && needed + 4 > fields,
        };
        in_range && fits && self.image_data_is_valid()
    }
}
