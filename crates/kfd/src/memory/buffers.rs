//! The bytes behind all handles. A buffer lasts until its last handle and its last DMA-BUF are gone.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use nix::sys::stat::fstat;

use super::dma_buf::{self, Header};
use super::store::Store;
use super::usage::Usage;
use super::{Allocation, DOORBELL_BYTES, Origin, Sharers};
use crate::abi::{Errno, PAGE_SIZE, memory_flag};
use crate::config::{Config, GpuId};
use crate::os::{self, Pid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct BufferId(u64);

pub(super) struct Buffer {
    pub size: u64,
    pub flags: u32,
    pub owner: GpuId,
    /// Where the driver sees the bytes.
    host: u64,
    /// The offset in this process's store, unless the program's own pages are used.
    pub offset: Option<u64>,
    export: Option<Export>,
    handles: u32,
}

/// What a buffer has once there is a DMA-BUF for it.
struct Export {
    header: &'static Header,
    /// The header's offset in this process's store.
    page: u64,
    name: ExportName,
    /// The store that the buffer really lies in, if that is another process's.
    foreign_store: Option<Arc<File>>,
}

/// What tells DMA-BUFs apart in all processes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ExportName {
    inode: u64,
    position: u64,
}

impl Buffer {
    /// The whole buffer at a GPU address.
    pub(super) fn at(&self, address: u64, is_imported: bool) -> Allocation {
        let origin = match self.foreign_header().and_then(Header::exporter) {
            Some(exporter) => Origin::Foreign(exporter),
            None if is_imported => Origin::Imported,
            None => Origin::Allocated,
        };
        Allocation { address, size: self.size, host: self.host, flags: self.flags, origin }
    }

    pub(super) fn header(&self) -> Option<&'static Header> {
        self.export.as_ref().map(|export| export.header)
    }

    fn foreign_header(&self) -> Option<&'static Header> {
        self.export.as_ref().filter(|export| export.foreign_store.is_some()).map(|export| export.header)
    }

    /// What it takes of its GPU's memory. Each process counts only what it has allocated itself.
    pub(super) fn device_bytes(&self) -> u64 {
        if self.flags & memory_flag::VRAM != 0 && self.foreign_header().is_none() { self.size } else { 0 }
    }
}

pub(super) struct Buffers {
    pub store: Store,
    pub usage: Usage,
    sharers: Arc<Sharers>,
    by_id: HashMap<BufferId, Buffer>,
    last_id: u64,
    by_export: HashMap<ExportName, BufferId>,
    foreign_stores: HashMap<u64, Weak<File>>,
    /// Buffers without a handle, for which some process still had a DMA-BUF at the last look.
    lingering: BTreeSet<BufferId>,
    next_to_sweep: BufferId,
}

impl Buffers {
    pub(super) fn new(config: &Config, sharers: Arc<Sharers>) -> io::Result<Self> {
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
            usage: Usage::new(config),
            sharers,
            by_id: HashMap::new(),
            last_id: 0,
            by_export: HashMap::new(),
            foreign_stores: HashMap::new(),
            lingering: BTreeSet::new(),
            next_to_sweep: BufferId(0),
        })
    }

    pub(super) fn get(&self, id: BufferId) -> &Buffer {
        &self.by_id[&id]
    }

    fn get_mut(&mut self, id: BufferId) -> &mut Buffer {
        self.by_id.get_mut(&id).expect("a buffer lasts as long as its handles")
    }

    pub(super) fn available(&mut self, gpu: GpuId) -> u64 {
        self.sweep(usize::MAX);
        self.usage.available(gpu)
    }

    /// Asks about the next `count` lingering buffers in turn, and destroys those that are held no longer.
    fn sweep(&mut self, count: usize) {
        let in_turn = self.lingering.range(self.next_to_sweep..).chain(self.lingering.range(..self.next_to_sweep));
        for id in Vec::from_iter(in_turn.copied().take(count)) {
            self.next_to_sweep = BufferId(id.0 + 1);
            if !self.is_held(id) {
                self.destroy(id);
            }
        }
    }

    /// Makes a buffer with one handle. It is of zeros, or of the program's pages at `pointer`.
    pub(super) fn create(
        &mut self,
        owner: GpuId,
        size: u64,
        flags: u32,
        pointer: Option<u64>,
    ) -> Result<BufferId, Errno> {
        let mut buffer =
            Buffer { size, flags, owner, host: pointer.unwrap_or(0), offset: None, export: None, handles: 1 };
        self.sweep(2);
        if buffer.device_bytes() > self.usage.available(owner) && buffer.device_bytes() > self.available(owner) {
            return Err(Errno::NO_MEMORY);
        } else if pointer.is_none() {
            let offset = self.store.allocate(size).ok_or(Errno::NO_MEMORY)?;
            (buffer.offset, buffer.host) = (Some(offset), self.store.host_address(offset));
        }
        Ok(self.insert(buffer))
    }

    fn insert(&mut self, buffer: Buffer) -> BufferId {
        self.last_id += 1;
        self.usage.take(buffer.owner, buffer.device_bytes());
        self.by_id.insert(BufferId(self.last_id), buffer);
        BufferId(self.last_id)
    }

    /// Gives up one handle.
    pub(super) fn release(&mut self, id: BufferId) {
        self.get_mut(id).handles -= 1;
        if self.get(id).handles > 0 {
        } else if self.is_held(id) {
            self.lingering.insert(id);
        } else {
            self.destroy(id);
        }
    }

    fn is_held(&self, id: BufferId) -> bool {
        let own = self.get(id).export.as_ref().filter(|export| export.foreign_store.is_none());
        own.is_some_and(|export| dma_buf::is_held(self.store.file(), export.page))
    }

    fn destroy(&mut self, id: BufferId) {
        self.lingering.remove(&id);
        let Some(buffer) = self.by_id.remove(&id) else { return };
        self.usage.give_back(buffer.owner, buffer.device_bytes());
        if let Some(export) = buffer.export {
            self.sharers.remove(export.header);
            self.by_export.remove(&export.name);
            self.store.release(export.page, PAGE_SIZE);
        }
        if let Some(offset) = buffer.offset {
            self.store.release(offset, buffer.size);
        }
    }

    pub(super) fn export(&mut self, id: BufferId) -> Result<OwnedFd, Errno> {
        let (store, position, _) = self.publish(id)?;
        Ok(dma_buf::export(store, position)?)
    }

    /// Gives the buffer a header, unless it has one. Returns the store that holds that header, and its position there.
    pub(super) fn publish(&mut self, id: BufferId) -> Result<(&File, u64, &'static Header), Errno> {
        if let &Buffer { size, flags, owner, offset, export: None, .. } = self.get(id) {
            // Linux does not export the program's own pages either.
            let offset = offset.ok_or(Errno::NOT_PERMITTED)?;
            let page = self.store.allocate(PAGE_SIZE).ok_or(Errno::NO_MEMORY)?;
            let (header, name) = (self.header_at(page), ExportName { inode: self.store.inode(), position: page });
            header.offset.store(offset, SeqCst);
            header.serial.store(id.0, SeqCst);
            header.size.store(size, SeqCst);
            header.flags.store(flags, SeqCst);
            header.gpu_id.store(owner.raw(), SeqCst);
            self.sharers.add_exported(header);
            self.by_export.insert(name, id);
            self.get_mut(id).export = Some(Export { header, page, name, foreign_store: None });
        }
        let Export { header, name, foreign_store, .. } = self.get(id).export.as_ref().expect("it has just got one");
        Ok((foreign_store.as_deref().unwrap_or(self.store.file()), name.position, header))
    }

    /// Takes a handle of the buffer behind a DMA-BUF.
    pub(super) fn import(&mut self, config: &Config, file: BorrowedFd) -> Result<BufferId, Errno> {
        let position = dma_buf::header_position(file).ok_or(Errno::INVALID)?;
        let name = ExportName { inode: fstat(file).map_err(io::Error::from)?.st_ino, position };
        if let Some(&id) = self.by_export.get(&name) {
            self.lingering.remove(&id);
            self.get_mut(id).handles += 1;
            return Ok(id);
        }
        let page = self.store.borrow(file, position, PAGE_SIZE)?;
        let buffer =
            self.import_foreign(config, file, name, page).inspect_err(|_| self.store.release(page, PAGE_SIZE))?;
        self.sharers.add_imported(self.header_at(page));
        let id = self.insert(buffer);
        self.by_export.insert(name, id);
        Ok(id)
    }

    fn import_foreign(
        &mut self,
        config: &Config,
        file: BorrowedFd,
        name: ExportName,
        page: u64,
    ) -> Result<Buffer, Errno> {
        let header = self.header_at(page);
        if header.exporter().is_some_and(Pid::has_ended) {
            return Err(Errno::NO_PROCESS);
        }
        let owner = config.gpu_id(header.gpu_id.load(SeqCst)).ok_or(Errno::NO_DEVICE)?;
        // One descriptor serves all buffers of a store, since a process may have few descriptors.
        self.foreign_stores.retain(|_, store| store.strong_count() > 0);
        let foreign_store = match self.foreign_stores.get(&name.inode).and_then(Weak::upgrade) {
            Some(store) => store,
            None => Arc::new(os::reopen(file)?),
        };
        self.foreign_stores.insert(name.inode, Arc::downgrade(&foreign_store));
        let size = header.size.load(SeqCst);
        let offset = self.store.borrow(file, header.offset.load(SeqCst), size)?;
        Ok(Buffer {
            size,
            flags: header.flags.load(SeqCst),
            owner,
            host: self.store.host_address(offset),
            offset: Some(offset),
            export: Some(Export { header, page, name, foreign_store: Some(foreign_store) }),
            handles: 1,
        })
    }

    fn header_at(&self, page: u64) -> &'static Header {
        // SAFETY: the store stays mapped for ever, a page is aligned, and any bytes are valid atomic integers.
        unsafe { &*(self.store.host_address(page) as *const Header) }
    }
}
