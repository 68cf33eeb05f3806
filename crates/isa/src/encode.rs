//! Encodes an instruction from its operation, operands and modifiers.

use crate::decode::UnusedFields;
use crate::inst::HIGH_HALF;
use crate::isa::Revision;
use crate::operand_code::{VGPR, scalar_alignment};
use crate::tables::{FORMS, NO_FORM, Slot, Words};
use crate::{Encoding, Extension, Inst, Isa, Modifier, Op, Operand, Reg, Role};

/// Why an instruction cannot be encoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct EncodeError {
    reason: String,
}

/// The bits of an instruction that mean nothing. Assemblers differ in what they write there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnusedBits {
    form: u16,
    mask: Words,
    value: Words,
}

/// Collects the parts of an instruction; made by [`Isa::build`].
///
/// ```
/// use wavetap_isa::{Chip, Isa, Op, Operand, Reg, Role, WaveSize};
///
/// let isa = Isa::new(Chip::from_name("gfx1100").unwrap(), WaveSize::Wave32)?;
/// let inst = isa.build(Op::VMovB32).operand(Role::Dst, Reg::Vgpr(1)).operand(Role::Src0, Operand::constant(99)).finish()?;
/// assert_eq!(inst.to_string(), "v_mov_b32_e32 v1, 0x63");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Builder {
    isa: Isa,
    op: Op,
    encoding: Option<Encoding>,
    extension: Option<Extension>,
    operands: Vec<(Role, Operand)>,
    modifiers: Vec<(Modifier, i32)>,
    dual_y: Option<Box<Builder>>,
    unused: Option<UnusedBits>,
}

/// The value of a modifier that was not given: the one that changes nothing.
fn neutral(modifier: Modifier, inst: &Inst) -> i32 {
    match modifier {
        Modifier::OpSelHi0 | Modifier::OpSelHi1 | Modifier::OpSelHi2 => inst.usual_op_sel_hi().into(),
        Modifier::RowMask | Modifier::BankMask => 15,
        Modifier::DstSel | Modifier::Src0Sel | Modifier::Src1Sel => 6,
        Modifier::Format => 1,
        _ => 0,
    }
}

impl Isa {
    /// Starts an instruction.
    #[inline]
    pub fn build(self, op: Op) -> Builder {
        let (operands, modifiers) = (Vec::with_capacity(4), Vec::new());
        Builder { isa: self, op, encoding: None, extension: None, operands, modifiers, dual_y: None, unused: None }
    }
}

impl Inst {
    /// A builder that holds the operation, operands and modifiers, so that some can be changed.
    ///
    /// It keeps the encoding and the unused bits if they still fit.
    pub fn rebuild(&self) -> Builder {
        let parts = |inst: &Inst| Builder {
            extension: inst.extension(),
            operands: inst.operands().collect(),
            modifiers: inst.modifiers().collect(),
            ..inst.isa.build(inst.op())
        };
        self.dual().map_or_else(|| parts(self), |[x, y]| parts(&x).with(parts(&y))).unused_bits(self.unused_bits())
    }

    /// The same memory access with another [`Modifier::Offset`], if this form can hold it. It is many times quicker
    /// than [`Inst::rebuild`].
    pub fn with_offset(&self, offset: i32) -> Option<Inst> {
        let (mut changed, field) = (*self, self.shape().field(Modifier::Offset).filter(|_| self.effects().is_memory)?);
        field.set(&mut changed.words, offset as u32);
        (changed.offset(field) == offset && changed.access_is_valid()).then_some(changed)
    }

    /// The bits that no operand or modifier accounts for.
    pub fn unused_bits(&self) -> UnusedBits {
        let masks = self.dual().unwrap_or([*self; 2]).map(|half| half.unused_mask());
        let mask: Words = std::array::from_fn(|at| masks[0][at] & masks[1][at]);
        UnusedBits { form: self.form, mask, value: std::array::from_fn(|at| self.words[at] & mask[at]) }
    }

    fn unused_mask(&self) -> Words {
        let mut mask = Words::default();
        mask[..4].copy_from_slice(&self.shape().unused);
        for slot in self.shape().slots() {
            let is_vector = |slot| matches!(self.read(slot), Ok(Some(Operand::Regs(regs))) if regs.first.is_vector());
            if !self.shape().slots().iter().any(|other| other.acc == slot.acc && is_vector(other)) {
                slot.acc.raise(&mut mask);
            }
            match self.read(slot) {
                Ok(None) => slot.field.mark(&mut mask, !0),
                Ok(Some(Operand::Regs(regs))) if matches!(regs.first, Reg::Sgpr(_) | Reg::Ttmp(_)) => {
                    slot.field.mark(&mut mask, scalar_alignment(regs.count) - 1);
                }
                _ => {}
            }
        }
        if self.encoding() == Encoding::Image && self.isa.revision != Revision::Gfx125x {
            for part in 1..self.address_fields() {
                let (field, mut bits) = (self.more_address_field(part), Words::default());
                field.mark(&mut bits, !0);
                let unused = self.more_address(part).is_none();
                mask.iter_mut()
                    .zip(bits)
                    .for_each(|(mask, bits)| *mask = if unused { *mask | bits } else { *mask & !bits });
            }
        }
        mask
    }
}

impl Builder {
    /// Sets an operand. VCC is given like any other; an address or base that says `off` is left out. An atomic
    /// returns the old value if it has a [`Role::Dst`].
    #[inline]
    pub fn operand(mut self, role: Role, operand: impl Into<Operand>) -> Builder {
        self.operands.retain(|&(old, _)| old != role);
        self.operands.push((role, operand.into()));
        self
    }

    /// Sets a modifier. Those that are not set have the value that changes nothing.
    #[inline]
    pub fn modifier(mut self, modifier: Modifier, value: i32) -> Builder {
        self.modifiers.retain(|&(old, _)| old != modifier);
        self.modifiers.push((modifier, value));
        self
    }

    /// The value that a modifier has been set to.
    pub fn modifier_value(&self, modifier: Modifier) -> Option<i32> {
        self.modifiers.iter().find(|given| given.0 == modifier).map(|given| given.1)
    }

    /// Asks for one encoding, in place of the shortest that fits.
    pub fn encoding(self, encoding: Encoding) -> Builder {
        Builder { encoding: Some(encoding), ..self }
    }

    /// Asks for DPP or SDWA.
    pub fn extension(self, extension: Extension) -> Builder {
        Builder { extension: Some(extension), ..self }
    }

    /// Makes this the X of a dual instruction, and `y` its Y.
    pub fn with(self, y: Builder) -> Builder {
        Builder { dual_y: Some(Box::new(y)), ..self }
    }

    /// Prefers the form that `bits` came from, and writes them there in place of the assembler's usual ones.
    pub fn unused_bits(self, bits: UnusedBits) -> Builder {
        Builder { unused: Some(bits), ..self }
    }

    /// Encodes the instruction.
    ///
    /// The result always decodes to what was asked for. Rules that are not a matter of encoding, such as the limit on
    /// scalar sources, are not checked.
    pub fn finish(&self) -> Result<Inst, EncodeError> {
        let dual = self.dual_y.is_some();
        let forms = self.isa.forms(self.op).filter(|&form| {
            let shape = FORMS[usize::from(form)].shape();
            let wanted =
                self.encoding.is_none_or(|encoding| encoding == shape.encoding) && self.extension == shape.extension;
            wanted && (shape.encoding == Encoding::Vopd) == dual && !shape.is_dual_y
        });
        let rank = |inst: &Inst| (self.unused.is_none_or(|unused| unused.form != inst.form), inst.length);
        forms.filter_map(|form| self.encode(form)).min_by_key(rank).ok_or_else(|| self.error())
    }

    fn error(&self) -> EncodeError {
        let (chip, op) = (self.isa.chip().name(), self.op);
        let reason = match self.isa.has(op) {
            true => format!("no form of {op} on {chip} takes {:?} with {:?}", self.operands, self.modifiers),
            false => format!("{chip} has no {op}"),
        };
        EncodeError { reason }
    }

    fn encode(&self, form: u16) -> Option<Inst> {
        let mut words = Words::default();
        self.write(form, &mut words);
        if let Some(y) = &self.dual_y {
            let length = FORMS[usize::from(form)].shape().words;
            let fits = |&form: &u16| {
                Some(FORMS[usize::from(form)].shape()).is_some_and(|shape| shape.is_dual_y && shape.words == length)
            };
            y.write(self.isa.forms(y.op).find(fits)?, &mut words);
        }
        let with_unused = self
            .unused
            .filter(|unused| unused.form == form)
            .map(|UnusedBits { mask, value, .. }| std::array::from_fn(|at| words[at] & !mask[at] | value[at]));
        let is_wanted = |inst: &Inst| match (inst.dual(), &self.dual_y) {
            (Some([x, y]), Some(dual_y)) => self.matches(&x) && dual_y.matches(&y),
            (None, None) => self.matches(inst),
            _ => false,
        };
        let attempts = with_unused.map(|words| (words, UnusedFields::Anything)).into_iter();
        attempts
            .chain([(words, UnusedFields::Canonical)])
            .filter_map(|(words, unused)| self.isa.decode_words(words, unused))
            .find(|inst| inst.form == form && is_wanted(inst))
    }

    fn given(&self, role: Role) -> Option<Operand> {
        self.operands.iter().find(|operand| operand.0 == role).map(|operand| operand.1)
    }

    /// Writes as much of each operand and modifier as fits. The caller decodes the result, and [`Builder::matches`]
    /// tells whether everything did fit.
    fn write(&self, form: u16, words: &mut Words) {
        let inst = Inst { words: Words::default(), length: 0, form, dual_y: NO_FORM, isa: self.isa };
        let shape = inst.shape();
        (0..4).for_each(|at| words[at] |= inst.form().bits[at] | shape.usual[at]);
        for slot in shape.slots() {
            self.write_operand(&inst, slot, words);
        }
        for field in shape.modifiers() {
            let implied = match field.0 {
                Modifier::Sve => self.given(Role::Addr).is_some(),
                modifier if modifier == inst.return_modifier() => inst.is_atomic() && self.given(Role::Dst).is_some(),
                _ => false,
            };
            let given = self.modifier_value(field.0).map(|value| value as u32);
            let unset = || neutral(field.0, &inst) as u32 | field.1.get(words);
            let value = given.unwrap_or_else(unset) | u32::from(implied);
            field.1.set(words, value);
        }
        for &(modifier, _) in self.modifiers.iter().filter(|given| given.1 != 0) {
            if let Some(slot) = inst.half_selector(modifier) {
                slot.field.set(words, slot.field.get(words) | HIGH_HALF);
            }
        }
        for &(role, operand) in &self.operands {
            if let Role::MoreAddr(part) = role {
                inst.more_address_field(part).set(words, self.isa.code(operand) % VGPR);
            }
        }
    }

    fn write_operand(&self, inst: &Inst, slot: &Slot, words: &mut Words) {
        let Some(operand) = self.given(slot.role) else {
            match (slot.role, inst.encoding()) {
                (Role::Base, Encoding::Scratch)
                    if self.isa.revision == Revision::Gfx103x && self.given(Role::Addr).is_none() =>
                {
                    slot.field.set(words, 127);
                }
                (Role::Base, _) => slot.field.set(words, inst.off_code()),
                (Role::SOffset, _) | (Role::Src2 | Role::Src3, Encoding::Image) => {
                    slot.field.set(words, self.isa.null_code())
                }
                _ => {}
            }
            return;
        };
        slot.field.set(words, self.isa.code(operand));
        let after = usize::from(inst.shape().words);
        match operand {
            Operand::Regs(regs) if matches!(regs.first, Reg::Agpr(_)) => slot.acc.raise(words),
            Operand::Literal(value) => words[after] = value,
            Operand::Literal64(value) => (words[after], words[after + 1]) = (value as u32, (value >> 32) as u32),
            _ => {}
        }
    }

    fn matches(&self, inst: &Inst) -> bool {
        let has = |&(modifier, value): &(Modifier, i32)| match inst.has_modifier(modifier) {
            // The builder adds the bit that makes an atomic return.
            true if modifier == inst.return_modifier() && inst.is_atomic() => {
                inst.modifier(modifier) == value | i32::from(self.given(Role::Dst).is_some())
            }
            true => inst.modifier(modifier) == value,
            false => value == neutral(modifier, inst),
        };
        inst.operands().count() == self.operands.len()
            && self.operands.iter().all(|&(role, operand)| inst.operand(role) == Some(operand))
            && self.modifiers.iter().all(has)
    }
}
