//! Noticing that the runtime has passed over the virtual GPU, which it does in silence for a chip newer than itself.

use std::ffi::c_void;
use std::ptr;

use crate::inside;

type Visit = unsafe extern "C" fn(agent: u64, data: *mut c_void) -> u32;

const SUCCESS: u32 = 0;
const BREAK: u32 = 1;
const INFO_DEVICE: u32 = 17;
const DEVICE_GPU: u32 = 1;

/// The start of `CoreApiTable`.
#[repr(C)]
struct CoreTable {
    version: [u32; 4],
    before: [*const c_void; 5],
    iterate_agents: unsafe extern "C" fn(Visit, data: *mut c_void) -> u32,
    agent_get_info: unsafe extern "C" fn(agent: u64, attribute: u32, value: *mut c_void) -> u32,
}

/// Ends the process if its runtime has no GPU.
///
/// # Safety
/// `core` is the table that ROCr passed to `OnLoad`.
pub(super) unsafe fn expect_gpu(core: *mut c_void) {
    unsafe extern "C" fn stop_at_gpu(agent: u64, core: *mut c_void) -> u32 {
        let mut device = 0;
        // SAFETY: `core` is the table, and this attribute has 32 bits.
        unsafe { ((*core.cast::<CoreTable>()).agent_get_info)(agent, INFO_DEVICE, ptr::from_mut(&mut device).cast()) };
        if device == DEVICE_GPU { BREAK } else { SUCCESS }
    }
    // SAFETY: the caller vouches for the table.
    let found_none = unsafe { ((*core.cast::<CoreTable>()).iterate_agents)(stop_at_gpu, core) } == SUCCESS;
    // With this variable, the user may have hidden the GPU.
    if found_none && std::env::var_os("ROCR_VISIBLE_DEVICES").is_none() {
        inside::refuse_runtime();
    }
}
