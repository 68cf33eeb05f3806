//! Which registers hold values that may still be read.
//!
//! A vector instruction writes only the lanes that EXEC enables, so it does not end the life of what the other lanes
//! hold. The analysis therefore keeps two sets, one for the lanes that are active at a point and one for the rest, and
//! mixes them wherever EXEC changes.
//!
//! A [`Solution`] keeps those sets only for the start of each block. The rest follows from one pass over a block.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::{BitOr, BitOrAssign, Range};

use wavetap_isa::{Class, Flow, Reg, RegSet};

use super::{CallSite, Effect, ExecChange, Function, FunctionId, Indexing, Modes, Program};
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
    pub(crate) const NONE: Self = Self { active: RegSet::EMPTY, inactive: RegSet::EMPTY };

    /// `registers`, in every lane.
    pub(crate) fn everywhere(registers: RegSet) -> Self {
        Self { active: registers, inactive: registers.vectors() }
    }

    fn without(self, registers: RegSet) -> Self {
        Self { active: self.active - registers, inactive: self.inactive - registers }
    }

    /// The registers that are live in any lane. Every other register can be overwritten freely.
    pub fn all(&self) -> RegSet {
        self.active | self.inactive
    }
}

impl BitOr for Live {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { active: self.active | other.active, inactive: self.inactive | other.inactive }
    }
}

impl BitOrAssign for Live {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// The live registers at every instruction of one function.
#[derive(Clone, Debug)]
pub struct Liveness {
    before: Vec<Live>,
    /// The index of each block's last instruction, with what is live after it.
    block_ends: Vec<(usize, Live)>,
}

impl Liveness {
    pub(super) fn new(program: &Program, solution: &Solution) -> Self {
        let function = program.function(solution.function);
        let mut this = Self { before: Vec::with_capacity(function.instructions.len() + 1), block_ends: Vec::new() };
        for block in 0..function.blocks.len() {
            solution.expand(program, block, 0, &mut this.before);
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

/// What each function needs from its callers, and what they need of it.
#[derive(Debug)]
pub(super) struct Summaries {
    inputs: Vec<Live>,
    at_return: Vec<Live>,
}

impl Summaries {
    pub fn new(program: &Program) -> Self {
        let count = program.functions.len();
        let mut this = Self { inputs: vec![Live::NONE; count], at_return: vec![Live::NONE; count] };
        let mut callers = vec![BTreeSet::new(); count];
        for function in &program.functions {
            for callee in function.calls.iter().flat_map(|call| program.callees(call)) {
                callers[callee.0].insert(function.id);
            }
        }

        let is_device = |id: &FunctionId| !program.function(*id).is_kernel;
        let mut pending: BTreeSet<_> = (0..count).map(FunctionId).filter(is_device).collect();
        while let Some(id) = pending.pop_last() {
            let function = program.function(id);
            let Some(entry) = function.entry() else { continue };
            let inputs = this.solution(program, id).starts[entry];
            if std::mem::replace(&mut this.inputs[id.0], inputs) != inputs {
                pending.extend(callers[id.0].iter().copied().filter(is_device));
            }
        }

        for function in program.functions.iter().filter(|it| !it.is_kernel && callers[it.id.0].is_empty()) {
            this.at_return[function.id.0] = conventional_results(function);
        }
        pending.extend(program.functions.iter().filter(|it| !it.calls.is_empty()).map(|it| it.id));
        while let Some(id) = pending.pop_first() {
            let function = program.function(id);
            let liveness = Liveness::new(program, &this.solution(program, id));
            for call in &function.calls {
                for &callee in program.callees(call) {
                    let grown = this.at_return[callee.0] | liveness.after(call.instruction);
                    if std::mem::replace(&mut this.at_return[callee.0], grown) != grown {
                        pending.insert(callee);
                    }
                }
            }
        }
        this
    }

    pub fn inputs(&self, id: FunctionId) -> Live {
        self.inputs[id.0]
    }

    pub fn solution(&self, program: &Program, id: FunctionId) -> Solution {
        let function = program.function(id);
        let mut solution = Solution {
            function: id,
            modes: Modes::of(function),
            needed_by_calls: function.calls.iter().map(|call| self.needed_by(program, call)).collect(),
            at_return: self.at_return[id.0],
            starts: vec![Live::NONE; function.blocks.len()],
            unwritten: Vec::new(),
        };
        solution.find_starts(function);
        if function.is_kernel {
            solution.find_unwritten(function);
        }
        solution
    }

    fn needed_by(&self, program: &Program, call: &CallSite) -> Live {
        // A pointer can also lead into another code object, which takes the convention's argument registers.
        let outside = if call.callee.is_some() { Live::NONE } else { Live::everywhere(sgprs(0..34) | vgprs(0..32)) };
        program.callees(call).iter().fold(outside, |live, callee| live | self.inputs[callee.0])
    }
}

/// What an unknown caller may read of the registers that `function` writes: results, and whatever it has restored.
fn conventional_results(function: &Function) -> Live {
    let active = function.digest.writes & (sgprs(32..106) | vgprs(0..32) | vgprs(40..256) | agprs(32..256));
    Live { active, inactive: RegSet::EMPTY }
}

/// What is live at the start of each block of one function.
pub(crate) struct Solution {
    function: FunctionId,
    /// Empty if all are off throughout.
    modes: Vec<Modes>,
    /// In the order of the function's calls.
    needed_by_calls: Vec<Live>,
    at_return: Live,
    starts: Vec<Live>,
    /// For each block of a kernel, the vector registers that nothing can have written yet. They only seem live because
    /// of lanes that a later write skips.
    unwritten: Vec<RegSet>,
}

impl Solution {
    pub fn at_start(&self, block: usize) -> Live {
        self.starts[block].without(self.unwritten.get(block).copied().unwrap_or_default())
    }

    /// Appends what is live at each point of a block: after `skipped` of its instructions, and after each further one.
    pub fn expand(&self, program: &Program, block: usize, skipped: usize, out: &mut Vec<Live>) {
        let (function, first) = (program.function(self.function), out.len());
        let (Range { start, end }, mut live) =
            (function.blocks[block].instructions.clone(), self.at_end(function, block));
        out.resize(first + (start + skipped..=end).count(), live);
        for (before, index) in out[first..].iter_mut().zip(start + skipped..end).rev() {
            self.undo(function, index, &mut live);
            *before = live;
        }
        let Some(mut unwritten) = self.unwritten.get(block).copied() else { return };
        (start..start + skipped).for_each(|index| self.strike_written(function, index, &mut unwritten));
        for (live, index) in out[first..].iter_mut().zip(start + skipped..) {
            *live = live.without(unwritten);
            if index < end {
                self.strike_written(function, index, &mut unwritten);
            }
        }
    }

    fn at_end(&self, function: &Function, block: usize) -> Live {
        let block = &function.blocks[block];
        let last = &function.instructions[block.instructions.end - 1].inst;
        let outside =
            if block.taken.is_none() && last.flow() == Flow::IndirectJump { self.at_return } else { Live::NONE };
        block.successors().fold(outside, |live, successor| live | self.starts[successor])
    }

    fn find_starts(&mut self, function: &Function) {
        let blocks = function.blocks.iter().enumerate();
        let mut edges: Vec<_> = blocks.flat_map(|(from, block)| block.successors().map(move |to| (to, from))).collect();
        edges.sort_unstable();
        let mut pending: BTreeSet<usize> = (0..function.blocks.len()).collect();
        while let Some(block) = pending.pop_last() {
            let mut live = self.at_end(function, block);
            function.blocks[block].instructions.clone().rev().for_each(|index| self.undo(function, index, &mut live));
            if self.starts[block] != live {
                self.starts[block] = live;
                let edges = &edges[edges.partition_point(|&(to, _)| to < block)..];
                pending.extend(edges.iter().take_while(|&&(to, _)| to == block).map(|&(_, from)| from));
            }
        }
    }

    fn find_unwritten(&mut self, kernel: &Function) {
        let starts = kernel.flow_forward(
            vgprs(3..256) | agprs(0..256),
            |block, unwritten| block.instructions.clone().for_each(|at| self.strike_written(kernel, at, unwritten)),
            |known, other| std::mem::replace(known, *known & *other) != *known,
        );
        self.unwritten = starts.into_iter().map(Option::unwrap_or_default).collect();
    }

    #[inline]
    fn strike_written(&self, function: &Function, index: usize, unwritten: &mut RegSet) {
        let effect = self.effect(function, index);
        if effect.is_indexed || effect.may_call { *unwritten = RegSet::EMPTY } else { *unwritten -= effect.writes }
    }

    /// Turns what is live after an instruction into what is live before it.
    #[inline]
    fn undo(&self, function: &Function, index: usize, live: &mut Live) {
        let effect = self.effect(function, index);
        if effect.may_call
            && let Ok(call) = function.calls.binary_search_by_key(&index, |call| call.instruction)
        {
            *live |= self.needed_by_calls[call];
        }
        match effect.exec {
            ExecChange::None => {}
            ExecChange::Narrows => live.active |= live.inactive,
            ExecChange::Widens => live.inactive |= live.active.vectors(),
            ExecChange::Any => *live = Live::everywhere(live.all()),
        }
        live.active = (live.active - effect.writes) | effect.reads;
        if effect.crosses_lanes {
            live.inactive |= effect.reads.vectors();
        }
    }

    #[inline]
    fn effect<'a>(&self, function: &'a Function, index: usize) -> Cow<'a, Effect> {
        let (effect, modes) = (function.effect(index), self.modes.get(index).copied().unwrap_or_default());
        if effect.is_indexed || modes != Modes::default() {
            Cow::Owned(at_worst(effect, modes))
        } else {
            Cow::Borrowed(effect)
        }
    }
}

/// The effect of an instruction that may touch other registers than it names, or none at all.
#[cold]
fn at_worst(effect: &Effect, modes: Modes) -> Effect {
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
