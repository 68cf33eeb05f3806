//! Checked access to bytes that other threads may be using. Every guest load and store ends here.
//!
//! Guest programs race with one another and with the host by design, so the bytes are never put behind a Rust
//! reference, and nothing that was read from them is trusted without a check.
//!
//! Kernels pack a flag and a value into 8 or 16 aligned bytes, and rely on seeing both or neither. So such an access is
//! a volatile one, which the compiler may not split.

use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use bytemuck::Pod;

use super::{Protection, Region};

/// Sixteen bytes that the host moves with one instruction.
#[cfg(target_arch = "x86_64")]
type Octword = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Octword = u128;

/// A range of guest addresses and the host bytes behind it.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    start: u64,
    len: u64,
    /// `len`, or zero if the range is read-only.
    writable: u64,
    host: usize,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Window<'a> {
    pub(crate) const EMPTY: Self = Self { start: 0, len: 0, writable: 0, host: 0, bytes: PhantomData };

    /// Where compiled code finds `start`, `len`, `writable` and `host`.
    pub(crate) const FIELDS: [usize; 4] = {
        use std::mem::offset_of;
        [offset_of!(Self, start), offset_of!(Self, len), offset_of!(Self, writable), offset_of!(Self, host)]
    };

    pub(super) fn of(region: &'a Region) -> Self {
        let writable = if region.protection == Protection::ReadWrite { region.len } else { 0 };
        Self { start: region.start, len: region.len, writable, host: region.host, bytes: PhantomData }
    }

    /// Like [`Self::of`], but able to fill a read-only range that the emulator allocated.
    pub(super) fn for_host(region: &'a Region) -> Self {
        let window = Self::of(region);
        if region.owner.is_some() { Self { writable: region.len, ..window } } else { window }
    }

    /// The part that lies within `range`.
    pub(super) fn within(self, range: std::ops::Range<u64>) -> Self {
        let skipped = range.start.saturating_sub(self.start).min(self.len);
        let len = range.end.saturating_sub(self.start).clamp(skipped, self.len) - skipped;
        let host = self.host + skipped as usize;
        Self { start: self.start + skipped, len, writable: self.writable.min(len), host, ..self }
    }

    /// Memory of the emulator's own, such as LDS, seen at guest address `start`.
    #[inline(always)]
    pub(crate) fn over(start: u64, bytes: &'a mut [u8]) -> Self {
        let len = bytes.len() as u64;
        Self { start, len, writable: len, host: bytes.as_mut_ptr().expose_provenance(), bytes: PhantomData }
    }

    /// # Safety
    ///
    /// The result must not be used once its bytes are gone.
    pub(crate) unsafe fn detach(self) -> Window<'static> {
        Window { start: self.start, len: self.len, writable: self.writable, host: self.host, bytes: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn contains(self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    pub(crate) fn is_empty(self) -> bool {
        self.len == 0
    }

    /// How many bytes there are from `address` to the end.
    pub(crate) fn remaining(self, address: u64) -> u64 {
        self.len.saturating_sub(address.wrapping_sub(self.start))
    }

    /// Where `size` bytes at `address` are on the host, if they lie within the first `limit` bytes.
    #[inline(always)]
    fn locate(self, address: u64, size: usize, limit: u64) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.start);
        let last = limit.checked_sub(size as u64)?;
        (offset <= last).then(|| ptr::with_exposed_provenance_mut(self.host.wrapping_add(offset as usize)))
    }

    #[inline(always)]
    pub(crate) fn read<T: Pod>(self, address: u64) -> Option<T> {
        let host = self.locate(address, size_of::<T>(), self.len)?;
        // SAFETY: the bytes are inside the window, any bits make a `T`, and the casts are to types that are aligned.
        Some(unsafe {
            match size_of::<T>() {
                8 if host.cast::<u64>().is_aligned() => transmute_copy(&host.cast::<u64>().read_volatile()),
                16 if host.cast::<Octword>().is_aligned() => transmute_copy(&host.cast::<Octword>().read_volatile()),
                _ => host.cast::<T>().read_unaligned(),
            }
        })
    }

    #[inline(always)]
    pub(crate) fn write<T: Pod>(self, address: u64, value: T) -> Option<()> {
        let host = self.locate(address, size_of::<T>(), self.writable)?;
        // SAFETY: the bytes are inside the window, which is writable, and the casts are to types that are aligned.
        unsafe {
            match size_of::<T>() {
                8 if host.cast::<u64>().is_aligned() => host.cast::<u64>().write_volatile(transmute_copy(&value)),
                16 if host.cast::<Octword>().is_aligned() => {
                    host.cast::<Octword>().write_volatile(transmute_copy(&value))
                }
                _ => host.cast::<T>().write_unaligned(value),
            }
        }
        Some(())
    }

    pub(crate) fn read_into(self, address: u64, bytes: &mut [u8]) -> Option<()> {
        match bytes.len() {
            8 => return self.read::<[u8; 8]>(address).map(|whole| bytes.copy_from_slice(&whole)),
            16 => return self.read::<[u8; 16]>(address).map(|whole| bytes.copy_from_slice(&whole)),
            _ => {}
        }
        let host = self.locate(address, bytes.len(), self.len)?;
        // SAFETY: the source is inside the window, which no reference covers, so it does not overlap `bytes`.
        unsafe { ptr::copy_nonoverlapping(host, bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }

    pub(crate) fn write_from(self, address: u64, bytes: &[u8]) -> Option<()> {
        match bytes.len() {
            8 => return self.write::<[u8; 8]>(address, *bytes.first_chunk()?),
            16 => return self.write::<[u8; 16]>(address, *bytes.first_chunk()?),
            _ => {}
        }
        let host = self.locate(address, bytes.len(), self.writable)?;
        // SAFETY: the destination is inside the window, which is writable and which no reference covers.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), host, bytes.len()) };
        Some(())
    }

    /// Replaces the 4 or 8 bytes at `address` by what `change` makes of them, atomically for the host's threads too.
    /// Returns the old value; nothing if the bytes are outside, read-only or not aligned.
    #[inline(always)]
    pub(crate) fn update(self, address: u64, wide: bool, change: impl Fn(u64) -> u64) -> Option<u64> {
        match self.cell(address, wide)? {
            Cell::Wide(cell) => cell.fetch_update(SeqCst, SeqCst, |old| Some(change(old))).ok(),
            Cell::Narrow(cell) => {
                cell.fetch_update(SeqCst, SeqCst, |old| Some(change(old.into()) as u32)).ok().map(u64::from)
            }
        }
    }

    /// The bits of the aligned dword at `address` that lie in the window.
    pub(crate) fn bits_of_dword(self, address: u64) -> u32 {
        (0..4).filter(|&byte| self.contains(address + byte)).map(|byte| 0xff << (8 * byte)).sum()
    }

    /// Like [`Self::update`], for an aligned dword that lies only in part in the window. Its other bytes count as
    /// zeros, and stay as they are.
    pub(crate) fn update_part(self, address: u64, change: impl Fn(u64) -> u64) -> Option<u64> {
        let (bits, host) =
            (self.bits_of_dword(address), self.host.wrapping_add(address.wrapping_sub(self.start) as usize));
        if bits == 0 || self.writable == 0 || !host.is_multiple_of(4) {
            return None;
        }
        // SAFETY: the dword is aligned, so it is on the same page as its bytes in the window, which is writable. The
        // exchange leaves the other bytes as it finds them.
        let cell = unsafe { AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(host)) };
        let merge = |old: u32| Some(change((old & bits).into()) as u32 & bits | old & !bits);
        cell.fetch_update(SeqCst, SeqCst, merge).ok().map(|old| (old & bits).into())
    }

    /// The same as [`Self::update`] for a sum, which the host has an instruction for.
    #[inline(always)]
    pub(crate) fn add(self, address: u64, wide: bool, term: u64) -> Option<u64> {
        Some(match self.cell(address, wide)? {
            Cell::Wide(cell) => cell.fetch_add(term, SeqCst),
            Cell::Narrow(cell) => cell.fetch_add(term as u32, SeqCst).into(),
        })
    }

    #[inline(always)]
    fn cell(self, address: u64, wide: bool) -> Option<Cell<'a>> {
        let size = if wide { 8 } else { 4 };
        let host = self.locate(address, size, self.writable).filter(|host| host.addr() % size == 0)?;
        // SAFETY: the bytes are inside the window, writable and aligned.
        Some(unsafe {
            if wide {
                Cell::Wide(AtomicU64::from_ptr(host.cast()))
            } else {
                Cell::Narrow(AtomicU32::from_ptr(host.cast()))
            }
        })
    }
}

enum Cell<'a> {
    Narrow(&'a AtomicU32),
    Wide(&'a AtomicU64),
}
