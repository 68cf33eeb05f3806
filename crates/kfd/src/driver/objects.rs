//! What libdrm's `amdgpu_bo_*` functions do.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::Driver;
use crate::abi::Errno;
use crate::memory::{AddressSpace, Allocations, BufferObject, METADATA_WORDS, ObjectInfo};
use crate::os::lock;

impl Driver {
    /// Gives the GPU at this position the buffer behind a DMA-BUF, until [`Driver::release_object`].
    pub fn import_object(&self, gpu: u32, dma_buf: BorrowedFd) -> Result<BufferObject, Errno> {
        let gpu = self.config().gpu_at(gpu).ok_or(Errno::NO_DEVICE)?;
        lock(&self.state.allocations).import_object(self.config(), gpu, dma_buf)
    }

    /// Undoes one import. The last one unmaps the object.
    pub fn release_object(&self, object: BufferObject) -> Result<(), Errno> {
        self.with_space(object, move |allocations, space| allocations.release_object(object, space))
    }

    /// Its size, its kind and its metadata.
    pub fn describe_object(&self, object: BufferObject) -> Result<ObjectInfo, Errno> {
        lock(&self.state.allocations).describe_object(object)
    }

    /// Attaches the first `bytes` of `words` to the buffer, for every process that has it.
    pub fn set_metadata(&self, object: BufferObject, words: &[u32; METADATA_WORDS], bytes: u32) -> Result<(), Errno> {
        lock(&self.state.allocations).set_metadata(object, words, bytes)
    }

    /// Maps the object's bytes from `offset` on at `addresses` of its GPU.
    pub fn map_object(
        &self,
        object: BufferObject,
        offset: u64,
        addresses: Range<u64>,
        is_writable: bool,
    ) -> Result<(), Errno> {
        self.with_space(object, move |allocations, space| {
            allocations.map_object(object, space, offset, addresses, is_writable)
        })
    }

    /// Removes the object's mapping that starts at `address`.
    pub fn unmap_object(&self, object: BufferObject, address: u64) -> Result<(), Errno> {
        self.with_space(object, move |allocations, space| allocations.unmap_object(object, space, address))
    }

    fn with_space(
        &self,
        object: BufferObject,
        change: impl FnOnce(&mut Allocations, &AddressSpace) -> Result<(), Errno> + Send + 'static,
    ) -> Result<(), Errno> {
        self.in_driver_process(move |state| {
            let allocations = &mut *lock(&state.allocations);
            let gpu = allocations.gpu_of_object(object)?;
            change(allocations, &state.machine.gpu(gpu).space)
        })
    }
}
