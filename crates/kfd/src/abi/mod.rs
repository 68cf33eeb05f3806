//! The interface that Linux defines in `kfd_ioctl.h`: request numbers, flags and argument layouts.

mod args;
pub(crate) mod debug;
pub(crate) mod drm;
mod request;

pub(crate) use args::*;
pub(crate) use request::{Request, argument_size};
pub(crate) use wavetap_emu::PAGE_SIZE;

/// The version that the driver reports. ROCr offers its virtual memory API from 1.15 on, and contiguous memory from
/// 1.16.
pub(crate) const VERSION: Version = Version { major: 1, minor: 17 };

/// An error number, as a failed `ioctl` leaves it in `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", std::io::Error::from_raw_os_error(*.0))]
pub struct Errno(pub i32);

impl Errno {
    pub(crate) const AGAIN: Self = Self(libc::EAGAIN);
    pub(crate) const ALREADY: Self = Self(libc::EALREADY);
    pub(crate) const BAD_ADDRESS: Self = Self(libc::EFAULT);
    pub(crate) const BAD_FILE: Self = Self(libc::EBADF);
    pub(crate) const DENIED: Self = Self(libc::EACCES);
    pub(crate) const INVALID: Self = Self(libc::EINVAL);
    pub(crate) const IO: Self = Self(libc::EIO);
    pub(crate) const NO_DATA: Self = Self(libc::ENODATA);
    pub(crate) const NO_DEVICE: Self = Self(libc::ENODEV);
    pub(crate) const NO_MEMORY: Self = Self(libc::ENOMEM);
    pub(crate) const NO_PROCESS: Self = Self(libc::ESRCH);
    pub(crate) const NOT_PERMITTED: Self = Self(libc::EPERM);
    pub(crate) const NOT_SUPPORTED: Self = Self(libc::EOPNOTSUPP);
    pub(crate) const UNKNOWN_REQUEST: Self = Self(libc::ENOTTY);
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        error.raw_os_error().map_or(Self::IO, Self)
    }
}

/// What has happened to a queue, a GPU or a process, numbered as in `kfd_dbg_trap_exception_code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exception {
    Abort = 1,
    Trap = 2,
    MathError = 3,
    IllegalInstruction = 4,
    MemoryViolation = 5,
    ApertureViolation = 6,
    InvalidDimensions = 16,
    InvalidLdsSize = 17,
    InvalidCode = 18,
    UnsupportedPacket = 20,
    InvalidWorkgroupSize = 21,
    UnsupportedVendorPacket = 23,
    NewQueue = 31,
    QueueDeleted = 32,
    DeviceMemoryViolation = 33,
    NewDevice = 36,
    Runtime = 48,
}

impl Exception {
    /// The masks of those that belong to a queue, and to a GPU. The others are the process's.
    pub(crate) const OF_QUEUES: u64 = (1 << 31) - 1;
    pub(crate) const OF_DEVICES: u64 = 0x1f << 31;

    pub(crate) fn mask(self) -> u64 {
        1 << (self as u32 - 1)
    }
}

pub(crate) mod queue_type {
    pub const PM4: u32 = 0;
    pub const SDMA: u32 = 1;
    pub const AQL: u32 = 2;
    pub const SDMA_ON_CHOSEN_ENGINE: u32 = 4;
}

pub(crate) mod event_type {
    pub const SIGNAL: u32 = 0;
    pub const DEBUG: u32 = 5;
    pub const MEMORY: u32 = 8;
}

pub(crate) mod memory_flag {
    pub const VRAM: u32 = 1 << 0;
    pub const GTT: u32 = 1 << 1;
    pub const USER_POINTER: u32 = 1 << 2;
    pub const DOORBELL: u32 = 1 << 3;
    pub const PUBLIC: u32 = 1 << 29;
    pub const WRITABLE: u32 = 1 << 31;
    /// Those that an importer is told.
    pub const OF_DMA_BUFS: u32 = VRAM | GTT | PUBLIC;
}
