//! The text of an instruction, as llvm-objdump prints it.

mod immediates;
mod modifiers;
mod names;
mod operands;
mod sink;

use std::fmt;

use crate::isa::Revision;
use crate::tables::{Slot, class};
use crate::{CacheAction, Encoding, Inst, Modifier, Op, Operand, Role, Type};
use sink::{ShortText, Sink};

impl Inst {
    /// Appends the text to `out`. It is ASCII and the same as [`fmt::Display`] gives, only faster.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        let out = &mut Sink(out);
        match self.dual() {
            Some([x, y]) => {
                x.write_half(out);
                y.write_half(out.text(" :: "));
            }
            None => self.write_half(out),
        }
    }

    fn write_half(&self, out: &mut Sink) {
        out.text(self.form().mnemonic);
        match self.encoding() {
            Encoding::Export => self.write_export_operands(out),
            Encoding::Smem => self.write_scalar_memory_operands(out),
            _ => self.write_operands(out),
        }
        if self.op() == Op::TensorStop && self.modifiers().any(|(_, value)| value != 0) {
            out.byte(b' ');
        }
        self.write_modifiers(out);
    }

    fn write_operands(&self, out: &mut Sink) {
        let is_image = self.encoding() == Encoding::Image;
        if is_image && self.flag(Modifier::Nsa) && self.shape().slot(Role::Sampler).is_some() {
            out.byte(b' ');
        }
        let mut separator = ShortText::of(" ");
        for slot in self.shape().slots() {
            match self.plain_registers(slot) {
                Some(regs) if !is_image && !slot.is_modified(&self.words) => _ = out.short(separator).regs(regs),
                _ if self.write_slot(out, slot, separator) => {}
                _ => continue,
            }
            separator = ShortText::of(", ");
        }
    }

    /// Prints one operand after `separator`. Gives `false`, and prints nothing, if the text leaves the operand out.
    #[inline(never)]
    fn write_slot(&self, out: &mut Sink, slot: &Slot, separator: ShortText) -> bool {
        let operand = self.read(slot).ok().flatten();
        let hidden = match (operand, slot.role) {
            (None, Role::Base) if self.encoding() == Encoding::Flat => true,
            (None, role) => !matches!(role, Role::Addr | Role::Base),
            (Some(operand), _) if slot.ty == Type::Imm => immediates::is_hidden(slot.immediate, operand),
            // The first kind of dual instruction always selects by VCC, and does not say so.
            (_, Role::Src2) => self.encoding() == Encoding::Vopd && self.shape().words == 2,
            _ => false,
        };
        if hidden {
            return false;
        }
        out.short(separator);
        match operand {
            None => _ = out.text("off"),
            Some(operand) if slot.role == Role::Addr && self.lists_addresses() => {
                self.write_operand(out.byte(b'['), slot, operand);
                (1..).map_while(|part| self.more_address(part)).for_each(|regs| _ = out.text(", ").regs(regs));
                out.byte(b']');
            }
            Some(operand) => self.write_operand(out, slot, operand),
        }
        true
    }

    fn lists_addresses(&self) -> bool {
        self.encoding() == Encoding::Image && self.more_address(1).is_some()
    }

    /// Whether VGPRs that hold 16 bits print with `.l` and `.h`.
    ///
    /// For gfx12, LLVM prints whole registers. We print the halves anyway where the text would otherwise hide that a
    /// high half is used.
    #[inline]
    fn prints_halves(&self) -> bool {
        let selects = || self.modifiers().any(|(modifier, value)| value != 0 && modifiers::OP_SEL.contains(&modifier));
        self.isa.revision < Revision::Gfx12
            || self.lacks_op_sel_syntax() && (selects() || matches!(self.op(), Op::VMovB16 | Op::VSwapB16))
    }

    /// Whether `.l` and `.h` are LLVM's only syntax for choosing halves in this operation, which has no `op_sel:[...]`.
    fn lacks_op_sel_syntax(&self) -> bool {
        use Op::*;
        let once_short = matches!(
            self.op(),
            VCndmaskB16
                | VMinU16
                | VMaxU16
                | VMinI16
                | VMaxI16
                | VMulLoU16
                | VLshlrevB16
                | VLshrrevB16
                | VAshrrevI16
                | VAndB16
                | VOrB16
                | VXorB16
        );
        let has_halves = self.shape().slots().iter().any(|slot| slot.takes(class::HALF));
        has_halves && (self.shape().has_short_form || once_short || self.encoding() == Encoding::Interp)
    }

    /// LLVM prints the constant offset as an operand if there is no offset register, and otherwise as a modifier.
    fn write_scalar_memory_operands(&self, out: &mut Sink) {
        let (offset, revision) = (self.modifier(Modifier::Offset), self.isa.revision);
        if self.cache_operation().is_some_and(|it| it.action == CacheAction::Prefetch) {
            return self.write_prefetch_operands(out, offset);
        }
        self.write_operands(out);
        let hides_zero = offset == 0 && (Revision::Gfx101x..=Revision::Gfx11).contains(&revision);
        match self.operand(Role::SOffset) {
            _ if !self.has_modifier(Modifier::Offset) => {}
            Some(_) if hides_zero => {}
            Some(_) => _ = out.text(" offset:").signed_hex(offset),
            None if hides_zero => _ = out.text(", null"),
            None => _ = out.text(", ").signed_hex(offset),
        }
    }

    fn write_prefetch_operands(&self, out: &mut Sink, offset: i32) {
        out.byte(b' ');
        for slot in self.shape().slots() {
            if slot.role == Role::SOffset {
                out.signed_hex(offset).text(", ");
            }
            self.write_operand(out, slot, self.read(slot).ok().flatten().unwrap_or(Operand::Null));
            out.text(if slot.ty == Type::Imm { "" } else { ", " });
        }
    }

    fn write_export_operands(&self, out: &mut Sink) {
        names::export_target(out.byte(b' '), self.isa, self.modifier(Modifier::Target) as u32);
        for (index, slot) in self.shape().slots().iter().enumerate() {
            let slot = if self.flag(Modifier::Compr) { &self.shape().slots()[index / 2] } else { slot };
            out.text(if index == 0 { " " } else { ", " });
            match self.modifier(Modifier::Enable) >> index & 1 {
                0 => out.text("off"),
                _ => out.byte(b'v').decimal(slot.field.get(&self.words) as u8),
            };
        }
    }
}

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(64);
        self.write_text(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}
