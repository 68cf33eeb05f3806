//! Turns the addresses of a wave's lanes into the lines that they touch.
//!
//! That takes a step for each lane. But most kernels have only a few *patterns* of addresses, which they move across
//! memory, and comparing a pattern takes a few vector instructions. So the lines of recent patterns are kept.

use wavetap_emu::lanes_of;

use crate::lines::{LINE_SIZE, LineBytes};

const SLOTS: usize = 256;

/// The bytes that one access touches. It is kept from one access to the next, so that nothing is allocated.
pub(crate) struct Footprint {
    pub(crate) lines: Vec<LineBytes>,
    /// Whether two lanes touch the same byte. It is only known for a store.
    pub(crate) has_overlap: bool,
    /// By their hashes. A pattern is kept when it comes for the second time, so that random addresses displace none.
    patterns: [Option<Box<Pattern>>; SLOTS],
    seen_once: [u32; SLOTS],
}

/// The lanes of an access, with their addresses counted from the first lane's line.
#[repr(C, align(64))]
struct Pattern {
    distances: [u64; 64],
    /// All ones for each of the lanes.
    masks: [u64; 64],
    lanes: u64,
    size: u32,
    lines: Vec<LineBytes>,
    has_overlap: bool,
}

impl Pattern {
    #[inline(always)]
    fn matches(&self, addresses: &[u64; 64], origin: u64, lanes: u64, size: u32) -> bool {
        let mut differences = 0;
        let halves = addresses.as_chunks::<32>().0.iter().zip(self.distances.as_chunks::<32>().0);
        for ((addresses, distances), masks) in
            halves.zip(self.masks.as_chunks::<32>().0).take(1 + usize::from(lanes >> 32 != 0))
        {
            for lane in 0..32 {
                differences |= (addresses[lane].wrapping_sub(origin) ^ distances[lane]) & masks[lane];
            }
        }
        differences == 0 && (self.lanes, self.size) == (lanes, size)
    }
}

impl Default for Footprint {
    fn default() -> Self {
        Self { lines: Vec::new(), has_overlap: false, patterns: [const { None }; _], seen_once: [0; _] }
    }
}

impl Footprint {
    /// There must be at least one lane. Unless the access `is_store`, a line can be listed several times.
    #[inline(always)]
    pub(crate) fn set(&mut self, addresses: &[u64; 64], lanes: u64, size: u32, is_store: bool) {
        let (first, last) = (lanes.trailing_zeros() as usize % 64, lanes.checked_ilog2().unwrap_or(0) as usize);
        let origin = addresses[first] - addresses[first] % LINE_SIZE;
        let middle = (lanes & u64::MAX << ((first + last) / 2)).trailing_zeros() as usize % 64;
        let samples = [first, middle, last].map(|lane| addresses[lane].wrapping_sub(origin));
        let hash =
            samples.into_iter().fold(lanes.wrapping_add(size.into()), |hash, it| scatter(hash.rotate_left(23) ^ it));
        let (slot, tag) = ((hash >> 56) as usize, (hash >> 24) as u32);
        self.lines.clear();
        match &self.patterns[slot] {
            Some(pattern) if pattern.matches(addresses, origin, lanes, size) => {
                let moved = |it: &LineBytes| LineBytes { line: it.line.wrapping_add(origin / LINE_SIZE), ..*it };
                self.lines.extend(pattern.lines.iter().map(moved));
                self.has_overlap = pattern.has_overlap;
            }
            _ => {
                self.list_lanes(addresses, lanes, size.into());
                let is_repeated = std::mem::replace(&mut self.seen_once[slot], tag) == tag;
                if is_store || is_repeated {
                    self.merge_lines();
                }
                if is_repeated {
                    self.remember(slot, addresses, origin, lanes, size);
                }
            }
        }
    }

    /// Lists the lines of one lane after another, and merges only those of neighbours.
    #[inline(always)]
    fn list_lanes(&mut self, addresses: &[u64; 64], lanes: u64, size: u64) {
        // Each lane has at most two lines. Whether it stays in its neighbour's is hard to predict, so that is no branch.
        self.lines.resize(2 * lanes.count_ones() as usize + 1, LineBytes::default());
        let (lane_bytes, mut current, mut count) = (u64::MAX >> (LINE_SIZE - size), LineBytes::default(), 0);
        let mut overlap = 0;
        for lane in lanes_of(lanes) {
            let (line, offset) = (addresses[lane] / LINE_SIZE, addresses[lane] % LINE_SIZE);
            let is_new = line != current.line;
            self.lines[count] = current;
            count += usize::from(is_new & (current.bytes != 0));
            let known = current.bytes & u64::from(is_new).wrapping_sub(1);
            overlap |= known & lane_bytes << offset;
            current = LineBytes { line, bytes: known | lane_bytes << offset };
            if offset + size > LINE_SIZE {
                self.lines[count] = current;
                count += 1;
                current = LineBytes { line: line + 1, bytes: lane_bytes >> (LINE_SIZE - offset) };
            }
        }
        self.lines[count] = current;
        self.lines.truncate(count + 1);
        self.has_overlap = overlap != 0;
    }

    fn merge_lines(&mut self) {
        // For each hash of a line, where that line may be in the list. There are fewer lines, so a free place is found.
        let (mut positions, mut count) = ([u8::MAX; 256], 0);
        for at in 0..self.lines.len() {
            let new = self.lines[at];
            let mut hash = (scatter(new.line) >> 56) as u8;
            loop {
                match self.lines[..count].get_mut(usize::from(positions[usize::from(hash)])) {
                    Some(known) if known.line != new.line => hash = hash.wrapping_add(1),
                    Some(known) => {
                        self.has_overlap |= known.bytes & new.bytes != 0;
                        known.bytes |= new.bytes;
                        break;
                    }
                    None => {
                        (positions[usize::from(hash)], self.lines[count]) = (count as u8, new);
                        count += 1;
                        break;
                    }
                }
            }
        }
        self.lines.truncate(count);
    }

    fn remember(&mut self, slot: usize, addresses: &[u64; 64], origin: u64, lanes: u64, size: u32) {
        let moved = |it: &LineBytes| LineBytes { line: it.line.wrapping_sub(origin / LINE_SIZE), ..*it };
        self.patterns[slot] = Some(Box::new(Pattern {
            lanes,
            size,
            distances: addresses.map(|address| address.wrapping_sub(origin)),
            masks: std::array::from_fn(|lane| (lanes >> lane & 1).wrapping_neg()),
            lines: self.lines.iter().map(moved).collect(),
            has_overlap: self.has_overlap,
        }));
        self.seen_once[slot] = 0;
    }
}

/// Makes the high bits depend on all bits of a number.
#[inline(always)]
fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_footprint_has_exactly_the_bytes_of_its_lanes() {
        let (mut random, mut footprint) = (fastrand::Rng::with_seed(1), Footprint::default());
        for _ in 0..1000 {
            let size = [1, 2, 4, 8, 12, 16, 64][random.usize(..7)];
            let (base, stride, noise) =
                (random.u64(..200), [0, size, size, 64, 4096][random.usize(..5)], random.u64(..3));
            let pattern = std::array::from_fn(|lane| base + stride * lane as u64 + random.u64(..=noise * noise * 50));
            let lanes = [u64::MAX, 0xffff_ffff << random.u8(..32), random.u64(1..)][random.usize(..3)];
            // The pattern is new, is kept, and is used. At last one lane leaves it.
            for round in 0..5 {
                let (shift, is_store) = (LINE_SIZE * random.u64(..4), random.bool());
                let mut addresses: [u64; 64] = pattern.map(|address: u64| address + shift);
                addresses[random.usize(..64)] += u64::from(round == 4);
                footprint.set(&addresses, lanes, size as u32, is_store);

                let bytes_of = |lane: usize| addresses[lane]..addresses[lane] + size;
                let expected = Vec::from_iter(lanes_of(lanes).flat_map(bytes_of));
                let found = footprint.lines.iter().flat_map(|it| lanes_of(it.bytes).map(|at| it.line * 64 + at as u64));
                let found = BTreeSet::from_iter(found);
                assert_eq!(found, BTreeSet::from_iter(expected.iter().copied()));
                assert!(!is_store || footprint.has_overlap == (found.len() < expected.len()));
            }
        }
        assert!(footprint.patterns.iter().flatten().count() > SLOTS / 2);
    }
}
