//! Uniform integer arithmetic, in general registers.

use iced_x86::Code::{self as X86, *};

use super::{Selector, anywhere, home_of};
use crate::backend::x86::assembler::Operand;
use crate::backend::x86::machine::{Address, Arg, Home, Reg, View, args};
use crate::backend::x86::runtime::ROWS;
use crate::ir::Arithmetic::{self, *};
use crate::ir::{Id, Op, Storage, Type};
use crate::state::Row;

pub(super) fn view_of(ty: Type) -> View {
    if ty == Type::B64 { View::Qword } else { View::Dword }
}

/// A condition on the flags. Neighbours in a pair are each other's opposites.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Below,
    NotBelow,
    Equal,
    NotEqual,
    Less,
    NotLess,
}

impl Condition {
    pub(super) fn inverse(self) -> Self {
        [Self::NotBelow, Self::Below, Self::NotEqual, Self::Equal, Self::NotLess, Self::Less][self as usize]
    }

    pub(super) fn jump(self) -> X86 {
        [Jb_rel32_64, Jae_rel32_64, Je_rel32_64, Jne_rel32_64, Jl_rel32_64, Jge_rel32_64][self as usize]
    }

    fn set(self) -> X86 {
        [Setb_rm8, Setae_rm8, Sete_rm8, Setne_rm8, Setl_rm8, Setge_rm8][self as usize]
    }

    fn move_if(self, view: View) -> X86 {
        let dwords =
            [Cmovb_r32_rm32, Cmovae_r32_rm32, Cmove_r32_rm32, Cmovne_r32_rm32, Cmovl_r32_rm32, Cmovge_r32_rm32];
        let qwords =
            [Cmovb_r64_rm64, Cmovae_r64_rm64, Cmove_r64_rm64, Cmovne_r64_rm64, Cmovl_r64_rm64, Cmovge_r64_rm64];
        (if view == View::Qword { qwords } else { dwords })[self as usize]
    }
}

/// The forms of an instruction for 32 and for 64 bits: with a register, and then with a constant.
type Forms = [[X86; 2]; 2];

const COMPARE: Forms = [[Cmp_r32_rm32, Cmp_r64_rm64], [Cmp_rm32_imm32, Cmp_rm64_imm32]];

impl Selector<'_> {
    /// Nothing for an operation that is better done in a vector register, as those on floats are.
    pub(super) fn scalar_arithmetic(&mut self, operation: Arithmetic, ty: Type, operands: &[Id]) -> Option<Reg> {
        let (view, wide) = (view_of(ty), usize::from(ty == Type::B64));
        let mut in_place = |forms: Forms| {
            let (a, (code, b)) = (self.scalar(operands[0]), self.second_operand(forms, ty, operands[1]));
            Some(self.machine.update(code, a, &[b]))
        };
        let code = match operation {
            Add => return in_place([[Add_r32_rm32, Add_r64_rm64], [Add_rm32_imm32, Add_rm64_imm32]]),
            Subtract => return in_place([[Sub_r32_rm32, Sub_r64_rm64], [Sub_rm32_imm32, Sub_rm64_imm32]]),
            And => return in_place([[And_r32_rm32, And_r64_rm64], [And_rm32_imm32, And_rm64_imm32]]),
            Or => return in_place([[Or_r32_rm32, Or_r64_rm64], [Or_rm32_imm32, Or_rm64_imm32]]),
            Xor => return in_place([[Xor_r32_rm32, Xor_r64_rm64], [Xor_rm32_imm32, Xor_rm64_imm32]]),
            Equal | Below | Less | TestBit => {
                let condition = self.test(operation, ty, operands);
                return Some(self.as_number(condition));
            }
            Select => {
                let [if_true, if_false] = [1, 2].map(|at| self.scalar(operands[at]));
                if [1, 2].map(|at| self.code.constant(operands[at])) == [Some(1), Some(0)] {
                    return Some(self.scalar(operands[0]).viewed(view));
                }
                let condition = self.flags_of(operands[0]);
                return Some(self.move_if(condition, if_true, if_false));
            }
            Pack => return Some(self.pack_scalars(operands[0], operands[1])),
            ShiftLeft => [VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64][wide],
            ShiftRight => [VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64][wide],
            ShiftRightSigned => [VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64][wide],
            CountOnes => [Popcnt_r32_rm32, Popcnt_r64_rm64][wide],
            LeadingZeros => [Lzcnt_r32_rm32, Lzcnt_r64_rm64][wide],
            Multiply | MultiplyHigh | MultiplyHighSigned | Min | Max | MinSigned | MaxSigned | Low | High => INVALID,
            _ => return None,
        };
        let [a, b] = [operands[0], operands[operands.len() - 1]].map(|id| self.scalar(id));
        Some(match operation {
            ShiftLeft | ShiftRight | ShiftRightSigned => self.machine.compute(code, view, args![anywhere(a), b]),
            CountOnes | LeadingZeros => self.machine.compute(code, view, args![anywhere(a)]),
            Multiply => self.machine.update([Imul_r32_rm32, Imul_r64_rm64][wide], a, args![anywhere(b)]),
            MultiplyHigh | MultiplyHighSigned => {
                let [a, b] = [a, b].map(|factor| match operation {
                    MultiplyHigh => factor.viewed(View::Qword),
                    _ => self.machine.compute(Movsxd_r64_rm32, View::Qword, args![anywhere(factor)]),
                });
                let product = self.machine.update(Imul_r64_rm64, a, args![b]);
                self.high_dword(product)
            }
            Low => self.machine.compute(Mov_r32_rm32, View::Dword, args![a.viewed(View::Dword)]),
            High => self.high_dword(a),
            _ => {
                self.machine.compare(COMPARE[0][wide], args![a, b]);
                let a_is_smaller = if matches!(operation, Min | Max) { Condition::Below } else { Condition::Less };
                if matches!(operation, Min | MinSigned) {
                    self.move_if(a_is_smaller, a, b)
                } else {
                    self.move_if(a_is_smaller, b, a)
                }
            }
        })
    }

    fn second_operand(&mut self, forms: Forms, ty: Type, id: Id) -> (X86, Arg) {
        match (self.code.constant(id), ty) {
            (Some(bits), Type::B64) if let Ok(short) = i32::try_from(bits as i64) => {
                (forms[1][1], Operand::SignedDword(short).into())
            }
            (Some(bits), Type::B32 | Type::Bool) => (forms[1][0], Operand::Dword(bits as u32).into()),
            _ => (forms[0][usize::from(ty == Type::B64)], anywhere(self.scalar(id))),
        }
    }

    fn test(&mut self, operation: Arithmetic, ty: Type, operands: &[Id]) -> Condition {
        let a = self.scalar(operands[0]);
        let (code, b) = match operation {
            TestBit => (
                if ty == Type::B64 { Bt_rm64_r64 } else { Bt_rm32_r32 },
                self.scalar(operands[1]).viewed(a.view).into(),
            ),
            _ => self.second_operand(COMPARE, ty, operands[1]),
        };
        self.machine.compare(code, &[a.into(), b]);
        match operation {
            Equal => Condition::Equal,
            Less => Condition::Less,
            // A tested bit goes to the carry flag.
            _ => Condition::Below,
        }
    }

    /// Sets the flags from a uniform condition. The next instruction must use them.
    pub(super) fn flags_of(&mut self, condition: Id) -> Condition {
        let node = &self.code[condition];
        match node.op {
            Op::Arithmetic(operation @ (Equal | Below | Less | TestBit), ty) => {
                self.test(operation, ty, &node.operands)
            }
            Op::Arithmetic(Xor, _) if self.code.constant(node.operands[1]) == Some(1) => {
                self.flags_of(node.operands[0]).inverse()
            }
            _ => {
                let holds = self.scalar(condition);
                self.machine.compare(Test_rm32_r32, args![holds, holds]);
                Condition::NotEqual
            }
        }
    }

    /// 1 if the flags meet the condition, and otherwise 0.
    pub(super) fn as_number(&mut self, condition: Condition) -> Reg {
        let byte = self.machine.compute(condition.set(), View::Byte, &[]);
        self.machine.compute(Movzx_r32_rm8, View::Dword, args![byte])
    }

    pub(super) fn move_if(&mut self, condition: Condition, if_true: Reg, if_false: Reg) -> Reg {
        self.machine.update(condition.move_if(if_false.view), if_false, args![anywhere(if_true)])
    }

    pub(super) fn high_dword(&mut self, value: Reg) -> Reg {
        self.machine.update(Shr_rm64_imm8, value, args![32]).viewed(View::Dword)
    }

    /// A value of 64 bits from two dwords. Those that already lie together are not taken apart first.
    pub(super) fn pack_scalars(&mut self, low: Id, high: Id) -> Reg {
        let nodes = [low, high].map(|id| &self.code[id]);
        match (&nodes[0].op, &nodes[1].op) {
            (Op::Arithmetic(Low, _), Op::Arithmetic(High, _)) if nodes[0].operands == nodes[1].operands => {
                self.scalar(nodes[0].operands[0])
            }
            (&Op::Constant(low), &Op::Constant(high)) => {
                self.machine.at_home(View::Qword, Home::Constant(low | high << 32))
            }
            (_, Op::Constant(0)) => self.scalar(low).viewed(View::Qword),
            (&Op::Dword(first), &Op::Dword(second))
                if second == first + 1 && nodes[0].operands == nodes[1].operands =>
            {
                self.load_scalar(nodes[0].operands[0], first, View::Qword)
            }
            (&Op::Get(first @ Storage::Scalar(slot)), &Op::Get(second))
                if second == Storage::Scalar(slot.plus(1)) && self.is_intact([first, second]) =>
            {
                let reg = self.machine.at_home(View::Qword, Home::Memory(home_of(first, 0)));
                [first, second].into_iter().for_each(|storage| self.residents.entry(storage).or_default().push(reg));
                reg
            }
            _ => {
                let [low, high] = [low, high].map(|id| self.scalar(id).viewed(View::Qword));
                let shifted = self.machine.update(Shl_rm64_imm8, high, args![32]);
                self.machine.update(Or_r64_rm64, shifted, args![low])
            }
        }
    }

    /// Whether registers that the part reads have not been overwritten yet.
    fn is_intact(&self, registers: [Storage; 2]) -> bool {
        registers.iter().all(|storage| self.residents.get(storage).is_some_and(|residents| !residents.is_empty()))
    }

    /// Where one lane of a vector register is.
    pub(super) fn lane_of_row(&mut self, row: Row, lane: Id) -> Address {
        let (lanes, start) = (self.code.lanes, Address::at(ROWS, 4 * self.code.lanes * row.number()));
        if let Some(lane) = self.code.constant(lane) {
            return start.plus(4 * (lane as usize % lanes) as i32);
        }
        let lane = self.scalar(lane);
        start.indexed(self.machine.update(And_rm32_imm32, lane, args![Operand::Dword(lanes as u32 - 1)]), 4)
    }
}
