//! Hooks on the few functions of libdrm that ROCr calls. Calls for real GPUs go on to the real library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use wavetap_kfd::CLOCK_HZ;

use super::device::open_render_node;
use super::hooks;
use crate::inside::{self, Process};

type Device = *const c_void;

/// The virtual GPUs are all alike, so one handle serves them all: this address.
static VIRTUAL: u8 = 0;

fn is_virtual(device: Device) -> bool {
    ptr::addr_eq(device, &VIRTUAL)
}

/// `struct amdgpu_gpu_info`.
#[repr(C)]
struct GpuInfo {
    ids: [u32; 3],
    family: u32,
    flags_and_clocks: [u64; 3],
    layout: [u32; 8],
    counter_khz: u32,
    graphics: [u32; 85],
}
const _: () = assert!(size_of::<GpuInfo>() == 416);

hooks! {
    fn drmOpenRender(minor: c_int) -> c_int {
        if inside::is_render_minor(minor as u32) { open_render_node() } else { drmOpenRender(minor) }
    }

    fn amdgpu_device_initialize(file: c_int, major: *mut u32, minor: *mut u32, device: *mut Device) -> c_int {
        initialize(file, major, minor, device).unwrap_or_else(|| amdgpu_device_initialize(file, major, minor, device))
    }

    fn amdgpu_device_initialize2(file: c_int, share: bool, major: *mut u32, minor: *mut u32, device: *mut Device) -> c_int {
        initialize(file, major, minor, device).unwrap_or_else(|| amdgpu_device_initialize2(file, share, major, minor, device))
    }

    fn amdgpu_device_deinitialize(device: Device) -> c_int {
        if is_virtual(device) { 0 } else { amdgpu_device_deinitialize(device) }
    }

    fn amdgpu_device_get_fd(device: Device) -> c_int {
        // The runtime closes this one in a forked child, so it cannot be the driver's own.
        if is_virtual(device) { open_render_node() } else { amdgpu_device_get_fd(device) }
    }

    fn amdgpu_get_marketing_name(device: Device) -> *const c_char {
        if is_virtual(device) { c"wavetap virtual GPU".as_ptr() } else { amdgpu_get_marketing_name(device) }
    }

    fn amdgpu_query_gpu_info(device: Device, info: *mut GpuInfo) -> c_int {
        if !is_virtual(device) {
            return amdgpu_query_gpu_info(device, info);
        }
        // SAFETY: libdrm's callers pass room for the result, for which all zeros are valid.
        unsafe {
            info.write_bytes(0, 1);
            (*info).family = Process::start().driver().config().drm_family();
            (*info).counter_khz = (CLOCK_HZ / 1000) as u32;
        }
        0
    }
}

fn initialize(file: c_int, major: *mut u32, minor: *mut u32, device: *mut Device) -> Option<c_int> {
    Process::behind(file)?;
    // SAFETY: libdrm's callers pass room for the version of the interface and for the handle.
    unsafe { (*major, *minor, *device) = (3, 54, ptr::from_ref(&VIRTUAL).cast()) };
    Some(0)
}

/// Finds a function in a libdrm that was loaded with `RTLD_LOCAL`, which `RTLD_NEXT` does not search.
pub(super) fn look_up(name: &CStr) -> *mut c_void {
    let in_library = |library: &CStr| {
        // SAFETY: both names are C strings, and nothing new is loaded.
        let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        // SAFETY: the handle is open.
        (!handle.is_null()).then(|| unsafe { libc::dlsym(handle, name.as_ptr()) })
    };
    in_library(c"libdrm_amdgpu.so.1").or_else(|| in_library(c"libdrm.so.2")).unwrap_or(ptr::null_mut())
}
