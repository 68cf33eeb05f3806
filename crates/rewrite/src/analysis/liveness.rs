//! Which registers hold values that may still be read.
//!
//! A vector instruction writes only the lanes that EXEC enables, so it does not end the life of what the other lanes
//! hold. The analysis therefore keeps two sets, one for the lanes that are active at a point and one for the rest, and
//! mixes them wherever EXEC changes.

use std::collections::BTreeSet;
use std::ops::{BitOr, BitOrAssign};

use wavetap_isa::{Class, Extension, Flow, Inst, Op, Operand, Reg, RegSet, Regs, Role};

use super::{CallSite, Function, FunctionId, Indexing, Modes, Program};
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
            let inputs = this.solve(program, function, Live::NONE).0.before(function.blocks[entry].instructions.start);
            if std::mem::replace(&mut this.inputs[id.0], inputs) != inputs {
                pending.extend(callers[id.0].iter().copied().filter(is_device));
            }
        }

        for function in program.functions.iter().filter(|it| !it.is_kernel && callers[it.id.0].is_empty()) {
            this.at_return[function.id.0] = conventional_results(function);
        }
        pending.extend(program.functions.iter().filter(|it| !it.calls.is_empty()).map(|it| it.id));
        while let Some(id) = pending.pop_first() {
            let (function, liveness) = (program.function(id), this.liveness(program, id));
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

    pub fn liveness(&self, program: &Program, id: FunctionId) -> Liveness {
        let function = program.function(id);
        let (mut liveness, effects) = self.solve(program, function, self.at_return[id.0]);
        if function.is_kernel {
            drop_unwritten(function, &effects, &mut liveness);
        }
        liveness
    }

    fn solve(&self, program: &Program, function: &Function, at_return: Live) -> (Liveness, Vec<Effect>) {
        let modes = Modes::of(function);
        let modes = |index: usize| modes.get(index).copied().unwrap_or_default();
        let effects: Vec<_> =
            function.instructions.iter().enumerate().map(|(index, it)| Effect::of(&it.inst, modes(index))).collect();
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            block.successors().for_each(|successor| predecessors[successor].push(index));
        }
        let mut before = vec![Live::NONE; effects.len()];
        let mut block_ends: Vec<_> = function.blocks.iter().map(|it| (it.instructions.end - 1, Live::NONE)).collect();
        let mut pending: BTreeSet<usize> = (0..function.blocks.len()).collect();
        while let Some(index) = pending.pop_last() {
            let (block, (last, after)) = (&function.blocks[index], &mut block_ends[index]);
            let leaves = block.taken.is_none() && function.instructions[*last].inst.flow() == Flow::IndirectJump;
            let mut live = if leaves { at_return } else { Live::NONE };
            block.successors().for_each(|successor| live |= before[function.blocks[successor].instructions.start]);
            *after = live;
            let known = before[block.instructions.start];
            for at in block.instructions.clone().rev() {
                if let Some(call) = effects[at].may_call.then(|| function.call_at(at)).flatten() {
                    live |= self.needed_by(program, call);
                }
                effects[at].undo(&mut live);
                before[at] = live;
            }
            if live != known {
                pending.extend(&predecessors[index]);
            }
        }
        (Liveness { before, block_ends }, effects)
    }

    fn needed_by(&self, program: &Program, call: &CallSite) -> Live {
        // A pointer can also lead into another code object, which takes the convention's argument registers.
        let outside = if call.callee.is_some() { Live::NONE } else { Live::everywhere(sgprs(0..34) | vgprs(0..32)) };
        program.callees(call).iter().fold(outside, |live, callee| live | self.inputs[callee.0])
    }
}

/// What an unknown caller may read of the registers that `function` writes: results, and whatever it has restored.
fn conventional_results(function: &Function) -> Live {
    let written = function.instructions.iter().fold(RegSet::EMPTY, |set, it| set | it.inst.writes());
    let active = written & (sgprs(32..106) | vgprs(0..32) | vgprs(40..256) | agprs(32..256));
    Live { active, inactive: RegSet::EMPTY }
}

/// Removes the vector registers that nothing can have written yet. They only seem live because of lanes that a later
/// write skips.
fn drop_unwritten(kernel: &Function, effects: &[Effect], liveness: &mut Liveness) {
    let everything = vgprs(0..256) | agprs(0..256);
    let written_by = |effect: &Effect| if effect.writes_unknown { everything } else { effect.writes };
    let starts = kernel.flow_forward(
        vgprs(0..3),
        |block, written| effects[block.instructions.clone()].iter().for_each(|effect| *written |= written_by(effect)),
        |known, other| std::mem::replace(known, *known | *other) != *known,
    );
    for ((block, written), end) in kernel.blocks.iter().zip(starts).zip(&mut liveness.block_ends) {
        let mut unwritten = everything - written.unwrap_or(everything);
        let trim = |live: &mut Live, unwritten| {
            live.active -= unwritten;
            live.inactive -= unwritten;
        };
        for index in block.instructions.clone() {
            trim(&mut liveness.before[index], unwritten);
            unwritten -= written_by(&effects[index]);
        }
        trim(&mut end.1, unwritten);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ExecChange {
    None,
    Narrows,
    Widens,
    Any,
}

struct Effect {
    reads: RegSet,
    writes: RegSet,
    crosses_lanes: bool,
    /// It may write other registers than those that it names.
    writes_unknown: bool,
    may_call: bool,
    exec: ExecChange,
}

impl Effect {
    fn of(inst: &Inst, modes: Modes) -> Self {
        let (mut reads, mut writes) = (inst.reads(), inst.writes());
        let writes_exec = writes.contains(Reg::ExecLo) || writes.contains(Reg::ExecHi);
        let indexed = inst.indexes_registers() || modes.indexing != Indexing::Off && inst.class() == Class::VectorAlu;
        if indexed {
            let file = if inst.class() == Class::ScalarAlu { sgprs(0..106) } else { vgprs(0..256) | agprs(0..256) };
            reads |= file | Regs::from(Reg::M0).into();
            writes -= file;
        }
        if modes.may_skip && matches!(inst.class(), Class::VectorAlu | Class::Matrix | Class::VectorMemory | Class::Lds)
        {
            reads |= writes;
        }
        let may_call = matches!(inst.flow(), Flow::Call | Flow::IndirectCall | Flow::IndirectJump);
        Self {
            reads,
            writes,
            crosses_lanes: crosses_lanes(inst),
            writes_unknown: indexed || may_call,
            may_call,
            exec: if writes_exec { exec_change(inst) } else { ExecChange::None },
        }
    }

    /// Turns what is live after the instruction into what is live before it.
    fn undo(&self, live: &mut Live) {
        let after = *live;
        if matches!(self.exec, ExecChange::Narrows | ExecChange::Any) {
            live.active |= after.inactive;
        }
        if matches!(self.exec, ExecChange::Widens | ExecChange::Any) {
            live.inactive |= after.active.vectors();
        }
        live.active = (live.active - self.writes) | self.reads;
        if self.crosses_lanes {
            live.inactive |= self.reads.vectors();
        }
    }
}

fn exec_change(inst: &Inst) -> ExecChange {
    let is_exec = |role| inst.operand(role) == Some(Operand::Regs(inst.isa().exec()));
    match inst.op() {
        Op::SAndSaveexecB32 | Op::SAndSaveexecB64 => ExecChange::Narrows,
        Op::SOrSaveexecB32 | Op::SOrSaveexecB64 => ExecChange::Widens,
        Op::SAndB32 | Op::SAndB64 | Op::SAndNot1B32 | Op::SAndNot1B64 if is_exec(Role::Src0) => ExecChange::Narrows,
        Op::SOrB32 | Op::SOrB64 if is_exec(Role::Src0) => ExecChange::Widens,
        op if op.name().starts_with("v_cmpx") => ExecChange::Narrows,
        _ => ExecChange::Any,
    }
}

/// Whether `inst` may read or write lanes that EXEC disables.
pub(crate) fn crosses_lanes(inst: &Inst) -> bool {
    let name = inst.op().name();
    matches!(inst.extension(), Some(Extension::Dpp16 | Extension::Dpp8))
        || matches!(inst.op(), Op::VReadlaneB32 | Op::VReadfirstlaneB32 | Op::VWritelaneB32)
        || match inst.class() {
            Class::Matrix => true,
            Class::VectorAlu => name.starts_with("v_permlane") || name.starts_with("v_interp"),
            Class::Lds | Class::VectorMemory => ["permute", "swizzle", "_tr"].iter().any(|part| name.contains(part)),
            _ => false,
        }
}
