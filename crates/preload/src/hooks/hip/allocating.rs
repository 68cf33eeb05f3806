//! Tells the checks which buffers are the program's own, and gives those from pools guard space and a quarantine.

use std::ffi::{CStr, c_int, c_uint, c_void};

use wavetap_runtime::checking::Contents::{self, Initialized, Uninitialized};
use wavetap_runtime::checking::{Caller, guard_size};

use super::{SUCCESS, Status, Stream, look_up};
use crate::hooks::hooks;
use crate::inside::{Buffers, is_checked};

const INVALID_VALUE: Status = 1;

/// `hipExtent`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Extent([u64; 3]);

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
        claim("hipMallocManaged", hipMallocManaged(result, size, flags), result, || size, Initialized)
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
        let Some(buffers) = Buffers::get().filter(|_| !is_capturing(stream)) else { return hipFreeAsync(address, stream) };
        let Some(caller) = check_free(buffers, "hipFreeAsync", address) else { return INVALID_VALUE };
        if !free_in_stream_order(buffers, address, caller, stream) {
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
fn written(result: *mut u64) -> u64 {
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
fn check_free(buffers: Buffers, function: &str, address: u64) -> Option<Caller> {
    if buffers.is_being_freed(address) {
        synchronize();
    }
    buffers.check_free(function, address)
}

fn synchronize() {
    // SAFETY: the function takes no arguments.
    unsafe { call(c"hipDeviceSynchronize", [0; 3]) };
}

fn free(function: &str, address: u64, free: impl FnOnce(u64) -> Status) -> Status {
    let freeing = Buffers::get().and_then(|buffers| Some((buffers, check_free(buffers, function, address)?)));
    let status = free(address);
    // HIP can keep the memory for a while, or for good if it is a pool's.
    if let Some((buffers, caller)) = freeing.filter(|_| status == SUCCESS) {
        buffers.mark_freed(address, caller);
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
        buffers.claim(function, written(result), size, guard, Uninitialized);
    }
    status
}

/// Calls one of HIP's own functions that takes up to three integers or pointers.
///
/// # Safety
///
/// The arguments must be right for that function.
unsafe fn call(name: &CStr, [first, second, third]: [usize; 3]) -> Option<Status> {
    // SAFETY: the calling convention passes all of these in the same registers, and a function ignores further ones.
    unsafe {
        let function: Option<unsafe extern "C" fn(usize, usize, usize) -> Status> = std::mem::transmute(look_up(name));
        function.map(|function| function(first, second, third))
    }
}

/// A stream that is being captured only records a graph, which allocates and frees whenever it is launched.
fn is_capturing(stream: Stream) -> bool {
    let mut state: c_int = 0;
    // SAFETY: the stream is the program's, and the state has the size of an enum.
    let status = unsafe { call(c"hipStreamIsCapturing", [stream.addr(), (&raw mut state).expose_provenance(), 0]) };
    status != Some(SUCCESS) || state != 0
}

/// Has the buffer marked as freed when the stream gets here, since the kernels before that may still use it.
fn free_in_stream_order(buffers: Buffers, address: u64, caller: Caller, stream: Stream) -> bool {
    unsafe extern "C" fn reached(freeing: *mut (Buffers, u64, Caller)) {
        // SAFETY: the box was made below, and HIP calls this once.
        let (buffers, address, caller) = *unsafe { Box::from_raw(freeing) };
        buffers.end_stream_ordered_free(address, Some(caller));
    }
    if !buffers.begin_stream_ordered_free(address) {
        return false;
    }
    let freeing = Box::into_raw(Box::new((buffers, address, caller)));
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

/// Makes the pools look as they would without the checks.
fn empty_quarantine() {
    if Buffers::get().is_some_and(Buffers::holds_pool_memory) {
        synchronize();
        return_to_pools(true, std::ptr::null_mut());
        synchronize();
    }
}
