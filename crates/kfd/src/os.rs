//! Small wrappers of system calls.

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::{io, ptr};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
pub(crate) use wavetap_runtime::lock;

use crate::abi::PAGE_SIZE;
use crate::config::CLOCK_HZ;

/// How `/proc` starts the name of the file behind device memory.
pub(crate) const STORE_PATH: &str = "/memfd:wavetap-gpu";

/// Turns a system call's -1 into its error.
pub(crate) fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// A process's ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pid(pub u32);

impl Pid {
    /// Unlike a signal, a pidfd also tells of a process that its parent has not waited for yet.
    pub(crate) fn has_ended(self) -> bool {
        // SAFETY: the first call takes no pointer, and nothing else owns its descriptor. The second gets a local.
        unsafe {
            let file = match check(libc::syscall(libc::SYS_pidfd_open, self.0, 0)) {
                Ok(file) => OwnedFd::from_raw_fd(file as _),
                Err(error) => return error.raw_os_error() == Some(libc::ESRCH),
            };
            libc::poll(&mut libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 }, 1, 0) == 1
        }
    }
}

/// Writes a file below `directory`, and makes the directories that it needs.
pub(crate) fn write_text(directory: &Path, name: &str, text: &str) -> io::Result<()> {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap_or(directory))?;
    fs::write(path, text)
}

/// Opens a file again. Unlike a copy of the descriptor, the result has a position and locks of its own.
pub(crate) fn reopen(file: BorrowedFd) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/thread-self/fd/{}", file.as_raw_fd()))
}

pub(crate) fn position(file: BorrowedFd) -> Option<u64> {
    // SAFETY: the call takes no pointer, and changes nothing.
    unsafe { libc::lseek(file.as_raw_fd(), 0, libc::SEEK_CUR) }.try_into().ok()
}

/// Maps the pages of the shared mapping at `from` once more, in place of whatever is at `to`.
///
/// # Safety
/// Nothing may be using `to`.
pub(crate) unsafe fn map_again(from: u64, to: Range<u64>, protection: libc::c_int) -> io::Result<()> {
    let (size, flags) = ((to.end - to.start) as usize, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    // SAFETY: an old size of zero leaves `from` as it is, and the caller vouches for `to`.
    unsafe {
        check(libc::mremap(from as *mut _, 0, size, flags, to.start) as isize)?;
        check(libc::mprotect(to.start as *mut _, size, protection)).map(drop)
    }
}

/// Replaces whatever is at `range` by addresses that lead nowhere.
///
/// # Safety
/// Nothing may be using `range`.
pub(crate) unsafe fn reserve(range: Range<u64>) {
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    // SAFETY: the caller vouches for the range.
    unsafe { libc::mmap(range.start as *mut _, (range.end - range.start) as usize, libc::PROT_NONE, kind, -1, 0) };
}

/// Empty if they cannot be read.
pub(crate) fn own_mappings() -> Vec<wavetap_object::Mapping> {
    wavetap_object::Process::new(std::process::id()).mappings().unwrap_or_default()
}

/// Copies bytes of this process, unless they cannot be read.
fn read_own(address: u64, to: &mut [u8]) -> nix::Result<usize> {
    let remote = [RemoteIoVec { base: address as usize, len: to.len() }];
    process_vm_readv(nix::unistd::getpid(), &mut [io::IoSliceMut::new(to)], &remote)
}

/// Whether the process holds these addresses, but cannot read at the first or at the last.
pub(crate) fn is_only_reserved(range: &Range<u64>) -> bool {
    let is_unreadable = |address: u64| read_own(address, &mut [0]) == Err(nix::Error::EFAULT);
    is_mapped(range.start, range.end - range.start) && is_unreadable(range.start) && is_unreadable(range.end - 1)
}

/// Whether the process has device memory mapped at all these addresses.
pub(crate) fn shows_device_memory(range: &Range<u64>) -> bool {
    let mut mappings = own_mappings().into_iter();
    let file = mappings.find(|it| it.range.start <= range.start && range.end <= it.range.end).and_then(|it| it.file);
    file.is_some_and(|(path, _)| path.to_string_lossy().starts_with(STORE_PATH))
}

/// Whether these are private pages of no file that hold only zeros. ROCr 6 reserves addresses so.
pub(crate) fn is_blank(range: &Range<u64>) -> bool {
    const PAGE: usize = PAGE_SIZE as usize;
    let (start, size) = (range.start as *mut libc::c_void, (range.end - range.start) as usize);
    let (mut is_resident, mut bytes) = (vec![0u8; size.div_ceil(PAGE)], [0; PAGE]);
    let mut is_zero = |page: u64| read_own(page, &mut bytes) == Ok(PAGE) && bytes == [0; PAGE];
    // SAFETY: there is a byte for each page. Linux takes the advice only for private pages of no file, and a child
    // would see zeros in these anyway.
    unsafe {
        libc::mincore(start, size, is_resident.as_mut_ptr()) == 0
            && range.clone().step_by(PAGE).zip(is_resident).all(|(page, flags)| flags & 1 == 0 || is_zero(page))
            && libc::madvise(start, size, libc::MADV_WIPEONFORK) == 0
    }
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

/// Whether the process has all these pages, and can write the first and the last. The runtime pins memory for every
/// large copy, and reading the list of mappings each time would be too slow.
pub(crate) fn takes_writes(address: u64, size: u64) -> bool {
    // SAFETY: this advice changes no byte.
    let is_writable = |page: u64| unsafe { libc::madvise(page as *mut _, 1, libc::MADV_POPULATE_WRITE) } == 0;
    is_mapped(address, size) && is_writable(address) && is_writable(address + size - PAGE_SIZE)
}

/// Whether the process can write these pages, or only read them. `None` if it cannot do either.
pub(crate) fn pages_are_writable(address: u64, size: u64) -> Option<bool> {
    if takes_writes(address, size) {
        return Some(true);
    }
    is_mapped(address, size).then_some(())?;
    let mappings = own_mappings();
    let mut within = mappings.into_iter().filter(|it| it.range.start < address + size && address < it.range.end);
    within.try_fold(true, |all, mapping| mapping.readable.then_some(all && mapping.writable))
}
