//! Evaluates DWARF location expressions, allowing for the non-standard way in which clang uses them on AMD GPUs.
//!
//! clang ends a variable's expression with `DW_OP_litN, DW_OP_swap, DW_OP_xderef`. That does not read memory, as the
//! standard says it should. It is only a marker for the address space of the variable's stack slot.
//!
//! When the optimiser moves the variable to a register or a constant, the marker stays and means nothing. A register is
//! then written as `DW_OP_bregx R, 0`, the same as memory that the register points to, and only the variable's type
//! tells the two apart. The marker's address space does not help either: in C and HIP it is generic for both stack
//! slots and globals.

use std::cmp::Ordering;

use gimli::UnitOffset;
use wavetap_isa::Reg;

use super::Scope;
use super::clobbered_parameters::{RegisterValue, register_value};
use crate::source::flow::FRAME_POINTER;
use crate::source::{Bytes, Entry, Image};
use crate::stack::PhysicalFrame;
use crate::target::{Address, Space, Storage};
use crate::value::{Missing, Piece, Type, TypeKind, dwarf_address_space, unsigned};

type Result<T> = std::result::Result<T, Missing>;
type Operation = gimli::Operation<Bytes>;

/// Computes the location of one variable.
pub(super) struct Locator<'a> {
    pub(super) scope: &'a Scope<'a>,
    pub(super) image: &'a Image,
    pub(super) variable: &'a Entry,
    pub(super) ty: &'a Type,
    /// Whether the variable has a single location expression, as opposed to a location list.
    pub(super) is_fixed: bool,
}

/// A value on the DWARF expression stack.
#[derive(Clone)]
struct StackValue {
    bits: u64,
    /// The address space that the value points into, if that is known.
    space: Option<Space>,
    /// The register or stack slot that the value is an unchanged copy of.
    source: Option<Storage>,
    /// How many of the low bits are known. A register supplies only 32.
    known_bits: u32,
}

impl StackValue {
    fn number(bits: u64) -> Self {
        Self { bits, space: None, source: None, known_bits: 64 }
    }

    fn address(space: Space, bits: u64) -> Self {
        Self { space: Some(space), ..Self::number(bits) }
    }
}

fn unsupported(what: impl std::fmt::Display) -> Missing {
    Missing::Error(format!("The variable's location uses {what}, which is not supported."))
}

fn damaged() -> Missing {
    Missing::Error("The variable's location is damaged.".into())
}

impl Locator<'_> {
    pub(super) fn pieces(&self, expression: gimli::Expression<Bytes>) -> Vec<Piece> {
        let whole = |source| vec![Piece { size: self.ty.size(), source }];
        let operations = match self.parse(expression.0) {
            Ok(operations) => operations,
            Err(missing) => return whole(Err(missing)),
        };
        if !matches!(operations.last(), Some(Operation::Piece { .. })) {
            return whole(self.locate(&operations, self.ty.size(), true));
        }
        let piece = |operations: &[Operation]| match operations.split_last() {
            Some((&Operation::Piece { size_in_bits, bit_offset: None | Some(0) }, operations))
                if size_in_bits % 8 == 0 =>
            {
                let size = (size_in_bits / 8) as usize;
                Some(Piece { size, source: self.locate(operations, size, false) })
            }
            _ => None,
        };
        // Stop at a piece that is not a whole number of bytes. The rest of the value then counts as optimized out.
        operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. })).map_while(piece).collect()
    }

    fn parse(&self, mut bytes: Bytes) -> Result<Vec<Operation>> {
        let mut operations = Vec::new();
        while let Some(&code) = bytes.first() {
            match Operation::parse(&mut bytes, self.variable.unit().encoding()) {
                Ok(operation) => operations.push(operation),
                Err(gimli::Error::InvalidExpression(_)) => return Err(unsupported(format!("the operation {code:#x}"))),
                Err(_) => return Err(damaged()),
            }
        }
        Ok(operations)
    }

    /// Evaluates the location of `size` bytes: the whole variable if `is_whole`, or else one piece of it.
    fn locate(&self, operations: &[Operation], size: usize, is_whole: bool) -> Result<Storage> {
        let marker = operations.windows(3).position(|three| {
            matches!(three, [Operation::UnsignedConstant { .. }, Operation::Swap, Operation::Deref { space: true, .. }])
        });
        let (before, after) = marker.map_or((operations, &[][..]), |at| (&operations[..at], &operations[at + 3..]));
        let marked = marker.and_then(|at| match operations[at] {
            Operation::UnsignedConstant { value } => dwarf_address_space(value, self.variable),
            _ => None,
        });
        match &[before, after].concat()[..] {
            [] => Err(Missing::OptimizedOut),
            [Operation::Register { register }] if size <= 4 => self.register(dwarf_register(*register)?),
            [Operation::ImplicitValue { data }] => Ok(Storage::Computed(data.to_vec())),
            [Operation::ImplicitPointer { .. }] => Err(Missing::Synthetic),
            // The linker gives every variable in LDS the address 0.
            [Operation::Address { .. } | Operation::AddressIndex { .. }, ..] if marked == Some(Space::Local) => {
                Err(Missing::NoAddress)
            }
            [operations @ .., Operation::StackValue] if self.needs_high_bits(operations, size) => {
                Err(Missing::OptimizedOut)
            }
            [operations @ .., Operation::StackValue] => match self.run(operations)? {
                item if item.known_bits as usize >= size.saturating_mul(8) => {
                    Ok(Storage::Computed(item.bits.to_le_bytes().into()))
                }
                _ => Err(Missing::OptimizedOut),
            },
            operations => {
                let item = self.run(operations)?;
                let is_indirect = is_whole && self.is_passed_by_address() || !after.is_empty();
                match (item.source, item.space) {
                    (Some(source), _) if marker.is_some() && size <= 4 && !is_indirect => Ok(source),
                    // The value is too large to be in the register, and only an aggregate can be in memory that it
                    // points to.
                    (Some(_), _) if marker.is_some() && !is_indirect && !self.ty.is_aggregate() => {
                        Err(Missing::OptimizedOut)
                    }
                    // Ambiguous: this may be the address of the pointer's own slot, or the pointer's value.
                    (_, Some(Space::Private)) if !self.is_fixed && self.is_private_pointer() => {
                        Err(Missing::OptimizedOut)
                    }
                    (_, space) => Ok(self.memory(space.unwrap_or(Space::Private), item.bits)),
                }
            }
        }
    }

    /// Whether the expression divides or right-shifts a number of fewer than 32 bits. The result would depend on the
    /// upper bits of the register, which can hold anything.
    fn needs_high_bits(&self, operations: &[Operation], size: usize) -> bool {
        let mut width = size.saturating_mul(8);
        operations.iter().rev().any(|operation| {
            if let Operation::Convert { base_type } = *operation {
                width = self.integer_type(base_type).map_or(0, |(width, _)| width as usize);
            }
            width < 32 && matches!(operation, Operation::Div | Operation::Mod | Operation::Shr | Operation::Shra)
        })
    }

    fn is_passed_by_address(&self) -> bool {
        let TypeKind::Record(record) = &**self.ty else { return false };
        let convention = record.entry().and_then(|entry| entry.number(gimli::DW_AT_calling_convention));
        convention == Some(gimli::DW_CC_pass_by_reference.0.into())
    }

    fn is_private_pointer(&self) -> bool {
        matches!(
            **self.ty,
            TypeKind::Pointer { space: Space::Private, .. } | TypeKind::Reference { space: Space::Private, .. }
        )
    }

    fn memory(&self, space: Space, offset: u64) -> Storage {
        let offset = if space == Space::Private { offset & u64::from(u32::MAX) } else { offset };
        Storage::Memory(Address { space, offset }, self.scope.current_lane())
    }

    fn physical_frame(&self) -> Result<&PhysicalFrame> {
        Ok(&self.scope.frame.ok_or(Missing::Unavailable)?.1.physical)
    }

    fn register(&self, reg: Reg) -> Result<Storage> {
        let (physical, Scope { program, state, lane, .. }) = (self.physical_frame()?, *self.scope);
        // When the scheduler moves an instruction down, its `DBG_VALUE` can stay behind and name the register before it
        // is written.
        if physical.is_unwritten(program, reg) {
            return Err(Missing::OptimizedOut);
        }
        let is_parameter = self.variable.tag() == gimli::DW_TAG_formal_parameter && !physical.is_kernel;
        let flow = physical.flow().filter(|_| is_parameter && reg.is_vector());
        let storage =
            match flow.map(|flow| register_value(self.variable, reg, flow, self.image.base(), physical.lookup_pc)) {
                None | Some(RegisterValue::Current) => physical.register(state, reg, lane),
                Some(RegisterValue::AtEntry) => physical.entry_value(state, reg, lane),
                Some(RegisterValue::Unknown) => None,
            };
        storage.ok_or(Missing::OptimizedOut)
    }

    fn load(&self, source: Storage, size: usize) -> Result<StackValue> {
        let mut bytes = vec![0; size.min(8)];
        source.read(self.scope.state, &mut bytes).map_err(|error| Missing::Error(error.to_string()))?;
        Ok(StackValue {
            source: Some(source),
            known_bits: 8 * bytes.len() as u32,
            ..StackValue::number(unsigned(&bytes) as u64)
        })
    }

    fn frame_base(&self) -> Result<u64> {
        let physical = self.physical_frame()?;
        let function = self.image.blocks_at(physical.lookup_pc).into_iter().next().ok_or_else(damaged)?;
        let reg = match function.own_attribute(gimli::DW_AT_frame_base).and_then(|base| base.exprloc_value()) {
            _ if physical.is_kernel => FRAME_POINTER,
            Some(base) => match self.parse(base.0)?[..] {
                [Operation::Register { register }] => dwarf_register(register)?,
                _ => return Err(unsupported("a frame base that is no register")),
            },
            None => return Err(damaged()),
        };
        physical.frame_address(reg).ok_or(Missing::Unavailable)
    }

    fn run(&self, operations: &[Operation]) -> Result<StackValue> {
        let mut stack: Vec<StackValue> = Vec::new();
        let pop = |stack: &mut Vec<StackValue>| stack.pop().ok_or_else(damaged);
        let global = |address: u64| match address {
            0 => Err(Missing::NoAddress),
            _ => Ok(StackValue::address(Space::Global, address.wrapping_add(self.image.base()))),
        };
        for operation in operations {
            let item = match *operation {
                Operation::UnsignedConstant { value } => StackValue::number(value),
                Operation::SignedConstant { value } => StackValue::number(value.cast_unsigned()),
                Operation::Address { address } => global(address)?,
                Operation::AddressIndex { index } => {
                    global(self.variable.unit().address(index).map_err(|_| damaged())?)?
                }
                Operation::FrameOffset { offset } => {
                    StackValue::address(Space::Private, self.frame_base()?.wrapping_add_signed(offset))
                }
                Operation::RegisterOffset { register, offset, .. } => {
                    let reg = dwarf_register(register)?;
                    let base = match self.physical_frame()?.frame_address(reg) {
                        Some(address) => StackValue::address(Space::Private, address),
                        None => self.load(self.register(reg)?, 4)?,
                    };
                    if offset == 0 {
                        base
                    } else {
                        binary(&Operation::Plus, base, StackValue::number(offset.cast_unsigned()))?
                    }
                }
                Operation::Deref { size, space: false, .. } => {
                    let address = pop(&mut stack)?;
                    // A register's spill slot has four bytes, whatever size the operation asks for.
                    let slot = self.memory(address.space.unwrap_or(Space::Private), address.bits);
                    StackValue { source: None, ..self.load(slot, size.min(4).into())? }
                }
                Operation::PlusConstant { value } => {
                    binary(&Operation::Plus, pop(&mut stack)?, StackValue::number(value))?
                }
                Operation::Neg => binary(&Operation::Minus, StackValue::number(0), pop(&mut stack)?)?,
                Operation::Not => binary(&Operation::Xor, StackValue::number(u64::MAX), pop(&mut stack)?)?,
                Operation::Convert { base_type } => self.convert(pop(&mut stack)?, base_type)?,
                Operation::Pick { index } => stack.iter().rev().nth(index.into()).ok_or_else(damaged)?.clone(),
                Operation::Swap => stack.remove(stack.len().checked_sub(2).ok_or_else(damaged)?),
                Operation::Drop => {
                    pop(&mut stack)?;
                    continue;
                }
                Operation::EntryValue { .. } => return Err(Missing::OptimizedOut),
                _ => {
                    let (right, left) = (stack.pop(), stack.pop());
                    let (left, right) = left.zip(right).ok_or_else(|| unsupported(name_of(operation)))?;
                    binary(operation, left, right)?
                }
            };
            stack.push(item);
        }
        pop(&mut stack)
    }

    /// The width and signedness of the type that a `DW_OP_convert` names.
    fn integer_type(&self, ty: UnitOffset) -> Option<(u32, bool)> {
        let ty = self.variable.follow(gimli::AttributeValue::UnitRef(ty))?;
        // Take the width from the name, because `DW_ATE_unsigned_1` has one bit but a byte size of 1.
        let width = ty.name()?.rsplit_once('_')?.1.parse().ok().filter(|width| (1..=64).contains(width))?;
        Some((width, ty.number(gimli::DW_AT_encoding) == Some(gimli::DW_ATE_signed.0.into())))
    }

    /// Applies `DW_OP_convert`. clang emits these in pairs: first to the number's own type, and then to the new type.
    fn convert(&self, item: StackValue, ty: UnitOffset) -> Result<StackValue> {
        let (width, is_signed) = self.integer_type(ty).ok_or(Missing::OptimizedOut)?;
        // A boolean in an SGPR is either a lane mask or a plain number, and the debug information does not say which.
        let is_scalar = matches!(&item.source, Some(Storage::Register(_, register, _)) if !register.is_vector());
        if item.known_bits < width || width == 1 && is_scalar {
            return Err(Missing::OptimizedOut);
        }
        Ok(StackValue::number(extend(item.bits, width, is_signed)))
    }
}

fn extend(bits: u64, width: u32, is_signed: bool) -> u64 {
    let high = bits << (64 - width);
    if is_signed { (high.cast_signed() >> (64 - width)).cast_unsigned() } else { high >> (64 - width) }
}

fn binary(operation: &Operation, left: StackValue, right: StackValue) -> Result<StackValue> {
    let known_bits = left.known_bits.min(right.known_bits);
    let [a, b] = [left.bits, right.bits].map(|bits| extend(bits, known_bits.max(1), true).cast_signed());
    let count = u32::try_from(b).ok().filter(|&count| count < known_bits);
    let bits = match operation {
        Operation::Plus => Some(a.wrapping_add(b)),
        Operation::Minus => Some(a.wrapping_sub(b)),
        Operation::Mul => Some(a.wrapping_mul(b)),
        Operation::And => Some(a & b),
        Operation::Or => Some(a | b),
        Operation::Xor => Some(a ^ b),
        Operation::Div => a.checked_div(b),
        Operation::Mod => a.checked_rem(b),
        Operation::Shl => count.map(|count| a << count),
        Operation::Shr => count.map(|count| (extend(left.bits, known_bits, false) >> count).cast_signed()),
        Operation::Shra => count.map(|count| a >> count),
        Operation::Eq => compare(a, b, known_bits, Ordering::is_eq),
        Operation::Ne => compare(a, b, known_bits, Ordering::is_ne),
        Operation::Lt => compare(a, b, known_bits, Ordering::is_lt),
        Operation::Le => compare(a, b, known_bits, Ordering::is_le),
        Operation::Gt => compare(a, b, known_bits, Ordering::is_gt),
        Operation::Ge => compare(a, b, known_bits, Ordering::is_ge),
        _ => return Err(unsupported(name_of(operation))),
    };
    let space = left.space.filter(|_| matches!(operation, Operation::Plus | Operation::Minus | Operation::Or));
    Ok(StackValue { space, known_bits, ..StackValue::number(bits.ok_or(Missing::OptimizedOut)?.cast_unsigned()) })
}

/// Compares two numbers. clang gives neither their width nor their signedness, so the result is known only if it is the
/// same for every combination.
fn compare(a: i64, b: i64, known_bits: u32, holds: fn(Ordering) -> bool) -> Option<i64> {
    let mut answers = [8, 16, known_bits.max(1)].into_iter().flat_map(|width| {
        let [a, b] = [a, b].map(|number| extend(number.cast_unsigned(), width, true));
        [a.cmp(&b), a.cast_signed().cmp(&b.cast_signed())].map(holds)
    });
    answers.next().filter(|&first| answers.all(|other| other == first)).map(i64::from)
}

fn name_of(operation: &Operation) -> String {
    let text = format!("{operation:?}");
    format!("the operation {}", text.split(' ').next().unwrap_or_default())
}

/// The register that has this DWARF number in LLVM's AMDGPU guide. A vector register has one number for each wave size.
pub(super) fn dwarf_register(register: gimli::Register) -> Result<Reg> {
    Ok(match register.0 {
        number @ 32..96 => Reg::Sgpr((number - 32) as u8),
        number @ 1088..1130 => Reg::Sgpr((number - 1024) as u8),
        number @ (1536..1792 | 2560..2816) => Reg::Vgpr(number as u8),
        number @ (2048..2304 | 3072..3328) => Reg::Agpr(number as u8),
        number => return Err(unsupported(format!("the register {number}"))),
    })
}
