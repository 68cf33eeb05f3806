//! The modes of gfx9 in which vector instructions do not do what they say.

use wavetap_isa::{Inst, Op, Operand, Reg, Role};

use super::Function;

/// Functions are taken to be entered with both off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Modes {
    pub indexing: Indexing,
    /// Whether VSKIP may be set, so that vector instructions do nothing.
    pub may_skip: bool,
}

/// Whether M0 is added to the numbers of VGPRs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Indexing {
    #[default]
    Off,
    /// Switched on by `s_set_gpr_idx_on` with these mode bits.
    On(u32),
    Unknown,
}

impl Modes {
    pub fn after(self, inst: &Inst) -> Self {
        let indexing = match (inst.op(), inst.operand(Role::Imm)) {
            (Op::SSetvskip, _) => return Self { may_skip: inst.operand(Role::Src0) != Some(Operand::Int(0)), ..self },
            (Op::SSetGprIdxOff, _) => Indexing::Off,
            (Op::SSetGprIdxOn, Some(Operand::Imm(mode))) => Indexing::On(mode),
            (Op::SSetGprIdxIdx, _) => self.indexing,
            _ if self.indexing != Indexing::Off && inst.writes().contains(Reg::M0) => Indexing::Unknown,
            _ => self.indexing,
        };
        Self { indexing, ..self }
    }

    /// The modes before each instruction; empty if the function never switches one on.
    pub fn of(function: &Function) -> Vec<Self> {
        let instructions = function.instructions();
        if !function.digest.sets_modes {
            return Vec::new();
        }
        let mut states = vec![Self::default(); instructions.len()];
        function.flow_forward(
            Self::default(),
            |block, state| {
                for index in block.instructions.clone() {
                    states[index] = *state;
                    *state = state.after(&instructions[index].inst);
                }
            },
            |known, other| {
                let indexing = if known.indexing == other.indexing { known.indexing } else { Indexing::Unknown };
                let joined = Self { indexing, may_skip: known.may_skip || other.may_skip };
                std::mem::replace(known, joined) != joined
            },
        );
        states
    }
}
