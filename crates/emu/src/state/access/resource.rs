//! Buffer resources: their addressing and their range checks.

use wavetap_isa::Generation;

use super::LaneTarget;

/// What must hold for an access to be in range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RangeCheck {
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
pub(crate) struct Resource {
    bits: u128,
    generation: Generation,
}

impl Resource {
    /// The bits of the two halves that say how addresses are formed and checked: all but the base and the size.
    pub(crate) const LAYOUT_BITS: [u64; 2] = [!0 << 48, !0 << 32];

    #[inline(always)]
    pub(crate) fn new([low, high]: [u64; 2], generation: Generation) -> Self {
        Self { bits: u128::from(low) | u128::from(high) << 64, generation }
    }

    #[inline(always)]
    pub(crate) fn field(self, first: u32, width: u32) -> u32 {
        (self.bits >> first) as u32 & u32::MAX >> (32 - width)
    }

    #[inline(always)]
    pub(crate) fn base(self) -> u64 {
        self.bits as u64 & ((1 << 48) - 1)
    }

    #[inline(always)]
    pub(crate) fn stride(self) -> u32 {
        let scale = if self.generation >= Generation::Gfx12 { [1, 4, 8, 32][self.field(114, 2) as usize] } else { 1 };
        self.field(48, 14) * scale
    }

    #[inline(always)]
    pub(crate) fn records(self) -> u32 {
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
    pub(crate) fn check(self, indexed: bool, scalar_offset: u32) -> RangeCheck {
        // The gfx9 manuals leave the scalar offset out of this, but hardware counts it, and rocBLAS relies on that.
        let bytes = RangeCheck::Bytes(self.records().saturating_sub(scalar_offset));
        if self.is_unbound() {
            return RangeCheck::Never;
        } else if self.generation == Generation::Gfx9 {
            return match indexed {
                false if self.adds_lane() => RangeCheck::Always,
                true if self.stride() != 0 => RangeCheck::Index,
                _ => bytes,
            };
        }
        match self.field(124, 2) {
            0 => RangeCheck::Record,
            1 => RangeCheck::Index,
            2 if self.records() == 0 => RangeCheck::Never,
            2 => RangeCheck::Always,
            _ if self.swizzle(indexed).is_some() && self.stride() != 0 => RangeCheck::Record,
            _ => bytes,
        }
    }

    /// Whether an access with no index is a plain offset from the base.
    pub(crate) fn is_linear(self) -> bool {
        !self.adds_lane() && self.swizzle(false).is_none()
    }

    /// Whether an access with no index goes to its lane's own memory, which is interleaved as scratch is.
    pub(crate) fn is_laid_out_as_scratch(self, lanes: usize) -> bool {
        self.adds_lane() && self.swizzle(false) == Some((4, lanes as u32))
    }

    /// Where a lane's `bytes`, counted from `offset`, are. `formatted` says that the access converts a format. Others
    /// can use gfx9's format field as the high bits of the stride.
    #[inline(always)]
    pub(crate) fn locate(
        self,
        lane: usize,
        (index, offset, scalar_offset): (Option<u32>, u32, u32),
        bytes: std::ops::Range<u32>,
        formatted: bool,
    ) -> LaneTarget {
        let indexed = index.is_some();
        // From gfx11 on, hardware takes the index in place of the lane, although the manuals add the two.
        let adds_lane = self.adds_lane() && !(indexed && self.generation >= Generation::Gfx11);
        let index = index.unwrap_or(0).wrapping_add(if adds_lane { lane as u32 } else { 0 });
        let end = u64::from(offset) + u64::from(bytes.end);
        let has_long_stride = adds_lane && self.generation == Generation::Gfx9 && !formatted;
        let stride = self.stride() | if has_long_stride { self.field(111, 4) << 14 } else { 0 };
        let in_range = match self.check(indexed, scalar_offset) {
            RangeCheck::Always => true,
            RangeCheck::Never => false,
            RangeCheck::Bytes(limit) => end <= limit.into(),
            RangeCheck::Index => index < self.records(),
            RangeCheck::Record => index < self.records() && end <= stride.into(),
        };
        let (base, offset) = (self.base() + u64::from(scalar_offset), offset.wrapping_add(bytes.start));
        let Some((element, count)) = self.swizzle(indexed).filter(|_| in_range) else {
            let address = base + u64::from(index) * u64::from(stride) + u64::from(offset);
            return if in_range { LaneTarget::Global(address) } else { LaneTarget::Nowhere };
        };
        let record = base + u64::from(index / count * count) * u64::from(stride) + u64::from(index % count * element);
        match element {
            4 => LaneTarget::Interleaved { base: record, offset, stride: 4 * count },
            _ => LaneTarget::Global(
                record + u64::from(offset / element * element) * u64::from(count) + u64::from(offset % element),
            ),
        }
    }
}
