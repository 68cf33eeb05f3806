//! Tracks two modes of gfx9 that change what vector instructions do: VGPR indexing and VSKIP.

use wavetap_isa::{Inst, Op, Operand, Reg, Role};

use crate::dataflow;
use crate::graph::ControlFlowGraph;

/// The modes at one point. The default has both off, which is assumed at the entry of every graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    /// The state of VGPR indexing.
    pub indexing: Indexing,
    /// Whether VSKIP may be set, so that vector instructions do nothing.
    pub may_skip: bool,
}

/// Whether M0 is added to the numbers of VGPRs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Indexing {
    /// It is not.
    #[default]
    Off,
    /// Switched on by `s_set_gpr_idx_on` with these mode bits.
    On(u32),
    /// That depends on the path, or the mode bits in M0 have been overwritten.
    Unknown,
}

impl Modes {
    /// The modes after `inst`.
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

    /// The modes before each instruction; empty if the code never switches one on.
    pub fn of(graph: &ControlFlowGraph) -> Vec<Self> {
        let instructions = graph.instructions();
        if !graph.summary().sets_modes {
            return Vec::new();
        }
        let mut states = vec![Self::default(); instructions.len()];
        dataflow::forward(
            graph,
            Self::default(),
            |block, state| {
                for index in graph.blocks()[block].instructions.clone() {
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
