//! Builds a control-flow graph by following control from an entry address.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use wavetap_isa::{Flow, Isa, Op, Regs, Role};

use crate::addresses;
use crate::convention::RETURN_ADDRESS;
use crate::effect::EffectSummary;
use crate::effect_table::EffectTable;
use crate::graph::{Block, CallSite, ControlFlowGraph, Edge, Instruction};
use crate::source::{CodeSource, Relocation};

/// No instruction has more bytes.
const LONGEST_INSTRUCTION: usize = 32;

/// Says which code to build a [`ControlFlowGraph`] for.
///
/// The walker follows direct branches, and jumps through registers whose value the code computes from the program
/// counter. It records calls but does not enter them. It never fails: see [`ControlFlowGraph::defect`].
#[derive(Clone, Copy, Debug)]
pub struct Walker {
    isa: Isa,
    entry: u64,
    end: Option<u64>,
    is_kernel: bool,
    includes_unreachable: bool,
    return_address: Regs,
}

impl Walker {
    /// A walker for the code that can be reached from `entry`.
    pub fn new(isa: Isa, entry: u64) -> Self {
        Self { isa, entry, end: None, is_kernel: false, includes_unreachable: false, return_address: RETURN_ADDRESS }
    }

    /// Stops where control arrives at `end`. A function that ends in a call which never returns seems to run into
    /// whatever follows it.
    pub fn ending_at(self, end: u64) -> Self {
        Self { end: Some(end), ..self }
    }

    /// Says whether a dispatch starts at the entry. A kernel has no caller, so none of its jumps is a return.
    pub fn kernel(self, is_kernel: bool) -> Self {
        Self { is_kernel, ..self }
    }

    /// Says where the caller has put the return address. Handwritten code need not follow the calling convention.
    pub(crate) fn returning_through(self, return_address: Regs) -> Self {
        Self { return_address, ..self }
    }

    /// Also decodes the code after jumps and returns, up to the end or to the first bytes that are no instruction.
    /// A wave can get there through a jump whose target is not known. Such blocks may have no predecessor.
    pub fn including_unreachable_code(self) -> Self {
        Self { includes_unreachable: true, ..self }
    }

    /// Builds the graph.
    pub fn walk(self, source: &dyn CodeSource) -> ControlFlowGraph {
        let mut table = EffectTable::default();
        let graph = self.walk_with(source, &mut table);
        ControlFlowGraph { effects: Arc::new(table.effects), ..graph }
    }

    /// Builds a graph that shares `table` with others. The caller must give it the table's effects in the end.
    pub(crate) fn walk_with(self, source: &dyn CodeSource, table: &mut EffectTable) -> ControlFlowGraph {
        let mut walk = Walk {
            options: self,
            source,
            table,
            decoded: Vec::new(),
            decoded_ranges: BTreeMap::new(),
            leaders: vec![self.entry],
            resolved_jumps: BTreeMap::new(),
            reads_pc: false,
            graph: ControlFlowGraph {
                isa: self.isa,
                is_kernel: self.is_kernel,
                entry: Edge::Outside(self.entry),
                instructions: Vec::new(),
                effect_indices: Vec::new(),
                effects: Arc::default(),
                summary: EffectSummary::default(),
                blocks: Vec::new(),
                calls: Vec::new(),
                references: Vec::new(),
                defect: None,
            },
        };
        // A jump through registers can lead to more code, and that code to more such jumps.
        let mut pending = vec![self.entry];
        while !pending.is_empty() {
            walk.decode(pending);
            walk.split_blocks();
            walk.check_edges();
            if walk.reads_pc {
                walk.graph.references = addresses::references(&walk.graph, source);
            }
            pending = walk.resolve_jumps();
        }
        walk.graph.summary = walk.table.summarize(&walk.graph.effect_indices);
        if walk.graph.summary.may_call {
            walk.find_calls();
        }
        walk.graph
    }
}

/// A graph under construction.
struct Walk<'a> {
    options: Walker,
    source: &'a dyn CodeSource,
    table: &'a mut EffectTable,
    /// The address of each instruction, and its index in the table.
    decoded: Vec<(u64, u32)>,
    /// The start and end of each range of addresses that has been decoded.
    decoded_ranges: BTreeMap<u64, u64>,
    /// The entry and the targets of jumps, each of which starts a block.
    leaders: Vec<u64>,
    /// The addresses of the jumps through registers that stay within the graph, with their targets.
    resolved_jumps: BTreeMap<u64, u64>,
    reads_pc: bool,
    graph: ControlFlowGraph,
}

impl Walk<'_> {
    /// Decodes all new code that direct branches reach from the `pending` addresses.
    fn decode(&mut self, mut pending: Vec<u64>) {
        while let Some(start) = pending.pop() {
            if self.decoded_ranges.range(..=start).next_back().is_some_and(|(_, &end)| start < end) {
                continue;
            }
            let limit = self.decoded_ranges.range(start..).next().map_or(u64::MAX, |(&next, _)| next);
            let end = self.decode_straight(start, limit, &mut pending);
            if end > start {
                self.decoded_ranges.insert(start, end);
            }
        }
        self.decoded.sort_by_key(|&(address, _)| address);
        let instruction = |&(address, index): &(u64, u32)| self.instruction(address, index);
        self.graph.instructions = self.decoded.iter().map(instruction).collect();
        self.graph.effect_indices = self.decoded.iter().map(|&(_, index)| index).collect();
    }

    /// Decodes from `address` for as long as control falls through, and returns the address at which it has stopped.
    /// Adds the targets of branches to `pending`.
    fn decode_straight(&mut self, mut address: u64, limit: u64, pending: &mut Vec<u64>) -> u64 {
        let (source, mut bytes, mut offset) = (self.source, Cow::<[u8]>::default(), 0);
        while address < limit && Some(address) != self.options.end {
            if bytes.len() < offset + LONGEST_INSTRUCTION {
                let Some(more) = source.bytes_at(address).filter(|more| !more.is_empty()) else { break };
                (bytes, offset) = (more, 0);
            }
            let index = match self.table.intern(self.options.isa, &bytes[offset..]) {
                Ok(index) => index,
                Err(error) => {
                    self.graph.defect.get_or_insert_with(|| format!("control reaches {address:#x}: {error}"));
                    break;
                }
            };
            self.decoded.push((address, index));
            let inst = &self.table.effects[index as usize].inst;
            let (size, flow) = (inst.size(), inst.flow());
            self.reads_pc |= inst.op() == Op::SGetpcB64;
            if matches!(flow, Flow::Jump | Flow::Branch) {
                let target = self.branch_target(&self.instruction(address, index));
                pending.extend(target);
                self.leaders.extend(target);
            }
            (address, offset) = (address.saturating_add(size as u64), offset + size);
            if !flow.falls_through() && !self.options.includes_unreachable {
                break;
            }
        }
        address
    }

    fn instruction(&self, address: u64, index: u32) -> Instruction {
        Instruction { address, inst: self.table.effects[index as usize].inst }
    }

    fn branch_target(&self, instruction: &Instruction) -> Option<u64> {
        match self.source.relocation_at(instruction.address) {
            Some(Relocation::Local(target)) => Some(target),
            Some(Relocation::External) => None,
            None => instruction.inst.branch_target(instruction.address),
        }
    }

    /// Divides the instructions into blocks and connects those.
    fn split_blocks(&mut self) {
        self.leaders.sort_unstable();
        let instructions = &self.graph.instructions;
        let mut leaders = self.leaders.iter().copied().peekable();
        // The address and the index of each block's first instruction.
        let mut starts = Vec::new();
        let mut continues_at = None;
        for (index, instruction) in instructions.iter().enumerate() {
            while leaders.next_if(|&leader| leader < instruction.address).is_some() {}
            if leaders.peek() == Some(&instruction.address) || continues_at != Some(instruction.address) {
                starts.push((instruction.address, index));
            }
            let flow = instruction.inst.flow();
            continues_at = (flow.falls_through() && flow != Flow::Branch).then(|| instruction.end());
        }
        let edge = |address: u64| {
            starts.binary_search_by_key(&address, |start| start.0).map_or(Edge::Outside(address), Edge::Block)
        };
        let ends = starts.iter().skip(1).map(|start| start.1).chain([instructions.len()]);
        let blocks = starts.iter().zip(ends).map(|(&(_, start), end)| {
            let last = &instructions[end - 1];
            let taken = match last.inst.flow() {
                Flow::Jump | Flow::Branch => self.branch_target(last),
                _ => self.resolved_jumps.get(&last.address).copied(),
            };
            let next = last.inst.flow().falls_through().then(|| edge(last.end()));
            Block { instructions: start..end, next, taken: taken.map(edge) }
        });
        (self.graph.blocks, self.graph.entry) = (blocks.collect(), edge(self.options.entry));
    }

    /// Records a defect if an edge leaves the graph anywhere but at the end of the code.
    fn check_edges(&mut self) {
        for edge in self.graph.blocks.iter().flat_map(|block| [block.next, block.taken]).flatten() {
            if let Edge::Outside(address) = edge
                && Some(address) != self.options.end
                && self.source.bytes_at(address).is_none_or(|rest| !rest.is_empty())
            {
                let defect = || format!("control reaches {address:#x}, where no instruction starts");
                self.graph.defect.get_or_insert_with(defect);
            }
        }
    }

    /// Records the jumps through registers whose targets have become known, and returns those targets.
    fn resolve_jumps(&mut self) -> Vec<u64> {
        let mut targets = Vec::new();
        for block in &self.graph.blocks {
            let index = block.instructions.end - 1;
            let last = &self.graph.instructions[index];
            if last.inst.flow() != Flow::IndirectJump {
                continue;
            }
            let is_local = |&target: &u64| self.options.is_kernel || !self.source.starts_function(target);
            match (self.graph.reference(index).filter(is_local), self.resolved_jumps.get(&last.address)) {
                (Some(target), None) => {
                    self.resolved_jumps.insert(last.address, target);
                    targets.push(target);
                }
                (now, Some(&before)) if now != Some(before) => {
                    self.graph.defect.get_or_insert_with(|| format!("{last} has more than one target"));
                }
                _ => {}
            }
        }
        self.leaders.extend(&targets);
        targets
    }

    fn find_calls(&mut self) {
        let graph = &self.graph;
        let calls = graph.instructions.iter().enumerate().filter_map(|(index, instruction)| {
            let returns = || {
                let source = instruction.inst.operand(Role::Src0);
                !graph.is_kernel
                    && source == Some(self.options.return_address.into())
                    && graph.reference(index).is_none()
            };
            let (target, is_tail) = match instruction.inst.flow() {
                Flow::Call => (self.branch_target(instruction), false),
                Flow::IndirectCall => (graph.reference(index), false),
                Flow::IndirectJump if !self.resolved_jumps.contains_key(&instruction.address) && !returns() => {
                    (graph.reference(index), true)
                }
                _ => return None,
            };
            Some(CallSite { instruction: index, target, callee: None, is_tail, candidates: 0 })
        });
        self.graph.calls = calls.collect();
    }
}
