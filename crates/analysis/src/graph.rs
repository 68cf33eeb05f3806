//! The control-flow graph: instructions, basic blocks and calls.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use wavetap_isa::{Inst, Isa, RegSet};

use crate::effect::{Effect, EffectSummary};

/// An instruction at its address.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// Its address in the file, or in whatever else the code was read from.
    pub address: u64,
    /// The decoded instruction.
    pub inst: Inst,
}

impl Instruction {
    /// An instruction that is no part of a graph.
    pub fn new(address: u64, inst: Inst) -> Self {
        Self { address, inst }
    }

    /// The address that follows it.
    #[inline]
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.inst.size() as u64)
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at {:#x}", self.inst, self.address)
    }
}

/// Where control goes from the end of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// To the block with this index.
    Block(usize),
    /// To an address that holds no instruction of the graph. Compilers leave such edges where code is unreachable.
    Outside(u64),
}

impl Edge {
    /// The index of the block that it leads to, if it stays in the graph.
    #[inline]
    pub fn block(self) -> Option<usize> {
        match self {
            Self::Block(index) => Some(index),
            Self::Outside(_) => None,
        }
    }
}

/// A basic block: instructions that are entered only at the first and left only at the last. Calls do not end a block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Block {
    /// Its indices in [`ControlFlowGraph::instructions`]; never empty.
    pub instructions: Range<usize>,
    /// Where execution continues if the last instruction does not jump.
    pub next: Option<Edge>,
    /// Where the last instruction jumps to, also through registers if their value is known.
    pub taken: Option<Edge>,
}

impl Block {
    /// The indices of the blocks that can follow.
    #[inline]
    pub fn successors(&self) -> impl Iterator<Item = usize> + use<> {
        [self.next, self.taken].into_iter().filter_map(|edge| edge?.block())
    }
}

/// Identifies a function of one [`Program`](crate::Program).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub(crate) usize);

impl FunctionId {
    /// The function's index in [`Program::functions`](crate::Program::functions).
    #[inline]
    pub fn index(self) -> usize {
        self.0
    }
}

/// A call, or a jump through registers that leaves its function and is not the calling convention's return.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallSite {
    /// Its index in [`ControlFlowGraph::instructions`].
    pub instruction: usize,
    /// The address that it calls, if that is always the same and can be told from the code.
    pub target: Option<u64>,
    /// The function at that address, if the graph is part of a [`Program`](crate::Program).
    pub callee: Option<FunctionId>,
    /// Whether it is a jump, so that the callee returns to this function's caller.
    pub is_tail: bool,
    /// Without a callee, which of the program's lists has the functions that it may lead to.
    pub(crate) candidates: usize,
}

/// The code that can be reached from one entry, without the functions that it calls. A [`Walker`](crate::Walker) builds
/// it. Padding and data between instructions are no part of it.
pub struct ControlFlowGraph {
    pub(crate) isa: Isa,
    pub(crate) is_kernel: bool,
    pub(crate) entry: Edge,
    pub(crate) instructions: Vec<Instruction>,
    /// For each instruction, its index in `effects`.
    pub(crate) effect_indices: Vec<u32>,
    /// One for each distinct instruction. Other graphs can share them.
    pub(crate) effects: Arc<Vec<Effect>>,
    pub(crate) summary: EffectSummary,
    pub(crate) blocks: Vec<Block>,
    pub(crate) calls: Vec<CallSite>,
    /// Instruction indices, ascending, with the address that each computes or jumps to.
    pub(crate) references: Vec<(usize, u64)>,
    pub(crate) defect: Option<String>,
}

impl fmt::Debug for ControlFlowGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlFlowGraph")
            .field("instructions", &self.instructions)
            .field("blocks", &self.blocks)
            .field("calls", &self.calls)
            .field("defect", &self.defect)
            .finish_non_exhaustive()
    }
}

impl ControlFlowGraph {
    /// The instruction set and wave size that it was decoded for.
    #[inline]
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// Whether a dispatch starts at its entry.
    #[inline]
    pub fn is_kernel(&self) -> bool {
        self.is_kernel
    }

    /// The index of the block that runs first, if there is any code.
    #[inline]
    pub fn entry(&self) -> Option<usize> {
        self.entry.block()
    }

    /// Its instructions, by address.
    #[inline]
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The index of the instruction that starts at `address`.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// What the instruction with this index does. This and the next two methods are only look-ups.
    #[inline]
    pub fn effect(&self, instruction: usize) -> &Effect {
        &self.effects[self.effect_indices[instruction] as usize]
    }

    /// What [`Inst::reads`] gives for the instruction with this index.
    #[inline]
    pub fn reads(&self, instruction: usize) -> &RegSet {
        &self.effect(instruction).reads
    }

    /// What [`Inst::writes`] gives for the instruction with this index.
    #[inline]
    pub fn writes(&self, instruction: usize) -> &RegSet {
        &self.effect(instruction).writes
    }

    /// The effect of each instruction, by address.
    pub fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.effect_indices.iter().map(|&index| &self.effects[index as usize])
    }

    /// The union of the effects of all its instructions.
    pub fn summary(&self) -> &EffectSummary {
        &self.summary
    }

    /// Its basic blocks, by address.
    #[inline]
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The index of the block that holds the instruction with this index.
    pub fn block_of(&self, instruction: usize) -> usize {
        self.blocks.partition_point(|block| block.instructions.end <= instruction)
    }

    /// The first instruction of the block with this index.
    #[inline]
    pub fn first_of(&self, block: usize) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.start]
    }

    /// The last instruction of the block with this index.
    #[inline]
    pub fn last_of(&self, block: usize) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.end - 1]
    }

    /// Its calls, by address.
    pub fn calls(&self) -> &[CallSite] {
        &self.calls
    }

    /// The call that the instruction with this index makes.
    pub fn call_at(&self, instruction: usize) -> Option<&CallSite> {
        self.call_index(instruction).map(|index| &self.calls[index])
    }

    pub(crate) fn call_index(&self, instruction: usize) -> Option<usize> {
        self.calls.binary_search_by_key(&instruction, |call| call.instruction).ok()
    }

    /// The address that an instruction finishes computing from the program counter, or that it jumps to or calls
    /// through registers.
    pub fn reference(&self, instruction: usize) -> Option<u64> {
        self.references.binary_search_by_key(&instruction, |it| it.0).ok().map(|index| self.references[index].1)
    }

    /// Why the graph may be incomplete, as when control reaches bytes that are no instruction.
    pub fn defect(&self) -> Option<&str> {
        self.defect.as_deref()
    }
}
