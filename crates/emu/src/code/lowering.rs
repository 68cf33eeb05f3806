//! What all instructions need on their way to steps: operands resolved to slots and rows, and temporaries.

use wavetap_isa::{Chip, Generation, Inst, Modifier, Operand, Reg, Role, Special, Type, WaveSize};

use super::{HostVectors, Step};
use crate::fault::FaultKind;
use crate::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{Constants, Mode, Row, Slot, Source, TEMPORARIES, Wave};

/// The result of lowering. An error is raised only if a wave reaches the instruction.
pub(crate) type Lowered<T = ()> = Result<T, FaultKind>;

const NOT_A_VECTOR: FaultKind = FaultKind::Illegal("an operand that must be a vector register is none");

/// A scalar source: two slots and a constant, of which the unused part is zero, so that reading needs no branch.
#[derive(Clone, Copy)]
pub(crate) struct Scalar {
    low: Slot,
    high: Slot,
    constant: u64,
}

impl Scalar {
    pub(crate) fn constant(constant: u64) -> Self {
        Self { low: Slot::ZERO, high: Slot::ZERO, constant }
    }

    pub(crate) fn at(slot: Slot, wide: bool) -> Self {
        Self { low: slot, high: if wide { slot.plus(1) } else { Slot::ZERO }, constant: 0 }
    }

    /// The slot and the constant of each dword.
    pub(crate) fn dwords(self) -> [(Slot, u32); 2] {
        [(self.low, self.constant as u32), (self.high, (self.constant >> 32) as u32)]
    }

    #[inline(always)]
    pub(crate) fn read(self, wave: &Wave) -> u64 {
        u64::from(wave.scalars[self.low]) | u64::from(wave.scalars[self.high]) << 32 | self.constant
    }
}

/// A scalar destination of 32 or 64 bits.
#[derive(Clone, Copy)]
pub(crate) struct ScalarDestination {
    low: Slot,
    high: Slot,
}

impl ScalarDestination {
    pub(crate) fn at(slot: Slot, wide: bool) -> Self {
        Self { low: slot, high: if wide { slot.plus(1) } else { Slot::DISCARD } }
    }

    pub(crate) fn first(self) -> Slot {
        self.low
    }

    pub(crate) fn slots(self) -> [Slot; 2] {
        [self.low, self.high]
    }

    #[inline(always)]
    pub(crate) fn write(self, wave: &mut Wave, value: u64) {
        wave.scalars[self.low] = value as u32;
        wave.scalars[self.high] = (value >> 32) as u32;
    }
}

/// The steps of a block so far, and the instruction that comes next.
pub(crate) struct Lowering<'a> {
    pub(crate) inst: Inst,
    pub(crate) pc: u64,
    pub(crate) mode: Mode,
    pub(crate) vectors: Option<HostVectors>,
    /// Whether 16-bit loads clear the other half of their register, as they do with ECC.
    pub(crate) ecc: bool,
    /// The instruction is a block by itself, and records what a debugger may want to stop for.
    pub(crate) single: bool,
    /// Whether strict mode must be told which bytes of LDS are used.
    pub(crate) strict: bool,
    /// A register that is to be read from a temporary.
    pub(crate) renamed: Option<(Reg, Row)>,
    /// The instruction changes something that the cache is keyed by, or the wave's status.
    pub(crate) ends_block: bool,
    /// The block does something that waves do while they wait for one another.
    pub(crate) polls: bool,
    pub(super) first_agpr: u32,
    /// The low half of M0 while gfx9's register indexing is on, and otherwise zero.
    pub(super) indexing: u16,
    pub(super) next_row: u32,
    pub(super) next_slot: u8,
    pub(super) steps: Vec<Step>,
    pub(super) constants: &'a mut Constants,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(inst: Inst, constants: &'a mut Constants) -> Self {
        Self {
            inst,
            pc: 0,
            mode: Mode::default(),
            vectors: None,
            ecc: false,
            single: false,
            strict: false,
            renamed: None,
            ends_block: false,
            polls: false,
            first_agpr: 256,
            indexing: 0,
            next_row: 0,
            next_slot: 0,
            steps: Vec::new(),
            constants,
        }
    }

    /// Goes on to the instruction at `pc`.
    pub(super) fn advance(&mut self, inst: Inst) {
        (self.inst, self.next_row, self.next_slot) = (inst, 0, 0);
    }

    pub(crate) fn chip(&self) -> Chip {
        self.inst.isa().chip()
    }

    pub(crate) fn generation(&self) -> Generation {
        self.chip().generation()
    }

    pub(crate) fn size(&self) -> WaveSize {
        self.inst.isa().wave_size()
    }

    /// The address of the following instruction.
    pub(crate) fn next_pc(&self) -> u64 {
        self.pc.wrapping_add(self.inst.size() as u64)
    }

    pub(crate) fn has(&self, modifier: Modifier) -> bool {
        self.inst.modifier(modifier) != 0
    }

    pub(crate) fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    pub(crate) fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn replace(&mut self, number: usize, step: Step) {
        self.steps[number] = step;
    }

    /// Takes back the steps from number `first` on.
    pub(crate) fn take_steps(&mut self, first: usize) -> Vec<Step> {
        self.steps.split_off(first)
    }

    /// How many registers an operand has; none if it is missing or a constant.
    pub(crate) fn count(&self, role: Role) -> usize {
        self.inst.operand(role).and_then(Operand::regs).map_or(0, |regs| regs.count.into())
    }

    pub(crate) fn is_vector(&self, role: Role) -> bool {
        self.inst.operand(role).and_then(Operand::regs).is_some_and(|regs| regs.first.is_vector())
    }

    /// Whether two operands share a register.
    pub(crate) fn overlap(&self, a: Role, b: Role) -> bool {
        let regs = |role| self.inst.operand(role).and_then(Operand::regs);
        // With a unified file, an AGPR can be a VGPR that the descriptor does not grant. Such code gets garbage.
        regs(a).zip(regs(b)).is_some_and(|(a, b)| a.overlaps(b))
    }

    /// Whether an operand has at least 64 bits.
    pub(crate) fn is_wide(&self, role: Role) -> bool {
        match (self.count(role), self.inst.operand_type(role)) {
            (0, Some(Type::Mask)) => self.size() == WaveSize::Wave64,
            (0, ty) => matches!(ty, Some(Type::B64 | Type::I64 | Type::F64)),
            (count, _) => count > 1,
        }
    }

    /// The raw bits of an immediate or constant operand.
    pub(crate) fn immediate(&self, role: Role) -> u32 {
        self.inst.operand(role).and_then(|operand| operand.bits(Type::B32)).unwrap_or(0) as u32
    }

    /// The first row of a vector operand.
    pub(crate) fn row(&self, role: Role) -> Lowered<Row> {
        let indexed_by = [Role::Src0, Role::Src1, Role::Src2, Role::Dst].iter().position(|&indexed| indexed == role);
        let indexed = indexed_by.is_some_and(|bit| self.indexing >> (12 + bit) & 1 != 0)
            && self.inst.class() == wavetap_isa::Class::VectorAlu;
        let index = if indexed { u32::from(self.indexing & 0xff) } else { 0 };
        let first = self.inst.operand(role).and_then(Operand::regs).ok_or(NOT_A_VECTOR)?.first;
        Ok(Row::register(self.row_number(first)? + index, self.size()))
    }

    /// The row of a vector register.
    pub(crate) fn row_of(&self, register: Reg) -> Lowered<Row> {
        Ok(Row::register(self.row_number(register)?, self.size()))
    }

    fn row_number(&self, register: Reg) -> Lowered<u32> {
        match register {
            Reg::Vgpr(number) => Ok(number.into()),
            Reg::Agpr(number) => Ok(self.first_agpr + u32::from(number)),
            _ => Err(NOT_A_VECTOR),
        }
    }

    /// The low and the high dword of any source, in every lane. A 32-bit constant is repeated if `wide`.
    pub(crate) fn fetch(&mut self, role: Role, wide: bool) -> Lowered<[Source; 2]> {
        if self.is_vector(role) {
            let first = self.inst.operand(role).and_then(Operand::regs).map(|regs| regs.first);
            let renamed = self.renamed.filter(|&(register, _)| Some(register) == first);
            let row = renamed.map_or_else(|| self.row(role), |(_, row)| Ok(row))?;
            return Ok([row.into(), row.plus(1).into()]);
        }
        let value = self.scalar(role)?;
        let low = self.broadcast(value.low, value.constant as u32);
        let high =
            if wide && self.is_wide(role) { self.broadcast(value.high, (value.constant >> 32) as u32) } else { low };
        Ok([low, high])
    }

    fn broadcast(&mut self, slot: Slot, constant: u32) -> Source {
        if slot == Slot::ZERO {
            return self.constant(constant);
        }
        let row = self.temporary();
        self.push(Step::vector(
            self.vectors,
            #[inline(always)]
            move |wave, _| {
                let values = [wave.scalars[slot]; 32];
                *wave.vectors.half_mut(row, 0) = values;
                if wave.halves == 2 {
                    *wave.vectors.half_mut(row, 1) = values;
                }
                Ok(())
            },
        ));
        row.into()
    }

    pub(crate) fn constant(&mut self, value: u32) -> Source {
        // SAFETY: the row goes into a step, and the cache drops its constants only together with all steps.
        unsafe { self.constants.row(value) }
    }

    /// A row that lasts until the end of the instruction.
    pub(crate) fn temporary(&mut self) -> Row {
        self.temporaries(1)
    }

    /// The first of `count` consecutive temporaries.
    pub(crate) fn temporaries(&mut self, count: u32) -> Row {
        self.next_row += count;
        debug_assert!(self.next_row <= TEMPORARIES, "{} needs too many temporaries", self.inst);
        Row::temporary(self.next_row - count, self.size())
    }

    /// Fills a temporary with a function of every lane of `source`.
    pub(crate) fn map(&mut self, source: Source, function: impl Fn(u32) -> u32 + Send + Sync + 'static) -> Row {
        let row = self.temporary();
        self.push(Step::vector(
            self.vectors,
            #[inline(always)]
            move |wave, _| {
                for half in 0..wave.halves {
                    let mut values = *wave.vectors.half(source, half);
                    for value in &mut values {
                        *value = function(*value);
                    }
                    *wave.vectors.half_mut(row, half) = values;
                }
                Ok(())
            },
        ));
        row
    }

    /// A scalar or constant source. A missing one reads as zero.
    pub(crate) fn scalar(&mut self, role: Role) -> Lowered<Scalar> {
        self.scalar_of(self.inst.operand(role), self.inst.operand_type(role).unwrap_or(Type::B32), self.is_wide(role))
    }

    /// The same for an operand that is not known by its role.
    pub(crate) fn scalar_of(&mut self, operand: Option<Operand>, ty: Type, wide: bool) -> Lowered<Scalar> {
        match operand {
            None => Ok(Scalar::constant(0)),
            Some(Operand::Regs(regs)) => Ok(Scalar::at(slot_of(regs.first)?, wide)),
            Some(Operand::Special(special)) => self.special(special, wide),
            Some(constant) => {
                constant.bits(ty).map(Scalar::constant).ok_or(FaultKind::Unsupported("this kind of operand"))
            }
        }
    }

    fn special(&mut self, special: Special, wide: bool) -> Lowered<Scalar> {
        // Read as 32 bits, an aperture gives its low half: LLVM always reads 64.
        let aperture = |address: u64| Ok(Scalar::constant(if wide { address } else { address & 0xffff_ffff }));
        let mask = match special {
            Special::SharedBase => return aperture(SHARED_APERTURE),
            Special::SharedLimit => return aperture(SHARED_APERTURE + 0xffff_ffff),
            Special::PrivateBase => return aperture(PRIVATE_APERTURE),
            Special::PrivateLimit => return aperture(PRIVATE_APERTURE + 0xffff_ffff),
            Special::Scc => return Ok(Scalar::at(Slot::SCC, false)),
            Special::Vccz => Slot::VCC,
            Special::Execz => Slot::EXEC,
            _ => return Err(FaultKind::Unsupported("an operand of graphics shaders")),
        };
        let slot = self.temporary_slot();
        self.push(Step::new(move |wave, _| {
            wave.scalars[slot] = u32::from(wave.mask(mask) == 0);
            Ok(())
        }));
        Ok(Scalar::at(slot, false))
    }

    /// The first slot of a scalar operand of any length. `null` and a missing operand read as zeros.
    pub(crate) fn slots(&self, role: Role) -> Lowered<Slot> {
        match self.inst.operand(role) {
            Some(Operand::Regs(regs)) => slot_of(regs.first),
            None | Some(Operand::Null) => Ok(Slot::ZERO),
            Some(_) => Err(FaultKind::Illegal("an operand that must be a scalar register is none")),
        }
    }

    /// `null` and a missing operand discard what is written.
    pub(crate) fn scalar_destination(&self, role: Role) -> Lowered<ScalarDestination> {
        let slot = self.slots(role)?;
        Ok(ScalarDestination::at(if slot == Slot::ZERO { Slot::DISCARD } else { slot }, self.is_wide(role)))
    }

    /// The slots that hold a source, into which a constant is first copied.
    pub(crate) fn in_slot(&mut self, value: Scalar) -> Slot {
        if value.constant == 0 {
            return value.low;
        }
        let slot = self.temporary_slot();
        self.push(Step::new(move |wave, _| {
            wave.scalars.set_pair(slot, value.constant);
            Ok(())
        }));
        slot
    }

    pub(crate) fn temporary_slot(&mut self) -> Slot {
        self.next_slot += 1;
        Slot::temporary(self.next_slot - 1)
    }
}

fn slot_of(register: Reg) -> Lowered<Slot> {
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
        _ => return Err(FaultKind::Illegal("an operand that must be a scalar register is none")),
    })
}
