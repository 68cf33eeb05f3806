//! Where the lanes of a memory instruction go.

use wavetap_isa::{AddressBase, AddressForm, Direction, LaneAddress, Role, Space, Type as IsaType};

use crate::fault::FaultKind;
use crate::ir::{Access, AddressSpace, Op, Shared, Type, Update, Value};
use crate::lift::{Lifted, Lifter};
use crate::state::{Site, Slot};

const UNSUPPORTED: FaultKind = FaultKind::Unsupported("this address space");

/// An address in each lane, from which any number of accesses can be made.
#[derive(Clone)]
pub(super) struct Address<'b> {
    space: AddressSpace,
    /// As [`AddressSpace`] lists them, after the one that enables an access.
    operands: Vec<Value<'b>>,
    offset: i32,
    is_coherent: bool,
    site: Site,
}

/// The form of the instruction's address number `nth`. Only some LDS instructions have two.
pub(super) fn address_form(lifter: &Lifter, nth: u8) -> Lifted<AddressForm> {
    lifter.inst.address(nth).ok_or(UNSUPPORTED)
}

impl<'b> Address<'b> {
    /// The instruction's address number `nth`.
    pub(super) fn of(lifter: &Lifter<'b>, space: Space, nth: u8) -> Lifted<Self> {
        Self::with_form(lifter, space, address_form(lifter, nth)?)
    }

    pub(super) fn with_form(lifter: &Lifter<'b>, space: Space, form: AddressForm) -> Lifted<Self> {
        let (ir, low) = (lifter.ir, lane_part(lifter, form));
        let base = || match form.base {
            AddressBase::Scalar(regs) => {
                lifter.scalar_of(Some(regs.into()), IsaType::B64, if regs.count > 1 { Type::B64 } else { Type::B32 })
            }
            _ => ir.constant(Type::B64, 0),
        };
        let high = || match form.lane {
            LaneAddress::Pointer(pair) => lifter.get_row(lifter.row_of(pair.first).plus(1)),
            _ => ir.dword(0),
        };
        let flat_scratch = || lifter.get_scalar(Slot::FLAT_SCRATCH, Type::B64);
        let (space, operands) = match space {
            Space::Lds => return Ok(Self::in_lds(low, form.offset)),
            Space::Global => (AddressSpace::Global, vec![base().resized(Type::B64), low, high()]),
            Space::Flat => (AddressSpace::Flat, vec![flat_scratch(), low, high()]),
            Space::Scratch => (AddressSpace::Scratch, vec![flat_scratch(), low + base().low()]),
            Space::Buffer => {
                let [first, second] = [0, 2].map(|dword| lifter.scalar_part(Role::Base, dword, Type::B64));
                let scalar_offset = lifter.scalar_of(form.scalar_offset, IsaType::B32, Type::B32);
                let index = form.index.map_or_else(|| ir.dword(0), |index| lifter.get_row(lifter.row_of(index)));
                let space = AddressSpace::Buffer {
                    generation: lifter.generation(),
                    indexed: form.index.is_some(),
                    formatted: false,
                };
                (space, vec![first, second, scalar_offset, index, low, ir.dword(0)])
            }
            _ => return Err(UNSUPPORTED),
        };
        Ok(Self::new(space, operands, form.offset, Site::next()))
    }

    pub(super) fn in_lds(lane_offset: Value<'b>, offset: i32) -> Self {
        Self::new(AddressSpace::Lds, vec![lane_offset], offset, Site::SHARED)
    }

    /// One address in global memory for the whole wave.
    pub(super) fn scalar(address: Value<'b>) -> Self {
        Self::new(AddressSpace::Scalar, vec![address], 0, Site::next())
    }

    fn new(space: AddressSpace, mut operands: Vec<Value<'b>>, offset: i32, site: Site) -> Self {
        operands.insert(0, operands[0].builder().bool(true));
        Self { space, operands, offset, is_coherent: false, site }
    }

    /// Only the lanes in which `condition` holds take part.
    pub(super) fn only_where(mut self, condition: Value<'b>) -> Self {
        self.operands[0] = condition;
        self
    }

    /// Makes loads coherent if the instruction bypasses the caches.
    pub(super) fn cached_as(self, lifter: &Lifter) -> Self {
        Self { is_coherent: lifter.inst.bypasses_cache(), ..self }
    }

    pub(super) fn plus(mut self, bytes: i32) -> Self {
        self.offset += bytes;
        self
    }

    /// Makes an access to a buffer move one element of `size` bytes, which is in range only as a whole.
    pub(super) fn formatted(mut self, size: Value<'b>) -> Self {
        if let (AddressSpace::Buffer { formatted, .. }, Some(last)) = (&mut self.space, self.operands.last_mut()) {
            (*formatted, *last) = (true, size);
        }
        self
    }

    fn access(&self, direction: Direction, size: u32) -> Access {
        Access {
            space: self.space,
            direction,
            size: size as u8,
            offset: self.offset,
            is_coherent: self.is_coherent,
            site: self.site,
            pc: self.operands[0].builder().pc.get(),
        }
    }

    /// Gives the dwords that were loaded.
    pub(super) fn load(&self, size: u32) -> Vec<Value<'b>> {
        self.operands[0].builder().load(self.access(Direction::Load, size), &self.operands)
    }

    pub(super) fn store(&self, size: u32, dwords: &[Value<'b>]) {
        self.operands[0]
            .builder()
            .effect(Op::Store(self.access(Direction::Store, size)), &[&self.operands, dwords].concat());
    }

    /// Gives the value that was in memory, which has the type of the data.
    pub(super) fn atomic(&self, update: Shared<Update>, data: [Value<'b>; 2]) -> Value<'b> {
        let ty = data[0].ty();
        let op = Op::Atomic(self.access(Direction::Atomic, ty.bits() / 8), update);
        data[0].builder().add(op, &[&self.operands, &data[..]].concat(), ty)
    }
}

/// The low dword of the part of an address that differs between lanes. A base in M0 is added to it.
fn lane_part<'b>(lifter: &Lifter<'b>, form: AddressForm) -> Value<'b> {
    let in_m0 = || match form.base {
        AddressBase::M0 { bits } => lifter.get_scalar(Slot::M0, Type::B32).field(0, bits.into()),
        _ => lifter.ir.dword(0),
    };
    match form.lane {
        LaneAddress::None => in_m0(),
        LaneAddress::LaneId { stride } => lifter.ir.lane_id() * u64::from(stride) + in_m0(),
        LaneAddress::Pointer(pair) => lifter.get_row(lifter.row_of(pair.first)),
        LaneAddress::Offset { register, bits: 32, scale: 1 } => lifter.get_row(lifter.row_of(register)),
        LaneAddress::Offset { register, bits, scale } => {
            lifter.get_row(lifter.row_of(register)).field(0, bits.into()) * u64::from(scale)
        }
    }
}
