//! Notices a store to a doorbell without spinning.
//!
//! A doorbell is a plain store, so only a page fault can announce it. A `SIGSEGV` handler would disturb the
//! program's own handlers and any debugger. `userfaultfd` disturbs neither, and needs no privilege for faults in
//! user mode. Where it is refused, as by Docker's default profile, the queues are polled instead.
//!
//! The stored values are never read: the write pointers say the same.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Mutex;
use std::time::Duration;
use std::{ptr, thread};

use crate::abi::PAGE_SIZE;
use crate::memory::DOORBELL_BYTES;
use crate::os::{check, lock};

// From `linux/userfaultfd.h`.
const USER_MODE_ONLY: libc::c_int = 1;
const API_VERSION: u64 = 0xaa;
const MODE_MISSING: u64 = 1;
const API: u8 = 0x3f;
const REGISTER: u8 = 0x00;
const ZERO_PAGE: u8 = 0x04;

pub(super) struct Doorbells {
    faults: Option<File>,
    /// Where the runtime has each GPU's doorbells.
    ranges: Mutex<Vec<u64>>,
}

impl Doorbells {
    pub(super) fn new() -> Self {
        Self { faults: open_faults().ok(), ranges: Mutex::default() }
    }

    /// Watches the doorbells that the runtime has mapped at `address`.
    pub(super) fn add(&self, address: u64) -> io::Result<()> {
        let (Some(faults), mut ranges) = (&self.faults, lock(&self.ranges)) else { return Ok(()) };
        if !ranges.contains(&address) {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: the range holds only doorbells, whose contents nothing reads.
            let mapped =
                unsafe { libc::mmap(address as _, DOORBELL_BYTES as _, access, kind | libc::MAP_FIXED, -1, 0) };
            check(mapped as isize)?;
            request(faults, REGISTER, [address, DOORBELL_BYTES, MODE_MISSING, 0])?;
            ranges.push(address);
        }
        Ok(())
    }

    pub(super) fn remove(&self, address: u64) {
        lock(&self.ranges).retain(|&other| other != address);
    }

    /// Makes the next store to a doorbell end [`Doorbells::wait`]. `false` means that this cannot be done, as for a
    /// program that maps its doorbells without allocating them.
    pub(super) fn arm(&self) -> bool {
        let ranges = lock(&self.ranges);
        for &address in &*ranges {
            // SAFETY: as in `add`. The runtime frees doorbells through `remove` before it unmaps them.
            unsafe { libc::madvise(address as _, DOORBELL_BYTES as _, libc::MADV_DONTNEED) };
        }
        !ranges.is_empty()
    }

    /// Sleeps until `timeout` or an armed doorbell rings, and says whether one did.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> bool {
        let Some(mut faults) = self.faults.as_ref() else {
            thread::sleep(timeout.unwrap_or_default());
            return false;
        };
        let mut ready = libc::pollfd { fd: faults.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let timeout =
            timeout.map(|time| libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ });
        // SAFETY: the pointers are to locals, or null where that is allowed.
        unsafe { libc::ppoll(&mut ready, 1, timeout.as_ref().map_or(ptr::null(), ptr::from_ref), ptr::null()) };
        if ready.revents & libc::POLLNVAL != 0 {
            // The program has closed all its descriptors, so `ppoll` returns at once. Sleep so as not to spin.
            thread::sleep(Duration::from_secs(1));
        }
        let mut message = [0u64; 4];
        let rang =
            ready.revents & libc::POLLIN != 0 && faults.read(zerocopy::IntoBytes::as_mut_bytes(&mut message)).is_ok();
        if rang {
            // This lets the thread that faulted go on. It fails only if the page is there already, which does the same.
            let _ = request(faults, ZERO_PAGE, [message[2] & !(PAGE_SIZE - 1), PAGE_SIZE, 0, 0]);
        }
        rang
    }
}

fn open_faults() -> io::Result<File> {
    let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY;
    // SAFETY: the call takes no pointer, and nothing else owns the new descriptor.
    let faults = unsafe { File::from_raw_fd(check(libc::syscall(libc::SYS_userfaultfd, flags))? as _) };
    request(&faults, API, [API_VERSION, 0, 0])?;
    Ok(faults)
}

fn request<const WORDS: usize>(faults: &File, number: u8, mut argument: [u64; WORDS]) -> io::Result<()> {
    let code = libc::_IOWR::<[u64; WORDS]>(API_VERSION as u32, number.into());
    // SAFETY: the code states the argument's size.
    check(unsafe { libc::ioctl(faults.as_raw_fd(), code, argument.as_mut_ptr()) }).map(drop)
}
