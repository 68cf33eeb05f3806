//! Shadow memory is kept by *lines* of 64 bytes, with one bit of a mask for each byte. The lanes of most accesses lie
//! side by side, so a wave touches only a few lines.

use std::ops::Range;

use wavetap_emu::{MemoryAccess, lanes_of};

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

/// The bytes that one access touches. It is kept from one access to the next, so that nothing is allocated.
#[derive(Default)]
pub(crate) struct Footprint {
    pub(crate) lines: Vec<LineBytes>,
    /// Whether two lanes touch the same byte.
    pub(crate) has_overlap: bool,
}

impl Footprint {
    #[inline(always)]
    pub(crate) fn set(&mut self, addresses: &[u64; 64], lanes: u64, size: u32) {
        self.lines.clear();
        self.has_overlap = false;
        let (first, count, size) = (lanes.trailing_zeros() as usize % 64, lanes.count_ones() as usize, u64::from(size));
        let (start, mut expected, mut differences) = (addresses[first], addresses[first], 0);
        for &address in &addresses[first..first + count] {
            differences |= address ^ expected;
            expected = expected.wrapping_add(size);
        }
        if differences == 0 && (lanes >> first).trailing_ones() as usize == count {
            self.lines.extend(lines_of(start..expected));
        } else {
            self.set_scattered(addresses, lanes, size);
        }
    }

    fn set_scattered(&mut self, addresses: &[u64; 64], lanes: u64, size: u64) {
        // For each hash of a line, where that line may be in the list.
        let mut positions = [u8::MAX; 256];
        let (lane_bytes, mut current) = (u64::MAX >> (LINE_SIZE - size), LineBytes::default());
        let mut overlap = 0;
        for lane in lanes_of(lanes) {
            let (line, offset) = (addresses[lane] / LINE_SIZE, addresses[lane] % LINE_SIZE);
            if line != current.line {
                overlap |= self.add(current, &mut positions);
                current = LineBytes { line, bytes: 0 };
            }
            overlap |= current.bytes & lane_bytes << offset;
            current.bytes |= lane_bytes << offset;
            if offset + size > LINE_SIZE {
                overlap |= self.add(current, &mut positions);
                current = LineBytes { line: line + 1, bytes: lane_bytes >> (LINE_SIZE - offset) };
            }
        }
        self.has_overlap = overlap | self.add(current, &mut positions) != 0;
    }

    /// Returns the bytes that were there already.
    #[inline(always)]
    fn add(&mut self, new: LineBytes, positions: &mut [u8; 256]) -> u64 {
        if new.bytes == 0 {
            return 0;
        }
        // There are at most two lines for each lane, so a free place is always found.
        let mut hash = (new.line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
        loop {
            match self.lines.get_mut(usize::from(positions[usize::from(hash)])) {
                Some(known) if known.line != new.line => hash = hash.wrapping_add(1),
                Some(known) => {
                    let shared = known.bytes & new.bytes;
                    known.bytes |= new.bytes;
                    return shared;
                }
                None => {
                    positions[usize::from(hash)] = self.lines.len() as u8;
                    self.lines.push(new);
                    return 0;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_footprint_has_exactly_the_bytes_of_its_lanes() {
        let (mut random, mut footprint) = (fastrand::Rng::with_seed(1), Footprint::default());
        for _ in 0..5000 {
            let size = [1, 2, 4, 8, 12, 16, 64][random.usize(..7)];
            let (base, stride, noise) =
                (random.u64(..200), [0, size, size, 64, 4096][random.usize(..5)], random.u64(..3));
            let addresses = std::array::from_fn(|lane| base + stride * lane as u64 + random.u64(..=noise * noise * 50));
            let lanes = [u64::MAX, 0xffff_ffff << random.u8(..32), random.u64(1..)][random.usize(..3)];
            footprint.set(&addresses, lanes, size as u32);

            let expected: Vec<_> = lanes_of(lanes).flat_map(|lane| addresses[lane]..addresses[lane] + size).collect();
            let mut found: Vec<_> =
                footprint.lines.iter().flat_map(|it| lanes_of(it.bytes).map(|at| it.line * 64 + at as u64)).collect();
            found.sort();
            assert_eq!(found, Vec::from_iter(BTreeSet::from_iter(expected.iter().copied())));
            assert_eq!(footprint.has_overlap, found.len() < expected.len());
        }
    }
}
