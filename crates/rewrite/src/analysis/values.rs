//! Follows addresses through scalar registers.
//!
//! Code builds a 64-bit address from two additions, and a compiler may move, copy or share either half. So each half
//! is tracked by itself, with the carry between them as the value of SCC.

use wavetap_isa::{Flow, Inst, Modifier, Op, Operand, Reg, RegSet, Regs, Role, Type};

use super::image::Image;
use super::{Function, Instruction};

/// What an address counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The load address of the code object.
    Image,
    /// The value that the function was given in the pair that [`walk`] follows.
    Given,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Constant(u32),
    /// The low half of the origin plus this.
    Low(Origin, u32),
    /// The high half of the origin plus this.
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
pub(crate) struct Values(Vec<(Reg, Value)>);

impl Values {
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
    pub fn address_in(&self, inst: &Inst, role: Role) -> Option<(Origin, u64)> {
        self.address(inst.operand(role)?.regs()?)
    }

    fn get(&self, reg: Reg) -> Option<Value> {
        self.0.iter().find(|known| known.0 == reg).map(|known| known.1)
    }

    fn halves(origin: Origin, offset: u64) -> [Option<Value>; 2] {
        [Some(Value::Low(origin, offset as u32)), Some(Value::High(origin, offset))]
    }

    /// Applies one instruction, and returns the address in the image that it completes.
    fn step(&mut self, function: &Function, instruction: &Instruction, image: Option<&Image<'_>>) -> Option<u64> {
        let inst = &instruction.inst;
        let unlinked = || image.is_some_and(|it| it.unlinked(function.section, instruction.address + 4).is_some());
        let source = |role| match inst.operand(role)? {
            Operand::Regs(regs) => self.get(regs.first),
            Operand::Literal(_) if unlinked() => None,
            constant => Some(Value::Constant(constant.bits(Type::B32)? as u32)),
        };
        let (mut result, mut scc, mut completed) = ([None; 2], None, None);
        match inst.op() {
            Op::SGetpcB64 => result = Self::halves(Origin::Image, instruction.end()),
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
            Op::SLoadB64 if inst.operand(Role::SOffset).and_then(Operand::regs).is_none() => {
                if let Some(((Origin::Image, base), image)) = self.address_in(inst, Role::Base).zip(image)
                    && let Some(target) = image.got_entry(base.wrapping_add(inst.modifier(Modifier::Offset) as u64))
                {
                    result = Self::halves(Origin::Image, target);
                }
            }
            _ => {}
        }
        if matches!(inst.flow(), Flow::IndirectCall | Flow::IndirectJump) {
            completed = self.address_in(inst, Role::Src0);
        }
        if !self.0.is_empty() {
            let lost = self.overwritten(function, instruction, completed, image);
            self.0.retain(|known| !lost.contains(known.0));
        }
        if result != [None; 2] {
            let regs = inst.operand(Role::Dst).and_then(Operand::regs).into_iter().flat_map(Regs::iter);
            self.0.extend(regs.zip(result).filter_map(|(reg, value)| Some((reg, value?))));
            self.0.extend(scc.map(|carry| (Reg::Scc, carry)));
        }
        completed.filter(|it| it.0 == Origin::Image).map(|it| it.1)
    }

    fn overwritten(
        &self,
        function: &Function,
        instruction: &Instruction,
        target: Option<(Origin, u64)>,
        image: Option<&Image<'_>>,
    ) -> RegSet {
        let inst = &instruction.inst;
        let everything = || self.0.iter().map(|known| known.0).collect();
        let mut lost = inst.writes();
        match inst.flow() {
            _ if inst.indexes_registers() && lost.vectors().is_empty() => return everything(),
            Flow::Call | Flow::IndirectCall => {
                // A compiled caller reads only what survives. Nothing is known about a handwritten subroutine.
                let target = target.map(|it| it.1).or(inst.branch_target(instruction.address));
                if image.zip(target).is_some_and(|(image, it)| image.named_at(function.section, it).is_none()) {
                    return everything();
                }
                lost.insert(Reg::Scc);
            }
            _ => {}
        }
        lost
    }
}

fn solve(
    function: &Function,
    initial: Values,
    image: Option<&Image<'_>>,
    mut visit: impl FnMut(usize, &Values),
) -> Vec<(usize, u64)> {
    let instructions = function.instructions();
    let starts = function.flow_forward(
        initial,
        |block, values| {
            for instruction in &instructions[block.instructions.clone()] {
                values.step(function, instruction, image);
            }
        },
        |known, other| {
            let before = known.0.len();
            known.0.retain(|fact| other.0.contains(fact));
            known.0.len() != before
        },
    );
    let mut references = Vec::new();
    for (block, values) in function.blocks().iter().zip(starts) {
        let mut values = values.unwrap_or_default();
        for index in block.instructions.clone() {
            visit(index, &values);
            references.extend(values.step(function, &instructions[index], image).map(|address| (index, address)));
        }
    }
    references
}

/// The instructions that complete an address in the image or jump to one, each with that address.
pub(super) fn references(function: &Function, image: &Image<'_>) -> Vec<(usize, u64)> {
    solve(function, Values::default(), Some(image), |_, _| {})
}

/// Follows the value that `function` is given in `pair`, and shows `visit` what is known before each instruction.
pub(crate) fn walk(function: &Function, pair: Regs, visit: impl FnMut(usize, &Values)) {
    let given = pair.iter().zip(Values::halves(Origin::Given, 0).into_iter().flatten());
    solve(function, Values(given.collect()), None, visit);
}
