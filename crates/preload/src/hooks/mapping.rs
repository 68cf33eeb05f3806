//! Hooks on `mmap` and `munmap`, for what Linux's driver learns from the kernel itself.

use std::ffi::{c_int, c_void};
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
        if let Some(process) = Process::current() {
            wavetap_live::before_unmap(address as u64);
            process.driver().forget_host_pages(address as u64..(address as u64).saturating_add(size as u64));
        }
        munmap(address, size)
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
    // SAFETY: the caller keeps the descriptor during its call. If it is not open, every use of it fails.
    if let Some(start) = wavetap_kfd::dma_buf_offset(unsafe { BorrowedFd::borrow_raw(file) }) {
        return real(offset.wrapping_add_unsigned(start));
    }
    let address = real(offset);
    let Some(process) = Process::behind(file).filter(|_| address != libc::MAP_FAILED) else { return address };
    let range = address as u64..address as u64 + size as u64;
    // SAFETY: the mapping is new, and the caller has not seen it yet.
    let result = unsafe { process.driver().complete_mapping(offset as u64, range, protection) };
    if or_errno(result.map(|()| 0).map_err(super::errno)) == 0 { address } else { libc::MAP_FAILED }
}
