//! Buffers, the handles that lead to them, and the address space of each GPU.

mod allocations;
mod buffers;
mod dma_buf;
mod objects;
mod pageable;
mod sharers;
mod space;
mod store;
mod svm;
mod usage;

use std::ops::Range;

pub(crate) use allocations::Allocations;
pub use dma_buf::{METADATA_WORDS, dma_buf_extent};
pub use objects::{BufferObject, ObjectInfo};
pub(crate) use sharers::Sharers;
pub(crate) use space::{AddressSpace, PageFault};
pub(crate) use store::Description;
pub(crate) use svm::SharedVirtualMemory;

use crate::abi::memory_flag;
use crate::os::Pid;

/// The runtime maps this much for its doorbells, at an offset that is a multiple of it.
pub(crate) const DOORBELL_BYTES: u64 = 8192;

/// Bytes of a buffer at a GPU address. The runtime picks that address, and reserves the same range on the CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub address: u64,
    pub size: u64,
    /// Where the driver sees the bytes. For pinned memory this is the program's pointer, not `address`.
    pub host: u64,
    flags: u32,
    origin: Origin,
}

/// How the program has come by an [`Allocation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Allocated,
    /// It has imported a DMA-BUF of its own.
    Imported,
    /// It has imported a DMA-BUF of another process.
    Foreign(Pid),
}

impl Allocation {
    pub(crate) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub(crate) fn is_doorbell(&self) -> bool {
        self.flags & memory_flag::DOORBELL != 0
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.flags & memory_flag::WRITABLE != 0
    }
}
