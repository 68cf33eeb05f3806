//! Where the lanes of an access go.

use std::ops::Range;

use super::values::Values;
use crate::ir::{Access, AddressSpace, Id, Node};
use crate::state::{LaneTarget, RangeCheck, Resource, is_scratch, lanes_of};

/// An access with the values of its operands.
pub(crate) struct LaneAddresses<'a> {
    pub(crate) access: &'a Access,
    /// The lanes that take part. A scalar access counts as one of lane 0.
    pub(crate) lanes: u64,
    /// The operands after the one that enables the access.
    operands: &'a [Id],
    values: &'a Values<'a>,
}

/// The addresses of all lanes, if their bytes lie together in one kind of memory.
#[repr(C, align(64))]
pub(crate) struct Linear {
    pub(super) addresses: [u64; 64],
    pub(super) is_lds: bool,
    /// The lanes that take part and are within the range of their buffer.
    pub(super) lanes: u64,
}

impl Linear {
    pub(crate) const EMPTY: Self = Self { addresses: [0; 64], is_lds: false, lanes: 0 };
}

impl<'a> LaneAddresses<'a> {
    #[inline(always)]
    pub(crate) fn new(access: &'a Access, node: &'a Node, values: &'a Values<'a>, active: u64) -> Self {
        let lanes = values.mask(node.operands[0]) & if node.is_uniform { 1 } else { active };
        Self { access, lanes, operands: &node.operands[1..], values }
    }

    /// The bytes of each lane.
    #[inline(always)]
    pub(crate) fn size(&self) -> u32 {
        match self.access.space {
            AddressSpace::Buffer { formatted: true, .. } => (self.values.uniform(self.operands[5]) as u32).min(16),
            _ => self.access.size.into(),
        }
    }

    /// The data of one lane of a store.
    pub(super) fn stored_by(&self, lane: usize) -> u128 {
        let dwords = &self.operands[self.access.address_operands() - 1..];
        dwords.iter().rev().fold(0, |data, &dword| data << 32 | u128::from(self.values.in_lane(dword, lane)))
    }

    /// The two halves of a buffer's resource.
    pub(crate) fn resource_bits(&self) -> Option<[u64; 2]> {
        matches!(self.access.space, AddressSpace::Buffer { .. })
            .then(|| [0, 1].map(|at| self.values.uniform(self.operands[at])))
    }

    /// Where a lane's bytes are, in pieces that each go to one place.
    pub(crate) fn pieces(&self, lane: usize) -> impl Iterator<Item = (LaneTarget, Range<usize>)> {
        let size = self.size();
        // A buffer checks each dword on its own, but an element with a format is in range only as a whole.
        let (piece, is_skipped) = match self.access.space {
            AddressSpace::Buffer { formatted: false, .. } if self.is_undivided(lane) => (size, false),
            AddressSpace::Buffer { formatted, .. } => {
                (4, formatted && matches!(self.target(lane, 0..size), LaneTarget::Nowhere))
            }
            _ => (size.max(1), false),
        };
        (0..if is_skipped { 0 } else { size }).step_by(piece as usize).map(move |first| {
            let end = size.min(first + piece);
            (self.target(lane, first..end), first as usize..end as usize)
        })
    }

    /// Whether a lane has several dwords that are all in range and lie together. Other threads must then see them as one.
    fn is_undivided(&self, lane: usize) -> bool {
        let address = |first: u32| match self.target(lane, first..first + 4) {
            LaneTarget::Global(address) => Some(address.wrapping_sub(first.into())),
            _ => None,
        };
        let is_aligned = |it: u64| !is_scratch(it) && it.is_multiple_of(self.size().into());
        matches!(self.size(), 8 | 16)
            && address(0).is_some_and(is_aligned)
            && (4..self.size()).step_by(4).all(|first| address(first) == address(0))
    }

    /// Where some of a lane's bytes are.
    pub(crate) fn target(&self, lane: usize, bytes: Range<u32>) -> LaneTarget {
        let (operand, lanes) = (|at: usize| self.values.in_lane(self.operands[at], lane), self.values.lanes());
        let offset = i64::from(self.access.offset) + i64::from(bytes.start);
        let pointer = || (operand(1) | operand(2) << 32).wrapping_add_signed(offset);
        match self.access.space {
            AddressSpace::Lds => LaneTarget::Lds(operand(0).wrapping_add_signed(offset) as u32),
            AddressSpace::Scalar => LaneTarget::Global(operand(0).wrapping_add_signed(offset)),
            AddressSpace::Global => LaneTarget::Global(pointer().wrapping_add(operand(0))),
            AddressSpace::Flat => LaneTarget::flat(pointer(), operand(0), lane, lanes),
            AddressSpace::Scratch => {
                LaneTarget::scratch(operand(0), operand(1).wrapping_add_signed(offset) as u32, lane, lanes)
            }
            AddressSpace::Buffer { generation, indexed, formatted } => {
                let (index, offset) =
                    (indexed.then(|| operand(3) as u32), (operand(4) as u32).wrapping_add_signed(self.access.offset));
                Resource::new([operand(0), operand(1)], generation).locate(
                    lane,
                    (index, offset, operand(2) as u32),
                    bytes,
                    formatted,
                )
            }
        }
    }

    /// Where the whole access of each lane goes. This is faster than [`Self::target`] if most lanes are asked for.
    pub(crate) fn targets(&self) -> impl Fn(usize) -> LaneTarget {
        let mut room = Linear::EMPTY;
        let linear = self.linear(&mut room).is_some_and(|it| it.lanes == self.lanes).then_some(room);
        move |lane| match (&linear, self.access.space) {
            (None, _) => self.target(lane, 0..self.size()),
            (Some(linear), AddressSpace::Lds) => LaneTarget::Lds(linear.addresses[lane] as u32),
            (Some(linear), AddressSpace::Flat) => LaneTarget::flat(
                linear.addresses[lane],
                self.values.uniform(self.operands[0]),
                lane,
                self.values.lanes(),
            ),
            (Some(linear), _) => LaneTarget::Global(linear.addresses[lane]),
        }
    }

    #[inline(always)]
    fn dwords(&self, operand: usize) -> &[[u32; 32]] {
        self.values.vector(self.operands[operand]).low.as_chunks().0
    }

    /// The same for all lanes at once, in the usual cases. A flat address in an aperture lies in no buffer, so the
    /// caller finds out about that when it fails. The result is put into `linear`, since moving it would take as long
    /// as making it.
    #[inline(always)]
    pub(super) fn linear<'b>(&self, linear: &'b mut Linear) -> Option<&'b Linear> {
        let uniform = |at: usize| self.values.uniform(self.operands[at]);
        (linear.is_lds, linear.lanes) = (self.access.space == AddressSpace::Lds, self.lanes);
        // Halves of a fixed length become a few host vector instructions.
        let (offset, halves) =
            (self.access.offset, &mut linear.addresses.as_chunks_mut().0[..self.values.lanes() / 32]);
        match self.access.space {
            AddressSpace::Lds => add_offsets(0, self.dwords(0), offset, halves),
            AddressSpace::Global | AddressSpace::Flat => {
                let base = if self.access.space == AddressSpace::Global { uniform(0) } else { 0 }
                    .wrapping_add_signed(offset.into());
                for (addresses, (low, high)) in halves.iter_mut().zip(self.dwords(1).iter().zip(self.dwords(2))) {
                    for lane in 0..32 {
                        addresses[lane] = base.wrapping_add(u64::from(low[lane]) | u64::from(high[lane]) << 32);
                    }
                }
            }
            AddressSpace::Buffer { generation, indexed: false, formatted: false } => {
                let (resource, scalar_offset) = (Resource::new([uniform(0), uniform(1)], generation), uniform(2));
                let RangeCheck::Bytes(limit) = resource.check(false, scalar_offset as u32) else { return None };
                let base = resource.is_linear().then_some(resource.base() + scalar_offset)?;
                add_offsets(base, self.dwords(4), offset, halves);
                for lane in lanes_of(self.lanes) {
                    match u64::from(limit).saturating_sub(linear.addresses[lane] - base) {
                        0 => linear.lanes &= !(1 << lane),
                        room if room < self.access.size.into() => return None,
                        _ => {}
                    }
                }
            }
            _ => return None,
        }
        Some(linear)
    }
}

/// The sum of each lane's own offset and the constant wraps around at 32 bits.
#[inline(always)]
fn add_offsets(base: u64, offsets: &[[u32; 32]], constant: i32, halves: &mut [[u64; 32]]) {
    for (addresses, offsets) in halves.iter_mut().zip(offsets) {
        for lane in 0..32 {
            addresses[lane] = base + u64::from(offsets[lane].wrapping_add_signed(constant));
        }
    }
}
