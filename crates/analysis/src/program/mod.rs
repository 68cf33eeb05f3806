//! Analyses the functions of a code object together. This folder is the only part of the crate that knows about ELF.

mod call_graph;
mod function;
mod instruction_map;
mod interprocedural;
mod object_code;
mod references;

use std::sync::OnceLock;

use wavetap_object::CodeObject;

use crate::effect::EffectSummary;
use crate::graph::{CallSite, FunctionId};
use crate::liveness::{BlockLiveness, Live, Liveness};
use call_graph::CallGraph;
pub use function::Function;
pub use instruction_map::InstructionMap;
use interprocedural::CallLiveness;
use object_code::ObjectCode;
pub use references::{ReferenceCache, ReferenceFinder};

/// Why a code object could not be analysed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its symbols, kernels or relocations could not be read.
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    /// The instructions of its chip are not known.
    #[error(transparent)]
    UnsupportedChip(#[from] wavetap_isa::UnsupportedChip),
}

/// Some functions of one code object, together with all that they can call.
#[derive(Debug)]
pub struct Program {
    calls: CallGraph,
    liveness: OnceLock<CallLiveness>,
}

impl Program {
    /// Analyses every function of `object`.
    pub fn new(object: &CodeObject<'_>) -> Result<Self, Error> {
        Self::with_roots(object, |_| true)
    }

    /// Analyses the functions that `is_root` picks, and those that they can call.
    pub fn with_roots(
        object: &CodeObject<'_>,
        is_root: impl FnMut(&wavetap_object::Function<'_>) -> bool,
    ) -> Result<Self, Error> {
        Self::with_symbols(object, &object.functions()?, is_root)
    }

    /// Like [`Program::with_roots`], with `symbols` in place of [`CodeObject::functions`] and in the same order.
    /// A caller can correct their wave sizes, which a file records only for kernels.
    pub fn with_symbols<'a>(
        object: &CodeObject<'a>,
        symbols: &[wavetap_object::Function<'a>],
        is_root: impl FnMut(&wavetap_object::Function<'_>) -> bool,
    ) -> Result<Self, Error> {
        Ok(Self::of_code(&ObjectCode::new(object, symbols)?, symbols, is_root))
    }

    /// Like [`Program::with_symbols`], but a call through an unknown pointer does not bring in every device function.
    /// So a large object can be analysed in parts. Such a call is taken to follow the calling convention.
    ///
    /// In handwritten code, this also follows control past the end of a function's symbol, whose size is often too
    /// short.
    pub fn part<'a>(
        object: &CodeObject<'a>,
        symbols: &[wavetap_object::Function<'a>],
        is_root: impl FnMut(&wavetap_object::Function<'_>) -> bool,
    ) -> Result<Self, Error> {
        Ok(Self::of_code(&ObjectCode::new(object, symbols)?.for_part(), symbols, is_root))
    }

    fn of_code(
        code: &ObjectCode<'_>,
        symbols: &[wavetap_object::Function<'_>],
        mut is_root: impl FnMut(&wavetap_object::Function<'_>) -> bool,
    ) -> Self {
        let roots = symbols.iter().filter(|it| is_root(it)).map(|it| code.start_of(it)).collect();
        Self { calls: CallGraph::new(code, roots), liveness: OnceLock::new() }
    }

    /// All functions: first the roots by address, then their callees.
    pub fn functions(&self) -> &[Function] {
        &self.calls.functions
    }

    /// The function that `id` identifies. It panics if `id` belongs to a larger program.
    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.calls.functions[id.0]
    }

    /// The function that starts at `address` in the section with this index.
    pub fn function_at(&self, section: usize, address: u64) -> Option<&Function> {
        self.calls.by_address.get(&(section, address)).map(|&id| self.function(id))
    }

    /// The functions that `call` may lead to. For an unknown pointer, that is every device function with a symbol,
    /// and the subroutine at each label whose address the caller takes.
    pub fn callees<'a>(&'a self, call: &'a CallSite) -> &'a [FunctionId] {
        self.calls.callees(call)
    }

    /// `root`, followed by all functions that it can call, directly or not.
    pub fn reachable(&self, root: FunctionId) -> Vec<FunctionId> {
        self.calls.reachable(root)
    }

    /// The union of the effects of all instructions of these functions.
    pub fn summary(&self, functions: &[FunctionId]) -> EffectSummary {
        let mut summary = EffectSummary::default();
        functions.iter().for_each(|&id| summary |= self.function(id).summary());
        summary
    }

    /// Computes the registers that are live at each instruction of a function.
    ///
    /// It follows calls in both directions and trusts no calling convention, since compilers keep values in any
    /// register that a known callee leaves alone. Only a function with no caller in the program is taken to return
    /// to one that follows the convention.
    pub fn liveness(&self, id: FunctionId) -> Liveness {
        Liveness::new(self.function(id), &self.block_liveness(id))
    }

    /// Like [`Program::liveness`], but it keeps the result only for the starts of blocks.
    pub fn block_liveness(&self, id: FunctionId) -> BlockLiveness {
        self.call_liveness().solve(&self.calls, id)
    }

    /// The registers that a device function or its callees may read before writing them.
    pub fn inputs(&self, id: FunctionId) -> Live {
        self.call_liveness().at_entry[id.0]
    }

    fn call_liveness(&self) -> &CallLiveness {
        self.liveness.get_or_init(|| CallLiveness::new(&self.calls))
    }
}
