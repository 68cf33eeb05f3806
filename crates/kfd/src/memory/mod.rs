//! Allocations, and the address space of each GPU.

mod space;
mod store;

use std::collections::{BTreeMap, HashMap};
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
    capacity: u64,
    /// The allocated device memory of each GPU.
    used: Vec<u64>,
    /// The end and the GPU of each allocation of device memory, by its address.
    in_device_memory: BTreeMap<u64, (u64, GpuId)>,
    /// The bytes that do not count as used, by the address of the buffer that they belong to.
    exempt: BTreeMap<u64, u64>,
    exempt_by_gpu: Vec<u64>,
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
            capacity: config.memory,
            used: vec![0; config.gpus as usize],
            in_device_memory: BTreeMap::new(),
            exempt: BTreeMap::new(),
            exempt_by_gpu: vec![0; config.gpus as usize],
        })
    }

    pub(crate) fn open(&self) -> io::Result<OwnedFd> {
        self.store.file().try_clone_to_owned()
    }

    pub(crate) fn available(&self, gpu: GpuId) -> u64 {
        self.capacity.saturating_sub(self.used[gpu.index()].saturating_sub(self.exempt_by_gpu[gpu.index()]))
    }

    /// Replaces the number of bytes that are exempt for a buffer. It is ignored unless the buffer is in device memory.
    pub(crate) fn exempt(&mut self, buffer: u64, bytes: u64) {
        if let Some((_, &(_, gpu))) = self.in_device_memory.range(..=buffer).next_back().filter(|it| buffer < it.1.0) {
            let total = &mut self.exempt_by_gpu[gpu.index()];
            *total = *total + bytes - self.exempt.insert(buffer, bytes).unwrap_or(0);
        }
    }

    pub(crate) fn get(&self, handle: u64) -> Result<Allocation, Errno> {
        self.by_handle.get(&handle).copied().ok_or(Errno::INVALID)
    }

    pub(crate) fn allocate(&mut self, owner: GpuId, args: &mut AllocateMemory) -> Result<(), Errno> {
        let size = args.size.checked_next_multiple_of(PAGE_SIZE).filter(|&size| size > 0).ok_or(Errno::INVALID)?;
        let mut allocation =
            Allocation { address: args.address, size, host: args.address, flags: args.flags, owner, offset: None };
        if allocation.device_bytes() > self.available(owner) {
            return Err(Errno::NO_MEMORY);
        } else if args.flags & memory_flag::USER_POINTER != 0 {
            if !os::pages_are_writable(args.mmap_offset, size).ok_or(Errno::BAD_ADDRESS)? {
                allocation.flags &= !memory_flag::WRITABLE;
            }
            allocation.host = args.mmap_offset;
        } else if !allocation.is_doorbell() {
            args.mmap_offset = self.store.allocate(size).ok_or(Errno::NO_MEMORY)?;
            allocation.host = self.store.host_address(args.mmap_offset);
            allocation.offset = Some(args.mmap_offset);
        }
        if allocation.device_bytes() > 0 {
            self.used[owner.index()] += allocation.device_bytes();
            self.in_device_memory.insert(allocation.address, (allocation.range().end, owner));
        }
        self.last_handle += 1;
        args.handle = self.last_handle;
        self.by_handle.insert(args.handle, allocation);
        Ok(())
    }

    /// Frees an allocation that no GPU has mapped.
    pub(crate) fn free(&mut self, handle: u64) {
        let Some(allocation) = self.by_handle.remove(&handle) else { return };
        if allocation.device_bytes() > 0 {
            self.used[allocation.owner.index()] -= allocation.device_bytes();
            while let Some((&buffer, _)) = self.exempt.range(allocation.range()).next() {
                self.exempt(buffer, 0);
                self.exempt.remove(&buffer);
            }
            self.in_device_memory.remove(&allocation.address);
        }
        if let Some(offset) = allocation.offset {
            self.store.release(offset, allocation.size);
        }
    }
}
