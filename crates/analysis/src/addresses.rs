//! Constant propagation for addresses in scalar registers: those that code computes from the program counter with
//! `s_getpc_b64`, and those that it computes from a pointer that it was given.
//!
//! Code builds a 64-bit address from two additions, and a compiler may move, copy or share either half. So each half
//! is tracked by itself, with the carry between them as the value of SCC.

use std::ops::Range;

use wavetap_isa::{AddressBase, Flow, Inst, Op, Operand, Reg, RegSet, Regs, Role, Type};

use crate::dataflow;
use crate::graph::{ControlFlowGraph, Instruction};
use crate::source::CodeSource;

/// What an address is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Address 0 of the code that was walked. For a file, that stands for its load address.
    Code,
    /// The pointer that [`follow_argument`] follows.
    Argument,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Constant(u32),
    /// The low half of the sum of the origin and this offset.
    Low(Origin, u32),
    /// The high half of the sum of the origin and this offset.
    High(Origin, u64),
    /// The carry or borrow from changing `Low(origin, from)` by `by`.
    Carry {
        origin: Origin,
        from: u32,
        by: i64,
    },
}

/// What is known about the scalar registers at one point.
#[derive(Clone, Default)]
pub struct ScalarValues(Vec<(Reg, Value)>);

impl ScalarValues {
    /// The origin and offset of the address in `pair`.
    pub fn address(&self, pair: Regs) -> Option<(Origin, u64)> {
        let mut halves = pair.iter().map(|reg| self.get(reg));
        match (halves.next()??, halves.next()??) {
            (Value::Low(origin, low), Value::High(other, offset)) if origin == other && low == offset as u32 => {
                Some((origin, offset))
            }
            _ => None,
        }
    }

    /// The origin and offset of the address that `inst` has as its operand `role`.
    fn address_in(&self, inst: &Inst, role: Role) -> Option<(Origin, u64)> {
        self.address(inst.operand(role)?.regs()?)
    }

    /// The value of `reg`, if it holds either half of an address relative to the code.
    pub fn half_of_address(&self, reg: Reg) -> Option<u32> {
        match self.get(reg)? {
            Value::Low(Origin::Code, low) => Some(low),
            Value::High(Origin::Code, address) => Some((address >> 32) as u32),
            _ => None,
        }
    }

    fn get(&self, reg: Reg) -> Option<Value> {
        self.0.iter().find(|known| known.0 == reg).map(|known| known.1)
    }

    fn halves(origin: Origin, offset: u64) -> [Option<Value>; 2] {
        [Some(Value::Low(origin, offset as u32)), Some(Value::High(origin, offset))]
    }

    /// Applies one instruction, and returns the address relative to the code that it completes or jumps to.
    fn step(&mut self, instruction: &Instruction, code: Option<&dyn CodeSource>) -> Option<u64> {
        let inst = &instruction.inst;
        // A literal that the linker has yet to fill in has no meaning.
        let unlinked = || code.is_some_and(|it| it.relocation_at(instruction.address.wrapping_add(4)).is_some());
        let source = |role| match inst.operand(role)? {
            Operand::Regs(regs) => self.get(regs.first),
            Operand::Literal(_) if unlinked() => None,
            constant => Some(Value::Constant(constant.bits(Type::B32)? as u32)),
        };
        let (mut result, mut scc, mut completed) = ([None; 2], None, None);
        match inst.op() {
            Op::SGetpcB64 => result = Self::halves(Origin::Code, instruction.end()),
            Op::SMovB32 => result[0] = source(Role::Src0),
            Op::SMovB64 => {
                let regs = inst.operand(Role::Src0).and_then(Operand::regs).into_iter().flat_map(Regs::iter);
                result.iter_mut().zip(regs).for_each(|(half, reg)| *half = self.get(reg));
            }
            // gfx12 extends the 48 bits of the program counter in this way.
            Op::SSextI32I16 => result[0] = source(Role::Src0).filter(|value| matches!(value, Value::High(..))),
            Op::SAbsI32 => {
                if let Some(Value::Constant(value)) = source(Role::Src0) {
                    result[0] = Some(Value::Constant((value as i32).unsigned_abs()));
                }
            }
            op @ (Op::SAddU32 | Op::SAddI32 | Op::SSubU32 | Op::SAddcU32 | Op::SSubbU32) => {
                let sign = if matches!(op, Op::SSubU32 | Op::SSubbU32) { -1 } else { 1 };
                let takes_carry = matches!(op, Op::SAddcU32 | Op::SSubbU32);
                let operands = match (source(Role::Src0), source(Role::Src1)) {
                    (Some(value), Some(Value::Constant(by))) => Some((value, sign * i64::from(by))),
                    (Some(Value::Constant(by)), Some(value)) if sign == 1 => Some((value, i64::from(by))),
                    _ => None,
                };
                match (operands, self.get(Reg::Scc).filter(|_| takes_carry)) {
                    (Some((Value::Constant(value), by)), _) if !takes_carry => {
                        result[0] = Some(Value::Constant(value.wrapping_add(by as u32)));
                    }
                    (Some((Value::Low(origin, from), by)), _) if !takes_carry => {
                        result[0] = Some(Value::Low(origin, from.wrapping_add(by as u32)));
                        scc = (op != Op::SAddI32).then_some(Value::Carry { origin, from, by });
                    }
                    (Some((Value::High(high, offset), by_high)), Some(Value::Carry { origin, from, by }))
                        if high == origin && offset as u32 == from && by * sign >= 0 =>
                    {
                        let offset = offset.wrapping_add_signed(by).wrapping_add_signed(by_high << 32);
                        result[0] = Some(Value::High(origin, offset));
                        completed = Some((origin, offset));
                    }
                    _ => {}
                }
            }
            Op::SAddNcU64 if !unlinked() => {
                let by = inst.operand(Role::Src1).and_then(|operand| operand.bits(Type::I64));
                completed = self.address_in(inst, Role::Src0).zip(by).map(|(it, by)| (it.0, it.1.wrapping_add(by)));
                result = completed.map_or(result, |(origin, offset)| Self::halves(origin, offset));
            }
            Op::SLoadB64 => {
                if let Some((form, code)) = inst.address(0).zip(code)
                    && form.scalar_offset.and_then(Operand::regs).is_none()
                    && let AddressBase::Scalar(pair) = form.base
                    && let Some((Origin::Code, base)) = self.address(pair)
                    && let Some(target) = code.pointer_at(base.wrapping_add(form.offset as u64))
                {
                    result = Self::halves(Origin::Code, target);
                }
            }
            _ => {}
        }
        if matches!(inst.flow(), Flow::IndirectCall | Flow::IndirectJump) {
            completed = self.address_in(inst, Role::Src0);
        }
        if !self.0.is_empty() {
            let lost = self.overwritten(instruction, completed, code);
            self.0.retain(|known| !lost.contains(known.0));
        }
        if result != [None; 2] {
            let regs = inst.operand(Role::Dst).and_then(Operand::regs).into_iter().flat_map(Regs::iter);
            self.0.extend(regs.zip(result).filter_map(|(reg, value)| Some((reg, value?))));
            self.0.extend(scc.map(|carry| (Reg::Scc, carry)));
        }
        completed.filter(|it| it.0 == Origin::Code).map(|it| it.1)
    }

    /// The registers whose values are no longer known after an instruction. `target` is what it calls.
    fn overwritten(
        &self,
        instruction: &Instruction,
        target: Option<(Origin, u64)>,
        code: Option<&dyn CodeSource>,
    ) -> RegSet {
        let inst = &instruction.inst;
        let everything = || self.0.iter().map(|known| known.0).collect();
        let mut lost = inst.writes();
        match inst.flow() {
            _ if inst.indexes_registers() && lost.vectors().is_empty() => return everything(),
            Flow::Call | Flow::IndirectCall => {
                // Compiled code reads a register after a call only if the callee preserves it, so those values can
                // stay. A subroutine with no symbol is handwritten, and may well return results in any register.
                let target = target.map(|it| it.1).or(inst.branch_target(instruction.address));
                if code.zip(target).is_some_and(|(code, target)| !code.starts_function(target)) {
                    return everything();
                }
                lost.insert(Reg::Scc);
            }
            _ => {}
        }
        lost
    }
}

/// The state at the start of each block, with the indices of the block's instructions.
fn solve(
    graph: &ControlFlowGraph,
    at_entry: ScalarValues,
    code: Option<&dyn CodeSource>,
) -> impl Iterator<Item = (ScalarValues, Range<usize>)> {
    let transfer = |block: usize, values: &mut ScalarValues| {
        for instruction in &graph.instructions()[graph.blocks()[block].instructions.clone()] {
            values.step(instruction, code);
        }
    };
    let intersect = |known: &mut ScalarValues, other: &ScalarValues| {
        let before = known.0.len();
        known.0.retain(|fact| other.0.contains(fact));
        known.0.len() != before
    };
    let states = dataflow::forward(graph, at_entry, transfer, intersect).into_iter().map(Option::unwrap_or_default);
    states.zip(graph.blocks().iter().map(|block| block.instructions.clone()))
}

/// The indices of the instructions that complete an address relative to the code or jump to one, with that address.
pub(crate) fn references(graph: &ControlFlowGraph, code: &dyn CodeSource) -> Vec<(usize, u64)> {
    let mut references = Vec::new();
    for (mut values, indices) in solve(graph, ScalarValues::default(), Some(code)) {
        let step = |index| Some((index, values.step(&graph.instructions()[index], Some(code))?));
        references.extend(indices.filter_map(step));
    }
    references
}

/// Follows the addresses that are computed from the program counter. Calls `visit` with the index of each instruction
/// and what is known *after* it. `code` must be what `graph` was built from.
pub fn follow_pc(graph: &ControlFlowGraph, code: &dyn CodeSource, mut visit: impl FnMut(usize, &ScalarValues)) {
    for (mut values, indices) in solve(graph, ScalarValues::default(), Some(code)) {
        for index in indices {
            values.step(&graph.instructions()[index], Some(code));
            visit(index, &values);
        }
    }
}

/// Follows the pointer that is in `pair` at the entry. Calls `visit` with the index of each instruction and what is
/// known *before* it.
pub fn follow_argument(graph: &ControlFlowGraph, pair: Regs, mut visit: impl FnMut(usize, &ScalarValues)) {
    let argument = pair.iter().zip(ScalarValues::halves(Origin::Argument, 0).into_iter().flatten());
    for (mut values, indices) in solve(graph, ScalarValues(argument.collect()), None) {
        for index in indices {
            visit(index, &values);
            values.step(&graph.instructions()[index], None);
        }
    }
}
