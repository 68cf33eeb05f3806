//! The buffer objects of the render nodes. Unlike a handle of KFD, one can be mapped in parts and at many addresses.
//! ROCr builds its virtual memory API on them.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::BorrowedFd;

use super::buffers::{Buffer, BufferId};
use super::{AddressSpace, Allocation, Allocations, METADATA_WORDS};
use crate::abi::{Errno, PAGE_SIZE, memory_flag};
use crate::config::{Config, GpuId};

/// A buffer that one GPU has imported. The number is its GEM handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferObject(pub u32);

/// What there is to know of a buffer object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ObjectInfo {
    /// In bytes.
    pub size: u64,
    /// Whether it is a GPU's memory, and not the host's.
    pub is_device_memory: bool,
    /// The offset at which the CPU can map it from any of the driver's descriptors.
    pub mmap_offset: u64,
    /// What its users have attached to it.
    pub metadata: Vec<u8>,
    pub(crate) flags: u32,
    pub(crate) owner: GpuId,
}

impl ObjectInfo {
    pub(super) fn of(buffer: &Buffer) -> Self {
        Self {
            size: buffer.size,
            is_device_memory: buffer.flags & memory_flag::VRAM != 0,
            mmap_offset: buffer.offset.unwrap_or(0),
            metadata: buffer.header().map(|header| header.metadata()).unwrap_or_default(),
            flags: buffer.flags,
            owner: buffer.owner,
        }
    }
}

#[derive(Default)]
pub(super) struct Objects {
    by_handle: HashMap<BufferObject, Object>,
    /// As in libdrm, a GPU that imports a buffer again gets the same object.
    by_buffer: HashMap<(GpuId, BufferId), BufferObject>,
    last_handle: u32,
}

struct Object {
    gpu: GpuId,
    buffer: BufferId,
    imports: u32,
    mappings: BTreeMap<u64, Allocation>,
}

impl Objects {
    fn get(&mut self, handle: BufferObject) -> Result<&mut Object, Errno> {
        self.by_handle.get_mut(&handle).ok_or(Errno::INVALID)
    }

    fn unused_handle(&mut self) -> BufferObject {
        loop {
            self.last_handle = self.last_handle.checked_add(1).unwrap_or(1);
            if !self.by_handle.contains_key(&BufferObject(self.last_handle)) {
                return BufferObject(self.last_handle);
            }
        }
    }
}

impl Allocations {
    pub(crate) fn import_object(
        &mut self,
        config: &Config,
        gpu: GpuId,
        file: BorrowedFd,
    ) -> Result<BufferObject, Errno> {
        let buffer = self.buffers.import(config, file)?;
        let objects = &mut self.objects;
        let handle = objects.by_buffer.get(&(gpu, buffer)).copied().unwrap_or_else(|| objects.unused_handle());
        objects.by_buffer.insert((gpu, buffer), handle);
        objects
            .by_handle
            .entry(handle)
            .or_insert(Object { gpu, buffer, imports: 0, mappings: BTreeMap::new() })
            .imports += 1;
        Ok(handle)
    }

    pub(crate) fn gpu_of_object(&mut self, handle: BufferObject) -> Result<GpuId, Errno> {
        Ok(self.objects.get(handle)?.gpu)
    }

    pub(crate) fn describe_object(&mut self, handle: BufferObject) -> Result<ObjectInfo, Errno> {
        Ok(ObjectInfo::of(self.buffers.get(self.objects.get(handle)?.buffer)))
    }

    pub(crate) fn set_metadata(
        &mut self,
        handle: BufferObject,
        words: &[u32; METADATA_WORDS],
        bytes: u32,
    ) -> Result<(), Errno> {
        let header = self.buffers.get(self.objects.get(handle)?.buffer).header();
        header.filter(|_| bytes as usize <= size_of_val(words)).ok_or(Errno::INVALID)?.set_metadata(words, bytes);
        Ok(())
    }

    /// Undoes one import. The last takes the object's mappings with it.
    pub(crate) fn release_object(&mut self, handle: BufferObject, space: &AddressSpace) -> Result<(), Errno> {
        let object = self.objects.get(handle)?;
        object.imports -= 1;
        let Object { gpu, buffer, imports, .. } = *object;
        if imports == 0 {
            for address in Vec::from_iter(object.mappings.keys().copied()) {
                self.unmap_object(handle, space, address)?;
            }
            self.objects.by_handle.remove(&handle);
            self.objects.by_buffer.remove(&(gpu, buffer));
        }
        self.buffers.release(buffer);
        Ok(())
    }

    /// Maps the object's bytes from `offset` on at `addresses`.
    pub(crate) fn map_object(
        &mut self,
        handle: BufferObject,
        space: &AddressSpace,
        offset: u64,
        addresses: std::ops::Range<u64>,
        is_writable: bool,
    ) -> Result<(), Errno> {
        let object = self.objects.get(handle)?;
        let (buffer, size) = (self.buffers.get(object.buffer), addresses.end - addresses.start);
        let is_aligned = [offset, addresses.start, size].iter().all(|value| value.is_multiple_of(PAGE_SIZE));
        if !is_aligned
            || size == 0
            || size > buffer.size.saturating_sub(offset)
            || space.has_allocation_at(addresses.start)
        {
            return Err(Errno::INVALID);
        }
        let whole = buffer.at(addresses.start, true);
        let flags =
            if is_writable { whole.flags | memory_flag::WRITABLE } else { whole.flags & !memory_flag::WRITABLE };
        let part = Allocation { size, host: whole.host + offset, flags, ..whole };
        space.map(&part)?;
        object.mappings.insert(part.address, part);
        if buffer.device_bytes() > 0 && buffer.owner == object.gpu {
            self.buffers.usage.add_range(object.gpu, addresses);
        }
        Ok(())
    }

    pub(crate) fn unmap_object(
        &mut self,
        handle: BufferObject,
        space: &AddressSpace,
        address: u64,
    ) -> Result<(), Errno> {
        let object = self.objects.get(handle)?;
        space.unmap(&object.mappings.remove(&address).ok_or(Errno::INVALID)?);
        if self.buffers.get(object.buffer).owner == object.gpu {
            self.buffers.usage.remove_range(address);
        }
        Ok(())
    }
}
