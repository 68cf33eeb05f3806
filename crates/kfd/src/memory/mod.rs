//! Allocations, and the address space of each GPU.

mod space;
mod store;

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;

pub(crate) use space::{AddressSpace, PageFault};
use store::Store;

use crate::abi::{AllocateMemory, Errno, PAGE_SIZE, memory_flag};
use crate::config::{Config, GpuId};
use crate::os;

/// The runtime maps this much for its doorbells, at an offset that is a multiple of it.
pub(crate) const DOORBELL_BYTES: u64 = 8192;

/// What the runtime allocated. The runtime also picks the GPU address, and reserves the same range on the CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub address: u64,
    pub size: u64,
    /// Where the driver sees the bytes. For pinned memory this is the program's pointer, not `address`.
    pub host: u64,
    flags: u32,
    owner: GpuId,
    /// The offset in the store, unless the program's own pages are used.
    offset: Option<u64>,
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

    fn device_bytes(&self) -> u64 {
        if self.flags & memory_flag::VRAM != 0 { self.size } else { 0 }
    }
}

pub(crate) struct Allocations {
    store: Store,
    by_handle: HashMap<u64, Allocation>,
    last_handle: u64,
    /// Unallocated device memory, by GPU.
    available: Vec<u64>,
}

impl Allocations {
    pub(crate) fn new(config: &Config) -> io::Result<Self> {
        // Twice what can be in use, for the gaps that freeing leaves.
        let size = 2 * (config.memory * u64::from(config.gpus) + os::host_memory());
        let mut store = Store::new(size.next_multiple_of(PAGE_SIZE)).map_err(|error| {
            let need = format!("its memory is a sparse file of {} GiB, mapped whole", size >> 30);
            io::Error::new(error.kind(), format!("{error}: {need}; see `ulimit -f`, `ulimit -v` and --gpu-memory"))
        })?;
        // Doorbells have offset 0.
        store.allocate(DOORBELL_BYTES);
        Ok(Self {
            store,
            by_handle: HashMap::new(),
            last_handle: 0,
            available: vec![config.memory; config.gpus as usize],
        })
    }

    pub(crate) fn open(&self) -> io::Result<OwnedFd> {
        self.store.file().try_clone_to_owned()
    }

    pub(crate) fn available(&self, gpu: GpuId) -> u64 {
        self.available[gpu.index()]
    }

    pub(crate) fn get(&self, handle: u64) -> Result<Allocation, Errno> {
        self.by_handle.get(&handle).copied().ok_or(Errno::INVALID)
    }

    pub(crate) fn allocate(&mut self, owner: GpuId, args: &mut AllocateMemory) -> Result<(), Errno> {
        let size = args.size.checked_next_multiple_of(PAGE_SIZE).filter(|&size| size > 0).ok_or(Errno::INVALID)?;
        let mut allocation =
            Allocation { address: args.address, size, host: args.address, flags: args.flags, owner, offset: None };
        let left = self.available(owner).checked_sub(allocation.device_bytes()).ok_or(Errno::NO_MEMORY)?;
        if args.flags & memory_flag::USER_POINTER != 0 {
            if !os::pages_are_writable(args.mmap_offset, size).ok_or(Errno::BAD_ADDRESS)? {
                allocation.flags &= !memory_flag::WRITABLE;
            }
            allocation.host = args.mmap_offset;
        } else if !allocation.is_doorbell() {
            args.mmap_offset = self.store.allocate(size).ok_or(Errno::NO_MEMORY)?;
            allocation.host = self.store.host_address(args.mmap_offset);
            allocation.offset = Some(args.mmap_offset);
        }
        self.available[owner.index()] = left;
        self.last_handle += 1;
        args.handle = self.last_handle;
        self.by_handle.insert(args.handle, allocation);
        Ok(())
    }

    /// Frees an allocation that no GPU has mapped.
    pub(crate) fn free(&mut self, handle: u64) {
        let Some(allocation) = self.by_handle.remove(&handle) else { return };
        self.available[allocation.owner.index()] += allocation.device_bytes();
        if let Some(offset) = allocation.offset {
            self.store.release(offset, allocation.size);
        }
    }
}
