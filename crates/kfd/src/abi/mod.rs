//! The interface that Linux defines in `kfd_ioctl.h`: request numbers, flags and argument layouts.

mod args;
mod request;

pub(crate) use args::*;
pub(crate) use request::Request;

/// The version that the driver reports. 1.14 has the debug interface and event ages. From 1.15 on, ROCr would
/// offer virtual memory management, which needs DMA-BUF.
pub(crate) const VERSION: Version = Version { major: 1, minor: 14 };

pub(crate) const PAGE_SIZE: u64 = 4096;

/// An error number, as a failed `ioctl` leaves it in `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", std::io::Error::from_raw_os_error(*.0))]
pub struct Errno(pub i32);

impl Errno {
    pub(crate) const BAD_ADDRESS: Self = Self(libc::EFAULT);
    pub(crate) const INVALID: Self = Self(libc::EINVAL);
    pub(crate) const IO: Self = Self(libc::EIO);
    pub(crate) const NO_MEMORY: Self = Self(libc::ENOMEM);
    pub(crate) const NOT_PERMITTED: Self = Self(libc::EPERM);
    pub(crate) const UNKNOWN_REQUEST: Self = Self(libc::ENOTTY);
}

/// What stopped a queue, numbered as in `kfd_dbg_trap_exception_code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exception {
    Abort = 1,
    Trap = 2,
    IllegalInstruction = 4,
    ApertureViolation = 6,
    InvalidDimensions = 16,
    InvalidLdsSize = 17,
    InvalidCode = 18,
    UnsupportedPacket = 20,
    InvalidWorkgroupSize = 21,
    UnsupportedVendorPacket = 23,
}

impl Exception {
    pub(crate) fn mask(self) -> u64 {
        1 << (self as u32 - 1)
    }
}

pub(crate) mod queue_type {
    pub const SDMA: u32 = 1;
    pub const AQL: u32 = 2;
}

pub(crate) mod event_type {
    pub const SIGNAL: u32 = 0;
    pub const DEBUG: u32 = 5;
    pub const MEMORY: u32 = 8;
}

pub(crate) mod memory_flag {
    pub const VRAM: u32 = 1 << 0;
    pub const USER_POINTER: u32 = 1 << 2;
    pub const DOORBELL: u32 = 1 << 3;
    pub const WRITABLE: u32 = 1 << 31;
}
