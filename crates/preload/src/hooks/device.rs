//! The descriptors of `/dev/kfd` and the render nodes.
//!
//! A debugger opens `/dev/kfd` just as a program does, and must not start a GPU of its own. So both get a placeholder,
//! which becomes the driver's file with the first request that only a program makes.

use std::ffi::{c_int, c_ulong, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, RawFd};

use wavetap_emu::unseen_by_sanitizer;
use wavetap_kfd::gpu_of_minor;

use super::{errno, hooks, look_up_libc, or_errno};
use crate::debugger;
use crate::inside::paths::Device;
use crate::inside::{self, Process};

/// A placeholder is a file with no name and this size, by which it is recognised even after `dup` or `fork`.
const PLACEHOLDER_SIZE: u16 = u16::from_be_bytes(*b"KF");

hooks! {
    fn ioctl(file: c_int, code: c_ulong, argument: *mut c_void) -> c_int {
        let serve_unseen = || unseen_by_sanitizer(|| serve(file, code as u32, argument));
        // Requests that every file takes, such as `FIOCLEX`, have other type bytes than KFD's and DRM's.
        match matches!((code >> 8) as u8, b'K' | b'd').then(serve_unseen).flatten() {
            Some(result) => or_errno(result),
            None => ioctl(file, code, argument),
        }
    }
}

pub(super) fn open(device: Device) -> c_int {
    look_up_libc();
    let Device::Node(minor) = device else { return open_placeholder() };
    let file = Process::start().driver().open_render_node(gpu_of_minor(minor).unwrap_or(0));
    or_errno(file.map(IntoRawFd::into_raw_fd).map_err(errno))
}

fn open_placeholder() -> c_int {
    let file = wavetap_runtime::memory_file(c"wavetap-kfd");
    or_errno(file.and_then(|file| file.set_len(PLACEHOLDER_SIZE.into()).map(|()| file.into_raw_fd())).map_err(errno))
}

fn is_placeholder(status: &libc::stat) -> bool {
    status.st_nlink == 0 && status.st_size == i64::from(PLACEHOLDER_SIZE)
}

/// The device that an open descriptor with this status stands for, if any.
pub(super) fn identify(file: RawFd, status: &libc::stat) -> Option<Device> {
    if status.st_nlink != 0 {
        return None;
    }
    let Some(process) = Process::with_file(status) else {
        let is_named_so = || {
            std::fs::read_link(format!("/proc/self/fd/{file}"))
                .is_ok_and(|it| it.to_string_lossy().contains(":wavetap-kfd"))
        };
        return (is_placeholder(status) && is_named_so()).then_some(Device::Kfd);
    };
    // SAFETY: the descriptor is open.
    let file = unsafe { BorrowedFd::borrow_raw(file) };
    let is_kfd = || wavetap_kfd::dma_buf_extent(file).is_none();
    process.driver().render_node_of(file).map(Device::render_node).or_else(|| is_kfd().then_some(Device::Kfd))
}

/// Serves an ioctl, if `file` is a virtual device.
fn serve(file: RawFd, code: u32, argument: *mut c_void) -> Option<Result<c_int, c_int>> {
    let process = Process::behind(file);
    if process.is_none() {
        inside::status(file).filter(is_placeholder)?;
        // SAFETY: the process passes what the kernel's driver would take.
        if let Some(result) = unsafe { debugger::SIDE.ioctl(code, argument.cast()) } {
            return Some(result.map_err(|errno| errno.0));
        }
        if let Err(error) = inside::is_active().then(|| replace(file))? {
            return Some(Err(errno(error)));
        }
    }
    let driver = process.unwrap_or_else(Process::start).driver();
    // SAFETY: the descriptor is open, and the process passes what the kernel's driver would take.
    let result = unsafe { driver.ioctl(BorrowedFd::borrow_raw(file), code, argument.cast()) };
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
