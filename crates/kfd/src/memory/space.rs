//! One GPU's address space, as its queues use it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use wavetap_emu::{Memory, Protection};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::pageable::Pageable;
use super::{Allocation, Origin};
use crate::abi::Errno;
use crate::os::{self, Pid, lock};

/// An access that the address space does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PageFault {
    pub address: u64,
    pub write: bool,
}

pub(crate) struct AddressSpace {
    memory: Arc<Memory>,
    pageable: Mutex<Pageable>,
    /// The mappings of DMA-BUFs, by their addresses.
    imported: Mutex<BTreeMap<u64, Imported>>,
    has_had_debugger: AtomicBool,
}

struct Imported {
    origin: Origin,
    /// The driver has put the same bytes at the same address of the process.
    is_shown_to_debugger: bool,
}

/// Keeps the host memory that faults have mapped from being unmapped again.
pub(crate) struct HostMemoryUse<'a>(&'a AddressSpace);

impl Drop for HostMemoryUse<'_> {
    fn drop(&mut self) {
        let mut pageable = lock(&self.0.pageable);
        pageable.users -= 1;
        if pageable.users == 0 {
            pageable.unmap(&self.0.memory, &(0..u64::MAX));
        }
    }
}

impl AddressSpace {
    pub(crate) fn new(memory: Arc<Memory>, xnack: bool) -> Self {
        Self {
            memory,
            pageable: Mutex::new(Pageable::new(xnack)),
            imported: Mutex::default(),
            has_had_debugger: AtomicBool::new(false),
        }
    }

    /// Lets a debugger write to the DMA-BUFs that are mapped from now on. The program's threads can then use them too.
    pub(crate) fn admit_debugger(&self) {
        self.has_had_debugger.store(true, Ordering::Relaxed);
    }

    pub(crate) fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        self.memory.range_at(address).is_some()
    }

    pub(super) fn has_allocation_at(&self, address: u64) -> bool {
        let mut pageable = lock(&self.pageable);
        pageable.unmap(&self.memory, &(address..address + 1));
        self.contains(address)
    }

    /// Maps an allocation, unless it is mapped already.
    pub(crate) fn map(&self, allocation: &Allocation) -> Result<(), Errno> {
        let (range, origin) = (allocation.range(), allocation.origin);
        // SAFETY: the store stays mapped for ever, and the runtime unmaps the program's pages here before it frees
        // them.
        let is_new = unsafe { self.insert(range.clone(), allocation.host, allocation.is_writable()) }?;
        if is_new && origin != Origin::Allocated {
            // A debugger reads a GPU's memory at the same addresses of the process, even where those allow no access.
            // To write, it needs that right.
            let is_debugged = self.has_had_debugger.load(Ordering::Relaxed);
            let protection = if is_debugged { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
            // SAFETY: the runtime has only reserved the range.
            let is_shown_to_debugger = (os::is_only_reserved(&range) || os::is_blank(&range))
                && unsafe { os::map_again(allocation.host, range, protection) }.is_ok();
            lock(&self.imported).insert(allocation.address, Imported { origin, is_shown_to_debugger });
        }
        Ok(())
    }

    /// Maps pages of the driver's own at the address that they have in the process.
    ///
    /// # Safety
    /// As for [`Memory::map`].
    pub(crate) unsafe fn map_own(&self, range: Range<u64>) -> Result<(), Errno> {
        // SAFETY: the caller vouches for the pages.
        unsafe { self.insert(range.clone(), range.start, true) }.map(drop)
    }

    pub(crate) fn unmap(&self, allocation: &Allocation) {
        self.memory.unmap(allocation.address);
        let imported = lock(&self.imported).remove(&allocation.address);
        // The runtime may have put something else there since.
        let (range, is_debugged) = (allocation.range(), self.has_had_debugger.load(Ordering::Relaxed));
        let is_unchanged = || os::is_only_reserved(&range) || is_debugged && os::shows_device_memory(&range);
        if imported.is_some_and(|it| it.is_shown_to_debugger) && is_unchanged() {
            // SAFETY: the program has given the range up. Left as it is, it would show the buffer's next user's bytes.
            unsafe { os::reserve(range) };
        }
    }

    /// Takes the buffers of a process that has died from the GPU. Says whether it had any.
    pub(crate) fn revoke(&self, exporter: Pid) -> bool {
        let imported = lock(&self.imported);
        let lost = imported.iter().filter(|(_, it)| it.origin == Origin::Foreign(exporter));
        lost.filter(|&(&address, _)| self.memory.unmap(address)).count() > 0
    }

    /// Returns false if just this range is mapped already.
    ///
    /// # Safety
    /// As for [`Memory::map`].
    unsafe fn insert(&self, range: Range<u64>, host: u64, writable: bool) -> Result<bool, Errno> {
        // Holding the lock keeps a page fault from mapping the same range meanwhile.
        let mut pageable = lock(&self.pageable);
        pageable.unmap(&self.memory, &range);
        if self.memory.range_at(range.start) == Some(range.clone()) {
            return Ok(false);
        }
        let protection = if writable { Protection::ReadWrite } else { Protection::ReadOnly };
        // SAFETY: the caller vouches for the bytes.
        let mapped = unsafe { self.memory.map(range.start, range.end - range.start, host as *mut u8, protection) };
        mapped.map(|()| true).or(Err(Errno::INVALID))
    }

    /// Sets what the GPU may do with a range of ordinary host memory.
    pub(crate) fn set_right(&self, range: Range<u64>, right: Option<Protection>) {
        lock(&self.pageable).set_right(&self.memory, range, right);
    }

    pub(crate) fn forget_host_pages(&self, range: Range<u64>) {
        lock(&self.pageable).forget(&self.memory, range);
    }

    /// A kernel or a copy holds the result while it runs.
    pub(crate) fn use_host_memory(&self) -> HostMemoryUse<'_> {
        lock(&self.pageable).users += 1;
        HostMemoryUse(self)
    }

    /// Handles a page fault, and says whether the address is mapped now.
    pub(crate) fn fault_in(&self, address: u64) -> bool {
        let mut pageable = lock(&self.pageable);
        self.contains(address) || pageable.fault_in(&self.memory, address).is_some()
    }

    /// The host's bytes from `address` to the end of its allocation.
    fn bytes(&self, address: u64, write: bool) -> Result<*mut [u8], PageFault> {
        let found = self.memory.translate(address).or_else(|| {
            let mut pageable = lock(&self.pageable);
            pageable.fault_in(&self.memory, address);
            self.memory.translate(address)
        });
        match found {
            Some((bytes, protection)) if !write || protection == Protection::ReadWrite => Ok(bytes),
            _ => Err(PageFault { address, write }),
        }
    }

    fn aligned<T>(&self, address: u64, write: bool) -> Result<*mut T, PageFault> {
        let bytes = self.bytes(address, write)?;
        let fits = bytes.len() >= size_of::<T>() && bytes.cast::<T>().is_aligned();
        fits.then_some(bytes.cast()).ok_or(PageFault { address, write })
    }

    /// A word that the program and the GPU share. The runtime keeps such words mapped while a packet names them.
    pub(crate) fn u32_at(&self, address: u64) -> Result<&AtomicU32, PageFault> {
        // SAFETY: the word is mapped, writable and aligned.
        self.aligned(address, true).map(|word| unsafe { AtomicU32::from_ptr(word) })
    }

    /// Reads a word that others may be changing, and that the GPU need not be able to write.
    pub(crate) fn load_u32(&self, address: u64) -> Result<u32, PageFault> {
        // SAFETY: the word is mapped and aligned.
        let value = self.aligned::<u32>(address, false).map(|word| unsafe { word.read_volatile() });
        std::sync::atomic::fence(Ordering::Acquire);
        value
    }

    /// Like [`AddressSpace::u32_at`].
    pub(crate) fn u64_at(&self, address: u64) -> Result<&AtomicU64, PageFault> {
        // SAFETY: the word is mapped, writable and aligned.
        self.aligned(address, true).map(|word| unsafe { AtomicU64::from_ptr(word) })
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
