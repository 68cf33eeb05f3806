//! Hides the guard space of managed buffers and of those from pools, which HIP takes for a part of them.

use std::ffi::c_int;

use super::allocating::INVALID_VALUE;
use super::{SUCCESS, Status, Stream};
use crate::hooks::hooks;
use crate::inside::Buffers;

hooks! {
    fn hipMemGetAddressRange(start: *mut u64, size: *mut u64, address: u64) -> Status {
        correct(hipMemGetAddressRange(start, size, address), size, address)
    }

    fn hipMemPtrGetInfo(address: u64, size: *mut u64) -> Status {
        correct(hipMemPtrGetInfo(address, size), size, address)
    }

    fn hipMemPrefetchAsync(address: u64, size: u64, device: c_int, stream: Stream) -> Status {
        if overruns(address, size) { INVALID_VALUE } else { hipMemPrefetchAsync(address, size, device, stream) }
    }

    fn hipMemAdvise(address: u64, size: u64, advice: c_int, device: c_int) -> Status {
        if overruns(address, size) { INVALID_VALUE } else { hipMemAdvise(address, size, advice, device) }
    }
}

fn correct(status: Status, size: *mut u64, address: u64) -> Status {
    let extent = Buffers::get().and_then(|buffers| buffers.extent(address));
    if let Some(extent) = extent.filter(|_| status == SUCCESS && !size.is_null()) {
        // SAFETY: HIP has just written through the pointer.
        unsafe { size.write_unaligned(extent.end - extent.start) };
    }
    status
}

fn overruns(address: u64, size: u64) -> bool {
    Buffers::get().and_then(|buffers| buffers.extent(address)).is_some_and(|it| address.saturating_add(size) > it.end)
}
