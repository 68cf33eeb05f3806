//! The text of an instruction, as llvm-objdump prints it.

mod immediates;
mod modifiers;
mod names;
mod operands;
mod sink;

use std::fmt;

use crate::isa::Era;
use crate::{Encoding, Inst, Modifier, Role, Type};
use sink::Sink;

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
        out.text(self.mnemonic());
        match self.encoding() {
            Encoding::Export => self.write_export_operands(out),
            Encoding::Smem => self.write_scalar_memory_operands(out),
            _ => self.write_operands(out),
        }
        self.write_modifiers(out);
    }

    fn write_operands(&self, out: &mut Sink) {
        let (mut separator, halves) = (" ", self.names_halves());
        for slot in self.shape().slots() {
            let operand = self.read(slot).ok().flatten();
            let hidden = match (operand, slot.role) {
                (None, role) => !matches!(role, Role::Addr | Role::Base),
                (Some(operand), _) if slot.ty == Type::Imm => immediates::is_hidden(slot.immediate, operand),
                // The first kind of dual instruction always selects by VCC, and does not say so.
                (_, Role::Src2) => self.encoding() == Encoding::Vopd && self.shape().words == 2,
                _ => false,
            };
            if hidden {
                continue;
            }
            out.text(std::mem::replace(&mut separator, ", "));
            match operand {
                None => _ = out.text("off"),
                Some(operand) if slot.role == Role::Addr && self.lists_addresses() => {
                    self.write_operand(out.byte(b'['), slot, operand, false);
                    (1..).map_while(|part| self.more_address(part)).for_each(|regs| _ = out.text(", ").regs(regs));
                    out.byte(b']');
                }
                Some(operand) => self.write_operand(out, slot, operand, halves),
            }
        }
    }

    fn lists_addresses(&self) -> bool {
        self.encoding() == Encoding::Image && self.more_address(1).is_some()
    }

    /// Whether VGPRs that hold 16 bits print with `.l` and `.h`.
    ///
    /// For gfx12, LLVM prints the whole register unless told otherwise, and hides or garbles a high half where the
    /// operation has no `op_sel:[...]` of old. There the halves are named all the same.
    #[inline]
    fn names_halves(&self) -> bool {
        self.isa.era < Era::Gfx12 || self.hides_high_half()
    }

    fn hides_high_half(&self) -> bool {
        let promoted = self.shape().has_short_form || self.encoding() == Encoding::Interp;
        promoted && self.shape().slots().iter().any(|slot| self.is_high_half(slot))
    }

    /// The offset stands as an operand if there is no register for it.
    fn write_scalar_memory_operands(&self, out: &mut Sink) {
        self.write_operands(out);
        let offset = self.modifier(Modifier::Offset);
        let late_operand = self.shape().slots().last().is_some_and(|slot| slot.ty == Type::Imm);
        match self.operand(Role::SOffset) {
            _ if !self.has_modifier(Modifier::Offset) || late_operand => {}
            Some(_) if offset == 0 && self.isa.era >= Era::Gfx101x => {}
            Some(_) => _ = out.text(" offset:").signed_hex(offset),
            None if offset == 0 && matches!(self.isa.era, Era::Gfx101x | Era::Gfx103x | Era::Gfx11) => {
                _ = out.text(", null")
            }
            None => _ = out.text(", ").signed_hex(offset),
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
