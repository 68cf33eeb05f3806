//! Hooks on libc's `stat` family. They redirect paths, and make the driver's descriptors look like devices.
//!
//! On 64-bit Linux, `stat64` is the same struct as `stat`. The functions with `x` in their names are those that
//! programs call if they were built for a glibc before 2.33, as Python's wheels are.

use std::ffi::{c_int, c_uint};

use super::files::{ANY_DEVICE, Path, classify};
use super::{device, hooks};
use crate::inside::paths::{Device, Virtual};

type Status = *mut libc::stat;

hooks! {
    fn stat(path: Path, to: Status) -> c_int { of_path(path, to, |path| stat(path, to)) }
    fn stat64(path: Path, to: Status) -> c_int { of_path(path, to, |path| stat64(path, to)) }
    fn lstat(path: Path, to: Status) -> c_int { of_path(path, to, |path| lstat(path, to)) }
    fn lstat64(path: Path, to: Status) -> c_int { of_path(path, to, |path| lstat64(path, to)) }
    fn fstatat(at: c_int, path: Path, to: Status, flags: c_int) -> c_int {
        relative_to(at, path, to, of_path(path, to, |path| fstatat(at, path, to, flags)))
    }
    fn fstatat64(at: c_int, path: Path, to: Status, flags: c_int) -> c_int {
        relative_to(at, path, to, of_path(path, to, |path| fstatat64(at, path, to, flags)))
    }
    fn statx(at: c_int, path: Path, flags: c_int, mask: c_uint, to: *mut libc::statx) -> c_int {
        of_path(path, to, |path| statx(at, path, flags, mask, to))
    }
    fn fstat(file: c_int, to: Status) -> c_int { of_file(file, to, fstat(file, to)) }
    fn fstat64(file: c_int, to: Status) -> c_int { of_file(file, to, fstat64(file, to)) }

    fn __xstat(version: c_int, path: Path, to: Status) -> c_int { of_path(path, to, |path| __xstat(version, path, to)) }
    fn __xstat64(version: c_int, path: Path, to: Status) -> c_int {
        of_path(path, to, |path| __xstat64(version, path, to))
    }
    fn __lxstat(version: c_int, path: Path, to: Status) -> c_int {
        of_path(path, to, |path| __lxstat(version, path, to))
    }
    fn __lxstat64(version: c_int, path: Path, to: Status) -> c_int {
        of_path(path, to, |path| __lxstat64(version, path, to))
    }
    fn __fxstatat(version: c_int, at: c_int, path: Path, to: Status, flags: c_int) -> c_int {
        of_path(path, to, |path| __fxstatat(version, at, path, to, flags))
    }
    fn __fxstatat64(version: c_int, at: c_int, path: Path, to: Status, flags: c_int) -> c_int {
        of_path(path, to, |path| __fxstatat64(version, at, path, to, flags))
    }
    fn __fxstat(version: c_int, file: c_int, to: Status) -> c_int { of_file(file, to, __fxstat(version, file, to)) }
    fn __fxstat64(version: c_int, file: c_int, to: Status) -> c_int { of_file(file, to, __fxstat64(version, file, to)) }
}

trait FileStatus {
    fn set_device(&mut self, device: Device);
}

const DEVICE_MODE: libc::mode_t = libc::S_IFCHR | 0o666;

impl FileStatus for libc::stat {
    fn set_device(&mut self, device: Device) {
        let (major, minor) = device.number();
        (self.st_mode, self.st_rdev, self.st_size) = (DEVICE_MODE, libc::makedev(major, minor), 0);
    }
}

impl FileStatus for libc::statx {
    fn set_device(&mut self, device: Device) {
        (self.stx_rdev_major, self.stx_rdev_minor) = device.number();
    }
}

fn of_path(path: Path, status: *mut impl FileStatus, real: impl FnOnce(Path) -> c_int) -> c_int {
    match classify(path) {
        Some(Virtual::Device(device)) => {
            let result = real(ANY_DEVICE.as_ptr());
            if result == 0 {
                // SAFETY: the call has filled in the status.
                unsafe { (*status).set_device(device) };
            }
            result
        }
        Some(Virtual::File(file) | Virtual::Host(file)) => real(file.as_ptr()),
        None => real(path),
    }
}

/// An empty path asks about the descriptor itself.
fn relative_to(at: c_int, path: Path, status: Status, result: c_int) -> c_int {
    // SAFETY: the call has succeeded, so the path is null or a C string.
    let is_empty = result == 0 && (path.is_null() || unsafe { *path } == 0);
    if is_empty && at >= 0 { of_file(at, status, result) } else { result }
}

fn of_file(file: c_int, status: Status, result: c_int) -> c_int {
    if result == 0 {
        // SAFETY: the call has filled in the status.
        let status = unsafe { &mut *status };
        device::identify(file, status).inspect(|&device| status.set_device(device));
    }
    result
}
