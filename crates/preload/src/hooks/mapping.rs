//! Hooks on `mmap`, `munmap` and `lseek`, for what Linux's driver learns from the kernel itself.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::{hooks, or_errno};
use crate::inside::Process;

type Address = *mut c_void;

hooks! {
    fn mmap(address: Address, size: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> Address {
        map(size, protection, flags, file, offset, |offset| mmap(address, size, protection, flags, file, offset))
    }

    fn mmap64(address: Address, size: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> Address {
        map(size, protection, flags, file, offset, |offset| mmap64(address, size, protection, flags, file, offset))
    }

    fn munmap(address: Address, size: usize) -> c_int {
        // A signal handler or an allocator can come here again, while this thread holds the locks that the hook takes.
        thread_local!(static IS_UNMAPPING: Cell<bool> = const { Cell::new(false) });
        if let Some(process) = Process::current().filter(|_| !IS_UNMAPPING.replace(true)) {
            wavetap_live::before_unmap(address as u64);
            process.driver().forget_host_pages(address as u64..(address as u64).saturating_add(size as u64));
            IS_UNMAPPING.set(false);
        }
        munmap(address, size)
    }

    fn lseek(file: c_int, offset: i64, from: c_int) -> i64 {
        seek_in_dma_buf(file, offset, from).unwrap_or_else(|| lseek(file, offset, from))
    }

    fn lseek64(file: c_int, offset: i64, from: c_int) -> i64 {
        seek_in_dma_buf(file, offset, from).unwrap_or_else(|| lseek64(file, offset, from))
    }
}

/// Programs seek to the end of a DMA-BUF to learn its size, and then back. Its real position says which buffer it is.
fn seek_in_dma_buf(file: c_int, offset: i64, from: c_int) -> Option<i64> {
    let extent = (offset == 0 && matches!(from, libc::SEEK_SET | libc::SEEK_END)).then(|| dma_buf_extent(file))??;
    Some(if from == libc::SEEK_END { (extent.end - extent.start) as i64 } else { 0 })
}

/// Leaves `errno` alone, since the call that it is a part of may well succeed.
fn dma_buf_extent(file: c_int) -> Option<Range<u64>> {
    // SAFETY: the location is this thread's `errno`. The caller keeps the descriptor during its call, and if that is
    // not open, every use of it fails.
    unsafe {
        let before = *libc::__errno_location();
        let extent = (file >= 0).then(|| wavetap_kfd::dma_buf_extent(BorrowedFd::borrow_raw(file))).flatten();
        *libc::__errno_location() = before;
        extent
    }
}

fn map(
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
    real: impl FnOnce(i64) -> Address,
) -> Address {
    if file < 0 || flags & (libc::MAP_SHARED | libc::MAP_ANONYMOUS) != libc::MAP_SHARED {
        return real(offset);
    }
    if let Some(extent) = dma_buf_extent(file) {
        return real(offset.wrapping_add_unsigned(extent.start));
    }
    let address = real(offset);
    let Some(process) = Process::behind(file).filter(|_| address != libc::MAP_FAILED) else { return address };
    let range = address as u64..address as u64 + size as u64;
    // SAFETY: the mapping is new, and the caller has not seen it yet.
    let result = unsafe { process.driver().complete_mapping(offset as u64, range, protection) };
    if or_errno(result.map(|()| 0).map_err(super::errno)) == 0 { address } else { libc::MAP_FAILED }
}
