//! Tells the checks which buffers are the program's own, and gives those from pools guard space and a quarantine.

use std::ffi::{c_int, c_uint, c_void};

use wavetap_runtime::checking::Contents::{self, Initialized, Uninitialized};
use wavetap_runtime::checking::{Caller, guard_size};

use super::captures::{is_capturing, is_capturing_anywhere};
use super::{Extent, SUCCESS, Status, Stream, call};
use crate::hooks::hooks;
use crate::inside::{Buffers, caller, is_checked};

pub(super) const INVALID_VALUE: Status = 1;

hooks! {
    fn hipMalloc(result: *mut u64, size: u64) -> Status {
        claim("hipMalloc", hipMalloc(result, size), result, || size, Uninitialized)
    }

    fn hipExtMallocWithFlags(result: *mut u64, size: u64, flags: c_uint) -> Status {
        // The other kinds are fine-grained memory and signals, which are meant for the host to write.
        let contents = if flags == 0 { Uninitialized } else { Initialized };
        claim("hipExtMallocWithFlags", hipExtMallocWithFlags(result, size, flags), result, || size, contents)
    }

    fn hipMallocPitch(result: *mut u64, pitch: *mut u64, width: u64, height: u64) -> Status {
        claim("hipMallocPitch", hipMallocPitch(result, pitch, width, height), result, || written(pitch) * height, Uninitialized)
    }

    fn hipMemAllocPitch(result: *mut u64, pitch: *mut u64, width: u64, height: u64, element: c_uint) -> Status {
        let status = hipMemAllocPitch(result, pitch, width, height, element);
        claim("hipMemAllocPitch", status, result, || written(pitch) * height, Uninitialized)
    }

    fn hipMalloc3D(result: *mut u64, extent: Extent) -> Status {
        // The result is a `hipPitchedPtr`, in which the pitch follows the address.
        let size = || written(result.wrapping_add(1)) * extent.0[1] * extent.0[2];
        claim("hipMalloc3D", hipMalloc3D(result, extent), result, size, Uninitialized)
    }

    fn hipMallocManaged(result: *mut u64, size: u64, flags: c_uint) -> Status {
        // HIP makes this of ordinary pages, so the hooks on ROCr do not see it.
        let guard = if size > 0 && is_checked() { guard_size(size) } else { 0 };
        let status = hipMallocManaged(result, size.saturating_add(guard), flags);
        if let Some(buffers) = Buffers::get().filter(|_| status == SUCCESS && size > 0) {
            buffers.claim_managed(written(result), size, guard);
        }
        status
    }

    fn hipHostMalloc(result: *mut u64, size: u64, flags: c_uint) -> Status {
        claim("hipHostMalloc", hipHostMalloc(result, size, flags), result, || size, Initialized)
    }

    fn hipHostAlloc(result: *mut u64, size: u64, flags: c_uint) -> Status {
        claim("hipHostAlloc", hipHostAlloc(result, size, flags), result, || size, Initialized)
    }

    fn hipMallocHost(result: *mut u64, size: u64) -> Status {
        claim("hipMallocHost", hipMallocHost(result, size), result, || size, Initialized)
    }

    fn hipMemAllocHost(result: *mut u64, size: u64) -> Status {
        claim("hipMemAllocHost", hipMemAllocHost(result, size), result, || size, Initialized)
    }

    fn hipHostRegister(address: u64, size: u64, flags: c_uint) -> Status {
        let status = hipHostRegister(address, size, flags);
        Buffers::get().inspect(|it| it.add_gap("the bounds of memory from hipHostRegister, other than to the page"));
        status
    }

    fn hipMallocAsync(result: *mut u64, size: u64, stream: Stream) -> Status {
        allocate_from_pool("hipMallocAsync", result, size, stream, |size| hipMallocAsync(result, size, stream))
    }

    fn hipMallocFromPoolAsync(result: *mut u64, size: u64, pool: *mut c_void, stream: Stream) -> Status {
        allocate_from_pool("hipMallocFromPoolAsync", result, size, stream, |size| hipMallocFromPoolAsync(result, size, pool, stream))
    }

    fn hipFree(address: u64) -> Status {
        free("hipFree", address, hipFree)
    }

    fn hipHostFree(address: u64) -> Status {
        free("hipHostFree", address, hipHostFree)
    }

    fn hipFreeHost(address: u64) -> Status {
        free("hipFreeHost", address, hipFreeHost)
    }

    fn hipFreeAsync(address: u64, stream: Stream) -> Status {
        let Some(buffers) = Buffers::get().filter(|_| !is_capturing(stream)) else {
            return hipFreeAsync(address, stream);
        };
        if !check_free(buffers, "hipFreeAsync", address) {
            return INVALID_VALUE;
        } else if !free_in_stream_order(buffers, address, stream) {
            return hipFreeAsync(address, stream);
        }
        return_to_pools(false, stream);
        SUCCESS
    }

    fn hipMemPoolGetAttribute(pool: *mut c_void, attribute: c_int, value: *mut c_void) -> Status {
        empty_quarantine();
        hipMemPoolGetAttribute(pool, attribute, value)
    }

    fn hipMemPoolTrimTo(pool: *mut c_void, size: u64) -> Status {
        empty_quarantine();
        hipMemPoolTrimTo(pool, size)
    }

    fn hipMemPoolDestroy(pool: *mut c_void) -> Status {
        empty_quarantine();
        hipMemPoolDestroy(pool)
    }

    fn hipDeviceReset() -> Status {
        empty_quarantine();
        let status = hipDeviceReset();
        Buffers::get().inspect(|buffers| buffers.reset());
        status
    }
}

/// What a call that has succeeded has written to `result`.
pub(super) fn written(result: *mut u64) -> u64 {
    // SAFETY: the caller has passed the pointer to HIP, which has written through it.
    unsafe { result.read_unaligned() }
}

fn claim(function: &str, status: Status, result: *mut u64, size: impl FnOnce() -> u64, contents: Contents) -> Status {
    if let Some(buffers) = Buffers::get().filter(|_| status == SUCCESS && written(result) != 0) {
        buffers.claim(function, written(result), size(), 0, contents);
    }
    status
}

/// A buffer counts as freed only once its stream has got there, so a second free waits for that.
fn check_free(buffers: Buffers, function: &str, address: u64) -> bool {
    if buffers.is_being_freed(address) {
        synchronize();
    }
    buffers.check_free(function, address)
}

fn synchronize() {
    // SAFETY: the function takes no arguments.
    unsafe { call(c"hipDeviceSynchronize", [0; 3]) };
}

fn free(function: &str, address: u64, free: impl Fn(u64) -> Status) -> Status {
    // If this is the program's first call, the GPU is not open before it.
    let was_reported = Buffers::get().is_some_and(|buffers| !check_free(buffers, function, address));
    if let Some(buffers) = Buffers::get().filter(|buffers| buffers.is_managed(address)) {
        if was_reported {
            return INVALID_VALUE;
        }
        synchronize();
        buffers.hold_back_managed(address).into_iter().for_each(|released| _ = free(released));
        return SUCCESS;
    }
    let status = free(address);
    match (Buffers::get().filter(|_| !was_reported), status) {
        // HIP can keep the memory for a while, or for good if it is a pool's.
        (Some(buffers), SUCCESS) => buffers.mark_freed(address),
        (Some(buffers), INVALID_VALUE) => buffers.report_invalid_free(function, address),
        _ => {}
    }
    status
}

fn allocate_from_pool(
    function: &str,
    result: *mut u64,
    size: u64,
    stream: Stream,
    allocate: impl Fn(u64) -> Status,
) -> Status {
    if size == 0 || !is_checked() {
        return allocate(size);
    } else if is_capturing(stream) {
        Buffers::get().inspect(|buffers| buffers.add_gap("the buffers that graphs allocate"));
        return allocate(size);
    }
    let (mut guard, mut status) = (guard_size(size), allocate(size.saturating_add(guard_size(size))));
    if status != SUCCESS {
        empty_quarantine();
        (guard, status) = (0, allocate(size));
    }
    if let Some(buffers) = Buffers::get().filter(|_| status == SUCCESS) {
        buffers.claim_from_pool(function, written(result), size, guard);
    }
    status
}

/// Has the buffer marked as freed when the stream gets here, since the kernels before that may still use it.
fn free_in_stream_order(buffers: Buffers, address: u64, stream: Stream) -> bool {
    unsafe extern "C" fn reached(freeing: *mut (Buffers, u64, Caller)) {
        // SAFETY: the box was made below, and HIP calls this once.
        let (buffers, address, caller) = *unsafe { Box::from_raw(freeing) };
        buffers.end_stream_ordered_free(address, Some(caller));
    }
    if !buffers.begin_stream_ordered_free(address) {
        return false;
    }
    let freeing = Box::into_raw(Box::new((buffers, address, caller())));
    // SAFETY: `reached` is a host function that takes this pointer.
    let status = unsafe {
        call(c"hipLaunchHostFunc", [stream.addr(), (reached as *const ()).addr(), freeing.expose_provenance()])
    };
    if status != Some(SUCCESS) {
        buffers.end_stream_ordered_free(address, None);
    }
    status == Some(SUCCESS)
}

fn return_to_pools(all: bool, stream: Stream) {
    for address in Buffers::get().map(|buffers| buffers.take_for_pools(all)).unwrap_or_default() {
        // SAFETY: the program has freed this buffer, and HIP has not heard of that yet.
        unsafe { call(c"hipFreeAsync", [address as usize, stream.addr(), 0]) };
    }
}

/// Makes the pools look as they would without the checks. That needs a wait, which would ruin a capture.
fn empty_quarantine() {
    if Buffers::get().is_some_and(Buffers::holds_pool_memory) && !is_capturing_anywhere() {
        synchronize();
        return_to_pools(true, std::ptr::null_mut());
        synchronize();
    }
}
