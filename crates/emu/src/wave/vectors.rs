//! A wave's vector registers, and the rows that steps name.
//!
//! A register is one [`Half`] in wave32 and two in wave64, so that all vector work comes in units of 32 lanes.
//! Rows are checked when they are made, once, and not each time that a step uses them.

use std::collections::HashMap;
use std::ptr;

use memmap2::{MmapOptions, MmapRaw};
use wavetap_isa::WaveSize;

/// The values of 32 lanes.
pub(crate) type Half = [u32; 32];

/// Rows that carry values between the steps of one instruction.
pub(crate) const TEMPORARIES: u32 = 40;
/// 256 VGPRs and 256 AGPRs.
pub(crate) const REGISTERS: u32 = 512;
/// One more row than can be named, so that a wave64 may use a wave32's row without leaving the file.
const FILE_BYTES: usize = (TEMPORARIES + REGISTERS + 1) as usize * 2 * size_of::<Half>();

/// A vector register or a temporary, in any wave of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Row {
    offset: u32,
    stride: u32,
}

impl Row {
    fn new(index: u32, size: WaveSize) -> Self {
        let stride = size.lanes() * 4;
        Self { offset: 0, stride }.plus(index as usize)
    }

    /// Register `number` of the file, in which AGPRs follow VGPRs.
    pub(crate) fn register(number: u32, size: WaveSize) -> Self {
        Self::new(TEMPORARIES + number.min(REGISTERS), size)
    }

    pub(crate) fn temporary(number: u32, size: WaveSize) -> Self {
        Self::new(number % TEMPORARIES, size)
    }

    /// Where it starts in the file, in bytes.
    pub(crate) fn offset(self) -> u32 {
        self.offset
    }

    /// A later row. Numbers past the end of the file all name its last row.
    #[inline(always)]
    pub(crate) fn plus(self, rows: usize) -> Self {
        const LAST: u32 = (FILE_BYTES - 2 * size_of::<Half>()) as u32;
        Self { offset: (self.offset + (rows as u32).min(1024) * self.stride).min(LAST), ..self }
    }
}

/// A row to read: one of the wave's, or a constant that all waves share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    /// All ones if `offset` counts from the wave's file, zero if it is an address. This spares a branch.
    relative: usize,
    offset: usize,
}

impl From<Row> for Source {
    fn from(row: Row) -> Self {
        Self { relative: usize::MAX, offset: row.offset as usize }
    }
}

#[repr(align(64))]
struct ConstantRow([Half; 2]);

/// Rows with one value in every lane.
#[derive(Default)]
pub(crate) struct Constants(HashMap<u32, Box<ConstantRow>>);

impl Constants {
    /// # Safety
    ///
    /// The result must not be read once `self` is gone.
    pub(crate) unsafe fn row(&mut self, value: u32) -> Source {
        let row = self.0.entry(value).or_insert_with(|| Box::new(ConstantRow([[value; 32]; 2])));
        Source { relative: 0, offset: row.0.as_ptr().expose_provenance() }
    }
}

/// The file has room for every register that an instruction can name, but only touched pages cost memory.
pub(crate) struct Vectors {
    base: usize,
    _pages: MmapRaw,
}

impl Vectors {
    /// `number` staggers the files of a workgroup's waves, which would otherwise compete for the same cache sets.
    pub(crate) fn new(number: usize) -> std::io::Result<Self> {
        let stagger = number * 21 % 64 * 64;
        let pages = MmapRaw::from(MmapOptions::new().len(FILE_BYTES + stagger).map_anon()?);
        Ok(Self { base: pages.as_mut_ptr().expose_provenance() + stagger, _pages: pages })
    }

    #[inline(always)]
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.base)
    }

    #[inline(always)]
    fn pointer(&self, source: Source, half: usize) -> *mut Half {
        ptr::with_exposed_provenance_mut((self.base & source.relative) + source.offset + half % 2 * size_of::<Half>())
    }

    #[inline(always)]
    pub(crate) fn half(&self, source: impl Into<Source>, half: usize) -> &Half {
        // SAFETY: a `Row` leaves room for two halves in the file, and a constant is two halves that are still alive.
        unsafe { &*self.pointer(source.into(), half) }
    }

    #[inline(always)]
    pub(crate) fn half_mut(&mut self, row: Row, half: usize) -> &mut Half {
        // SAFETY: a `Row` leaves room for two halves in the file, which is borrowed whole.
        unsafe { &mut *self.pointer(row.into(), half) }
    }

    /// The first `lanes` lanes of a row, at most 64.
    #[inline(always)]
    pub(crate) fn lanes(&self, source: impl Into<Source>, lanes: usize) -> &[u32] {
        // SAFETY: as for `half`.
        unsafe { std::slice::from_raw_parts(self.pointer(source.into(), 0).cast(), lanes.min(64)) }
    }

    #[inline(always)]
    pub(crate) fn lanes_mut(&mut self, row: Row, lanes: usize) -> &mut [u32] {
        // SAFETY: as for `half_mut`.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(row.into(), 0).cast(), lanes.min(64)) }
    }

    /// Writes the lanes of `mask`.
    #[inline(always)]
    pub(crate) fn write(&mut self, row: Row, half: usize, mask: u32, values: &Half) {
        let old = self.half_mut(row, half);
        if mask == u32::MAX {
            *old = *values;
            return;
        }
        for lane in 0..32 {
            let keep = if mask & 1 << lane == 0 { u32::MAX } else { 0 };
            old[lane] = old[lane] & keep | values[lane] & !keep;
        }
    }
}
