//! Tells the checks about memory that the program maps: with HIP's virtual memory API, or from another process.
//!
//! A reservation of addresses counts as one buffer, since a program treats it so. Its parts that are not mapped fault.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::sync::Mutex;

use wavetap_runtime::lock;

use super::allocating::written;
use super::{SUCCESS, Status, call};
use crate::hooks::hooks;
use crate::inside::Buffers;

/// `hipIpcMemHandle_t`, which is passed by value.
#[derive(Clone, Copy)]
#[repr(C)]
struct IpcHandle([u8; 64]);

/// The handles from `hipMemCreate` through which only one mapping has reached the memory so far, each with that mapping
/// if it exists yet. Only the bytes of such a mapping can be known to be uninitialised.
static PRIVATE_HANDLES: Mutex<BTreeMap<u64, Option<Range<u64>>>> = Mutex::new(BTreeMap::new());

hooks! {
    fn hipMemAddressReserve(result: *mut u64, size: u64, alignment: u64, wanted: u64, flags: u64) -> Status {
        after(hipMemAddressReserve(result, size, alignment, wanted, flags), |buffers| buffers.reserve(written(result), size))
    }

    fn hipMemAddressFree(address: u64, size: u64) -> Status {
        after(hipMemAddressFree(address, size), |buffers| buffers.forget(address))
    }

    fn hipMemCreate(result: *mut u64, size: u64, properties: *const c_void, flags: u64) -> Status {
        after(hipMemCreate(result, size, properties, flags), |_| _ = lock(&PRIVATE_HANDLES).insert(written(result), None))
    }

    fn hipMemRelease(handle: u64) -> Status {
        after(hipMemRelease(handle), |_| _ = lock(&PRIVATE_HANDLES).remove(&handle))
    }

    fn hipMemMap(address: u64, size: u64, offset: u64, handle: u64, flags: u64) -> Status {
        after(hipMemMap(address, size, offset, handle, flags), |buffers| {
            if let Some(first @ None) = lock(&PRIVATE_HANDLES).get_mut(&handle) {
                buffers.undefine(address..address + size);
                return *first = Some(address..address + size);
            }
            stop_following(buffers, handle);
            buffers.define(address..address + size);
        })
    }

    fn hipMemRetainAllocationHandle(result: *mut u64, address: u64) -> Status {
        // The handle may have been released, and then nothing else would connect its next mapping with this one.
        after(hipMemRetainAllocationHandle(result, address), |buffers| buffers.assume_initialized(address))
    }

    fn hipMemExportToShareableHandle(result: *mut c_void, handle: u64, kind: c_int, flags: u64) -> Status {
        after(hipMemExportToShareableHandle(result, handle, kind, flags), |buffers| stop_following(buffers, handle))
    }

    fn hipIpcGetMemHandle(handle: *mut c_void, address: u64) -> Status {
        after(hipIpcGetMemHandle(handle, address), |buffers| buffers.share(address))
    }

    fn hipMemPoolExportPointer(data: *mut c_void, address: u64) -> Status {
        after(hipMemPoolExportPointer(data, address), |buffers| buffers.share(address))
    }

    fn hipIpcOpenMemHandle(result: *mut u64, handle: IpcHandle, flags: c_uint) -> Status {
        after(hipIpcOpenMemHandle(result, handle, flags), |buffers| {
            let (mut start, mut size) = (0u64, 0u64);
            let arguments = [(&raw mut start).expose_provenance(), (&raw mut size).expose_provenance(), written(result) as usize];
            // SAFETY: the function takes room for the two results, and an address.
            if unsafe { call(c"hipMemGetAddressRange", arguments) } == Some(SUCCESS) {
                buffers.attach(start, size);
            }
        })
    }

    fn hipIpcCloseMemHandle(address: u64) -> Status {
        after(hipIpcCloseMemHandle(address), |buffers| buffers.forget(address))
    }
}

/// Does `work` if the call has succeeded under `check`.
fn after(status: Status, work: impl FnOnce(Buffers)) -> Status {
    if let Some(buffers) = Buffers::get().filter(|_| status == SUCCESS) {
        work(buffers);
    }
    status
}

/// The handle's memory can now change at other addresses, or in other processes.
fn stop_following(buffers: Buffers, handle: u64) {
    let first_mapping = lock(&PRIVATE_HANDLES).remove(&handle).flatten();
    first_mapping.into_iter().for_each(|mapping| buffers.define(mapping));
    buffers.add_gap("what happens through other mappings of memory from hipMemMap, which counts as initialised");
}
