//! A function of a code object: its symbol and its control-flow graph.

use std::ops::Deref;

use crate::graph::{Block, ControlFlowGraph, FunctionId, Instruction};

/// A kernel or device function. It dereferences to its [`ControlFlowGraph`].
///
/// The graph of a kernel with preloaded arguments starts 256 bytes after the symbol, as its waves do. The code before
/// that is only for firmware that cannot preload, and is left out.
#[derive(Debug)]
pub struct Function {
    pub(super) id: FunctionId,
    pub(super) name: String,
    pub(super) section: usize,
    pub(super) address: u64,
    pub(super) graph: ControlFlowGraph,
}

impl Function {
    /// Identifies it within its [`Program`](super::Program).
    #[inline]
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

    /// Its instructions, by address.
    #[inline]
    pub fn instructions(&self) -> &[Instruction] {
        self.graph.instructions()
    }

    /// Its basic blocks, by address.
    #[inline]
    pub fn blocks(&self) -> &[Block] {
        self.graph.blocks()
    }
}

impl Deref for Function {
    type Target = ControlFlowGraph;

    #[inline]
    fn deref(&self) -> &ControlFlowGraph {
        &self.graph
    }
}
