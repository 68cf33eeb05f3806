//! Looks up what an instruction does: its registers, control flow, memory access, arithmetic and wait counters.
//!
//! Most answers are read from the generated tables. The code here adds what depends on operands and modifiers.

mod address;
mod memory;
mod operation;
mod registers;
mod waits;

pub use waits::{Counters, Waits};

use crate::{Class, Extension, Flow, HardwareField, Inst, Op, Operand, Property, Role};

impl Inst {
    /// Where execution goes next.
    #[inline]
    pub fn flow(&self) -> Flow {
        self.effects().flow
    }

    /// Where a direct jump, branch or call at `address` leads.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        if !matches!(self.flow(), Flow::Jump | Flow::Branch | Flow::Call) {
            return None;
        }
        let distance = match self.operand(Role::Imm).or_else(|| self.operand(Role::Src0))? {
            Operand::Imm(words) => (i64::from(words as i16) * 4) as u64,
            bytes => bytes.bits(crate::Type::I64)?,
        };
        Some(address.wrapping_add(self.size() as u64).wrapping_add(distance))
    }

    /// The bits of a hardware register that `s_getreg` reads or `s_setreg` writes. `None` for other instructions.
    pub fn hardware_field(&self) -> Option<HardwareField> {
        if !matches!(self.op(), Op::SGetregB32 | Op::SSetregB32 | Op::SSetregImm32B32) {
            return None;
        }
        let Operand::Imm(bits) = self.operand(Role::Imm)? else { return None };
        Some(HardwareField::from_immediate(bits))
    }

    /// The kind of work that the instruction does.
    #[inline]
    pub fn class(&self) -> Class {
        self.effects().class
    }

    /// Whether a lane may read or write the registers of other lanes, even of those that EXEC disables.
    pub fn crosses_lanes(&self) -> bool {
        self.op().is(Property::CrossLane) || matches!(self.extension(), Some(Extension::Dpp16 | Extension::Dpp8))
    }
}
