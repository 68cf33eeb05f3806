//! A wave's vector registers.

use std::{ptr, slice};

use memmap2::{MmapOptions, MmapRaw};

/// One dword for each lane. A wave32 uses the first half.
pub(crate) type Lanes = [u32; 64];

/// A register of the vector file, in which AGPRs follow VGPRs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Row(u16);

impl Row {
    /// 256 VGPRs, 256 AGPRs, and one row that stands for every number beyond them.
    pub(crate) const COUNT: usize = 513;

    pub(crate) fn new(number: u32) -> Self {
        Self(0).plus(number as usize)
    }

    #[inline(always)]
    pub(crate) fn plus(self, rows: usize) -> Self {
        Self(rows.saturating_add(self.number()).min(Self::COUNT - 1) as u16)
    }

    #[inline(always)]
    pub(crate) fn number(self) -> usize {
        self.0.into()
    }
}

/// The rows lie end to end, each with as many dwords as the wave has lanes. The file has room for every row, but only
/// touched pages cost memory.
pub(crate) struct Vectors {
    base: usize,
    _pages: MmapRaw,
}

impl Vectors {
    const DWORDS: usize = Row::COUNT * 64;

    /// `number` staggers the files of a workgroup's waves, which would otherwise compete for the same cache sets.
    pub(crate) fn new(number: usize) -> std::io::Result<Self> {
        let stagger = number * 21 % 64 * 64;
        let pages = MmapRaw::from(MmapOptions::new().len(4 * Self::DWORDS + stagger).map_anon()?);
        Ok(Self { base: pages.as_mut_ptr().expose_provenance() + stagger, _pages: pages })
    }

    #[inline(always)]
    pub(crate) fn dwords(&self) -> &[u32] {
        // SAFETY: the pages hold this many aligned dwords from `base` on, and belong to `self` alone.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.base), Self::DWORDS) }
    }

    #[inline(always)]
    pub(crate) fn dwords_mut(&mut self) -> &mut [u32] {
        // SAFETY: as for `dwords`.
        unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(self.base), Self::DWORDS) }
    }
}
