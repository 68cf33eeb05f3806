//! Tells which pages of device memory the host has accessed through a pointer.
//!
//! The virtual GPU has a large BAR, so the program can write to device memory directly, and no hook sees that. But the
//! driver reaches that memory through a mapping of its own. So Linux has an entry for a page in the program's mapping
//! only once the program has touched it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use wavetap_emu::PAGE_SIZE;

pub(super) fn host_has_touched(address: u64) -> bool {
    /// The bits of an entry of `pagemap` for a page that is in memory, and for one that is in swap.
    const IS_MAPPED: u64 = 3 << 62;
    let mut entry = [0; 8];
    let read =
        File::open("/proc/thread-self/pagemap").and_then(|it| it.read_exact_at(&mut entry, address / PAGE_SIZE * 8));
    read.is_ok() && u64::from_le_bytes(entry) & IS_MAPPED != 0
}

/// Makes the whole pages of a new buffer count as untouched, whatever was there before.
pub(super) fn forget(buffer: Range<u64>) {
    let (start, end) = (buffer.start.next_multiple_of(PAGE_SIZE), buffer.end.next_multiple_of(PAGE_SIZE));
    // SAFETY: device memory is a shared mapping, which keeps its contents. The buffer is new, and ROCr hands out whole
    // pages, so even a private mapping would lose nothing.
    unsafe { libc::madvise(start as *mut _, (end - start) as usize, libc::MADV_DONTNEED) };
}
