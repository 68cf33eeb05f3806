//! KFD's handles. Each leads to a buffer, and has the one address at which GPUs can map it.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use zerocopy::transmute;

use super::buffers::{BufferId, Buffers};
use super::dma_buf::IpcName;
use super::objects::{ObjectInfo, Objects};
use super::{Allocation, Description, Origin, Sharers};
use crate::abi::{AllocateMemory, Errno, ExportIpc, ImportIpc, PAGE_SIZE, memory_flag};
use crate::config::{Config, GpuId};
use crate::os;

pub(crate) struct Allocations {
    pub(super) buffers: Buffers,
    pub(super) objects: Objects,
    by_handle: HashMap<u64, (BufferId, Allocation)>,
    last_handle: u64,
}

impl Allocations {
    pub(crate) fn new(config: &Config, sharers: Arc<Sharers>) -> io::Result<Self> {
        let buffers = Buffers::new(config, sharers)?;
        Ok(Self { buffers, objects: Objects::default(), by_handle: HashMap::new(), last_handle: 0 })
    }

    pub(crate) fn open(&self, description: Description) -> io::Result<OwnedFd> {
        self.buffers.store.open(description)
    }

    /// See [`Store::show_borrowed`](super::store::Store::show_borrowed).
    ///
    /// # Safety
    /// As there.
    pub(crate) unsafe fn show_borrowed(&self, offset: u64, to: Range<u64>, protection: libc::c_int) -> io::Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.buffers.store.show_borrowed(offset, to, protection) }
    }

    pub(crate) fn available(&mut self, gpu: GpuId) -> u64 {
        self.buffers.available(gpu)
    }

    pub(crate) fn exempt(&mut self, buffer: u64, bytes: u64) {
        self.buffers.usage.exempt(buffer, bytes);
    }

    pub(crate) fn get(&self, handle: u64) -> Result<Allocation, Errno> {
        self.by_handle.get(&handle).map(|&(_, allocation)| allocation).ok_or(Errno::INVALID)
    }

    pub(crate) fn allocate(&mut self, owner: GpuId, args: &mut AllocateMemory) -> Result<(), Errno> {
        let size = args.size.checked_next_multiple_of(PAGE_SIZE).filter(|&size| size > 0).ok_or(Errno::INVALID)?;
        let (mut flags, mut pointer) = (args.flags, None);
        if flags & memory_flag::USER_POINTER != 0 {
            if !os::pages_are_writable(args.mmap_offset, size).ok_or(Errno::BAD_ADDRESS)? {
                flags &= !memory_flag::WRITABLE;
            }
            pointer = Some(args.mmap_offset);
        } else if flags & memory_flag::DOORBELL != 0 {
            pointer = Some(args.address);
        }
        let id = self.buffers.create(owner, size, flags, pointer)?;
        let buffer = self.buffers.get(id);
        let allocation = buffer.at(args.address, false);
        args.mmap_offset = buffer.offset.unwrap_or(args.mmap_offset);
        // The virtual memory API allocates without an address, and maps through libdrm.
        if buffer.device_bytes() > 0 && args.address != 0 {
            self.buffers.usage.add_range(owner, allocation.range());
        }
        args.handle = self.add_handle(id, allocation);
        Ok(())
    }

    fn add_handle(&mut self, id: BufferId, allocation: Allocation) -> u64 {
        self.last_handle += 1;
        self.by_handle.insert(self.last_handle, (id, allocation));
        self.last_handle
    }

    /// Frees a handle that no GPU has mapped.
    pub(crate) fn free(&mut self, handle: u64) {
        let Some((id, allocation)) = self.by_handle.remove(&handle) else { return };
        if allocation.origin == Origin::Allocated {
            self.buffers.usage.remove_range(allocation.address);
        }
        self.buffers.release(id);
    }

    pub(crate) fn export(&mut self, handle: u64) -> Result<OwnedFd, Errno> {
        self.buffers.export(self.by_handle.get(&handle).ok_or(Errno::INVALID)?.0)
    }

    /// Returns a new handle for the buffer behind a DMA-BUF.
    pub(crate) fn import(&mut self, config: &Config, file: BorrowedFd, address: u64) -> Result<u64, Errno> {
        let id = self.buffers.import(config, file)?;
        Ok(self.add_handle(id, self.buffers.get(id).at(address, true)))
    }

    /// Gives a buffer a name by which other processes can import it, for as long as this one has it.
    pub(crate) fn export_by_name(&mut self, args: &mut ExportIpc) -> Result<(), Errno> {
        let &(id, _) = self.by_handle.get(&args.handle).ok_or(Errno::INVALID)?;
        let (store, position, header) = self.buffers.publish(id)?;
        header.runtime_flags.store(args.flags, SeqCst);
        args.name = transmute!(IpcName::new(store, position, header));
        Ok(())
    }

    pub(crate) fn import_by_name(&mut self, config: &Config, args: &mut ImportIpc) -> Result<(), Errno> {
        let name: IpcName = transmute!(args.name);
        args.handle = self.import(config, name.open().ok_or(Errno::INVALID)?.as_fd(), args.address)?;
        let buffer = self.buffers.get(self.by_handle[&args.handle].0);
        args.mmap_offset = buffer.offset.unwrap_or(0);
        args.flags = buffer.header().map_or(0, |header| header.runtime_flags.load(SeqCst));
        Ok(())
    }

    pub(crate) fn describe(&mut self, config: &Config, file: BorrowedFd) -> Result<ObjectInfo, Errno> {
        let id = self.buffers.import(config, file)?;
        let info = ObjectInfo::of(self.buffers.get(id));
        self.buffers.release(id);
        Ok(info)
    }
}
