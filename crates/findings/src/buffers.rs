//! Names for the buffers of a program, so that a finding can say "offset 28 in argument 1" in place of an address.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use wavetap_object::text::counted;

/// How far a 32-bit index can lead from the start of a buffer whose elements have 8 bytes.
pub const INDEX_REACH: u64 = 1 << 35;

/// Named ranges of GPU memory, exact to the byte.
#[derive(Clone, Debug, Default)]
pub struct BufferMap {
    buffers: Vec<(Range<u64>, String)>,
}

impl BufferMap {
    /// Adds a buffer. `name` is a phrase such as `argument 1 (in:x.npy)`.
    pub fn insert(&mut self, addresses: Range<u64>, name: String) {
        self.buffers.push((addresses, name));
    }

    /// Each buffer with its name.
    pub fn iter(&self) -> impl Iterator<Item = &(Range<u64>, String)> {
        self.buffers.iter()
    }

    /// Relates an address to the buffer that it is in or nearest to, if a wrong index could have led there.
    pub fn locate(&self, address: u64) -> Option<BufferOffset> {
        let distance = |range: &Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
        let is_outside = |range: &Range<u64>| !range.contains(&address);
        let (range, name) = self.buffers.iter().min_by_key(|(range, _)| (distance(range), is_outside(range)))?;
        (distance(range) < INDEX_REACH).then(|| BufferOffset {
            name: name.clone(),
            offset: address.wrapping_sub(range.start).cast_signed(),
            size: range.end - range.start,
        })
    }
}

/// An address, relative to a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BufferOffset {
    /// What the buffer is to the user.
    pub name: String,
    /// The address less the buffer's start. It can be negative, or beyond the size.
    pub offset: i64,
    /// The buffer's size in bytes.
    pub size: u64,
}

impl fmt::Display for BufferOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {} in {}, which has {}", self.offset, self.name, counted(self.size, "byte"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_belongs_to_the_buffer_whose_edge_is_nearest() {
        let mut buffers = BufferMap::default();
        buffers.insert(1000..9000, "large".into());
        buffers.insert(10_000..10_004, "small".into());
        buffers.insert(10_004..10_008, "adjacent".into());
        let located = |address| buffers.locate(address).map(|it| (it.name, it.offset));
        assert_eq!(located(9000), Some(("large".into(), 8000)));
        assert_eq!(located(9996), Some(("small".into(), -4)));
        assert_eq!(located(10_004), Some(("adjacent".into(), 0)));
        assert_eq!(located(1 << 40), None);
    }
}
