//! Shadow memory is kept by *lines* of 64 bytes, with one bit of a mask for each byte. The lanes of most accesses lie
//! side by side, so a wave touches only a few lines.

use std::ops::Range;

use wavetap_emu::MemoryAccess;

pub(crate) const LINE_SIZE: u64 = 64;

/// Some bytes of one line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LineBytes {
    /// The line's address, divided by its size.
    pub(crate) line: u64,
    pub(crate) bytes: u64,
}

impl LineBytes {
    /// The address of the first byte.
    #[inline(always)]
    pub(crate) fn address(self) -> u64 {
        self.line * LINE_SIZE + u64::from(self.bytes.trailing_zeros() % 64)
    }

    /// The bytes of `range` that lie in a line.
    #[inline(always)]
    pub(crate) fn of_range(line: u64, range: &Range<u64>) -> Self {
        let from =
            |address: u64| u64::MAX.unbounded_shl(address.saturating_sub(line * LINE_SIZE).min(LINE_SIZE) as u32);
        Self { line, bytes: from(range.start) & !from(range.end) }
    }
}

/// The lines of a range of addresses.
#[inline(always)]
pub(crate) fn lines_of(range: Range<u64>) -> impl Iterator<Item = LineBytes> {
    let end = if range.is_empty() { 0 } else { range.end.div_ceil(LINE_SIZE) };
    (range.start / LINE_SIZE..end).map(move |line| LineBytes::of_range(line, &range))
}

/// The addresses of one lane.
#[inline(always)]
pub(crate) fn range_of(access: &MemoryAccess, lane: usize) -> Range<u64> {
    access.addresses[lane]..access.addresses[lane].saturating_add(access.size.into())
}
