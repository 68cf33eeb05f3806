//! The descriptors of `/dev/kfd` and the render nodes.
//!
//! A debugger opens `/dev/kfd` just as a program does, and must not start a GPU of its own. So both get a stand-in,
//! which becomes the driver's file with the first request that only a program makes.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};

use super::or_errno;
use crate::debugger;
use crate::inside::{self, Process};

/// A stand-in is a file with no name and this size, by which it is known also after `dup` or `fork`.
const STAND_IN_SIZE: u16 = u16::from_be_bytes(*b"KF");

pub(super) fn open_kfd() -> c_int {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"wavetap-kfd".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => -1,
        descriptor => {
            // SAFETY: nothing else owns the new descriptor.
            let file = unsafe { File::from_raw_fd(descriptor) };
            or_errno(file.set_len(STAND_IN_SIZE.into()).map(|()| file.into_raw_fd()).map_err(errno))
        }
    }
}

pub(super) fn open_render_node() -> c_int {
    or_errno(Process::start().driver().open().map(IntoRawFd::into_raw_fd).map_err(errno))
}

/// Serves an ioctl, if `file` is a virtual device.
pub(super) fn ioctl(file: RawFd, code: u32, argument: *mut c_void) -> Option<Result<c_int, c_int>> {
    let process = Process::behind(file);
    if process.is_none() {
        inside::status(file).filter(|status| status.st_nlink == 0 && status.st_size == i64::from(STAND_IN_SIZE))?;
        // SAFETY: the process passes what the kernel's driver would take.
        if let Some(result) = unsafe { debugger::SIDE.ioctl(code, argument.cast()) } {
            return Some(result.map_err(|errno| errno.0));
        }
        if let Err(error) = inside::is_active().then(|| replace(file))? {
            return Some(Err(errno(error)));
        }
    }
    // SAFETY: as above.
    let result = unsafe { process.unwrap_or_else(Process::start).driver().ioctl(code, argument.cast()) };
    Some(result.map(|()| 0).map_err(|errno| errno.0))
}

fn replace(stand_in: RawFd) -> io::Result<()> {
    let file = Process::start().driver().open()?;
    // SAFETY: the call takes no pointer, and the number goes on standing for `/dev/kfd`.
    match unsafe { libc::dup3(file.as_raw_fd(), stand_in, libc::O_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn errno(error: io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EIO)
}
