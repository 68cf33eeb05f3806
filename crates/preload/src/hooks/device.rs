//! The descriptors of `/dev/kfd` and the render nodes.
//!
//! A debugger opens `/dev/kfd` just as a program does, and must not start a GPU of its own. So both get a placeholder,
//! which becomes the driver's file with the first request that only a program makes.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};

use super::{look_up_libc, or_errno};
use crate::debugger;
use crate::inside::{self, Process};

/// A placeholder is a file with no name and this size, by which it is recognised even after `dup` or `fork`.
const PLACEHOLDER_SIZE: u16 = u16::from_be_bytes(*b"KF");

pub(super) fn open_kfd() -> c_int {
    look_up_libc();
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"wavetap-kfd".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => -1,
        descriptor => {
            // SAFETY: nothing else owns the new descriptor.
            let file = unsafe { File::from_raw_fd(descriptor) };
            or_errno(file.set_len(PLACEHOLDER_SIZE.into()).map(|()| file.into_raw_fd()).map_err(errno))
        }
    }
}

pub(super) fn open_render_node() -> c_int {
    look_up_libc();
    or_errno(Process::start().driver().open().map(IntoRawFd::into_raw_fd).map_err(errno))
}

/// Serves an ioctl, if `file` is a virtual device.
pub(super) fn ioctl(file: RawFd, code: u32, argument: *mut c_void) -> Option<Result<c_int, c_int>> {
    let process = Process::behind(file);
    if process.is_none() {
        inside::status(file).filter(|status| status.st_nlink == 0 && status.st_size == i64::from(PLACEHOLDER_SIZE))?;
        // SAFETY: the process passes what the kernel's driver would take.
        if let Some(result) = unsafe { debugger::SIDE.ioctl(code, argument.cast()) } {
            return Some(result.map_err(|errno| errno.0));
        }
        if let Err(error) = inside::is_active().then(|| replace(file))? {
            return Some(Err(errno(error)));
        }
    }
    // SAFETY: the process passes what the kernel's driver would take.
    let result = unsafe { process.unwrap_or_else(Process::start).driver().ioctl(code, argument.cast()) };
    Some(result.map(|()| 0).map_err(|errno| errno.0))
}

/// Makes the descriptor of a placeholder refer to the driver's file.
fn replace(placeholder: RawFd) -> io::Result<()> {
    let file = Process::start().driver().open()?;
    // SAFETY: the call takes no pointer, and the number goes on standing for `/dev/kfd`.
    match unsafe { libc::dup3(file.as_raw_fd(), placeholder, libc::O_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn errno(error: io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EIO)
}
