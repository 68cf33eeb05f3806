//! Access to the descriptors that an output can name, as `-`, `/dev/stdout` and `/dev/fd/3` do.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::FileId;

/// Duplicates a descriptor, which this process must have inherited and which must be open for writing.
pub(crate) fn inherited(number: RawFd) -> io::Result<File> {
    // SAFETY: the call takes no pointer, and only fails if the descriptor is not open.
    let flags = Errno::result(unsafe { libc::fcntl(number, libc::F_GETFD) })?;
    let file = duplicate(number)?;
    // Every descriptor that this process opens itself has `FD_CLOEXEC`, and an inherited one cannot have it. The user
    // can only have meant an inherited one.
    if flags & libc::FD_CLOEXEC != 0 || status_flags(&file)? & OFlag::O_ACCMODE == OFlag::O_RDONLY {
        return Err(Errno::EBADF.into());
    }
    Ok(file)
}

/// What a descriptor refers to, if it is open.
pub(crate) fn file_id(number: RawFd) -> Option<FileId> {
    Some(FileId::from(&duplicate(number).ok()?.metadata().ok()?))
}

pub(crate) fn duplicate(number: RawFd) -> io::Result<File> {
    // SAFETY: the call takes no pointer. If it succeeds, the new descriptor has no other owner.
    unsafe { Ok(File::from_raw_fd(Errno::result(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3))?)) }
}

pub(crate) fn status_flags(file: &File) -> io::Result<OFlag> {
    Ok(OFlag::from_bits_retain(fcntl(file, FcntlArg::F_GETFL)?))
}
