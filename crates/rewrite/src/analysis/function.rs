//! A function as a graph of basic blocks.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use wavetap_isa::{Inst, Isa, RegSet};

use super::{Digest, Effect, FunctionId};

/// An instruction at its address.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// Its address in the file.
    pub address: u64,
    /// What it is.
    pub inst: Inst,
}

impl Instruction {
    /// The address that follows it.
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
    /// To an address that holds no instruction of the function. Compilers leave such edges where code is unreachable.
    Outside(u64),
}

/// Instructions that are entered only at the first and left only at the last. Calls do not end a block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Block {
    /// Its indices in [`Function::instructions`]; never empty.
    pub instructions: Range<usize>,
    /// Where execution continues if the last instruction does not jump.
    pub next: Option<Edge>,
    /// Where the last instruction jumps to, also through registers if their value is known.
    pub taken: Option<Edge>,
}

impl Block {
    /// The indices of the blocks that can follow.
    pub fn successors(&self) -> impl Iterator<Item = usize> + use<> {
        [self.next, self.taken].into_iter().filter_map(|edge| match edge? {
            Edge::Block(index) => Some(index),
            Edge::Outside(_) => None,
        })
    }
}

/// A call, or a jump that leaves its function and is not the convention's return.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallSite {
    /// Its index in [`Function::instructions`].
    pub instruction: usize,
    /// The address that it calls, if that is always the same and can be told from the code.
    pub target: Option<u64>,
    /// The function at that address.
    pub callee: Option<FunctionId>,
    /// Whether it is a jump, so that the callee returns to this function's caller.
    pub is_tail: bool,
}

/// The code that can be reached from one entry.
pub struct Function {
    pub(super) id: FunctionId,
    pub(super) name: String,
    pub(super) section: usize,
    pub(super) address: u64,
    pub(super) is_kernel: bool,
    pub(super) isa: Isa,
    pub(super) entry: Edge,
    pub(super) instructions: Vec<Instruction>,
    /// For each instruction, its index in `catalogue`, which other functions share.
    pub(super) numbers: Vec<u32>,
    pub(super) catalogue: Arc<Vec<Effect>>,
    pub(crate) digest: Digest,
    pub(super) blocks: Vec<Block>,
    pub(super) calls: Vec<CallSite>,
    /// Instruction indices, ascending, with the address that each computes or jumps to.
    pub(super) references: Vec<(usize, u64)>,
    pub(super) defect: Option<String>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, address, instructions, blocks, calls, defect, .. } = self;
        (f.debug_struct("Function").field("name", name).field("address", address).field("instructions", instructions))
            .field("blocks", blocks)
            .field("calls", calls)
            .field("defect", defect)
            .finish_non_exhaustive()
    }
}

impl Function {
    /// Its name within its [`Program`](super::Program).
    pub fn id(&self) -> FunctionId {
        self.id
    }

    /// Its mangled name. A subroutine without a symbol is called `sub_ADDRESS`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The index of its section.
    pub fn section(&self) -> usize {
        self.section
    }

    /// The address of its symbol.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Whether a dispatch starts here.
    pub fn is_kernel(&self) -> bool {
        self.is_kernel
    }

    /// The instruction set and wave size that it was decoded for.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The index of the block that runs first, if there is any code. For a kernel with preloaded arguments this is
    /// the entry 256 bytes in; the code for old firmware before it is left out.
    pub fn entry(&self) -> Option<usize> {
        match self.entry {
            Edge::Block(index) => Some(index),
            Edge::Outside(_) => None,
        }
    }

    /// Its instructions, by address.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// What [`Inst::reads`] gives for the instruction with this index. It is known already, and so costs nothing.
    #[inline]
    pub fn reads(&self, instruction: usize) -> &RegSet {
        &self.effect(instruction).reads
    }

    /// Like [`Function::reads`], for [`Inst::writes`].
    #[inline]
    pub fn writes(&self, instruction: usize) -> &RegSet {
        &self.effect(instruction).writes
    }

    #[inline]
    pub(crate) fn effect(&self, instruction: usize) -> &Effect {
        &self.catalogue[self.numbers[instruction] as usize]
    }

    /// Those of all instructions, by address.
    pub(crate) fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.numbers.iter().map(|&number| &self.catalogue[number as usize])
    }

    /// The index of the instruction that starts at `address`.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// Its basic blocks, by address.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The index of the block that holds the instruction with this index.
    pub fn block_of(&self, instruction: usize) -> usize {
        self.blocks.partition_point(|block| block.instructions.end <= instruction)
    }

    /// Its calls, by address.
    pub fn calls(&self) -> &[CallSite] {
        &self.calls
    }

    /// The call that the instruction with this index makes.
    pub fn call_at(&self, instruction: usize) -> Option<&CallSite> {
        self.calls.binary_search_by_key(&instruction, |call| call.instruction).ok().map(|index| &self.calls[index])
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

    /// Runs a forward analysis to its fixed point, and returns the state at the start of each block.
    ///
    /// `merge` folds its second argument into its first, and tells whether that changed.
    pub(crate) fn flow_forward<S: Clone>(
        &self,
        initial: S,
        mut through: impl FnMut(&Block, &mut S),
        mut merge: impl FnMut(&mut S, &S) -> bool,
    ) -> Vec<Option<S>> {
        let mut states = vec![None; self.blocks.len()];
        let Some(entry) = self.entry() else { return states };
        states[entry] = Some(initial);
        let mut pending = std::collections::BTreeSet::from([entry]);
        while let Some(index) = pending.pop_first() {
            let Some(mut state) = states[index].clone() else { continue };
            through(&self.blocks[index], &mut state);
            for successor in self.blocks[index].successors() {
                let changed = match &mut states[successor] {
                    Some(known) => merge(known, &state),
                    unknown => unknown.replace(state.clone()).is_none(),
                };
                if changed {
                    pending.insert(successor);
                }
            }
        }
        states
    }
}
