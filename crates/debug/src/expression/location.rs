//! Evaluates DWARF's location expressions as clang means them.
//!
//! clang ends a variable's expression with `DW_OP_litN, DW_OP_swap, DW_OP_xderef`, to say in which address space its
//! slot is. It reads nothing there. When the variable leaves its slot for a register or a constant, the three
//! operations stay behind and mean nothing at all, and a register then comes out as `DW_OP_bregx R, 0`, just like
//! memory that the register points to. The variable's type tells those two apart. The space's number is no help
//! either: C and HIP give it as generic for slots and for globals alike.

use std::cmp::Ordering;

use gimli::{Operation, UnitOffset};
use wavetap_isa::Reg;

use super::Scope;
use super::stale::{Meaning, meaning};
use crate::source::flow::FRAME_POINTER;
use crate::source::{Bytes, Entry, Image};
use crate::stack::{Activation, Storage};
use crate::target::{Address, Space};
use crate::value::{Gap, Kind, Piece, Type, space_numbered, unsigned};

type Result<T> = std::result::Result<T, Gap>;
type Step = Operation<Bytes>;

/// Finds one variable.
pub(super) struct Locator<'a> {
    pub(super) scope: &'a Scope<'a>,
    pub(super) image: &'a Image,
    pub(super) variable: &'a Entry,
    pub(super) ty: &'a Type,
    /// Whether the expression is the variable's only one, and not from a list.
    pub(super) is_fixed: bool,
}

/// A number on the stack.
#[derive(Clone)]
struct Item {
    bits: u64,
    /// Where it points, if that is known.
    space: Option<Space>,
    /// The register or the slot that it is a plain copy of.
    source: Option<Storage>,
    /// How many of its low bits are known. A register has only 32.
    known: u32,
}

impl Item {
    fn number(bits: u64) -> Self {
        Self { bits, space: None, source: None, known: 64 }
    }

    fn address(space: Space, bits: u64) -> Self {
        Self { space: Some(space), ..Self::number(bits) }
    }
}

fn unsupported(what: impl std::fmt::Display) -> Gap {
    Gap::Error(format!("The variable's location uses {what}, which is not supported."))
}

fn damaged() -> Gap {
    Gap::Error("The variable's location is damaged.".into())
}

impl Locator<'_> {
    pub(super) fn pieces(&self, expression: gimli::Expression<Bytes>) -> Vec<Piece> {
        let whole = |source| vec![Piece { size: self.ty.size(), source }];
        let steps = match self.parse(expression.0) {
            Ok(steps) => steps,
            Err(gap) => return whole(Err(gap)),
        };
        if !matches!(steps.last(), Some(Step::Piece { .. })) {
            return whole(self.locate(&steps, self.ty.size(), true));
        }
        let piece = |steps: &[Step]| match steps.split_last() {
            Some((&Step::Piece { size_in_bits, bit_offset: None | Some(0) }, steps)) if size_in_bits % 8 == 0 => {
                let size = (size_in_bits / 8) as usize;
                Some(Piece { size, source: self.locate(steps, size, false) })
            }
            _ => None,
        };
        // What comes after a piece that is no whole number of bytes counts as optimized out.
        steps.split_inclusive(|step| matches!(step, Step::Piece { .. })).map_while(piece).collect()
    }

    fn parse(&self, mut bytes: Bytes) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while let Some(&code) = bytes.first() {
            match Operation::parse(&mut bytes, self.variable.unit().encoding()) {
                Ok(step) => steps.push(step),
                Err(gimli::Error::InvalidExpression(_)) => return Err(unsupported(format!("the operation {code:#x}"))),
                Err(_) => return Err(damaged()),
            }
        }
        Ok(steps)
    }

    /// Where `size` bytes are.
    fn locate(&self, steps: &[Step], size: usize, is_whole: bool) -> Result<Storage> {
        let marker = steps.windows(3).position(|three| {
            matches!(three, [Step::UnsignedConstant { .. }, Step::Swap, Step::Deref { space: true, .. }])
        });
        let (before, after) = marker.map_or((steps, &[][..]), |at| (&steps[..at], &steps[at + 3..]));
        let marked = marker.and_then(|at| match steps[at] {
            Step::UnsignedConstant { value } => space_numbered(value, self.variable),
            _ => None,
        });
        match &[before, after].concat()[..] {
            [] => Err(Gap::OptimizedOut),
            [Step::Register { register }] if size <= 4 => self.register(register_numbered(*register)?),
            [Step::ImplicitValue { data }] => Ok(Storage::Computed(data.to_vec())),
            [Step::ImplicitPointer { .. }] => Err(Gap::Synthetic),
            // The linker gives every variable in LDS the address 0.
            [Step::Address { .. } | Step::AddressIndex { .. }, ..] if marked == Some(Space::Local) => {
                Err(Gap::NoAddress)
            }
            [steps @ .., Step::StackValue] if self.needs_high_bits(steps, size) => Err(Gap::OptimizedOut),
            [steps @ .., Step::StackValue] => match self.run(steps)? {
                item if item.known as usize >= size.saturating_mul(8) => {
                    Ok(Storage::Computed(item.bits.to_le_bytes().into()))
                }
                _ => Err(Gap::OptimizedOut),
            },
            steps => {
                let item = self.run(steps)?;
                let is_indirect = is_whole && self.is_passed_by_address() || !after.is_empty();
                match (item.source, item.space) {
                    (Some(source), _) if marker.is_some() && size <= 4 && !is_indirect => Ok(source),
                    // Only an aggregate can be what a register points to.
                    (Some(_), _) if marker.is_some() && !is_indirect && !self.ty.is_aggregate() => {
                        Err(Gap::OptimizedOut)
                    }
                    // This may be the variable's slot, or the slot that it points to.
                    (_, Some(Space::Private)) if !self.is_fixed && self.is_private_pointer() => Err(Gap::OptimizedOut),
                    (_, space) => Ok(self.memory(space.unwrap_or(Space::Private), item.bits)),
                }
            }
        }
    }

    /// Whether a narrow number is divided or shifted right. The rest of its register can hold anything.
    fn needs_high_bits(&self, steps: &[Step], size: usize) -> bool {
        let mut width = size.saturating_mul(8);
        steps.iter().rev().any(|step| {
            if let Step::Convert { base_type } = *step {
                width = self.integer_type(base_type).map_or(0, |(width, _)| width as usize);
            }
            width < 32 && matches!(step, Step::Div | Step::Mod | Step::Shr | Step::Shra)
        })
    }

    fn is_passed_by_address(&self) -> bool {
        let Kind::Record(record) = &**self.ty else { return false };
        let convention = record.entry().and_then(|entry| entry.number(gimli::DW_AT_calling_convention));
        convention == Some(gimli::DW_CC_pass_by_reference.0.into())
    }

    fn is_private_pointer(&self) -> bool {
        matches!(**self.ty, Kind::Pointer { space: Space::Private, .. } | Kind::Reference { space: Space::Private, .. })
    }

    fn memory(&self, space: Space, offset: u64) -> Storage {
        let offset = if space == Space::Private { offset & u64::from(u32::MAX) } else { offset };
        Storage::Memory(Address { space, offset }, self.scope.current_lane())
    }

    fn activation(&self) -> Result<&Activation> {
        Ok(&self.scope.frame.ok_or(Gap::Unavailable)?.1.activation)
    }

    fn register(&self, reg: Reg) -> Result<Storage> {
        let (activation, Scope { program, state, lane, .. }) = (self.activation()?, *self.scope);
        // When the scheduler moves an instruction down, the note on its result can stay behind.
        if activation.is_unwritten(program, reg) {
            return Err(Gap::OptimizedOut);
        }
        let is_parameter = self.variable.tag() == gimli::DW_TAG_formal_parameter && !activation.is_kernel;
        let flow = activation.flow().filter(|_| is_parameter && reg.is_vector());
        let storage = match flow.map(|flow| meaning(self.variable, reg, flow, self.image.base(), activation.site)) {
            None | Some(Meaning::Register) => activation.register(state, reg, lane),
            Some(Meaning::Initial) => activation.initial(state, reg, lane),
            Some(Meaning::Unknown) => None,
        };
        storage.ok_or(Gap::OptimizedOut)
    }

    fn load(&self, source: Storage, size: usize) -> Result<Item> {
        let mut bytes = vec![0; size.min(8)];
        source.read(self.scope.state, &mut bytes).map_err(|error| Gap::Error(error.to_string()))?;
        Ok(Item { source: Some(source), known: 8 * bytes.len() as u32, ..Item::number(unsigned(&bytes) as u64) })
    }

    fn frame_base(&self) -> Result<u64> {
        let activation = self.activation()?;
        let function = self.image.blocks_at(activation.site).into_iter().next().ok_or_else(damaged)?;
        let reg = match function.own(gimli::DW_AT_frame_base).and_then(|base| base.exprloc_value()) {
            _ if activation.is_kernel => FRAME_POINTER,
            Some(base) => match self.parse(base.0)?[..] {
                [Step::Register { register }] => register_numbered(register)?,
                _ => return Err(unsupported("a frame base that is no register")),
            },
            None => return Err(damaged()),
        };
        activation.frame_address(reg).ok_or(Gap::Unavailable)
    }

    fn run(&self, steps: &[Step]) -> Result<Item> {
        let mut stack: Vec<Item> = Vec::new();
        let pop = |stack: &mut Vec<Item>| stack.pop().ok_or_else(damaged);
        let global = |address: u64| match address {
            0 => Err(Gap::NoAddress),
            _ => Ok(Item::address(Space::Global, address.wrapping_add(self.image.base()))),
        };
        for step in steps {
            let item = match *step {
                Step::UnsignedConstant { value } => Item::number(value),
                Step::SignedConstant { value } => Item::number(value.cast_unsigned()),
                Step::Address { address } => global(address)?,
                Step::AddressIndex { index } => global(self.variable.unit().address(index).map_err(|_| damaged())?)?,
                Step::FrameOffset { offset } => {
                    Item::address(Space::Private, self.frame_base()?.wrapping_add_signed(offset))
                }
                Step::RegisterOffset { register, offset, .. } => {
                    let reg = register_numbered(register)?;
                    let base = match self.activation()?.frame_address(reg) {
                        Some(address) => Item::address(Space::Private, address),
                        None => self.load(self.register(reg)?, 4)?,
                    };
                    if offset == 0 { base } else { binary(&Step::Plus, base, Item::number(offset.cast_unsigned()))? }
                }
                Step::Deref { size, space: false, .. } => {
                    let address = pop(&mut stack)?;
                    // A slot that a register was spilled to has four bytes, whatever size is asked for.
                    let slot = self.memory(address.space.unwrap_or(Space::Private), address.bits);
                    Item { source: None, ..self.load(slot, size.min(4).into())? }
                }
                Step::PlusConstant { value } => binary(&Step::Plus, pop(&mut stack)?, Item::number(value))?,
                Step::Neg => binary(&Step::Minus, Item::number(0), pop(&mut stack)?)?,
                Step::Not => binary(&Step::Xor, Item::number(u64::MAX), pop(&mut stack)?)?,
                Step::Convert { base_type } => self.convert(pop(&mut stack)?, base_type)?,
                Step::Pick { index } => stack.iter().rev().nth(index.into()).ok_or_else(damaged)?.clone(),
                Step::Swap => stack.remove(stack.len().checked_sub(2).ok_or_else(damaged)?),
                Step::Drop => {
                    pop(&mut stack)?;
                    continue;
                }
                Step::EntryValue { .. } => return Err(Gap::OptimizedOut),
                _ => {
                    let (right, left) = (stack.pop(), stack.pop());
                    let (left, right) = left.zip(right).ok_or_else(|| unsupported(name_of(step)))?;
                    binary(step, left, right)?
                }
            };
            stack.push(item);
        }
        pop(&mut stack)
    }

    /// The width and the sign of a type to convert to.
    fn integer_type(&self, ty: UnitOffset) -> Option<(u32, bool)> {
        let ty = self.variable.follow(gimli::AttributeValue::UnitRef(ty))?;
        // The width is in the name, for `DW_ATE_unsigned_1` has a size of one byte.
        let width = ty.name()?.rsplit_once('_')?.1.parse().ok().filter(|width| (1..=64).contains(width))?;
        Some((width, ty.number(gimli::DW_AT_encoding) == Some(gimli::DW_ATE_signed.0.into())))
    }

    /// clang converts twice in a row: first to the type that the number has, and then to the one that it is to have.
    fn convert(&self, item: Item, ty: UnitOffset) -> Result<Item> {
        let (width, is_signed) = self.integer_type(ty).ok_or(Gap::OptimizedOut)?;
        // A condition is one bit of a lane mask in an SGPR, or a whole number there, and nothing says which.
        let is_scalar = matches!(&item.source, Some(Storage::Register(_, register, _)) if !register.is_vector());
        if item.known < width || width == 1 && is_scalar {
            return Err(Gap::OptimizedOut);
        }
        Ok(Item::number(extend(item.bits, width, is_signed)))
    }
}

fn extend(bits: u64, width: u32, is_signed: bool) -> u64 {
    let high = bits << (64 - width);
    if is_signed { (high.cast_signed() >> (64 - width)).cast_unsigned() } else { high >> (64 - width) }
}

fn binary(step: &Step, left: Item, right: Item) -> Result<Item> {
    let known = left.known.min(right.known);
    let [a, b] = [left.bits, right.bits].map(|bits| extend(bits, known.max(1), true).cast_signed());
    let count = u32::try_from(b).ok().filter(|&count| count < known);
    let bits = match step {
        Step::Plus => Some(a.wrapping_add(b)),
        Step::Minus => Some(a.wrapping_sub(b)),
        Step::Mul => Some(a.wrapping_mul(b)),
        Step::And => Some(a & b),
        Step::Or => Some(a | b),
        Step::Xor => Some(a ^ b),
        Step::Div => a.checked_div(b),
        Step::Mod => a.checked_rem(b),
        Step::Shl => count.map(|count| a << count),
        Step::Shr => count.map(|count| (extend(left.bits, known, false) >> count).cast_signed()),
        Step::Shra => count.map(|count| a >> count),
        Step::Eq => compare(a, b, known, Ordering::is_eq),
        Step::Ne => compare(a, b, known, Ordering::is_ne),
        Step::Lt => compare(a, b, known, Ordering::is_lt),
        Step::Le => compare(a, b, known, Ordering::is_le),
        Step::Gt => compare(a, b, known, Ordering::is_gt),
        Step::Ge => compare(a, b, known, Ordering::is_ge),
        _ => return Err(unsupported(name_of(step))),
    };
    let space = left.space.filter(|_| matches!(step, Step::Plus | Step::Minus | Step::Or));
    Ok(Item { space, known, ..Item::number(bits.ok_or(Gap::OptimizedOut)?.cast_unsigned()) })
}

/// clang says neither how wide the numbers are nor whether they have a sign. There is an answer if that is all one.
fn compare(a: i64, b: i64, known: u32, holds: fn(Ordering) -> bool) -> Option<i64> {
    let mut answers = [8, 16, known.max(1)].into_iter().flat_map(|width| {
        let [a, b] = [a, b].map(|number| extend(number.cast_unsigned(), width, true));
        [a.cmp(&b), a.cast_signed().cmp(&b.cast_signed())].map(holds)
    });
    answers.next().filter(|&first| answers.all(|other| other == first)).map(i64::from)
}

fn name_of(step: &Step) -> String {
    let text = format!("{step:?}");
    format!("the operation {}", text.split(' ').next().unwrap_or_default())
}

/// The numbers are those of LLVM's AMDGPU documentation. Vector registers have one for each wave size.
pub(super) fn register_numbered(register: gimli::Register) -> Result<Reg> {
    Ok(match register.0 {
        number @ 32..96 => Reg::Sgpr((number - 32) as u8),
        number @ 1088..1130 => Reg::Sgpr((number - 1024) as u8),
        number @ (1536..1792 | 2560..2816) => Reg::Vgpr(number as u8),
        number @ (2048..2304 | 3072..3328) => Reg::Agpr(number as u8),
        number => return Err(unsupported(format!("the register {number}"))),
    })
}
