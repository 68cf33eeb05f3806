//! The state that sites share: that of the whole rewrite, and that of one function.

use std::cell::{OnceCell, RefCell};

use wavetap_analysis::{BlockLiveness, Function, Live, Modes, Program};
use wavetap_isa::RegSet;

use crate::callee::Callee;
use crate::code::InstCache;
use crate::kernel::Kernel;

/// What all kernels share.
pub(crate) struct RewriteContext<'a> {
    pub program: &'a Program,
    pub kernels: &'a [Kernel],
    pub callees: &'a [Callee],
    /// The registers that count as live everywhere.
    pub kept: RegSet,
    /// The addresses that the loader writes to, ascending.
    pub relocated: Vec<u64>,
}

/// What the sites of one function share, in the copy that one kernel gets of it.
pub(crate) struct FunctionContext<'a> {
    pub(super) rewrite: &'a RewriteContext<'a>,
    pub(super) kernel: &'a Kernel,
    pub(super) kernel_index: usize,
    pub(super) function: &'a Function,
    pub(super) cache: &'a InstCache,
    /// For each probe, the bytes of LDS that the kernel must gain. It is set once the probe's requirements are checked.
    pub(super) probe_lds: Vec<OnceCell<u32>>,
    /// The modes before each instruction; empty if all are off throughout.
    pub(super) modes: Vec<Modes>,
    /// Computed on first use, since a function may get no inserted code.
    liveness: OnceCell<BlockLiveness>,
    /// The block that was last asked about, with what is live from that point of it to its end.
    expanded: RefCell<(Option<usize>, Vec<Live>)>,
}

impl<'a> FunctionContext<'a> {
    pub fn new(
        rewrite: &'a RewriteContext<'a>,
        cache: &'a InstCache,
        kernel_index: usize,
        function: &'a Function,
    ) -> Self {
        Self {
            rewrite,
            kernel: &rewrite.kernels[kernel_index],
            kernel_index,
            function,
            cache,
            probe_lds: vec![OnceCell::new(); rewrite.callees.len()],
            modes: Modes::of(function),
            liveness: OnceCell::new(),
            expanded: RefCell::default(),
        }
    }

    /// What is live in the original code after the first `executed` instructions of a block.
    pub(super) fn live(&self, block: usize, executed: usize) -> Live {
        let liveness = self.liveness.get_or_init(|| self.rewrite.program.block_liveness(self.function.id()));
        if executed == 0 {
            return liveness.at_start(block);
        }
        let points = self.function.blocks()[block].instructions.len() + 1 - executed;
        let (expanded_block, live) = &mut *self.expanded.borrow_mut();
        if expanded_block.replace(block) != Some(block) || live.len() < points {
            live.clear();
            liveness.expand(self.function, block, executed, live);
        }
        live[live.len() - points]
    }
}
