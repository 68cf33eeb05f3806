//! Hooks on the functions of HIP that allocate, free, copy and fill. Outside `wavetap check` they only pass calls on.
//!
//! Pointers are declared as integers here, since wavetap never follows them.

mod allocating;
mod captures;
mod mapping;
mod sizes;
mod transfers;

use std::ffi::{CStr, c_int, c_void};

use super::RealFunction;

/// `hipError_t`.
type Status = c_int;
/// `hipStream_t`.
type Stream = *mut c_void;

const SUCCESS: Status = 0;

/// `hipExtent` or `hipPos`. The first number counts bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Extent([u64; 3]);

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

/// Finds a function in a HIP that was loaded with `RTLD_LOCAL`, as one of a Python module is.
pub(super) fn look_up(name: &CStr) -> *mut c_void {
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `found` is the variable below.
        unsafe {
            let path = CStr::from_ptr((*library).dlpi_name);
            let is_hip =
                path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(|it| it.starts_with(b"libamdhip64"));
            if is_hip {
                *found.cast() = path.as_ptr();
            }
            is_hip.into()
        }
    }
    let mut path: *const libc::c_char = std::ptr::null();
    // SAFETY: `visit` has the signature that the loader asks for. The path is that of a loaded library, and nothing new
    // is loaded.
    unsafe {
        libc::dl_iterate_phdr(Some(visit), (&raw mut path).cast());
        let handle =
            if path.is_null() { std::ptr::null_mut() } else { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() { handle } else { super::real_dlsym()(handle, name.as_ptr()) }
    }
}

/// Stands in for any of HIP's functions in a process without HIP, where a program that probes for HIP finds the hooks.
pub(super) extern "C" fn no_device() -> Status {
    const NO_DEVICE: Status = 100;
    NO_DEVICE
}

pub(super) fn hooked_functions() -> impl Iterator<Item = &'static RealFunction> {
    [allocating::real::ALL, captures::real::ALL, mapping::real::ALL, sizes::real::ALL, transfers::real::ALL]
        .into_iter()
        .flatten()
        .copied()
}

/// Whether the process has loaded HIP.
pub(super) fn is_loaded() -> bool {
    !look_up(c"hipMalloc").is_null()
}
