//! Operand codes: the nine-bit numbers by which instructions name registers and constants.

use crate::isa::Revision;
use crate::tables::class;
use crate::{InlineFloat, Isa, Operand, Reg, Regs, Special};

pub(crate) const LITERAL64: u32 = 254;
pub(crate) const LITERAL: u32 = 255;
pub(crate) const VGPR: u32 = 256;

const ZERO: u32 = 128;
const FIRST_FLOAT: u32 = 240;

const SPECIALS: [(u32, Special); 11] = [
    (230, Special::FlatScratchBaseLo),
    (231, Special::FlatScratchBaseHi),
    (235, Special::SharedBase),
    (236, Special::SharedLimit),
    (237, Special::PrivateBase),
    (238, Special::PrivateLimit),
    (239, Special::PopsExitingWaveId),
    (251, Special::Vccz),
    (252, Special::Execz),
    (253, Special::Scc),
    (254, Special::LdsDirect),
];

impl Isa {
    #[inline]
    fn sgprs(self) -> u32 {
        if self.revision >= Revision::Gfx101x { 106 } else { 102 }
    }

    #[inline]
    fn first_ttmp(self) -> u32 {
        if self.revision == Revision::Gfx8 { 112 } else { 108 }
    }

    #[inline]
    pub(crate) fn null_code(self) -> u32 {
        if self.revision >= Revision::Gfx11 { 124 } else { 125 }
    }

    /// The SGPRs that a code names, if it names any.
    #[inline(always)]
    pub(crate) fn scalar_run(self, code: u32, count: u8) -> Option<Regs> {
        let first = aligned(code, count);
        let fits = code < self.sgprs() && first + u32::from(count) <= 106 && count <= 16;
        fits.then_some(Regs::new(Reg::Sgpr(first as u8), count))
    }

    /// What a code below 255 means to an operand of `count` registers, and the class that it needs.
    #[inline]
    pub(crate) fn scalar_operand(self, code: u32, count: u8) -> Option<(Operand, u16)> {
        let run = |first: Reg| Operand::Regs(Regs::new(first, count));
        Some(match code {
            _ if code < self.sgprs() => (self.scalar_run(code, count)?.into(), class::SGPR),
            ZERO..=192 => (Operand::Int((code - ZERO) as i8), class::INLINE),
            193..=208 => (Operand::Int(-((code - 192) as i8)), class::INLINE),
            FIRST_FLOAT..=248 => (Operand::Float(InlineFloat::ALL[(code - FIRST_FLOAT) as usize]), class::INLINE),
            ..=123 if code >= self.first_ttmp() => {
                let first = aligned(code - self.first_ttmp(), count);
                (first + u32::from(count) <= 16).then(|| (run(Reg::Ttmp(first as u8)), class::SGPR))?
            }
            _ if code == self.null_code() => (Operand::Null, class::NULL),
            _ if count > 2 => return None,
            124 | 125 => (count == 1).then(|| (run(Reg::M0), class::M0))?,
            ..=127 => {
                let (first, class) = match code & !1 {
                    102 => (Reg::FlatScratchLo, class::SGPR),
                    104 => (Reg::XnackMaskLo, class::SGPR),
                    106 => (Reg::VccLo, class::SGPR),
                    108 => (Reg::TbaLo, class::SGPR),
                    110 => (Reg::TmaLo, class::SGPR),
                    _ => (Reg::ExecLo, class::EXEC),
                };
                (count == 1 || code & 1 == 0)
                    .then_some((run(Reg::from_index(first.index() + (code & 1) as usize)?), class))?
            }
            _ => match SPECIALS.iter().find(|special| special.0 == code)?.1 {
                Special::LdsDirect => {
                    (count == 1).then_some((Operand::Special(Special::LdsDirect), class::LDS_DIRECT))?
                }
                Special::FlatScratchBaseHi if count > 1 => return None,
                // LLVM 22 takes these on every chip that it knows, and LLVM 19 on none.
                Special::FlatScratchBaseLo | Special::FlatScratchBaseHi if self.follows_llvm_19() => return None,
                special => (Operand::Special(special), class::SPECIAL),
            },
        })
    }

    /// The code of an operand. The caller finds out by decoding whether the chip has it.
    pub(crate) fn code(self, operand: Operand) -> u32 {
        match operand {
            Operand::Regs(Regs { first, .. }) => match first {
                Reg::Sgpr(n) => n.into(),
                Reg::Vgpr(n) | Reg::Agpr(n) => VGPR + u32::from(n),
                Reg::Ttmp(n) => self.first_ttmp() + u32::from(n),
                named => (102..128)
                    .find(|&code| self.scalar_operand(code, 1).is_some_and(|found| found.0 == named.into()))
                    .unwrap_or(0),
            },
            Operand::Null => self.null_code(),
            Operand::Int(value @ 0..) => ZERO + value as u32,
            Operand::Int(value) => 192 + u32::from(value.unsigned_abs()),
            Operand::Float(value) => FIRST_FLOAT + value as u32,
            Operand::Literal(_) => LITERAL,
            Operand::Literal64(_) => LITERAL64,
            Operand::Special(wanted) => {
                SPECIALS.iter().find(|special| special.1 == wanted).map_or(0, |special| special.0)
            }
            Operand::Imm(value) => value,
        }
    }
}

/// Runs of scalar registers are aligned, and the low bits of their code are ignored.
#[inline]
fn aligned(number: u32, count: u8) -> u32 {
    number & !(scalar_alignment(count) - 1)
}

#[inline]
pub(crate) fn scalar_alignment(count: u8) -> u32 {
    match count {
        0 | 1 => 1,
        2 => 2,
        _ => 4,
    }
}
