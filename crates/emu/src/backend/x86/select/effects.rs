//! Writes to registers, and the other effects of a part.

use std::mem::offset_of;

use iced_x86::Code::*;

use super::opcodes::STORE;
use super::scalar::Condition;
use super::{Selector, home_of};
use crate::backend::x86::assembler::{Label, Memory, Operand};
use crate::backend::x86::machine::{Address, Home, Reg, View, args};
use crate::backend::x86::runtime::{FRAME, Frame, LANE, WAVE};
use crate::ir::{Arithmetic, Exit, Id, Node, Op, Storage};
use crate::state::{Barrier, Slot, Wave};

impl Selector<'_> {
    pub(super) fn apply(&mut self, id: Id, node: &Node) {
        let operands = &*node.operands;
        match node.op {
            Op::Put { storage: Storage::Scalar(slot), .. } => self.put_scalar(id, slot, operands[0]),
            Op::Put { storage: storage @ Storage::ScalarTemporary(_), .. } => match self.code[operands[0]] {
                Node { op: Op::Ballot, operands, .. } => self.add_to_ballot(storage, operands[0]),
                _ => {
                    let value = self.scalar(operands[0]).viewed(View::Qword);
                    self.store_register(storage, value);
                }
            },
            Op::Put { storage, keeps_inactive } => self.put_vector(storage, operands[0], keeps_inactive),
            Op::WriteLane(row) => {
                let (lane, value) = (self.lane_of_row(row, operands[0]), self.scalar(operands[1]));
                self.machine.effect(Mov_rm32_r32, args![lane, value]);
            }
            Op::Store(access) => self.store(node, &access),
            Op::Atomic(access, _) => self.add_to_memory(node, &access),
            Op::Matrix(ref matrix) => self.multiply_matrices(matrix),
            Op::Fence => self.machine.effect(Mfence, &[]),
            Op::Arrive => self.arrive(),
            Op::Exit(exit) => self.exit(exit, operands),
            _ => unreachable!("{} has no host code", node.op),
        }
    }

    /// Call before a register is overwritten.
    fn evict_residents(&mut self, storage: Storage) {
        let residents = self.residents.get_mut(&storage).map(std::mem::take);
        residents.into_iter().flatten().for_each(|reg| self.machine.leave_home(reg));
    }

    fn store_register(&mut self, storage: Storage, value: Reg) {
        self.machine.effect(
            if value.view == View::Qword { Mov_rm64_r64 } else { Mov_rm32_r32 },
            args![home_of(storage, 0), value],
        );
    }

    /// Both halves of a pair are stored at once, because a host that reads two recent stores as one value has to wait.
    fn put_scalar(&mut self, id: Id, slot: Slot, value: Id) {
        let (even, is_odd) = (slot.even(), slot != slot.even());
        let partner = if is_odd { even } else { slot.plus(1) };
        let writes_partner =
            |node: &Node| matches!(node.op, Op::Put { storage, .. } if storage == Storage::Scalar(partner));
        if let Some(other) = self.unpaired.remove(&partner) {
            let pair = if is_odd { self.pack_scalars(other, value) } else { self.pack_scalars(value, other) };
            [slot, partner].into_iter().for_each(|slot| self.evict_residents(Storage::Scalar(slot)));
            self.store_register(Storage::Scalar(even), pair);
        } else if self.residents.contains_key(&Storage::Scalar(slot)) == self.residents.contains_key(&Storage::Scalar(partner))
            // Otherwise, only one of the two may be written before the last guard.
            && self.code.nodes[id.index()..].iter().take(PAIRING_DISTANCE).any(writes_partner)
        {
            self.unpaired.insert(slot, value);
        } else {
            let value = self.scalar(value);
            self.evict_residents(Storage::Scalar(slot));
            self.store_register(Storage::Scalar(slot), value);
        }
    }

    fn put_vector(&mut self, storage: Storage, value: Id, keeps_inactive: bool) {
        let (mut value, home) = (self.vector(value), home_of(storage, self.code.lanes));
        self.evict_residents(storage);
        // A masked store would be shorter, but a load that follows it closely has to wait.
        if let Some(active) = keeps_inactive.then(|| self.active()).flatten() {
            let old = self.machine.at_home(self.vector_view(), Home::Memory(home));
            value = self.choose(active, value, old);
        }
        self.machine.effect(self.code_of(STORE), args![home, value]);
    }

    /// The temporary was cleared before the loop.
    fn add_to_ballot(&mut self, temporary: Storage, condition: Id) {
        let condition = self.vector(condition);
        let among_active = self.active().map_or(condition, |active| self.logic(Arithmetic::And, condition, active));
        let bits = self.bits_of(among_active).viewed(View::Qword);
        let placed = self.machine.compute(VEX_Shlx_r64_rm64_r64, View::Qword, args![bits, LANE]);
        self.machine.effect(Or_rm64_r64, args![home_of(temporary, 0), placed]);
    }

    /// As [`Barrier::arrive`] does it.
    fn arrive(&mut self) {
        let barrier = self.machine.at_home(View::Qword, Home::Memory(Memory::at(FRAME, offset_of!(Frame, barrier))));
        let field = |offset| Address::at(barrier, offset);
        let before = self.machine.compute(Mov_r32_rm32, View::Dword, args![field(offset_of!(Barrier, arrived))]);
        let arrived = self.machine.update(Inc_rm32, before, &[]);
        self.machine.compare(Cmp_r32_rm32, args![arrived, field(offset_of!(Barrier, members))]);
        let is_last = self.as_number(Condition::NotBelow);
        self.machine.effect(Add_rm64_r64, args![field(offset_of!(Barrier, completions)), is_last.viewed(View::Qword)]);
        let unless_last = self.machine.update(Dec_rm32, is_last, &[]);
        let waiting = self.machine.update(And_r32_rm32, arrived, args![unless_last]);
        self.machine.effect(Mov_rm32_r32, args![field(offset_of!(Barrier, arrived)), waiting]);
    }

    fn exit(&mut self, exit: Exit, operands: &[Id]) {
        let pc = match (exit, self.target.successors) {
            (_, [Some(target), None]) => return self.jump(target),
            (_, [Some(not_taken), Some(taken)]) => {
                if let Some(is_taken) = self.code.constant(operands[0]) {
                    return self.jump(if is_taken != 0 { taken } else { not_taken });
                }
                let condition = self.flags_of(operands[0]);
                let falls_into_taken = self.target.following == Some(taken);
                let (condition, first, second) = if falls_into_taken {
                    (condition.inverse(), not_taken, taken)
                } else {
                    (condition, taken, not_taken)
                };
                self.machine.effect(condition.jump(), args![first]);
                return self.jump(second);
            }
            (Exit::Stop { status, next }, _) => {
                self.machine.effect(
                    Mov_rm8_imm8,
                    args![Memory::at(WAVE, offset_of!(Wave, status)), Operand::Byte(status as u8)],
                );
                self.machine.at_home(View::Qword, Home::Constant(next))
            }
            _ => self.scalar(operands[0]),
        };
        self.machine.effect(Mov_rm64_r64, args![Memory::at(WAVE, offset_of!(Wave, pc)), pc]);
        self.machine.effect(VEX_Vzeroupper, &[]);
        self.machine.effect(Retnq, &[]);
    }

    fn jump(&mut self, target: Label) {
        if self.target.following != Some(target) {
            self.machine.effect(Jmp_rel32_64, args![target]);
        }
    }
}

/// How many nodes apart the writes to a pair can be.
const PAIRING_DISTANCE: usize = 24;
