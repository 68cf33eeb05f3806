//! The transfer function: how one instruction changes the state.
//!
//! It models only the instructions with which compilers save registers, move the stack pointer and compute lane masks.
//! The results of all others are unknown.

use wavetap_analysis::Effect;
use wavetap_analysis::convention::is_callee_saved;
use wavetap_isa::{
    AddressBase, Class, Direction, Encoding, ExecUpdate, Inst, Isa, LaneAddress, LogicOp, Op, Operand, Reg, Regs, Role,
    Space, Type,
};

use super::state::{Clobbers, Half, Lanes, RegisterState, StackAddress, Vector, VectorLocation, Word};

/// By how much the stack pointer grows for one byte in each lane. Where the stack is accessed with buffer instructions,
/// it counts the bytes of the whole wave.
pub(crate) fn stack_scale(isa: Isa) -> u32 {
    if isa.chip().has_architected_flat_scratch() { 1 } else { isa.wave_size().lanes() }
}

/// The operation on lane masks that `op` performs, if it is one that is modelled, and whether it is a form that saves
/// and sets EXEC.
fn mask_logic(op: Op) -> Option<(LogicOp, bool)> {
    let logic = op.scalar_logic()?;
    let is_modelled = matches!(logic.op, LogicOp::And | LogicOp::AndNot1 | LogicOp::Or | LogicOp::Xor);
    (is_modelled && matches!(logic.exec, None | Some(ExecUpdate::SaveOld))).then_some((logic.op, logic.exec.is_some()))
}

/// One half of the result of an operation that [`mask_logic`] accepts.
fn apply_logic(op: LogicOp, left: Word, right: Word, half: Half) -> Word {
    const ALL: Word = Word::Constant(u32::MAX);
    let (left_is_subset, right_is_subset) = (left.is_entry_subset(half), right.is_entry_subset(half));
    match (op, left, right) {
        (LogicOp::And, Word::Stack(StackAddress { alignment: 1, offset }), Word::Constant(mask))
            if mask.wrapping_neg().is_power_of_two() && is_rounding_up(offset, mask.wrapping_neg()) =>
        {
            Word::Stack(StackAddress { alignment: mask.wrapping_neg(), offset: 0 })
        }
        (LogicOp::Or, ALL, _) | (LogicOp::Or, _, ALL) => ALL,
        (LogicOp::Xor, ALL, mask) if mask == Word::Initial(half.exec()) => Word::InvertedEntryMask(half),
        (LogicOp::Xor, ALL, _) if right_is_subset => Word::InvertedMask(half),
        (LogicOp::And, ..) if left_is_subset || right_is_subset => Word::Mask(half),
        (LogicOp::AndNot1, ..) if left_is_subset => Word::Mask(half),
        _ if left_is_subset && right_is_subset => Word::Mask(half),
        _ => Word::Unknown,
    }
}

/// Whether adding `offset` and rounding down is how a compiler aligns a frame: it adds the alignment, less one byte
/// for each lane.
fn is_rounding_up(offset: i32, alignment: u32) -> bool {
    [1, 32, 64].contains(&alignment.wrapping_sub(offset.cast_unsigned()))
}

fn sum(left: Word, right: Word) -> Word {
    match (left, right) {
        (Word::Constant(left), Word::Constant(right)) => Word::Constant(left.wrapping_add(right)),
        (Word::Stack(address), Word::Constant(amount)) | (Word::Constant(amount), Word::Stack(address)) => {
            Word::Stack(address.plus(amount))
        }
        _ => Word::Unknown,
    }
}

fn registers(inst: &Inst, role: Role) -> impl Iterator<Item = Reg> + use<> {
    inst.operand(role).and_then(Operand::regs).into_iter().flat_map(Regs::iter)
}

/// The halves that a lane mask has.
pub(crate) fn halves(isa: Isa) -> &'static [Half] {
    &Half::BOTH[..isa.exec().count.into()]
}

impl RegisterState {
    /// Applies an instruction. For a call, [`Self::return_from_call`] then applies the callee.
    pub(super) fn step(&mut self, &Effect { ref inst, writes, .. }: &Effect) {
        let parts = inst.dual().map_or([Some(*inst), None], |parts| parts.map(Some));
        let scalars = self.scalar_results(inst);
        let vectors: Vec<_> = parts.iter().flatten().flat_map(|part| self.vector_results(part)).collect();
        for reg in writes.vectors().iter().filter(|&reg| vectors.iter().all(|it| it.0 != VectorLocation::Register(reg)))
        {
            self.write(VectorLocation::Register(reg), Vector::all(Word::Unknown), inst.isa());
        }
        for (location, vector) in vectors {
            match inst.op() {
                Op::VWritelaneB32 => self.set_vector(location, vector),
                _ => self.write(location, vector, inst.isa()),
            }
        }
        for reg in writes.scalars().iter() {
            self.set_scalar(reg, Word::Unknown);
            self.saved_exec.take_if(|saved| *saved == reg || reg == Reg::ExecLo);
        }
        for (reg, word) in scalars {
            self.set_scalar(reg, word);
        }
        if matches!(mask_logic(inst.op()), Some((_, true))) {
            self.saved_exec = registers(inst, Role::Dst).next();
        }
    }

    /// Applies a callee that has returned.
    pub(super) fn return_from_call(&mut self, clobbers: &Clobbers, isa: Isa) {
        for reg in clobbers.active.scalars().iter() {
            self.set_scalar(reg, Word::Unknown);
        }
        for reg in clobbers.active.vectors().iter() {
            self.write(VectorLocation::Register(reg), Vector::all(Word::Unknown), isa);
        }
        for reg in clobbers.inactive.iter() {
            self.set_vector(VectorLocation::Register(reg), Vector::all(Word::Unknown));
        }
    }

    /// One word of a scalar source.
    fn source(&self, inst: &Inst, role: Role, half: Half) -> Word {
        match inst.operand(role) {
            Some(Operand::Regs(_)) => {
                registers(inst, role).nth(half as usize).map_or(Word::Unknown, |it| self.scalar(it))
            }
            Some(Operand::Imm(bits)) => Word::Constant(i32::from(bits as i16).cast_unsigned()),
            Some(constant) => (constant.bits(inst.operand_type(role).unwrap_or(Type::B32)))
                .map_or(Word::Unknown, |bits| Word::Constant((bits >> (32 * half as u32)) as u32)),
            None => Word::Unknown,
        }
    }

    /// The address that a jump or call through registers leads to, if it is known.
    pub(super) fn jump_target(&self, inst: &Inst) -> Option<u64> {
        match Half::BOTH.map(|half| self.source(inst, Role::Src0, half)) {
            [Word::Constant(low), Word::Constant(high)] => Some(u64::from(high) << 32 | u64::from(low)),
            _ => None,
        }
    }

    fn scalar_results(&self, inst: &Inst) -> Vec<(Reg, Word)> {
        let source = |role| self.source(inst, role, Half::Low);
        let each = |word: &dyn Fn(Half) -> Word| -> Vec<_> {
            registers(inst, Role::Dst).zip(Half::BOTH).map(|(reg, half)| (reg, word(half))).collect()
        };
        let vector = || registers(inst, Role::Src0).next().map(|reg| self.vector(VectorLocation::Register(reg)));
        if let Some((logic, saves_exec)) = mask_logic(inst.op()) {
            let result = |half: Half| {
                let right = if saves_exec { self.scalar(half.exec()) } else { self.source(inst, Role::Src1, half) };
                apply_logic(logic, self.source(inst, Role::Src0, half), right, half)
            };
            if !saves_exec {
                return each(&result);
            }
            let mut results = each(&|half| self.scalar(half.exec()));
            results.extend(Half::BOTH.map(|half| (half.exec(), result(half))).into_iter().take(results.len()));
            return results;
        }
        let word = match inst.op() {
            Op::SMovB32 | Op::SMovB64 => return each(&|half| self.source(inst, Role::Src0, half)),
            Op::SMovkI32 => source(Role::Imm),
            Op::SAddI32 | Op::SAddU32 => sum(source(Role::Src0), source(Role::Src1)),
            Op::SAddkI32 => sum(source(Role::Dst), source(Role::Imm)),
            Op::SSubI32 | Op::SSubU32 => match source(Role::Src1) {
                Word::Constant(right) => sum(source(Role::Src0), Word::Constant(right.wrapping_neg())),
                _ => Word::Unknown,
            },
            Op::VReadlaneB32 => match (vector(), source(Role::Src1)) {
                (Some(vector), Word::Constant(lane)) => vector.get(lane),
                _ => Word::Unknown,
            },
            Op::VReadfirstlaneB32 => {
                registers(inst, Role::Src0).next().map_or(Word::Unknown, |reg| self.in_active_lanes(reg))
            }
            _ if inst.class() == Class::VectorAlu => return self.mask_results(inst),
            _ => return Vec::new(),
        };
        // `Initial` of a vector register means the same lane's value, which makes no sense in a scalar register.
        each(&|_| if matches!(word, Word::Initial(reg) if reg.is_vector()) { Word::Unknown } else { word })
    }

    /// The lane masks that a comparison or a carry produces. They are subsets of EXEC.
    fn mask_results(&self, inst: &Inst) -> Vec<(Reg, Word)> {
        let is_comparison = inst.op().comparison().is_some();
        let role = if is_comparison { Role::Dst } else { Role::CarryOut };
        let exec = inst.isa().exec().iter().filter(|&reg| is_comparison && inst.writes().contains(reg));
        let masks = registers(inst, role).zip(Half::BOTH).chain(exec.zip(Half::BOTH));
        let masks = masks.filter(|&(_, half)| self.scalar(half.exec()).is_entry_subset(half));
        masks.map(|(reg, half)| (reg, Word::Mask(half))).collect()
    }

    fn vector_results(&self, inst: &Inst) -> Vec<(VectorLocation, Vector)> {
        let locations = |role| registers(inst, role).map(VectorLocation::Register);
        let Some(access) = inst.memory() else {
            return locations(Role::Dst).next().and_then(|to| Some((to, self.moved(inst, to)?))).into_iter().collect();
        };
        let Some(start) = self.stack_address(inst, access.space) else { return Vec::new() };
        let slots = (0..).map(|word| VectorLocation::Stack(start.plus(4 * word * stack_scale(inst.isa()))));
        let read = |location| if access.bytes >= 4 { self.vector(location) } else { Vector::all(Word::Unknown) };
        match access.direction {
            Direction::Load => locations(Role::Dst).zip(slots.map(read)).collect(),
            _ => slots.zip(locations(Role::Data).map(read)).collect(),
        }
    }

    /// What a move puts into `to`.
    fn moved(&self, inst: &Inst, to: VectorLocation) -> Option<Vector> {
        match inst.op() {
            Op::VWritelaneB32 => {
                let Word::Constant(lane) = self.source(inst, Role::Src1, Half::Low) else {
                    return Some(Vector::all(Word::Unknown));
                };
                let mut vector = self.vector(to);
                vector.set(lane, self.source(inst, Role::Src0, Half::Low));
                Some(vector)
            }
            Op::VMovB32 | Op::VAccvgprReadB32 | Op::VAccvgprWriteB32 | Op::VAccvgprMovB32 => {
                let is_plain = inst.extension().is_none() && inst.modifiers().all(|(_, value)| value == 0);
                let from = registers(inst, Role::Src0).next().filter(|_| is_plain)?;
                Some(if from.is_vector() {
                    self.vector(VectorLocation::Register(from))
                } else {
                    Vector::all(self.scalar(from))
                })
            }
            _ => None,
        }
    }

    /// The address of an access to the stack, if it is known and the same in every lane's frame.
    fn stack_address(&self, inst: &Inst, space: Space) -> Option<StackAddress> {
        let form = inst.address(0).filter(|form| form.index.is_none() && form.lane == LaneAddress::None)?;
        let pointer = match (space, form.base) {
            // The calling convention has the stack's buffer resource in s[0:3].
            (Space::Buffer, AddressBase::Resource(Some(resource))) if resource.first == Reg::Sgpr(0) => {
                form.scalar_offset?.regs()?
            }
            (Space::Scratch, AddressBase::Scalar(base)) if inst.encoding() == Encoding::Scratch => base,
            _ => return None,
        };
        let Word::Stack(address) = self.scalar(pointer.first) else { return None };
        Some(address.plus(form.offset.cast_unsigned().wrapping_mul(stack_scale(inst.isa()))))
    }

    /// Writes the lanes that EXEC now enables.
    fn write(&mut self, location: VectorLocation, new: Vector, isa: Isa) {
        let mut vector = self.vector(location);
        let exec_is = |test: fn(Word, Half) -> bool| halves(isa).iter().all(|&it| test(self.scalar(it.exec()), it));
        let constant = halves(isa).iter().try_fold(0, |mask, &half| match self.scalar(half.exec()) {
            Word::Constant(bits) => Some(mask | u64::from(bits) << (32 * half as u32)),
            _ => None,
        });
        // An epilogue runs with the same EXEC as the entry, even where the analysis cannot prove it.
        let is_restored = |reg| is_callee_saved(reg) && new.active == Lanes::all(Word::Initial(reg));
        let restores = matches!(location, VectorLocation::Register(reg) if is_restored(reg));
        if exec_is(|word, _| word == Word::Constant(u32::MAX)) {
            vector = new;
        } else if let Some(mask) = constant {
            (0..u64::BITS).filter(|lane| mask >> lane & 1 == 1).for_each(|lane| {
                vector.active.set(lane, new.active.get(lane));
                vector.inactive.set(lane, new.inactive.get(lane));
            });
        } else if exec_is(|word, half| word == Word::Initial(half.exec())) || restores && exec_is(Word::is_entry_subset)
        {
            vector.active = new.active;
        } else if exec_is(|word, half| word == Word::InvertedEntryMask(half)) {
            vector.inactive = new.inactive;
        } else {
            vector.active = vector.active.join(&new.active);
            if exec_is(|word, half| word == Word::InvertedMask(half)) {
                vector.inactive = new.inactive;
            } else if !exec_is(Word::is_entry_subset) {
                vector.inactive = vector.inactive.join(&new.inactive);
            }
        }
        self.set_vector(location, vector);
    }
}
