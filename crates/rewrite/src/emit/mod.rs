//! Emits the instrumented copy of one kernel: a prologue, then the kernel's code and that of every function that it can
//! call, with the inserted code in between.

mod assembler;
mod check;
mod control;
mod padding;

use std::collections::HashMap;
use std::ops::Range;

use wavetap_analysis::{Block, Edge, Function, FunctionId, Live};
use wavetap_isa::{Flow, Inst, Op, Operand, RegSet, Role};
use wavetap_object::Provenance;

use crate::code::{Code, InstCache};
use crate::error::{Error, Result};
use crate::kernel::{Kernel, ResourceUsage, Resources};
use crate::site::{FunctionContext, PendingLoads, RewriteContext, Site, When};
use assembler::{Assembler, BranchTarget, branch};
use check::check_copyable;
use padding::{HazardPadder, Preceding};

/// The tool's callback, which inserts code at a site.
type Visit<'a> = &'a (dyn Fn(&mut Site<'_>) -> Result<()> + Sync);

/// The finished copy of a kernel, which has no address yet.
#[derive(Debug)]
pub(crate) struct KernelCopy {
    assembler: Assembler,
    pub resources: Resources,
}

/// A function's copy at its final address.
pub(crate) struct PlacedFunction {
    pub range: Range<u64>,
    /// Addresses, ascending, each with the origin of the code from there to the next.
    pub provenance_runs: Vec<(u64, Provenance)>,
}

impl KernelCopy {
    /// Copies the kernel with this index. There is no copy if nothing is inserted.
    pub fn emit(
        context: &RewriteContext<'_>,
        cache: &InstCache,
        index: usize,
        visit: Visit<'_>,
    ) -> Result<Option<Self>> {
        let kernel = &context.kernels[index];
        let nop = branch(kernel.isa(), Op::SNop)?;
        let mut emitter = Emitter {
            context,
            cache,
            visit,
            kernel,
            assembler: Assembler::new(nop),
            padder: HazardPadder::new(kernel),
            copies: kernel.functions().iter().copied().zip(0..).collect(),
            usage: ResourceUsage::default(),
            stack_starts: Vec::new(),
            clause: None,
            is_changed: false,
            nop,
        };
        emitter.assembler.add_targets(kernel.functions().len());
        for function in kernel.functions().iter().map(|&id| context.program.function(id)) {
            let name_function = |error: Error| match function.is_kernel() {
                true => error,
                false => error.within(wavetap_object::demangle(function.name())),
            };
            emitter.emit_function(index, function).map_err(name_function)?;
        }
        emitter.is_changed.then(|| emitter.finish()).transpose()
    }

    pub fn size(&self) -> usize {
        4 * self.assembler.words.len()
    }

    /// Appends the code to `text`, whose first byte is at `base`, and returns where each function is.
    pub fn write(&mut self, text: &mut Vec<u8>, base: u64) -> Vec<PlacedFunction> {
        let (assembler, address) = (&mut self.assembler, base + text.len() as u64);
        assembler.resolve_literals(address);
        let words = std::mem::take(&mut assembler.words);
        text.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        let at = |position: usize| address + 4 * position as u64;
        let ends = assembler.starts.iter().copied().skip(1).chain([words.len()]);
        let placed = assembler.starts.iter().zip(ends).map(|(&start, end)| {
            let [first, last] = [start, end].map(|bound| assembler.provenance_runs.partition_point(|it| it.0 < bound));
            let runs = assembler.provenance_runs[first..last].iter().map(|&(position, what)| (at(position), what));
            PlacedFunction { range: at(start)..at(end), provenance_runs: runs.collect() }
        });
        placed.collect()
    }
}

/// A copy under construction.
struct Emitter<'a> {
    context: &'a RewriteContext<'a>,
    visit: Visit<'a>,
    cache: &'a InstCache,
    kernel: &'a Kernel,
    assembler: Assembler,
    padder: HazardPadder,
    /// The index of each function among the kernel's, which is also the number of its target.
    copies: HashMap<FunctionId, usize>,
    usage: ResourceUsage,
    /// The positions of the literals with which the kernel sets the start of its dynamic stack.
    stack_starts: Vec<usize>,
    /// The position of an `s_clause`, and how many of its instructions are yet to come.
    clause: Option<(usize, u32)>,
    is_changed: bool,
    nop: Inst,
}

/// A block that is being copied, with what is needed to find the targets of its branches.
struct CurrentBlock<'a> {
    block: &'a Block,
    /// The target of the function's first block. Those of the other blocks follow, and then one for all edges that
    /// leave the function.
    first_target: usize,
    block_count: usize,
}

impl Emitter<'_> {
    fn emit_function(&mut self, kernel_index: usize, function: &Function) -> Result<()> {
        let context = self.context;
        check_copyable(function, &context.relocated)?;
        if function.isa() != self.kernel.isa() {
            return Err(Error::Unsupported(
                "its wave size is not known, because the object has both wave32 and wave64 kernels".into(),
            ));
        }
        let (shared, blocks) = (FunctionContext::new(context, self.cache, kernel_index, function), function.blocks());
        let first_target = self.assembler.add_targets(blocks.len() + 1);
        let (unreachable, pending_loads) =
            (BranchTarget(first_target + blocks.len()), PendingLoads::at_blocks(function));
        self.assembler.start_function(function.address());
        self.assembler.bind(BranchTarget(self.copies[&function.id()]), function.address());

        let tool = self.visit;
        let visit = |site: &mut Site<'_>| tool(site).and_then(|()| site.finish());
        // The code for `When::Entry` comes before all blocks, so that a loop back to the first one does not repeat it.
        let at_entry = function.entry().and_then(|block| pending_loads[block]).unwrap_or_default();
        let mut entry = None;
        if let Some(block) = function.entry() {
            let mut site = Site::new(&shared, blocks[block].instructions.start, block, &at_entry)?;
            visit(&mut site)?;
            self.assembler.set_origin(Provenance::Inserted(site.instruction().address));
            let codes = site.take(When::Entry);
            self.insert(&site, When::Entry, codes)?;
            if block != 0 {
                self.assembler.jump(&branch(function.isa(), Op::SBranch)?, BranchTarget(first_target + block));
            }
            entry = Some(site);
        }
        let mut needs_unreachable = entry.is_none();
        for (number, block) in blocks.iter().enumerate() {
            let current = CurrentBlock { block, first_target, block_count: blocks.len() };
            let mut pending_loads = pending_loads[number].unwrap_or_default();
            self.assembler.bind(BranchTarget(first_target + number), function.first_of(number).address);
            for index in block.instructions.clone() {
                let mut copy = |site: &mut Site<'_>| {
                    self.emit_site(site, &current).map_err(|error| error.within(site.instruction()))
                };
                if let Some(site) = entry.as_mut().filter(|site| site.index() == index) {
                    copy(site)?;
                } else {
                    let mut site = Site::new(&shared, index, number, &pending_loads)?;
                    visit(&mut site)?;
                    copy(&mut site)?;
                }
                pending_loads.step(function.effect(index));
            }
            if let Some(Edge::Outside(_)) = block.next {
                self.emit_unreachable()?;
            }
            needs_unreachable |= matches!(block.taken, Some(Edge::Outside(_)));
        }
        self.assembler.bind(unreachable, function.address());
        if needs_unreachable { self.emit_unreachable() } else { Ok(()) }
    }

    fn emit_site(&mut self, site: &mut Site<'_>, current: &CurrentBlock<'_>) -> Result<()> {
        if self.clause.is_none() {
            self.assembler.allow_island();
        }
        if site.is_changed {
            let before = site.take(When::Before);
            self.insert(site, When::Before, before)?;
        }
        self.emit_instruction(site, current)?;
        self.clause = match (site.inst.op() == Op::SClause).then(|| site.inst.operand(Role::Imm)).flatten() {
            Some(Operand::Imm(length)) => Some((self.assembler.words.len() - 1, (length & 0x3f) + 1)),
            _ => self.clause.filter(|it| it.1 > 1 && site.inst.flow() == Flow::Next).map(|it| (it.0, it.1 - 1)),
        };
        if site.is_changed {
            let after = site.take(When::After);
            self.insert(site, When::After, after)?;
            self.is_changed = true;
            self.usage.implicit_arguments = self.usage.implicit_arguments.union(site.implicit_arguments);
            self.usage.lds = self.usage.lds.max(site.lds);
        }
        Ok(())
    }

    fn insert(&mut self, site: &Site<'_>, when: When, mut codes: Vec<Code<'_>>) -> Result<()> {
        if codes.is_empty() {
            return Ok(());
        }
        self.assembler.set_origin(Provenance::Inserted(site.instruction().address));
        // An `s_clause` may cover only one kind of instruction. It is only a hint, so it can become an `s_nop`.
        if let Some((position, _)) = self.clause.take() {
            self.assembler.words[position] = self.nop.words()[0];
        }
        let mut state = site.kernel_state(when);
        for code in codes.iter_mut().rev() {
            let inputs = code.inputs;
            self.usage.frame_bytes = self.usage.frame_bytes.max(code.preserve(&state)?);
            self.usage.registers |= code.touched;
            // The registers that this piece of code reads must be preserved by the pieces before it.
            state.live.active |= inputs;
        }
        let pending_loads = site.pending_loads(when);
        codes
            .iter()
            .try_for_each(|code| self.padder.write(&mut self.assembler, code, Preceding::Kernel(&pending_loads)))
    }

    fn finish(mut self) -> Result<KernelCopy> {
        let (kernel, mut prologue_code) = (self.kernel, Assembler::new(self.nop));
        let descriptor = kernel.initial_state(&self.usage)?;
        let mut prologue = Code::new(kernel, self.cache, self.nop, RegSet::EMPTY, Live::NONE, RegSet::EMPTY);
        prologue.prologue(&descriptor, &self.usage)?;
        self.padder.write(&mut prologue_code, &prologue, Preceding::Nothing)?;
        self.usage.registers |= prologue.touched;
        if prologue.slots > 0 {
            self.usage.frame_bytes = self.usage.frame_bytes.max(kernel.frame.implicit_arguments.end().offset());
        }
        if let (_, Some(start)) = kernel.frame.grown(descriptor.scratch_size(), self.usage.frame_bytes)? {
            self.stack_starts.iter().for_each(|&position| self.assembler.words[position] = start);
        }
        let resources = kernel.resources(descriptor, &self.usage)?;
        Ok(KernelCopy {
            assembler: self.assembler.link(prologue_code.words, || self.padder.before_island())?,
            resources,
        })
    }
}
