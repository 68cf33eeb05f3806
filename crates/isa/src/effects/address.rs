//! Derives the address form of an access from its operands and modifiers.

use crate::facts::{Access, AddressBase, AddressForm, Class, LaneAddress, Space};
use crate::inst::Inst;
use crate::modifier::Modifier;
use crate::operand::{Operand, Role};
use crate::register::Regs;
use crate::tables::AddressMode;

/// The bits of M0 that an LDS operation without an address operand starts from.
const LDS_BASE_BITS: u8 = 16;
/// The bytes in one unit of the offset register of `s_scratch_load` and `s_scratch_store`.
const SCALAR_SCRATCH_UNIT: u8 = 64;

impl Inst {
    /// How the instruction computes one of its [`Access::addresses`], counted from 0. An image access has no such form.
    pub fn address(&self, nth: u8) -> Option<AddressForm> {
        let access = self.memory().filter(|access| access.space != Space::Image && nth < access.addresses)?;
        let mode = self.effects().address;
        let pair_offset = self.modifier(if nth == 0 { Modifier::Offset0 } else { Modifier::Offset1 });
        // gfx1250 can count the offset register of an access in elements.
        let scale = if self.flag(Modifier::ScaleOffset) { access.bytes as u8 } else { 1 };
        let address = self.registers_of(Role::Addr);
        Some(AddressForm {
            base: self.address_base(access),
            index: address.filter(|_| self.flag(Modifier::Idxen)).map(|regs| regs.first),
            lane: match (mode, address) {
                (AddressMode::LaneId, _) => LaneAddress::LaneId { stride: 4 },
                (_, None) => LaneAddress::None,
                // A buffer access has its offset after its index.
                (AddressMode::Resource, Some(regs)) => {
                    match regs.iter().last().filter(|_| self.flag(Modifier::Offen)) {
                        Some(register) => LaneAddress::Offset { register, bits: 32, scale },
                        None => LaneAddress::None,
                    }
                }
                (AddressMode::Low17Bits, Some(regs)) => LaneAddress::Offset { register: regs.first, bits: 17, scale },
                (_, Some(regs)) if regs.count == 2 => LaneAddress::Pointer(regs),
                (_, Some(regs)) => LaneAddress::Offset { register: regs.first, bits: 32, scale },
            },
            scalar_offset: self.operand(Role::SOffset).filter(|&operand| operand != Operand::Null),
            scalar_scale: match mode {
                AddressMode::ScalarScratch => SCALAR_SCRATCH_UNIT,
                _ if self.class() == Class::ScalarMemory => scale,
                _ => 1,
            },
            offset: match mode {
                AddressMode::Pair => pair_offset * i32::from(access.bytes),
                AddressMode::PairStride64 => pair_offset * i32::from(access.bytes) * 64,
                AddressMode::Low17Bits => 0,
                _ => self.modifier(Modifier::Offset),
            },
        })
    }

    /// Where in LDS a load with [`Access::to_lds`] puts each lane's data, which takes at least 4 bytes there.
    pub fn lds_destination(&self) -> Option<AddressForm> {
        let access = self.memory().filter(|access| access.to_lds)?;
        let (base, lane) = match self.registers_of(Role::Data) {
            // The asynchronous loads of gfx1250 have an LDS address for each lane.
            Some(regs) => (AddressBase::None, LaneAddress::Offset { register: regs.first, bits: 32, scale: 1 }),
            None => (
                AddressBase::M0 { bits: self.isa.chip().max_lds().next_power_of_two().ilog2() as u8 },
                LaneAddress::LaneId { stride: if access.bytes > 4 { 16 } else { 4 } },
            ),
        };
        let offset = self.modifier(Modifier::Offset);
        Some(AddressForm { base, index: None, lane, scalar_offset: None, scalar_scale: 1, offset })
    }

    fn address_base(&self, access: Access) -> AddressBase {
        let base = self.registers_of(Role::Base);
        if self.effects().address == AddressMode::Resource {
            AddressBase::Resource(base)
        } else if matches!(access.space, Space::Lds | Space::Gds) && self.operand(Role::Addr).is_none() {
            AddressBase::M0 { bits: LDS_BASE_BITS }
        } else {
            base.map_or(AddressBase::None, AddressBase::Scalar)
        }
    }

    fn registers_of(&self, role: Role) -> Option<Regs> {
        self.operand(role)?.regs()
    }
}
