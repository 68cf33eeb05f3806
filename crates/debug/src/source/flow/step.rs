//! What one instruction does to the facts. Only what compilers use to keep registers and lane masks is followed.

use wavetap_isa::{Class, Direction, Encoding, Inst, Isa, Modifier, Op, Operand, Reg, Regs, Role, Space, Type};

use super::facts::{Changes, Facts, Half, Holder, Lanes, StackAddress, Vector, Word, is_callee_saved};

/// What the stack pointer counts for each byte of a lane. With buffer instructions it counts for the whole wave.
pub(crate) fn stack_scale(isa: Isa) -> u32 {
    if isa.chip().has_architected_flat_scratch() { 1 } else { isa.wave_size().lanes() }
}

/// The operations on lane masks.
#[derive(Clone, Copy)]
enum Logic {
    And,
    AndNot,
    Or,
    Xor,
}

impl Logic {
    /// The operation, and whether it is one that saves and sets EXEC.
    fn of(op: Op) -> Option<(Self, bool)> {
        Some(match op {
            Op::SAndB32 | Op::SAndB64 => (Self::And, false),
            Op::SAndNot1B32 | Op::SAndNot1B64 => (Self::AndNot, false),
            Op::SOrB32 | Op::SOrB64 => (Self::Or, false),
            Op::SXorB32 | Op::SXorB64 => (Self::Xor, false),
            Op::SAndSaveexecB32 | Op::SAndSaveexecB64 => (Self::And, true),
            Op::SAndNot1SaveexecB32 | Op::SAndNot1SaveexecB64 => (Self::AndNot, true),
            Op::SOrSaveexecB32 | Op::SOrSaveexecB64 => (Self::Or, true),
            Op::SXorSaveexecB32 | Op::SXorSaveexecB64 => (Self::Xor, true),
            _ => return None,
        })
    }

    fn apply(self, left: Word, right: Word, half: Half) -> Word {
        const ALL: Word = Word::Constant(u32::MAX);
        let (left_is_within, right_is_within) = (left.is_within(half), right.is_within(half));
        match (self, left, right) {
            (Self::And, Word::Stack(StackAddress { alignment: 1, offset }), Word::Constant(mask))
                if mask.wrapping_neg().is_power_of_two() && is_rounding_up(offset, mask.wrapping_neg()) =>
            {
                Word::Stack(StackAddress { alignment: mask.wrapping_neg(), offset: 0 })
            }
            (Self::Or, ALL, _) | (Self::Or, _, ALL) => ALL,
            (Self::Xor, ALL, mask) if mask == Word::Initial(half.exec()) => Word::IdleLanes(half),
            (Self::Xor, ALL, _) if right_is_within => Word::OtherLanes(half),
            (Self::And, ..) if left_is_within || right_is_within => Word::Lanes(half),
            (Self::AndNot, ..) if left_is_within => Word::Lanes(half),
            _ if left_is_within && right_is_within => Word::Lanes(half),
            _ => Word::Unknown,
        }
    }
}

/// Whether adding `offset` and rounding down is how a compiler aligns a frame: it adds one byte a lane too few.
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

impl Facts {
    /// Moves past an instruction at `pc`. What a callee does is for [`Self::call`].
    pub(super) fn step(&mut self, inst: &Inst, pc: u64) {
        let parts = inst.dual().map_or([Some(*inst), None], |parts| parts.map(Some));
        let scalars = self.scalar_results(inst, pc);
        let vectors: Vec<_> = parts.iter().flatten().flat_map(|part| self.vector_results(part)).collect();
        let (writes, carry) = (inst.writes(), self.carry_out(inst));
        for reg in writes.vectors().iter().filter(|&reg| vectors.iter().all(|it| it.0 != Holder::Register(reg))) {
            self.write(Holder::Register(reg), Vector::all(Word::Unknown), inst.isa());
        }
        for (holder, vector) in vectors {
            match inst.op() {
                Op::VWritelaneB32 => self.set_vector(holder, vector),
                _ => self.write(holder, vector, inst.isa()),
            }
        }
        for reg in writes.scalars().iter() {
            self.set_scalar(reg, Word::Unknown);
            self.saved_exec.take_if(|saved| *saved == reg || reg == Reg::ExecLo);
        }
        for (reg, word) in scalars {
            self.set_scalar(reg, word);
        }
        if writes.contains(Reg::Scc) {
            self.carry = carry;
        }
        if matches!(Logic::of(inst.op()), Some((_, true))) {
            self.saved_exec = registers(inst, Role::Dst).next();
        }
    }

    /// Moves past a callee that has returned.
    pub(super) fn call(&mut self, changes: &Changes, isa: Isa) {
        for reg in changes.entered.scalars().iter() {
            self.set_scalar(reg, Word::Unknown);
        }
        for reg in changes.entered.vectors().iter() {
            self.write(Holder::Register(reg), Vector::all(Word::Unknown), isa);
        }
        for reg in changes.idle.iter() {
            self.set_vector(Holder::Register(reg), Vector::all(Word::Unknown));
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

    /// The address in a pair of registers, if the code has computed it from its own.
    pub(super) fn target(&self, inst: &Inst) -> Option<u64> {
        match Half::BOTH.map(|half| self.source(inst, Role::Src0, half)) {
            [Word::Constant(low), Word::Constant(high)] => Some(u64::from(high) << 32 | u64::from(low)),
            _ => None,
        }
    }

    fn carry_out(&self, inst: &Inst) -> Option<bool> {
        (inst.op() == Op::SAddU32).then_some(())?;
        match [Role::Src0, Role::Src1].map(|role| self.source(inst, role, Half::Low)) {
            [Word::Constant(left), Word::Constant(right)] => Some(left.overflowing_add(right).1),
            _ => None,
        }
    }

    fn scalar_results(&self, inst: &Inst, pc: u64) -> Vec<(Reg, Word)> {
        let source = |role| self.source(inst, role, Half::Low);
        let each = |word: &dyn Fn(Half) -> Word| -> Vec<_> {
            registers(inst, Role::Dst).zip(Half::BOTH).map(|(reg, half)| (reg, word(half))).collect()
        };
        let vector = || registers(inst, Role::Src0).next().map(|reg| self.vector(Holder::Register(reg)));
        if let Some((logic, saves_exec)) = Logic::of(inst.op()) {
            let result = |half: Half| {
                let right = if saves_exec { self.scalar(half.exec()) } else { self.source(inst, Role::Src1, half) };
                logic.apply(self.source(inst, Role::Src0, half), right, half)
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
            Op::SGetpcB64 => return each(&|half| Word::Constant((pc.wrapping_add(4) >> (32 * half as u32)) as u32)),
            Op::SMovkI32 => source(Role::Imm),
            Op::SAddI32 | Op::SAddU32 => sum(source(Role::Src0), source(Role::Src1)),
            Op::SAddkI32 => sum(source(Role::Dst), source(Role::Imm)),
            Op::SAddcU32 => {
                let carry = self.carry.map_or(Word::Unknown, |carry| Word::Constant(carry.into()));
                sum(sum(source(Role::Src0), source(Role::Src1)), carry)
            }
            Op::SSubI32 | Op::SSubU32 | Op::SSextI32I16 => match (inst.op(), source(Role::Src0), source(Role::Src1)) {
                (Op::SSextI32I16, Word::Constant(bits), _) => Word::Constant(i32::from(bits as i16).cast_unsigned()),
                (_, left, Word::Constant(right)) => sum(left, Word::Constant(right.wrapping_neg())),
                _ => Word::Unknown,
            },
            Op::VReadlaneB32 => match (vector(), source(Role::Src1)) {
                (Some(vector), Word::Constant(lane)) => vector.get(lane),
                _ => Word::Unknown,
            },
            Op::VReadfirstlaneB32 => registers(inst, Role::Src0).next().map_or(Word::Unknown, |reg| self.entered(reg)),
            _ if inst.class() == Class::VectorAlu => return self.mask_results(inst),
            _ => return Vec::new(),
        };
        // One lane of a vector register is no value that is followed.
        each(&|_| if matches!(word, Word::Initial(reg) if reg.is_vector()) { Word::Unknown } else { word })
    }

    /// Comparisons and carries have no lanes that are inactive.
    fn mask_results(&self, inst: &Inst) -> Vec<(Reg, Word)> {
        let is_comparison = inst.op().name().starts_with("v_cmp");
        let role = if is_comparison { Role::Dst } else { Role::CarryOut };
        let exec = inst.isa().exec().iter().filter(|&reg| is_comparison && inst.writes().contains(reg));
        let masks = registers(inst, role).zip(Half::BOTH).chain(exec.zip(Half::BOTH));
        let masks = masks.filter(|&(_, half)| self.scalar(half.exec()).is_within(half));
        masks.map(|(reg, half)| (reg, Word::Lanes(half))).collect()
    }

    fn vector_results(&self, inst: &Inst) -> Vec<(Holder, Vector)> {
        let holders = |role| registers(inst, role).map(Holder::Register);
        let Some(access) = inst.memory() else {
            return holders(Role::Dst).next().and_then(|to| Some((to, self.moved(inst, to)?))).into_iter().collect();
        };
        let Some(start) = self.stack_address(inst, access.space) else { return Vec::new() };
        let slots = (0..).map(|word| Holder::Stack(start.plus(4 * word * stack_scale(inst.isa()))));
        let read = |holder| if access.bytes >= 4 { self.vector(holder) } else { Vector::all(Word::Unknown) };
        match access.direction {
            Direction::Load => holders(Role::Dst).zip(slots.map(read)).collect(),
            _ => slots.zip(holders(Role::Data).map(read)).collect(),
        }
    }

    /// What a move puts into `to`.
    fn moved(&self, inst: &Inst, to: Holder) -> Option<Vector> {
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
                    self.vector(Holder::Register(from))
                } else {
                    Vector::all(self.scalar(from))
                })
            }
            _ => None,
        }
    }

    /// Where an access goes if every lane's goes to the same known place in its frame.
    fn stack_address(&self, inst: &Inst, space: Space) -> Option<StackAddress> {
        let base = match (space, inst.encoding()) {
            (Space::Buffer, _) if registers(inst, Role::Base).next() == Some(Reg::Sgpr(0)) => Role::SOffset,
            (Space::Scratch, Encoding::Scratch) => Role::Base,
            _ => return None,
        };
        let (Word::Stack(address), None) = (self.source(inst, base, Half::Low), inst.operand(Role::Addr)) else {
            return None;
        };
        Some(address.plus(inst.modifier(Modifier::Offset).cast_unsigned().wrapping_mul(stack_scale(inst.isa()))))
    }

    /// Writes the lanes that EXEC has.
    fn write(&mut self, holder: Holder, new: Vector, isa: Isa) {
        let mut vector = self.vector(holder);
        let exec_is = |test: fn(Word, Half) -> bool| halves(isa).iter().all(|&it| test(self.scalar(it.exec()), it));
        let constant = halves(isa).iter().try_fold(0, |mask, &half| match self.scalar(half.exec()) {
            Word::Constant(bits) => Some(mask | u64::from(bits) << (32 * half as u32)),
            _ => None,
        });
        // An epilogue runs with all lanes that entered, even where the facts cannot prove it.
        let restores = matches!(holder, Holder::Register(reg) if is_callee_saved(reg) && new.entered == Lanes::all(Word::Initial(reg)));
        if exec_is(|word, _| word == Word::Constant(u32::MAX)) {
            vector = new;
        } else if let Some(mask) = constant {
            (0..u64::BITS).filter(|lane| mask >> lane & 1 == 1).for_each(|lane| {
                vector.entered.set(lane, new.entered.get(lane));
                vector.idle.set(lane, new.idle.get(lane));
            });
        } else if exec_is(|word, half| word == Word::Initial(half.exec())) || restores && exec_is(Word::is_within) {
            vector.entered = new.entered;
        } else if exec_is(|word, half| word == Word::IdleLanes(half)) {
            vector.idle = new.idle;
        } else {
            vector.entered = vector.entered.or_else(&new.entered);
            if exec_is(|word, half| word == Word::OtherLanes(half)) {
                vector.idle = new.idle;
            } else if !exec_is(Word::is_within) {
                vector.idle = vector.idle.or_else(&new.idle);
            }
        }
        self.set_vector(holder, vector);
    }
}
