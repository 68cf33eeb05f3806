//! Makes the copy of one kernel and its functions, with the inserted code.

mod control;
mod loading;
mod pace;
mod stream;

use std::collections::HashMap;
use std::ops::Range;

use wavetap_isa::{Flow, Inst, Op, Operand, RegSet, Role};
use wavetap_object::{CodeObject, Provenance};

use crate::analysis::{Block, Edge, Function, FunctionId, Live, Program};
use crate::code::{Cache, Code};
use crate::kernel::{Kernel, Resources, Usage, check};
use crate::probe::Callee;
use crate::site::{Scope, Site, When};
use crate::{Error, Result};
pub(crate) use loading::Loading;
use pace::{Pacer, Prior};
use stream::{Stream, Target, branch};

/// Says what to insert at a site.
pub(crate) type Visit<'a> = &'a (dyn Fn(&mut Site<'_>) -> Result<()> + Sync);

/// What all copies share.
pub(crate) struct Context<'a> {
    pub object: &'a CodeObject<'a>,
    pub program: &'a Program,
    pub kernels: &'a [Kernel],
    pub callees: &'a [Callee],
    /// The registers that count as live everywhere.
    pub kept: RegSet,
    /// The addresses that the loader writes to, ascending.
    pub relocated: Vec<u64>,
    pub visit: Visit<'a>,
}

/// The finished copy of a kernel, which can go anywhere.
#[derive(Debug)]
pub(crate) struct Copy {
    stream: Stream,
    pub resources: Resources,
}

/// Where a function's copy has come to lie.
pub(crate) struct Placed {
    pub range: Range<u64>,
    /// Where each stretch of it starts, with what that stands for.
    pub stretches: Vec<(u64, Provenance)>,
}

impl Copy {
    /// Copies the kernel with this index. There is no copy if nothing is inserted.
    pub fn of(context: &Context<'_>, cache: &Cache, index: usize) -> Result<Option<Self>> {
        let kernel = &context.kernels[index];
        let nop = branch(kernel.isa(), Op::SNop)?;
        let mut copier = Copier {
            context,
            cache,
            kernel,
            stream: Stream::new(nop),
            pacer: Pacer::new(kernel),
            copies: kernel.functions().iter().copied().zip(0..).collect(),
            usage: Usage::default(),
            stack_starts: Vec::new(),
            clause: None,
            is_changed: false,
            nop,
        };
        copier.stream.add_targets(kernel.functions().len());
        for function in kernel.functions().iter().map(|&id| context.program.function(id)) {
            let named = |error: Error| match function.is_kernel() {
                true => error,
                false => error.within(wavetap_object::demangle(function.name())),
            };
            copier.function(index, function).map_err(named)?;
        }
        copier.is_changed.then(|| copier.finish()).transpose()
    }

    pub fn size(&self) -> usize {
        4 * self.stream.words.len()
    }

    /// Appends the code to `text`, whose first byte is at `base`, and returns where each function is.
    pub fn write(&mut self, text: &mut Vec<u8>, base: u64) -> Vec<Placed> {
        let (stream, address) = (&mut self.stream, base + text.len() as u64);
        stream.place(address);
        let words = std::mem::take(&mut stream.words);
        text.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        let at = |position: usize| address + 4 * position as u64;
        let ends = stream.starts.iter().copied().skip(1).chain([words.len()]);
        let placed = stream.starts.iter().zip(ends).map(|(&start, end)| {
            let [first, last] = [start, end].map(|bound| stream.stretches.partition_point(|it| it.0 < bound));
            let stretches = stream.stretches[first..last].iter().map(|&(position, what)| (at(position), what));
            Placed { range: at(start)..at(end), stretches: stretches.collect() }
        });
        placed.collect()
    }
}

struct Copier<'a> {
    context: &'a Context<'a>,
    cache: &'a Cache,
    kernel: &'a Kernel,
    stream: Stream,
    pacer: Pacer,
    /// The index of each function among the kernel's, which is also the number of its target.
    copies: HashMap<FunctionId, usize>,
    usage: Usage,
    /// The literals that give the start of a dynamic stack.
    stack_starts: Vec<usize>,
    /// The position of an `s_clause`, and how many of its instructions are yet to come.
    clause: Option<(usize, u32)>,
    is_changed: bool,
    nop: Inst,
}

/// A block that is being copied.
struct Place<'a> {
    block: &'a Block,
    /// The function's blocks have the targets from this one on. One more is for what lies outside.
    first_target: usize,
    block_count: usize,
}

impl Copier<'_> {
    fn function(&mut self, kernel_index: usize, function: &Function) -> Result<()> {
        let context = self.context;
        check(context.object, context.program, function, &context.relocated)?;
        if function.isa() != self.kernel.isa() {
            return Err(Error::Unsupported("its wave size is not known, since the object's kernels differ".into()));
        }
        let (scope, blocks) = (Scope::new(context, self.cache, kernel_index, function), function.blocks());
        let first_target = self.stream.add_targets(blocks.len() + 1);
        let (dead_end, loading) = (Target(first_target + blocks.len()), Loading::at_blocks(function));
        self.stream.start_function(function.address());
        self.stream.bind(Target(self.copies[&function.id()]), function.address());

        let visit = |site: &mut Site<'_>| (context.visit)(site).and_then(|()| site.finish());
        let mut entry = None;
        if let Some(block) = function.entry() {
            let mut site = Site::new(&scope, blocks[block].instructions.start, block, &loading[block])?;
            visit(&mut site)?;
            self.stream.mark(Provenance::Inserted(site.instruction().address));
            let codes = site.take(When::Entry);
            self.insert(&site, When::Entry, codes)?;
            if block != 0 {
                self.stream.jump(&branch(function.isa(), Op::SBranch)?, Target(first_target + block));
            }
            entry = Some(site);
        }
        let mut has_dead_end = entry.is_none();
        for (number, block) in blocks.iter().enumerate() {
            let place = Place { block, first_target, block_count: blocks.len() };
            let mut loading = loading[number];
            self.stream.bind(Target(first_target + number), function.instructions()[block.instructions.start].address);
            for index in block.instructions.clone() {
                let mut copy =
                    |site: &mut Site<'_>| self.site(site, &place).map_err(|error| error.within(site.instruction()));
                if let Some(site) = entry.as_mut().filter(|site| site.index() == index) {
                    copy(site)?;
                } else {
                    let mut site = Site::new(&scope, index, number, &loading)?;
                    visit(&mut site)?;
                    copy(&mut site)?;
                }
                loading.step(function.effect(index));
            }
            if let Some(Edge::Outside(_)) = block.next {
                self.dead_end()?;
            }
            has_dead_end |= matches!(block.taken, Some(Edge::Outside(_)));
        }
        self.stream.bind(dead_end, function.address());
        if has_dead_end { self.dead_end() } else { Ok(()) }
    }

    fn site(&mut self, site: &mut Site<'_>, place: &Place<'_>) -> Result<()> {
        if self.clause.is_none() {
            self.stream.may_cut();
        }
        if site.is_changed {
            let before = site.take(When::Before);
            self.insert(site, When::Before, before)?;
        }
        self.instruction(site, place)?;
        self.clause = match (site.inst.op() == Op::SClause).then(|| site.inst.operand(Role::Imm)).flatten() {
            Some(Operand::Imm(length)) => Some((self.stream.words.len() - 1, (length & 0x3f) + 1)),
            _ => self.clause.filter(|it| it.1 > 1 && site.inst.flow() == Flow::Next).map(|it| (it.0, it.1 - 1)),
        };
        if site.is_changed {
            let after = site.take(When::After);
            self.insert(site, When::After, after)?;
            self.is_changed = true;
            self.usage.implicits = self.usage.implicits.union(site.implicits);
            self.usage.lds = self.usage.lds.max(site.lds);
        }
        Ok(())
    }

    fn insert(&mut self, site: &Site<'_>, when: When, mut codes: Vec<Code<'_>>) -> Result<()> {
        if codes.is_empty() {
            return Ok(());
        }
        self.stream.mark(Provenance::Inserted(site.instruction().address));
        // A clause may hold only one kind of instruction, and is only a hint.
        if let Some((position, _)) = self.clause.take() {
            self.stream.words[position] = self.nop.words()[0];
        }
        let mut around = site.surroundings(when);
        for code in codes.iter_mut().rev() {
            let inputs = code.inputs;
            self.usage.frame_bytes = self.usage.frame_bytes.max(code.preserve(&around)?);
            self.usage.registers |= code.touched;
            // What one piece reads must outlast those before it.
            around.live.active |= inputs;
        }
        let loading = site.loading(when);
        codes.iter().try_for_each(|code| self.pacer.write(&mut self.stream, code, Prior::Kernel(&loading)))
    }

    fn finish(mut self) -> Result<Copy> {
        let (kernel, mut head) = (self.kernel, Stream::new(self.nop));
        let descriptor = kernel.initial_state(&self.usage)?;
        let mut prologue = Code::new(kernel, self.cache, self.nop, RegSet::EMPTY, Live::NONE, RegSet::EMPTY);
        prologue.prologue(&descriptor, &self.usage)?;
        self.pacer.write(&mut head, &prologue, Prior::Nothing)?;
        self.usage.registers |= prologue.touched;
        if prologue.slots > 0 {
            self.usage.frame_bytes = self.usage.frame_bytes.max(kernel.frame.implicits.end().offset());
        }
        if let (_, Some(start)) = kernel.frame.grown(descriptor.scratch_size(), self.usage.frame_bytes)? {
            self.stack_starts.iter().for_each(|&position| self.stream.words[position] = start);
        }
        let resources = kernel.resources(descriptor, &self.usage)?;
        Ok(Copy { stream: self.stream.link(head.words, || self.pacer.before_island())?, resources })
    }
}
