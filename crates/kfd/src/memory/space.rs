//! One GPU's address space, as its queues use it.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::{process, ptr};

use wavetap_emu::{Memory, Protection};
use wavetap_object::{Mapping, Process};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Allocation;
use crate::abi::{Errno, PAGE_SIZE};
use crate::os::lock;

/// An access that the address space does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PageFault {
    pub address: u64,
    pub write: bool,
}

pub(crate) struct AddressSpace {
    memory: Arc<Memory>,
    /// With `xnack+`, the starts of the ranges of ordinary host memory that faults have mapped.
    pageable: Option<Mutex<Vec<u64>>>,
}

impl AddressSpace {
    pub(crate) fn new(memory: Arc<Memory>, xnack: bool) -> Self {
        Self { memory, pageable: xnack.then(Mutex::default) }
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        self.memory.range_at(address).is_some()
    }

    /// Maps an allocation, unless it is mapped already.
    pub(crate) fn map(&self, allocation: &Allocation) -> Result<(), Errno> {
        // Holding the lock keeps a page fault from mapping the same range meanwhile.
        let _pageable = self.forget_pageable();
        if self.memory.range_at(allocation.address) == Some(allocation.range()) {
            return Ok(());
        }
        // SAFETY: the store stays mapped for ever, and the runtime unmaps the program's pages here before it frees
        // them.
        unsafe { self.insert(allocation.range(), allocation.host, allocation.is_writable()) }.ok_or(Errno::INVALID)
    }

    /// Maps pages of the driver's own at the address that they have in the process.
    ///
    /// # Safety
    /// As for [`Memory::map`].
    pub(crate) unsafe fn map_own(&self, range: Range<u64>) -> Result<(), Errno> {
        let _pageable = self.forget_pageable();
        // SAFETY: the caller vouches for the pages.
        unsafe { self.insert(range.clone(), range.start, true) }.ok_or(Errno::NO_MEMORY)
    }

    pub(crate) fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    pub(crate) fn unmap(&self, allocation: &Allocation) {
        self.memory.unmap(allocation.address);
    }

    /// # Safety
    /// As for [`Memory::map`].
    unsafe fn insert(&self, range: Range<u64>, host: u64, writable: bool) -> Option<()> {
        let protection = if writable { Protection::ReadWrite } else { Protection::ReadOnly };
        // SAFETY: the caller vouches for the bytes.
        unsafe { self.memory.map(range.start, range.end - range.start, host as *mut u8, protection) }.ok()
    }

    /// Handles a page fault as Linux does for an `xnack+` GPU: any page of the process is mapped at its own address.
    pub(crate) fn fault_in(&self, address: u64) -> bool {
        let Some(mut pageable) = self.pageable.as_ref().map(lock) else { return false };
        if self.contains(address) {
            return true;
        }
        let mut mappings = Process::new(process::id()).mappings().into_iter().flatten();
        let Some(Mapping { range: pages, readable: true, writable, .. }) =
            mappings.find(|it| it.range.contains(&address))
        else {
            return false;
        };
        // The host's mapping can overlap allocations that the GPU has already, so ever smaller blocks around the
        // address are tried.
        let mut blocks = (PAGE_SIZE.ilog2()..48).rev().map(|bits| {
            let start = address >> bits << bits;
            start.max(pages.start)..(start + (1 << bits)).min(pages.end)
        });
        // SAFETY: a program keeps the pages that its kernel uses, and they are forgotten when that kernel ends.
        let mapped = blocks.find(|block| unsafe { self.insert(block.clone(), block.start, writable) }.is_some());
        mapped.map(|block| pageable.push(block.start)).is_some()
    }

    /// Unmaps what [`AddressSpace::fault_in`] mapped, since the program may free it without telling the driver.
    pub(crate) fn forget_pageable(&self) -> Option<impl Sized> {
        let mut pageable = lock(self.pageable.as_ref()?);
        for start in pageable.drain(..) {
            self.memory.unmap(start);
        }
        Some(pageable)
    }

    /// The host's bytes from `address` to the end of its allocation.
    fn bytes(&self, address: u64, write: bool) -> Result<*mut [u8], PageFault> {
        let found = self.memory.translate(address);
        match found.or_else(|| self.fault_in(address).then(|| self.memory.translate(address))?) {
            Some((bytes, protection)) if !write || protection == Protection::ReadWrite => Ok(bytes),
            _ => Err(PageFault { address, write }),
        }
    }

    fn aligned<T>(&self, address: u64) -> Result<*mut T, PageFault> {
        let bytes = self.bytes(address, true)?;
        let fits = bytes.len() >= size_of::<T>() && bytes.cast::<T>().is_aligned();
        fits.then_some(bytes.cast()).ok_or(PageFault { address, write: true })
    }

    /// A word that the program and the GPU share. The runtime keeps such words mapped while a packet names them.
    pub(crate) fn u32_at(&self, address: u64) -> Result<&AtomicU32, PageFault> {
        // SAFETY: the word is mapped, writable and aligned.
        self.aligned(address).map(|word| unsafe { AtomicU32::from_ptr(word) })
    }

    /// Like [`AddressSpace::u32_at`].
    pub(crate) fn u64_at(&self, address: u64) -> Result<&AtomicU64, PageFault> {
        // SAFETY: the word is mapped, writable and aligned.
        self.aligned(address).map(|word| unsafe { AtomicU64::from_ptr(word) })
    }

    pub(crate) fn read<T: FromBytes + IntoBytes + Immutable>(&self, address: u64) -> Result<T, PageFault> {
        let mut value = T::new_zeroed();
        let to = value.as_mut_bytes().as_mut_ptr();
        self.pieces(address, size_of::<T>() as u64, false, |done, piece| {
            // SAFETY: the piece is mapped, and the pieces together are as long as `value`.
            unsafe { ptr::copy_nonoverlapping(piece.cast(), to.add(done as usize), piece.len()) };
            Ok(())
        })?;
        Ok(value)
    }

    pub(crate) fn copy(&self, to: u64, from: u64, size: u64) -> Result<(), PageFault> {
        self.pieces(from, size, false, |done, source| {
            self.pieces(to + done, source.len() as u64, true, |done, piece| {
                // SAFETY: both are mapped, and the pieces together are as long as `source`.
                unsafe { ptr::copy(source.cast::<u8>().add(done as usize), piece.cast(), piece.len()) };
                Ok(())
            })
        })
    }

    /// Fills `size` bytes with copies of `pattern`.
    pub(crate) fn fill(&self, to: u64, pattern: [u8; 4], size: u64) -> Result<(), PageFault> {
        self.pieces(to, size, true, |done, piece| {
            for index in 0..piece.len() {
                // SAFETY: the byte lies in the piece, which is mapped and writable.
                unsafe { piece.cast::<u8>().add(index).write(pattern[(done as usize + index) % 4]) };
            }
            Ok(())
        })
    }

    /// Cuts a range at the ends of allocations. `visit` gets the number of bytes before each piece, and the piece.
    fn pieces(
        &self,
        address: u64,
        size: u64,
        write: bool,
        mut visit: impl FnMut(u64, *mut [u8]) -> Result<(), PageFault>,
    ) -> Result<(), PageFault> {
        let mut done = 0;
        while done < size {
            let bytes = self.bytes(address + done, write)?;
            let length = (size - done).min(bytes.len() as u64);
            visit(done, ptr::slice_from_raw_parts_mut(bytes.cast(), length as usize))?;
            done += length;
        }
        Ok(())
    }
}
