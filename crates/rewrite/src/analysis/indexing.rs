//! Where gfx9's VGPR indexing is on, so that vector instructions touch other registers than they name.

use wavetap_isa::{Inst, Op, Operand, Reg, Role};

use super::Function;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Indexing {
    Off,
    /// Switched on by `s_set_gpr_idx_on` with these mode bits.
    On(u32),
    Unknown,
}

impl Indexing {
    pub fn after(self, inst: &Inst) -> Self {
        match inst.op() {
            Op::SSetGprIdxOff => Self::Off,
            Op::SSetGprIdxOn => match inst.operand(Role::Imm).or(inst.operand(Role::Src1)) {
                Some(Operand::Imm(mode)) => Self::On(mode),
                _ => Self::Unknown,
            },
            Op::SSetGprIdxIdx => self,
            _ if self != Self::Off && inst.writes().contains(Reg::M0) => Self::Unknown,
            _ => self,
        }
    }
}

/// The state before each instruction; empty if the function never switches indexing on.
pub(crate) fn indexing(function: &Function) -> Vec<Indexing> {
    let instructions = function.instructions();
    if !instructions.iter().any(|instruction| instruction.inst.op() == Op::SSetGprIdxOn) {
        return Vec::new();
    }
    let mut states = vec![Indexing::Unknown; instructions.len()];
    function.flow_forward(
        Indexing::Off,
        |block, state| {
            for index in block.instructions.clone() {
                states[index] = *state;
                *state = state.after(&instructions[index].inst);
            }
        },
        |known, other| known != other && std::mem::replace(known, Indexing::Unknown) != Indexing::Unknown,
    );
    states
}
