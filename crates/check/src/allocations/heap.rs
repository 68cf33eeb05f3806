//! The memory behind a kernel's `malloc`. It takes the place of ROCm's allocator, which leaves no guard space and
//! reuses freed blocks at once.

use std::ops::Range;

use foldhash::HashMap;
use wavetap_emu::{Memory, Protection};

use super::quarantine::Quarantine;

/// Blocks are carved from chunks of at least this size, which cost host memory only once touched.
const CHUNK_SIZE: u64 = 64 << 20;
/// Every lane can allocate, so the guard space is small.
const MIN_GUARD: u64 = 64;
/// No GPU has this much memory.
const MAX_SIZE: u64 = 1 << 40;

#[derive(Default)]
pub(super) struct Heap {
    /// What is left of the newest chunk.
    unused: Range<u64>,
    /// The blocks that have left the quarantine, by their size.
    free: HashMap<u64, Vec<u64>>,
    quarantine: Quarantine,
    /// The size of each block that is in use or held back.
    sizes: HashMap<u64, u64>,
}

impl Heap {
    /// A block for `size` bytes and their guard space.
    pub(super) fn allocate(&mut self, memory: &Memory, size: u64) -> Option<Range<u64>> {
        let size = (1..MAX_SIZE).contains(&size).then(|| (size + MIN_GUARD).next_power_of_two())?;
        let start = match self.free.get_mut(&size).and_then(Vec::pop) {
            Some(start) => start,
            None => {
                if self.unused.end - self.unused.start < size {
                    let chunk_size = size.max(CHUNK_SIZE);
                    let start = memory.allocate(chunk_size, Protection::ReadWrite).ok()?;
                    self.unused = start..start + chunk_size;
                }
                self.unused.start += size;
                self.unused.start - size
            }
        };
        self.sizes.insert(start, size);
        Some(start..start + size)
    }

    /// Whether a block starts at `address`.
    pub(super) fn has(&self, address: u64) -> bool {
        self.sizes.contains_key(&address)
    }

    pub(super) fn free(&mut self, address: u64) {
        for released in self.quarantine.add(address, self.sizes[&address]) {
            self.free.entry(self.sizes[&released]).or_default().push(released);
        }
    }
}
