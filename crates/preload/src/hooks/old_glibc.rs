//! Stands in for the hooked functions that an old glibc lacks: `stat` and its kin before 2.33, and `statx` before 2.28.
//!
//! No program for such a system calls them. But wavetap's own code does, since the linker has bound it to the hooks.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

type Status = *mut libc::stat;

/// The function with this name, or null.
pub(super) fn stand_in(name: &CStr) -> *mut c_void {
    let name = name.to_bytes();
    match name.strip_suffix(b"64").unwrap_or(name) {
        b"stat" => stat as _,
        b"lstat" => lstat as _,
        b"fstat" => fstat as _,
        b"fstatat" => fstatat as _,
        b"statx" => statx as _,
        _ => std::ptr::null_mut(),
    }
}

unsafe extern "C" fn stat(path: *const c_char, to: Status) -> c_int {
    // SAFETY: the caller has passed what `stat` takes.
    unsafe { fstatat(libc::AT_FDCWD, path, to, 0) }
}

unsafe extern "C" fn lstat(path: *const c_char, to: Status) -> c_int {
    // SAFETY: the caller has passed what `lstat` takes.
    unsafe { fstatat(libc::AT_FDCWD, path, to, libc::AT_SYMLINK_NOFOLLOW) }
}

unsafe extern "C" fn fstat(file: c_int, to: Status) -> c_int {
    // SAFETY: the caller has passed what `fstat` takes. On 64-bit Linux, libc's struct is the kernel's.
    unsafe { libc::syscall(libc::SYS_fstat, file, to) as c_int }
}

unsafe extern "C" fn fstatat(at: c_int, path: *const c_char, to: Status, flags: c_int) -> c_int {
    // SAFETY: the caller has passed what `fstatat` takes. On 64-bit Linux, libc's struct is the kernel's.
    unsafe { libc::syscall(libc::SYS_newfstatat, at, path, to, flags) as c_int }
}

unsafe extern "C" fn statx(at: c_int, path: *const c_char, flags: c_int, mask: c_uint, to: *mut c_void) -> c_int {
    // SAFETY: the caller has passed what `statx` takes, which is what the system call does.
    unsafe { libc::syscall(libc::SYS_statx, at, path, flags, mask, to) as c_int }
}
