//! A decoded instruction.

use std::fmt;

use crate::isa::Revision;
use crate::operand_code::{LITERAL, LITERAL64, VGPR};
use crate::tables::{Effects, FORMS, Form, NO_FORM, Shape, Slot, Words, class};
use crate::{Encoding, Extension, Isa, Modifier, Op, Operand, Reg, Regs, Role, Type};

/// A valid instruction: its words, and which form of which operation they are. It prints as llvm-objdump does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inst {
    /// Zero beyond `length`.
    pub(crate) words: Words,
    pub(crate) length: u8,
    pub(crate) form: u16,
    /// The form of a dual instruction's second operation, or `NO_FORM`.
    pub(crate) dual_y: u16,
    pub(crate) isa: Isa,
}

/// The error for a slot whose bits name an operand that it may not hold.
pub(crate) struct Invalid;

impl Inst {
    /// The operation. For a dual instruction this is the first of its two: see [`Inst::dual`].
    #[inline]
    pub fn op(&self) -> Op {
        self.form().op
    }

    /// The instruction set that it belongs to.
    #[inline]
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The length in bytes, with any literal.
    #[inline]
    pub fn size(&self) -> usize {
        4 * usize::from(self.length)
    }

    /// The instruction, with any literal.
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words[..self.length.into()]
    }

    /// [`Inst::words`], as they lie in memory.
    pub fn bytes(&self) -> impl Iterator<Item = u8> + use<> {
        self.words.into_iter().take(self.length.into()).flat_map(u32::to_le_bytes)
    }

    /// The first word of the text, such as `v_add_f32_e32`.
    ///
    /// This is for printing, and for matching patterns that users give. To find out what an instruction does, ask for
    /// a typed fact, such as [`Inst::memory`] or [`Op::comparison`].
    #[inline]
    pub fn mnemonic(&self) -> &'static str {
        self.form().mnemonic
    }

    /// The format.
    #[inline]
    pub fn encoding(&self) -> Encoding {
        self.shape().encoding
    }

    /// The DPP or SDWA word, if there is one.
    #[inline]
    pub fn extension(&self) -> Option<Extension> {
        self.shape().extension
    }

    /// The two operations of a dual instruction, which AMD calls X and Y. Each answers questions as an instruction of
    /// its own would, but has the words of both.
    #[inline]
    pub fn dual(&self) -> Option<[Inst; 2]> {
        (self.dual_y != NO_FORM).then(|| [self.form, self.dual_y].map(|form| Inst { form, dual_y: NO_FORM, ..*self }))
    }

    /// The operand in a role.
    #[inline]
    pub fn operand(&self, role: Role) -> Option<Operand> {
        match self.shape().slot(role) {
            Some(slot) => self.read(slot).ok().flatten(),
            None => self.unlisted_operands().find(|&(found, _)| found == role).map(|(_, operand)| operand),
        }
    }

    /// All operands: first the printed ones in their order, and then any others.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = (Role, Operand)> + '_ {
        let listed = self.shape().slots().iter().filter_map(|slot| Some((slot.role, self.read(slot).ok()??)));
        listed.chain(self.unlisted_operands())
    }

    /// How the operand in a role is read.
    #[inline]
    pub fn operand_type(&self, role: Role) -> Option<Type> {
        self.shape().slot(role).map(|slot| slot.ty).or_else(|| self.operand(role).map(|_| Type::B32))
    }

    /// Whether the operand is half a register if it is a VGPR, as 16-bit operands are from gfx11 on.
    ///
    /// The `OpSel` modifiers say which half, in every encoding. A result keeps the other half.
    #[inline]
    pub fn is_half(&self, role: Role) -> bool {
        self.shape().slot(role).is_some_and(|slot| slot.takes(class::HALF))
    }

    /// The value of a modifier that the instruction [obeys](Inst::obeys), or otherwise 0.
    #[inline]
    pub fn modifier(&self, modifier: Modifier) -> i32 {
        match self.shape().field(modifier) {
            Some(field) if modifier == Modifier::Offset => self.offset(field),
            Some(field) => field.get(&self.words) as i32,
            None => match self.half_selector(modifier) {
                Some(slot) => (slot.field.get(&self.words) >= VGPR + HIGH_HALF).into(),
                None => self.shape().unprinted_field(modifier).map_or(0, |field| field.get(&self.words) as i32),
            },
        }
    }

    /// Whether this form of the operation has the modifier, whatever its value.
    #[inline]
    pub fn has_modifier(&self, modifier: Modifier) -> bool {
        self.shape().field(modifier).is_some() || self.half_selector(modifier).is_some()
    }

    /// Whether hardware obeys the modifier in this form of the operation. It obeys a few that LLVM has no syntax for,
    /// such as `op_sel` in `v_dot4_u32_u8`. The text, the builder and [`Inst::has_modifier`] leave those out.
    pub fn obeys(&self, modifier: Modifier) -> bool {
        self.has_modifier(modifier) || self.shape().unprinted_field(modifier).is_some()
    }

    /// The modifiers that the instruction has, with their values.
    pub fn modifiers(&self) -> impl Iterator<Item = (Modifier, i32)> + '_ {
        let halves = HALVES.iter().map(|half| half.1).filter(|&modifier| self.half_selector(modifier).is_some());
        let all = self.shape().modifiers().iter().map(|field| field.0).chain(halves);
        all.map(|modifier| (modifier, self.modifier(modifier)))
    }

    #[inline]
    pub(crate) fn form(&self) -> &'static Form {
        &FORMS[usize::from(self.form)]
    }

    #[inline]
    pub(crate) fn shape(&self) -> &'static Shape {
        self.form().shape()
    }

    #[inline]
    pub(crate) fn effects(&self) -> &'static Effects {
        self.form().effects()
    }

    /// Whether the instruction has this printed modifier with a value other than zero.
    #[inline]
    pub(crate) fn flag(&self, modifier: Modifier) -> bool {
        self.shape().field(modifier).is_some_and(|field| field.get(&self.words) != 0)
    }

    /// The short encodings have no `op_sel`: the top bit of a VGPR's number selects the half.
    #[inline]
    pub(crate) fn number_selects_half(&self, slot: &Slot) -> bool {
        slot.takes(class::HALF) && matches!(self.encoding(), Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc)
    }

    /// The slot whose register number holds the modifier.
    #[inline]
    pub(crate) fn half_selector(&self, modifier: Modifier) -> Option<&'static Slot> {
        let role = HALVES.iter().find(|half| half.1 == modifier)?.0;
        self.shape().slot(role).filter(|slot| self.number_selects_half(slot))
    }

    /// Whether the slot names the high half of a VGPR.
    pub(crate) fn is_high_half(&self, slot: &Slot) -> bool {
        slot.takes(class::HALF) && HALVES.iter().any(|half| half.0 == slot.role && self.modifier(half.1) != 0)
    }

    /// The operand in a slot; `None` where it is switched off.
    pub(crate) fn read(&self, slot: &Slot) -> Result<Option<Operand>, Invalid> {
        let code = slot.field.get(&self.words);
        if slot.ty == Type::Imm {
            return Ok(Some(Operand::Imm(code)));
        }
        let Some(count) = self.registers(slot, code) else { return Ok(None) };
        let (operand, needs) = match code {
            VGPR.. => {
                let number = if self.number_selects_half(slot) { code as u8 % HIGH_HALF as u8 } else { code as u8 };
                (self.vector_run(slot, number, count).ok_or(Invalid)?.into(), class::VGPR | class::AGPR)
            }
            LITERAL => {
                let at = usize::from(self.shape().words);
                let wide = usize::from(self.length) == at + 2 && slot.role == Role::Constant;
                (if wide { self.literal64() } else { Operand::Literal(self.words[at % 8]) }, class::LITERAL)
            }
            LITERAL64 if self.isa.revision == Revision::Gfx125x => (self.literal64(), class::LITERAL),
            _ => self.isa.scalar_operand(code, count).ok_or(Invalid)?,
        };
        if slot.takes(needs) { Ok(Some(operand)) } else { Err(Invalid) }
    }

    /// A fast path for the commonest operands, which are whole VGPRs, AGPRs and SGPRs. It costs a third of
    /// [`Inst::read`]. It gives `None` for any other operand, valid or not.
    #[inline(always)]
    pub(crate) fn plain_registers(&self, slot: &Slot) -> Option<Regs> {
        if slot.ty == Type::Imm || slot.takes(class::HALF) {
            return None;
        }
        let code = slot.field.get(&self.words);
        let count = self.registers(slot, code)?;
        match code {
            VGPR.. => self.vector_run(slot, code as u8, count).filter(|_| slot.takes(class::VGPR | class::AGPR)),
            _ => self.isa.scalar_run(code, count).filter(|_| slot.takes(class::SGPR)),
        }
    }

    #[inline(always)]
    fn vector_run(&self, slot: &Slot, number: u8, count: u8) -> Option<Regs> {
        let misaligned = || number % 2 == 1 && self.isa.aligns_vgprs() && !slot.takes(class::ODD);
        if count > 1 && (misaligned() || u32::from(number) + u32::from(count) > 256) {
            return None;
        }
        let accumulator = slot.acc.get(&self.words) || !slot.takes(class::VGPR);
        Some(Regs::new(if accumulator { Reg::Agpr(number) } else { Reg::Vgpr(number) }, count))
    }

    fn literal64(&self) -> Operand {
        let at = usize::from(self.shape().words);
        Operand::Literal64(u64::from(self.words[at]) | u64::from(self.words[at + 1]) << 32)
    }
}

pub(crate) const HIGH_HALF: u32 = 128;

const HALVES: [(Role, Modifier); 4] = [
    (Role::Src0, Modifier::OpSel0),
    (Role::Src1, Modifier::OpSel1),
    (Role::Src2, Modifier::OpSel2),
    (Role::Dst, Modifier::OpSelDst),
];

impl fmt::Debug for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}
