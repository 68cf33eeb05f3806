//! Files that exist only in memory.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

/// Like `memfd_create`, which glibc only has from 2.27 on. The file is closed on `exec`.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns the new descriptor.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor as RawFd) }),
    }
}
