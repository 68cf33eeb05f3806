//! Buffer resources: their addressing and their range checks.

use wavetap_isa::{AddressForm, Generation, Role, Type};

use super::address::{Locate, Span, active_values, lane_part};
use super::place::Place;
use crate::code::{Lowered, Lowering, Scalar};
use crate::wave::{Slot, Source, Wave};

/// What must hold for an access to be in range.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    Always,
    Never,
    /// The bytes end within this many.
    Bytes(u32),
    Index,
    /// The index is in range, and the bytes end within the record.
    Record,
}

/// The four SGPRs that describe a buffer.
#[derive(Clone, Copy)]
pub(super) struct Resource {
    bits: u128,
    generation: Generation,
}

impl Resource {
    #[inline(always)]
    pub(super) fn read(wave: &Wave, slot: Slot, generation: Generation) -> Self {
        Self {
            bits: u128::from(wave.scalars.pair(slot)) | u128::from(wave.scalars.pair(slot.plus(2))) << 64,
            generation,
        }
    }

    #[inline(always)]
    pub(super) fn field(self, first: u32, width: u32) -> u32 {
        (self.bits >> first) as u32 & u32::MAX >> (32 - width)
    }

    #[inline(always)]
    pub(super) fn base(self) -> u64 {
        self.bits as u64 & ((1 << 48) - 1)
    }

    #[inline(always)]
    pub(super) fn stride(self) -> u32 {
        let scale = if self.generation >= Generation::Gfx12 { [1, 4, 8, 32][self.field(114, 2) as usize] } else { 1 };
        self.field(48, 14) * scale
    }

    #[inline(always)]
    pub(super) fn records(self) -> u32 {
        self.field(64, 32)
    }

    #[inline(always)]
    fn adds_lane(self) -> bool {
        self.field(119, 1) != 0
    }

    /// Whether the data format is the invalid one, which switches every vector access off.
    #[inline(always)]
    fn is_unbound(self) -> bool {
        match self.generation {
            // With the lane added, these bits are part of the stride.
            Generation::Gfx9 => self.field(111, 4) == 0 && !self.adds_lane(),
            Generation::Gfx10 => self.field(108, 7) == 0,
            _ => self.field(108, 6) == 0,
        }
    }

    /// If the records are interleaved: how many bytes of one stay together, and how many records take turns.
    #[inline(always)]
    fn swizzle(self, indexed: bool) -> Option<(u32, u32)> {
        let element = match (self.generation >= Generation::Gfx11, self.field(62, 2)) {
            (false, 0 | 1) | (true, 0) => return None,
            // From gfx11 on, hardware interleaves only an access that has an index.
            (true, _) if !indexed && !self.adds_lane() => return None,
            (true, 3) => 16,
            _ => 4,
        };
        Some((element, 8 << self.field(117, 2)))
    }

    #[inline(always)]
    fn check(self, indexed: bool, scalar_offset: u32) -> Check {
        // The gfx9 manuals leave the scalar offset out of this, but hardware counts it, and rocBLAS relies on that.
        let bytes = Check::Bytes(self.records().saturating_sub(scalar_offset));
        if self.is_unbound() {
            return Check::Never;
        } else if self.generation == Generation::Gfx9 {
            return match indexed {
                false if self.adds_lane() => Check::Always,
                true if self.stride() != 0 => Check::Index,
                _ => bytes,
            };
        }
        match self.field(124, 2) {
            0 => Check::Record,
            1 => Check::Index,
            2 if self.records() == 0 => Check::Never,
            2 => Check::Always,
            _ if self.swizzle(indexed).is_some() && self.stride() != 0 => Check::Record,
            _ => bytes,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct BufferAddressing {
    resource: Slot,
    generation: Generation,
    scalar_offset: Scalar,
    index: Option<Source>,
    lanes: Source,
    offset: u32,
    /// Whether the access converts a format. Others can use gfx9's format field as the high bits of the stride.
    pub(super) formatted: bool,
}

impl BufferAddressing {
    pub(super) fn of(code: &mut Lowering, form: AddressForm) -> Lowered<Self> {
        Ok(Self {
            resource: code.slots(Role::Base)?,
            generation: code.generation(),
            scalar_offset: code.scalar_of(form.scalar_offset, Type::B32, false)?,
            index: form.index.map(|index| code.row_of(index)).transpose()?.map(Source::from),
            lanes: lane_part(code, form)?,
            offset: form.offset as u32,
            formatted: false,
        })
    }

    #[inline(always)]
    pub(super) fn resource(&self, wave: &Wave) -> Resource {
        Resource::read(wave, self.resource, self.generation)
    }
}

impl Locate for BufferAddressing {
    fn place(&self, wave: &Wave, lane: usize, skip: u32, size: u32) -> Place {
        let (resource, scalar_offset) = (self.resource(wave), self.scalar_offset.read(wave) as u32);
        let (own_index, indexed) = (self.index.map_or(0, |index| wave.row(index)[lane]), self.index.is_some());
        // From gfx11 on, hardware takes the index in place of the lane, although the manuals add the two.
        let adds_lane = resource.adds_lane() && !(indexed && self.generation >= Generation::Gfx11);
        let index = own_index.wrapping_add(if adds_lane { lane as u32 } else { 0 });
        let offset = wave.row(self.lanes)[lane].wrapping_add(self.offset);
        let end = u64::from(offset) + u64::from(skip + size);
        let has_long_stride = adds_lane && self.generation == Generation::Gfx9 && !self.formatted;
        let stride = resource.stride() | if has_long_stride { resource.field(111, 4) << 14 } else { 0 };
        let in_range = match resource.check(indexed, scalar_offset) {
            Check::Always => true,
            Check::Never => false,
            Check::Bytes(limit) => end <= limit.into(),
            Check::Index => index < resource.records(),
            Check::Record => index < resource.records() && end <= stride.into(),
        };
        let (base, offset) = (resource.base() + u64::from(scalar_offset), offset.wrapping_add(skip));
        let Some((element, count)) = resource.swizzle(indexed).filter(|_| in_range) else {
            let address = base + u64::from(index) * u64::from(stride) + u64::from(offset);
            return if in_range { Place::Global(address) } else { Place::Nowhere };
        };
        let record = base + u64::from(index / count * count) * u64::from(stride) + u64::from(index % count * element);
        match element {
            4 => Place::Interleaved { base: record, offset, stride: 4 * count },
            _ => Place::Global(
                record + u64::from(offset / element * element) * u64::from(count) + u64::from(offset % element),
            ),
        }
    }

    /// Knows the two kinds that compilers use: scratch, and plain bytes with every lane in range.
    #[inline(always)]
    fn span(&self, wave: &Wave, half: usize, active: u32, size: u32) -> Option<Span> {
        if self.index.is_some() {
            return None;
        }
        let (resource, scalar_offset) = (self.resource(wave), self.scalar_offset.read(wave) as u32);
        let offsets = active_values(wave, self.lanes, half, active, self.offset);
        let base = resource.base() + u64::from(scalar_offset);
        match (resource.check(false, scalar_offset), resource.adds_lane(), resource.swizzle(false)) {
            (Check::Always, true, Some((4, count))) if count as usize == wave.lanes() => {
                Span::interleaved(base, offsets, wave, half, size)
            }
            (Check::Bytes(limit), false, None) => {
                let last = offsets.iter().fold(0, |last, &offset| offset.max(last));
                (last <= limit.checked_sub(size)?).then_some(Span { lds: false, base, offsets, stride: 4 })
            }
            _ => None,
        }
    }

    /// Each dword is checked on its own.
    fn piece(&self, size: u32) -> u32 {
        size.min(4)
    }
}
