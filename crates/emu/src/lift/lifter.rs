//! What all instructions need on their way to IR: the values of their operands, and a way to write their results.

use std::cell::{Cell, RefCell};

use wavetap_isa::{Chip, Class, Generation, Inst, Modifier, Operand, Reg, Role, Special, Type as IsaType, WaveSize};

use super::{BlockKey, Settings};
use crate::fault::FaultKind;
use crate::ir::{Builder, Exit, Storage, Type, Value};
use crate::state::{Mode, PRIVATE_APERTURE, Row, SHARED_APERTURE, Slot};

/// An error is raised only if a wave reaches the instruction.
pub(super) type Lifted<T = ()> = Result<T, FaultKind>;

const NOT_A_VECTOR: FaultKind = FaultKind::Illegal("an operand that must be a vector register is none");
const NOT_A_SCALAR: FaultKind = FaultKind::Illegal("an operand that must be a scalar register is none");

/// One instruction on its way to IR.
pub(super) struct Lifter<'b> {
    pub(super) ir: &'b Builder,
    pub(super) inst: Inst,
    pub(super) settings: &'b Settings,
    key: BlockKey,
    /// Results wait here until the end, so that every source is read before any destination is written.
    writes: RefCell<Vec<(Storage, Value<'b>)>>,
    /// The first operand that was not of the kind that it must be. A stand-in lets formulas go on without checks.
    bad_operand: Cell<Option<FaultKind>>,
    /// Set if the instruction ends its block.
    pub(super) exit: Cell<Option<(Exit, Option<Value<'b>>)>>,
    /// The instruction does something that waves do while they wait for one another.
    pub(super) polls: Cell<bool>,
}

impl<'b> Lifter<'b> {
    pub(super) fn new(ir: &'b Builder, inst: Inst, key: BlockKey, settings: &'b Settings) -> Self {
        let (writes, bad_operand, exit, polls) = Default::default();
        Self { ir, inst, settings, key, writes, bad_operand, exit, polls }
    }

    /// Writes the results. A change of EXEC comes after all others, and ends the block.
    pub(super) fn finish(&self) -> Lifted {
        self.bad_operand.take().map_or(Ok(()), Err)?;
        let covers = |&(storage, value): &(Storage, Value), slot: Slot| match storage {
            Storage::Scalar(first) => first == slot || first.plus(1) == slot && value.ty() == Type::B64,
            _ => false,
        };
        let changes_exec = |write: &_| covers(write, Slot::EXEC) || covers(write, Slot::EXEC.plus(1));
        let mut writes = self.writes.take();
        writes.sort_by_key(changes_exec);
        if self.exit.get().is_none() {
            if self.key.indexes_registers() && writes.iter().any(|write| covers(write, Slot::M0)) {
                self.end_with_new_mode();
            } else if writes.last().is_some_and(changes_exec) {
                self.end(Exit::Jump(self.next_pc()), None);
            }
        }
        writes.into_iter().for_each(|(storage, value)| self.ir.put(storage, value));
        Ok(())
    }

    pub(super) fn end(&self, exit: Exit, operand: Option<Value<'b>>) {
        self.exit.set(Some((exit, operand)));
    }

    /// Ends the block, because the instruction changes what a [`BlockKey`] holds.
    pub(super) fn end_with_new_mode(&self) {
        self.end(Exit::Indirect, Some(self.ir.constant(Type::B64, self.next_pc())));
    }

    /// Gives `stand_in` in place of an error, which [`Self::finish`] then returns.
    pub(super) fn checked<T>(&self, result: Lifted<T>, stand_in: T) -> T {
        result.unwrap_or_else(|error| {
            self.bad_operand.set(self.bad_operand.take().or(Some(error)));
            stand_in
        })
    }

    pub(super) fn chip(&self) -> Chip {
        self.inst.isa().chip()
    }

    pub(super) fn generation(&self) -> Generation {
        self.chip().generation()
    }

    pub(super) fn lanes(&self) -> usize {
        self.ir.lanes()
    }

    pub(super) fn mode(&self) -> Mode {
        self.key.mode
    }

    pub(super) fn pc(&self) -> u64 {
        self.key.pc
    }

    /// The address of the following instruction.
    pub(super) fn next_pc(&self) -> u64 {
        self.pc().wrapping_add(self.inst.size() as u64)
    }

    pub(super) fn has(&self, modifier: Modifier) -> bool {
        self.inst.modifier(modifier) != 0
    }

    pub(super) fn has_operand(&self, role: Role) -> bool {
        self.inst.operand(role).is_some()
    }

    /// How many registers an operand has; none if it is missing or a constant.
    pub(super) fn count(&self, role: Role) -> usize {
        self.inst.operand(role).and_then(Operand::regs).map_or(0, |regs| regs.count.into())
    }

    pub(super) fn is_vector(&self, role: Role) -> bool {
        self.inst.operand(role).and_then(Operand::regs).is_some_and(|regs| regs.first.is_vector())
    }

    /// B64 if an operand has at least 64 bits, and otherwise B32.
    pub(super) fn width(&self, role: Role) -> Type {
        let is_wide = match (self.count(role), self.inst.operand_type(role)) {
            (0, Some(IsaType::Mask)) => self.inst.isa().wave_size() == WaveSize::Wave64,
            (0, ty) => matches!(ty, Some(IsaType::B64 | IsaType::I64 | IsaType::F64)),
            (count, _) => count > 1,
        };
        if is_wide { Type::B64 } else { Type::B32 }
    }

    /// The raw bits of an immediate or constant operand.
    pub(super) fn immediate(&self, role: Role) -> u32 {
        self.inst.operand(role).and_then(|operand| operand.bits(IsaType::B32)).unwrap_or(0) as u32
    }

    /// The first row of a vector operand.
    pub(super) fn row(&self, role: Role) -> Row {
        let indexed_by = || [Role::Src0, Role::Src1, Role::Src2, Role::Dst].iter().position(|&indexed| indexed == role);
        let is_indexed = self.key.indexing != 0
            && indexed_by().is_some_and(|bit| self.key.indexing >> (12 + bit) & 1 != 0)
            && self.inst.class() == Class::VectorAlu;
        let first = self.inst.operand(role).and_then(Operand::regs).map(|regs| regs.first);
        let first = self.row_of(self.checked(first.ok_or(NOT_A_VECTOR), Reg::Vgpr(0)));
        first.plus(if is_indexed { usize::from(self.key.indexing & 0xff) } else { 0 })
    }

    pub(super) fn row_of(&self, register: Reg) -> Row {
        Row::new(match register {
            Reg::Vgpr(number) => number.into(),
            Reg::Agpr(number) => self.settings.first_agpr + u32::from(number),
            _ => self.checked(Err(NOT_A_VECTOR), 0),
        })
    }

    pub(super) fn get_row(&self, row: Row) -> Value<'b> {
        self.ir.get(Storage::Vector(row), Type::B32)
    }

    /// One row, or two as a value of 64 bits.
    pub(super) fn get_rows(&self, first: Row, ty: Type) -> Value<'b> {
        let low = self.get_row(first);
        if ty == Type::B64 { low.pack(self.get_row(first.plus(1))) } else { low }
    }

    /// Writes the active lanes of one row, or of two if the value has 64 bits.
    pub(super) fn put_rows(&self, first: Row, value: Value<'b>) {
        let mut writes = self.writes.borrow_mut();
        writes.push((Storage::Vector(first), value.low()));
        if value.ty() == Type::B64 {
            writes.push((Storage::Vector(first.plus(1)), value.high()));
        }
    }

    /// The same for only those of the active lanes in which `written` holds.
    pub(super) fn put_rows_where(&self, written: Option<Value<'b>>, first: Row, value: Value<'b>) {
        let written = written.filter(|written| written.constant() != Some(1));
        self.put_rows(first, written.map_or(value, |written| written.select(value, self.get_rows(first, value.ty()))));
    }

    /// Any source, as a value of this type. A scalar or constant of 32 bits fills both halves of a wider one.
    pub(super) fn fetch(&self, role: Role, ty: Type) -> Value<'b> {
        if self.is_vector(role) {
            return self.get_rows(self.row(role), ty);
        }
        let value = self.scalar(role);
        if ty == Type::B64 && value.ty() == Type::B32 { value.pack(value) } else { value.resized(ty) }
    }

    /// One dword of a long operand. A scalar or a constant is repeated.
    pub(super) fn dword(&self, role: Role, number: usize) -> Value<'b> {
        if self.is_vector(role) {
            return self.get_row(self.row(role).plus(number));
        }
        (self.fetch(role, Type::B64) >> (number as u64 % 2 * 32)).low()
    }

    /// A scalar or constant source, at its own width. A missing one reads as zero.
    pub(super) fn scalar(&self, role: Role) -> Value<'b> {
        self.scalar_of(self.inst.operand(role), self.inst.operand_type(role).unwrap_or(IsaType::B32), self.width(role))
    }

    /// The same for an operand that is not known by its role.
    pub(super) fn scalar_of(&self, operand: Option<Operand>, isa_type: IsaType, ty: Type) -> Value<'b> {
        let bits = match operand {
            None => Ok(0),
            Some(Operand::Regs(regs)) => return self.get_scalar(self.checked(slot_of(regs.first), Slot::DISCARD), ty),
            // Read as 32 bits, an aperture gives its low half: LLVM always reads 64.
            Some(Operand::Special(Special::SharedBase)) => Ok(SHARED_APERTURE),
            Some(Operand::Special(Special::SharedLimit)) => Ok(SHARED_APERTURE + 0xffff_ffff),
            Some(Operand::Special(Special::PrivateBase)) => Ok(PRIVATE_APERTURE),
            Some(Operand::Special(Special::PrivateLimit)) => Ok(PRIVATE_APERTURE + 0xffff_ffff),
            Some(Operand::Special(Special::Scc)) => return self.get_scalar(Slot::SCC, Type::B32).resized(ty),
            Some(Operand::Special(Special::Vccz)) => return self.mask(Slot::VCC).equals(0).to_dword().resized(ty),
            Some(Operand::Special(Special::Execz)) => return self.mask(Slot::EXEC).equals(0).to_dword().resized(ty),
            Some(Operand::Special(_)) => Err(FaultKind::Unsupported("an operand of graphics shaders")),
            Some(constant) => constant.bits(isa_type).ok_or(FaultKind::Unsupported("this kind of operand")),
        };
        self.ir.constant(ty, self.checked(bits, 0))
    }

    pub(super) fn get_scalar(&self, slot: Slot, ty: Type) -> Value<'b> {
        self.ir.get(Storage::Scalar(slot), ty)
    }

    /// A lane mask: one register in wave32, a pair in wave64.
    pub(super) fn mask(&self, slot: Slot) -> Value<'b> {
        self.get_scalar(slot, self.ir.mask_type())
    }

    pub(super) fn scc(&self) -> Value<'b> {
        self.get_scalar(Slot::SCC, Type::B32).differs(0)
    }

    /// The first slot of a scalar operand of any length. `null` and a missing operand have none.
    pub(super) fn slot(&self, role: Role) -> Option<Slot> {
        let slot = match self.inst.operand(role) {
            Some(Operand::Regs(regs)) => slot_of(regs.first),
            None | Some(Operand::Null) => return None,
            Some(_) => Err(NOT_A_SCALAR),
        };
        Some(self.checked(slot, Slot::DISCARD))
    }

    /// A value in a long scalar operand, from dword `first` on. `null` reads as zeros.
    pub(super) fn scalar_part(&self, role: Role, first: usize, ty: Type) -> Value<'b> {
        self.slot(role).map_or_else(|| self.ir.constant(ty, 0), |slot| self.get_scalar(slot.plus(first), ty))
    }

    pub(super) fn put_slot(&self, slot: Slot, value: Value<'b>) {
        self.writes.borrow_mut().push((Storage::Scalar(slot), value));
    }

    /// Writes a scalar destination of 32 or 64 bits. `null` and a missing operand discard the value.
    pub(super) fn put_scalar(&self, role: Role, value: Value<'b>) {
        if let Some(slot) = self.slot(role) {
            self.put_slot(slot, value.resized(self.width(role)));
        }
    }

    pub(super) fn put_scc(&self, condition: Value<'b>) {
        self.put_slot(Slot::SCC, condition.to_dword());
    }
}

fn slot_of(register: Reg) -> Lifted<Slot> {
    Ok(match register {
        Reg::Sgpr(number) => Slot::sgpr(number),
        Reg::Ttmp(number) => Slot::ttmp(number),
        Reg::VccLo => Slot::VCC,
        Reg::VccHi => Slot::VCC.plus(1),
        Reg::ExecLo => Slot::EXEC,
        Reg::ExecHi => Slot::EXEC.plus(1),
        Reg::FlatScratchLo => Slot::FLAT_SCRATCH,
        Reg::FlatScratchHi => Slot::FLAT_SCRATCH.plus(1),
        Reg::XnackMaskLo => Slot::XNACK_MASK,
        Reg::XnackMaskHi => Slot::XNACK_MASK.plus(1),
        Reg::M0 => Slot::M0,
        Reg::Scc => Slot::SCC,
        _ => return Err(NOT_A_SCALAR),
    })
}
