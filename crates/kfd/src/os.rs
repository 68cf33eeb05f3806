//! Small wrappers of system calls.

use std::{io, ptr};

pub(crate) use wavetap_runtime::lock;

use crate::abi::PAGE_SIZE;
use crate::config::CLOCK_HZ;

/// Turns a system call's -1 into its error.
pub(crate) fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn sysconf(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` takes no pointer.
    unsafe { libc::sysconf(name) }.max(1) as u64
}

pub(crate) fn cpu_count() -> u64 {
    sysconf(libc::_SC_NPROCESSORS_ONLN)
}

pub(crate) fn host_memory() -> u64 {
    sysconf(libc::_SC_PHYS_PAGES) * sysconf(libc::_SC_PAGESIZE)
}

/// Zeroed pages that cost memory only once touched, and that neither a forked child nor a core dump gets.
pub(crate) struct Pages {
    pub address: u64,
    size: usize,
}

impl Pages {
    pub(crate) fn new(size: u64) -> io::Result<Self> {
        let (access, size) = (libc::PROT_READ | libc::PROT_WRITE, size as usize);
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel picks a free range, and the advice concerns only that range.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), size, access, kind, -1, 0);
            check(start as isize)?;
            libc::madvise(start, size, libc::MADV_DONTFORK);
            libc::madvise(start, size, libc::MADV_DONTDUMP);
            Ok(Self { address: start as u64, size })
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own.
        unsafe { libc::munmap(self.address as *mut _, self.size) };
    }
}

/// The monotonic clock, in nanoseconds.
pub(crate) fn system_clock() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The monotonic clock, in a GPU's ticks.
pub(crate) fn gpu_clock() -> u64 {
    system_clock() / (1_000_000_000 / CLOCK_HZ)
}

/// Whether the process has something mapped at each of these pages.
pub(crate) fn is_mapped(address: u64, size: u64) -> bool {
    // SAFETY: an asynchronous `msync` does nothing but check the range.
    address.is_multiple_of(PAGE_SIZE) && unsafe { libc::msync(address as *mut _, size as usize, libc::MS_ASYNC) } == 0
}

/// Whether the process can write these pages, or only read them. `None` if it cannot do either.
pub(crate) fn pages_are_writable(address: u64, size: u64) -> Option<bool> {
    is_mapped(address, size).then_some(())?;
    // The runtime pins memory for every copy, and reading the list of mappings each time would be too slow. So that is
    // done only if the first or the last page refuses a write.
    // SAFETY: this advice changes no byte.
    let takes_writes = |page: u64| unsafe { libc::madvise(page as *mut _, 1, libc::MADV_POPULATE_WRITE) } == 0;
    if [address, address + size - PAGE_SIZE].into_iter().all(takes_writes) {
        return Some(true);
    }
    let mappings = wavetap_object::Process::new(std::process::id()).mappings().unwrap_or_default();
    let mut within = mappings.into_iter().filter(|it| it.range.start < address + size && address < it.range.end);
    within.try_fold(true, |all, mapping| mapping.readable.then_some(all && mapping.writable))
}
