//! Registers and constants, with the modifiers that are written around them.

use super::Sink;
use crate::tables::{Slot, class};
use crate::{InlineFloat, Inst, Operand, Role, Special, Type};

const FLOATS: [&str; 9] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];

impl Inst {
    #[inline]
    pub(super) fn write_operand(&self, out: &mut Sink, slot: &Slot, operand: Operand) {
        let [neg, abs, sext] = [slot.neg, slot.abs, slot.sext].map(|bit| bit.get(&self.words));
        if !(neg | abs | sext) {
            return self.write_value(out, slot, operand);
        }
        // A minus before a constant would read as part of it.
        let (before, after) = match operand {
            _ if sext => ("sext(", ")"),
            _ if abs => (if neg { "-|" } else { "|" }, "|"),
            Operand::Int(_) | Operand::Float(_) => ("neg(", ")"),
            Operand::Literal(_) | Operand::Literal64(_) if !self.is_marked_literal(slot, operand) => ("neg(", ")"),
            _ => ("-", ""),
        };
        self.write_value(out.text(before), slot, operand);
        out.text(after);
    }

    #[inline]
    fn write_value(&self, out: &mut Sink, slot: &Slot, operand: Operand) {
        match operand {
            Operand::Regs(regs) if slot.takes(class::HALF) && regs.first.is_vector() && self.prints_halves() => {
                out.regs(regs).text(if self.is_high_half(slot) { ".h" } else { ".l" })
            }
            Operand::Regs(regs) => out.regs(regs),
            Operand::Null => out.text("null"),
            Operand::Int(value) => out.decimal(value),
            Operand::Float(value) if slot.ty == Type::B16 => out.hex(value.bits(Type::F16)),
            Operand::Float(value) => float(out, value, slot.ty),
            Operand::Special(special) => out.text(special_name(special)),
            Operand::Imm(value) => {
                self.write_immediate(out, slot.immediate, value);
                out
            }
            Operand::Literal(value) if self.is_marked_literal(slot, operand) => out.text("lit(").hex(value).byte(b')'),
            Operand::Literal64(value) if self.is_marked_literal(slot, operand) => {
                out.text("lit64(").hex(value).byte(b')')
            }
            Operand::Literal(value) if slot.role == Role::Constant && slot.ty != Type::B32 => out.hex(value),
            Operand::Literal(_) | Operand::Literal64(_) => {
                constant(out, operand.bits(slot.ty).unwrap_or_default(), slot.ty)
            }
        };
    }

    /// A literal that a shorter encoding could have held is marked, so that the text assembles to the same bytes.
    fn is_marked_literal(&self, slot: &Slot, operand: Operand) -> bool {
        match operand {
            _ if self.isa.follows_llvm_19() => false,
            Operand::Literal64(value) => value >> 32 == 0,
            _ if slot.role == Role::Constant => false,
            Operand::Literal(value) => match slot.ty {
                Type::F16 | Type::Bf16 => is_inline(i64::from(value as i16), u64::from(value as u16), slot.ty),
                Type::F64 => false,
                Type::B64 | Type::I64 => value <= 64,
                Type::B16 => is_inline(i64::from(value as i32), value.into(), Type::B32),
                ty => is_inline(i64::from(value as i32), value.into(), ty),
            },
            _ => false,
        }
    }
}

fn inline_float(bits: u64, ty: Type) -> Option<InlineFloat> {
    // Most literals are offsets and masks, below the bits of any of these floats.
    if bits < 0x3000 {
        return None;
    }
    InlineFloat::ALL.into_iter().find(|&float| Operand::Float(float).bits(ty) == Some(bits))
}

fn is_inline(signed: i64, bits: u64, ty: Type) -> bool {
    (-16..=64).contains(&signed) || inline_float(bits, ty).is_some()
}

fn float<'s, 'a>(out: &'s mut Sink<'a>, value: InlineFloat, ty: Type) -> &'s mut Sink<'a> {
    let precise = value == InlineFloat::InverseTau && matches!(ty, Type::B64 | Type::I64 | Type::F64);
    out.text(FLOATS[value as usize]).text(if precise { "309189532" } else { "" })
}

/// A literal: as the inline constant of the same value if there is one, else in hex.
fn constant<'s, 'a>(out: &'s mut Sink<'a>, bits: u64, ty: Type) -> &'s mut Sink<'a> {
    if let Some(value) = inline_float(u64::from(bits as u32), Type::B32).filter(|_| ty == Type::B16) {
        return float(out, value, ty);
    }
    let (signed, bits) = match ty {
        Type::B64 | Type::F64 => (bits as i64, bits),
        Type::I64 if bits as i64 == i64::from(bits as i32) => (i64::from(bits as u32), u64::from(bits as u32)),
        Type::I64 => (bits as i64, bits),
        Type::F16 => (i64::from(bits as i16), u64::from(bits as u16)),
        Type::Bf16 if is_inline(i64::from(bits as i16), u64::from(bits as u16), ty) => {
            (i64::from(bits as i16), u64::from(bits as u16))
        }
        Type::B16 => (i64::from(bits as i32), u64::from(bits as u16)),
        _ => (i64::from(bits as i32), u64::from(bits as u32)),
    };
    match inline_float(bits, ty) {
        _ if (-16..=64).contains(&signed) => out.decimal(signed),
        Some(value) if ty != Type::B16 => float(out, value, ty),
        _ if ty == Type::F64 && bits as u32 == 0 => out.hex(bits >> 32),
        _ => out.hex(bits),
    }
}

fn special_name(special: Special) -> &'static str {
    match special {
        Special::SharedBase => "src_shared_base",
        Special::SharedLimit => "src_shared_limit",
        Special::PrivateBase => "src_private_base",
        Special::PrivateLimit => "src_private_limit",
        Special::FlatScratchBaseLo => "src_flat_scratch_base_lo",
        Special::FlatScratchBaseHi => "src_flat_scratch_base_hi",
        Special::PopsExitingWaveId => "src_pops_exiting_wave_id",
        Special::Vccz => "src_vccz",
        Special::Execz => "src_execz",
        Special::Scc => "src_scc",
        Special::LdsDirect => "src_lds_direct",
    }
}
