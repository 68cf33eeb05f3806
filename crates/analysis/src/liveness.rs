//! Which registers hold values that may still be read.
//!
//! A vector instruction writes only the lanes that EXEC enables, so it does not end the life of what the other lanes
//! hold. The analysis therefore keeps two sets, one for the lanes that are active at a point and one for the rest, and
//! moves registers between them wherever EXEC changes.

use std::ops::{BitOr, BitOrAssign, Range};

use wavetap_isa::{Class, Flow, Reg, RegSet};

use crate::dataflow;
use crate::effect::{Effect, ExecChange};
use crate::graph::{ControlFlowGraph, Edge};
use crate::modes::{Indexing, Modes};
use crate::registers::{agprs, sgprs, vgprs};

/// The registers that are live at one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live {
    /// The live scalar registers, and the vector registers that are live in a lane that EXEC enables.
    pub active: RegSet,
    /// The vector registers that may be live in a lane that EXEC disables.
    pub inactive: RegSet,
}

impl Live {
    /// No register.
    pub const NONE: Self = Self { active: RegSet::EMPTY, inactive: RegSet::EMPTY };

    pub(crate) fn in_all_lanes(registers: RegSet) -> Self {
        Self { active: registers, inactive: registers.vectors() }
    }

    #[inline]
    fn without(self, registers: RegSet) -> Self {
        Self { active: self.active - registers, inactive: self.inactive - registers }
    }

    /// Adds the registers of `other`, and returns whether any was new.
    #[inline]
    pub(crate) fn join(&mut self, other: &Self) -> bool {
        let grows = !((other.active - self.active) | (other.inactive - self.inactive)).is_empty();
        *self |= *other;
        grows
    }

    /// The registers that are live in any lane. Every other register can be overwritten freely.
    #[inline]
    pub fn all(&self) -> RegSet {
        self.active | self.inactive
    }
}

impl BitOr for Live {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self { active: self.active | other.active, inactive: self.inactive | other.inactive }
    }
}

impl BitOrAssign for Live {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// The live registers at every instruction of one graph.
#[derive(Clone, Debug)]
pub struct Liveness {
    before: Vec<Live>,
    /// The index of each block's last instruction, with what is live after it.
    block_ends: Vec<(usize, Live)>,
}

impl Liveness {
    /// The liveness of code about whose surroundings nothing is known: every register may be read by a callee, after
    /// a return, and wherever else control leaves the graph. [`Program::liveness`](crate::Program::liveness) is more
    /// precise. VGPR indexing and VSKIP must be off at the entry.
    pub fn of_region(graph: &ControlFlowGraph) -> Self {
        let everything = Live::in_all_lanes((0..Reg::INDICES).filter_map(Reg::from_index).collect());
        let calls = vec![everything; graph.calls().len()];
        Self::new(graph, &BlockLiveness::new(graph, Boundary { calls, at_return: everything, outside: everything }))
    }

    pub(crate) fn new(graph: &ControlFlowGraph, blocks: &BlockLiveness) -> Self {
        let mut this = Self { before: Vec::with_capacity(graph.instructions().len() + 1), block_ends: Vec::new() };
        for block in 0..graph.blocks().len() {
            blocks.expand(graph, block, 0, &mut this.before);
            this.block_ends.extend(this.before.pop().map(|after| (this.before.len() - 1, after)));
        }
        this
    }

    /// What is live just before the instruction with this index.
    pub fn before(&self, instruction: usize) -> Live {
        self.before[instruction]
    }

    /// What is live just after the instruction with this index.
    pub fn after(&self, instruction: usize) -> Live {
        match self.block_ends.binary_search_by_key(&instruction, |end| end.0) {
            Ok(block) => self.block_ends[block].1,
            Err(_) => self.before[instruction + 1],
        }
    }
}

/// What the code outside a graph may read.
pub(crate) struct Boundary {
    /// What each callee reads, in the order of the graph's calls.
    pub calls: Vec<Live>,
    /// What is live after a return or a tail call.
    pub at_return: Live,
    /// What is live where any other edge leaves the graph.
    pub outside: Live,
}

/// The live registers at the start of each block of one graph. It is much smaller than a [`Liveness`], and quicker for
/// a caller that asks about few instructions.
pub struct BlockLiveness {
    boundary: Boundary,
    /// The modes before each instruction; empty if all are off throughout.
    modes: Vec<Modes>,
    live_in: Vec<Live>,
    /// For each block of a kernel, the vector registers that no path to it has written. They hold no value, and only
    /// seem live because a later write skips the inactive lanes.
    undefined: Vec<RegSet>,
}

impl BlockLiveness {
    pub(crate) fn new(graph: &ControlFlowGraph, boundary: Boundary) -> Self {
        let modes = Modes::of(graph);
        let transfer = Transfer { graph, boundary: &boundary, modes: &modes };
        let instructions = |block: usize| graph.blocks()[block].instructions.clone();
        let mut live_in = vec![Live::NONE; graph.blocks().len()];
        dataflow::backward(
            graph,
            |block| transfer.at_exit(block),
            |block, live| {
                instructions(block).rev().for_each(|index| transfer.step_back(index, live));
                live_in[block] = *live;
            },
            Live::join,
        );
        let mut undefined = Vec::new();
        if graph.is_kernel() {
            // v0 to v2 can start with the work-item's IDs.
            let states = dataflow::forward(
                graph,
                vgprs(3..256) | agprs(0..256),
                |block, undefined| instructions(block).for_each(|index| transfer.define(index, undefined)),
                |known, other| std::mem::replace(known, *known & *other) != *known,
            );
            undefined.extend(states.into_iter().map(Option::unwrap_or_default));
        }
        Self { boundary, modes, live_in, undefined }
    }

    /// What is live at the start of the block with this index.
    #[inline]
    pub fn at_start(&self, block: usize) -> Live {
        self.live_in[block].without(self.undefined.get(block).copied().unwrap_or_default())
    }

    /// Appends to `out` what is live after the first `skipped` instructions of a block, and after each further one.
    /// `graph` must be the one that this was computed for.
    pub fn expand(&self, graph: &ControlFlowGraph, block: usize, skipped: usize, out: &mut Vec<Live>) {
        let transfer = Transfer { graph, boundary: &self.boundary, modes: &self.modes };
        let (first, edges) = (out.len(), &graph.blocks()[block]);
        let Range { start, end } = edges.instructions;
        let mut live = edges.successors().fold(transfer.at_exit(block), |live, next| live | self.live_in[next]);
        out.resize(first + (start + skipped..=end).count(), live);
        for (before, index) in out[first..].iter_mut().zip(start + skipped..end).rev() {
            transfer.step_back(index, &mut live);
            *before = live;
        }
        let Some(mut undefined) = self.undefined.get(block).copied() else { return };
        (start..start + skipped).for_each(|index| transfer.define(index, &mut undefined));
        for (live, index) in out[first..].iter_mut().zip(start + skipped..) {
            *live = live.without(undefined);
            if index < end {
                transfer.define(index, &mut undefined);
            }
        }
    }
}

/// The transfer functions of the instructions of one graph.
struct Transfer<'a> {
    graph: &'a ControlFlowGraph,
    boundary: &'a Boundary,
    modes: &'a [Modes],
}

impl Transfer<'_> {
    /// What is live at the end of a block because control can leave the graph there.
    fn at_exit(&self, block: usize) -> Live {
        let (edges, mut live) = (&self.graph.blocks()[block], Live::NONE);
        let has_no_target = edges.taken.is_none();
        match self.graph.effect(edges.instructions.end - 1).inst.flow() {
            Flow::IndirectJump if has_no_target => live = self.boundary.at_return,
            Flow::Jump | Flow::Branch if has_no_target => live = self.boundary.outside,
            _ => {}
        }
        if [edges.next, edges.taken].iter().any(|edge| matches!(edge, Some(Edge::Outside(_)))) {
            live |= self.boundary.outside;
        }
        live
    }

    /// Turns what is live after an instruction into what is live before it.
    #[inline(always)]
    fn step_back(&self, index: usize, live: &mut Live) {
        self.with_effect(index, |effect| {
            if effect.may_call
                && let Some(call) = self.graph.call_index(index)
            {
                *live |= self.boundary.calls[call];
            }
            match effect.exec {
                ExecChange::None => {}
                ExecChange::Narrows => live.active |= live.inactive,
                ExecChange::Widens => live.inactive |= live.active.vectors(),
                ExecChange::Any => *live = Live::in_all_lanes(live.all()),
            }
            live.active = (live.active - effect.writes) | effect.reads;
            if effect.crosses_lanes {
                live.inactive |= effect.reads.vectors();
            }
        });
    }

    /// Removes from `undefined` whatever an instruction may write.
    #[inline(always)]
    fn define(&self, index: usize, undefined: &mut RegSet) {
        self.with_effect(index, |effect| match effect.is_indexed || effect.may_call {
            true => *undefined = RegSet::EMPTY,
            false => *undefined -= effect.writes,
        });
    }

    /// Calls `apply` with the effect of an instruction in the modes in which it runs.
    #[inline(always)]
    fn with_effect(&self, index: usize, apply: impl FnOnce(&Effect)) {
        let (effect, modes) = (self.graph.effect(index), self.modes.get(index).copied().unwrap_or_default());
        let widened;
        apply(if effect.is_indexed || modes != Modes::default() {
            widened = worst_case(effect, modes);
            &widened
        } else {
            effect
        });
    }
}

/// The effect to assume for an instruction that may touch other registers than it names, or may be skipped.
#[cold]
fn worst_case(effect: &Effect, modes: Modes) -> Effect {
    let (mut effect, class) = (effect.clone(), effect.inst.class());
    effect.is_indexed |= modes.indexing != Indexing::Off && class == Class::VectorAlu;
    if effect.is_indexed {
        let file = if class == Class::ScalarAlu { sgprs(0..106) } else { vgprs(0..256) | agprs(0..256) };
        effect.reads |= file | Reg::M0.into();
        effect.writes -= file;
    }
    if modes.may_skip && matches!(class, Class::VectorAlu | Class::Matrix | Class::VectorMemory | Class::Lds) {
        effect.reads |= effect.writes;
    }
    effect
}
