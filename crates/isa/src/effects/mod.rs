//! What an instruction does besides computing: registers, control flow, memory and wait counters.

mod memory;
mod registers;
mod waits;

pub use memory::{Access, Direction, Space};
pub use waits::{Counter, Counters, Waits};

use crate::{Inst, Operand, Role};

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// To [`Inst::branch_target`].
    Jump,
    /// To [`Inst::branch_target`] or to the next instruction.
    Branch,
    /// To [`Inst::branch_target`], with the return address in [`Role::Dst`].
    Call,
    /// To an address in registers: `s_setpc_b64` (a return, a tail call or a long jump) and its kin.
    IndirectJump,
    /// To an address in registers, with the return address in [`Role::Dst`].
    IndirectCall,
    /// To the trap handler, which may come back to the next instruction.
    Trap,
    /// Nowhere: the wave ends.
    End,
}

/// The kind of work that an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Scalar arithmetic.
    ScalarAlu,
    /// Vector arithmetic, apart from matrices.
    VectorAlu,
    /// MFMA, WMMA and their sparse forms.
    Matrix,
    /// Scalar loads, stores and cache control.
    ScalarMemory,
    /// Flat, global, scratch, buffer and image operations.
    VectorMemory,
    /// LDS and GDS operations.
    Lds,
    /// Exports of graphics shaders.
    Export,
    /// Jumps, branches, calls and returns.
    Branch,
    /// Waits, barriers, messages, hints and the end of the program.
    Control,
}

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

    /// The kind of work that the instruction does.
    #[inline]
    pub fn class(&self) -> Class {
        self.effects().class
    }
}
