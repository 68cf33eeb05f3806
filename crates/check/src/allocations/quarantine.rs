//! Holds freed memory back, so that a pointer to it does not soon lead into another buffer.

use std::collections::VecDeque;

/// What is held back still takes host memory, if it was touched.
const MAX_BYTES: u64 = 256 << 20;
/// Each buffer counts as this much larger, for the pages at its ends and for what is remembered of it.
const OVERHEAD: u64 = 8 << 10;

/// The guard space for a buffer of this size. It costs addresses, but no host memory.
pub fn guard_size(size: u64) -> u64 {
    size.clamp(64 << 10, 16 << 20)
}

/// Freed buffers by their addresses, the oldest first.
#[derive(Default)]
pub struct Quarantine {
    held: VecDeque<(u64, u64)>,
    bytes: u64,
}

impl Quarantine {
    /// Adds a buffer, and returns those that are now to be freed for good. The newest always stays, however large it is.
    pub fn add(&mut self, address: u64, size: u64) -> Vec<u64> {
        let size = size.saturating_add(OVERHEAD);
        self.held.push_back((address, size));
        self.bytes += size;
        let mut released = Vec::new();
        while self.held.len() > 1
            && self.bytes > MAX_BYTES
            && let Some((address, size)) = self.held.pop_front()
        {
            self.bytes -= size;
            released.push(address);
        }
        released
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Gives up all buffers, as when memory has run out.
    pub fn take_all(&mut self) -> Vec<u64> {
        std::mem::take(self).held.into_iter().map(|(address, _)| address).collect()
    }
}
