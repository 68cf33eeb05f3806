//! Hooks on the few functions of libdrm that ROCr calls. Calls for real GPUs go on to the real library.

mod objects;
mod refused;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};
use std::ptr;

use wavetap_kfd::{CLOCK_HZ, DRM_VERSION};

use super::{RealFunction, device, errno, hooks, real_dlsym};
use crate::inside::Process;
use crate::inside::paths::Device;

/// A pointer to one of libdrm's structs, or to a [`Tagged`].
type Handle = *mut c_void;

/// What the handle of something virtual points to.
#[repr(C)]
struct Tagged<T> {
    /// Always the address of [`TAG`], with which none of libdrm's structs starts.
    tag: *const u8,
    value: T,
}

static TAG: u8 = 0;

impl<T> Tagged<T> {
    fn new_handle(value: T) -> Handle {
        Box::into_raw(Box::new(Self { tag: &TAG, value })).cast()
    }

    /// `None` for one of libdrm's own handles.
    fn get<'a>(handle: Handle) -> Option<&'a mut T> {
        let tagged = handle.cast::<Self>();
        // SAFETY: libdrm's callers pass a live handle of the right kind, and do not change one object from two threads.
        unsafe { (!tagged.is_null() && ptr::eq((*tagged).tag, &TAG)).then(|| &mut (*tagged).value) }
    }

    /// Like [`Tagged::get`], and this ends the handle.
    fn take(handle: Handle) -> Option<T> {
        // SAFETY: the box was made by `new_handle`, and the caller gives it up.
        Self::get(handle).map(|_| unsafe { Box::from_raw(handle.cast::<Self>()) }.value)
    }
}

struct VirtualDevice {
    /// The GPU's position.
    gpu: u32,
    /// Its render node. The runtime closes this itself in a forked child.
    file: RawFd,
}

fn is_virtual(device: Handle) -> bool {
    Tagged::<VirtualDevice>::get(device).is_some()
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
        Device::node(minor as u32).map_or_else(|| drmOpenRender(minor), device::open)
    }

    fn amdgpu_device_initialize(file: c_int, major: *mut u32, minor: *mut u32, device: *mut Handle) -> c_int {
        initialize(file, major, minor, device).unwrap_or_else(|| amdgpu_device_initialize(file, major, minor, device))
    }

    fn amdgpu_device_initialize2(file: c_int, share: bool, major: *mut u32, minor: *mut u32, device: *mut Handle) -> c_int {
        initialize(file, major, minor, device).unwrap_or_else(|| amdgpu_device_initialize2(file, share, major, minor, device))
    }

    fn amdgpu_device_deinitialize(device: Handle) -> c_int {
        let Some(VirtualDevice { file, .. }) = Tagged::take(device) else { return amdgpu_device_deinitialize(device) };
        // SAFETY: the descriptor is the device's own.
        unsafe { libc::close(file) };
        0
    }

    fn amdgpu_device_get_fd(device: Handle) -> c_int {
        Tagged::<VirtualDevice>::get(device).map_or_else(|| amdgpu_device_get_fd(device), |device| device.file)
    }

    fn amdgpu_get_marketing_name(device: Handle) -> *const c_char {
        if is_virtual(device) { c"wavetap virtual GPU".as_ptr() } else { amdgpu_get_marketing_name(device) }
    }

    fn amdgpu_query_info(device: Handle, query: u32, size: u32, result: *mut c_void) -> c_int {
        const DRM_IOCTL_AMDGPU_INFO: libc::c_ulong = 0x4020_6445;
        let Some(&mut VirtualDevice { file, .. }) = Tagged::get(device) else {
            return amdgpu_query_info(device, query, size, result);
        };
        let mut request = [result as u64, u64::from(query) << 32 | u64::from(size), 0, 0];
        // SAFETY: this is a `drm_amdgpu_info`. In this library the name leads to the hook.
        match unsafe { libc::ioctl(file, DRM_IOCTL_AMDGPU_INFO, request.as_mut_ptr()) } {
            0 => 0,
            _ => -errno(std::io::Error::last_os_error()),
        }
    }

    fn amdgpu_query_gpu_info(device: Handle, info: *mut GpuInfo) -> c_int {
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

fn initialize(file: c_int, major: *mut u32, minor: *mut u32, device: *mut Handle) -> Option<c_int> {
    let driver = Process::behind(file)?.driver();
    // SAFETY: the descriptor is open, since it is the driver's.
    let gpu = driver.render_node_of(unsafe { BorrowedFd::borrow_raw(file) })?;
    Some(driver.open_render_node(gpu).map_or_else(
        |error| -errno(error),
        |file| {
            let handle = Tagged::new_handle(VirtualDevice { gpu, file: file.into_raw_fd() });
            // SAFETY: libdrm's callers pass room for the version of the interface and for the handle.
            unsafe { ((*major, *minor), *device) = (DRM_VERSION, handle) };
            0
        },
    ))
}

pub(super) fn hooked_functions() -> impl Iterator<Item = &'static RealFunction> {
    [real::ALL, objects::real::ALL, refused::real::ALL].into_iter().flatten().copied()
}

/// Finds a function in a libdrm that was loaded with `RTLD_LOCAL`, which `RTLD_NEXT` does not search.
pub(super) fn look_up(name: &CStr) -> *mut c_void {
    let in_library = |library: &CStr| {
        // SAFETY: both names are C strings, and nothing new is loaded.
        let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        // SAFETY: the handle is open.
        (!handle.is_null()).then(|| unsafe { real_dlsym()(handle, name.as_ptr()) })
    };
    in_library(c"libdrm_amdgpu.so.1").or_else(|| in_library(c"libdrm.so.2")).unwrap_or(ptr::null_mut())
}
