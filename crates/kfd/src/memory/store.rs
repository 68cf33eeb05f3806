//! The sparse file behind device memory.
//!
//! The program gets it as `/dev/kfd` and as every render node, so the runtime's own `mmap` calls reach the right
//! bytes with no hook. The driver has a second view of the whole file, which stays mapped for the life of the
//! process: a wave that uses memory after the program freed it cannot crash the host.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::{io, ptr};

use crate::os::check;

pub(crate) struct Store {
    file: File,
    view: u64,
    /// Offset and size of each free range. Adjacent ranges are merged.
    free: BTreeMap<u64, u64>,
}

impl Store {
    pub(crate) fn new(size: u64) -> io::Result<Self> {
        // SAFETY: the name is a C string, and nothing else owns the new descriptor.
        let file = unsafe { File::from_raw_fd(check(libc::memfd_create(c"wavetap-gpu".as_ptr(), libc::MFD_CLOEXEC))?) };
        file.set_len(size)?;
        let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_NORESERVE);
        // SAFETY: the kernel picks a free range, and the advice concerns only that range.
        let view = unsafe {
            let view = libc::mmap(ptr::null_mut(), size as usize, access, sharing, file.as_raw_fd(), 0);
            check(view as isize)?;
            libc::madvise(view, size as usize, libc::MADV_DONTFORK);
            libc::madvise(view, size as usize, libc::MADV_DONTDUMP);
            view as u64
        };
        Ok(Self { file, view, free: BTreeMap::from([(0, size)]) })
    }

    pub(crate) fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Where the driver sees the byte at `offset`.
    pub(crate) fn host_address(&self, offset: u64) -> u64 {
        self.view + offset
    }

    /// Returns the offset of `size` zeroed bytes, a whole number of pages.
    pub(crate) fn allocate(&mut self, size: u64) -> Option<u64> {
        let (&offset, &free) = self.free.iter().find(|&(_, &free)| free >= size)?;
        self.free.remove(&offset);
        if free > size {
            self.free.insert(offset + size, free - size);
        }
        Some(offset)
    }

    /// Takes back what [`Store::allocate`] gave, and returns its pages to the system.
    pub(crate) fn release(&mut self, offset: u64, size: u64) {
        // SAFETY: the range lies in the driver's view, to which no reference exists.
        unsafe { libc::madvise(self.host_address(offset) as *mut _, size as usize, libc::MADV_REMOVE) };
        let end = offset + size + self.free.remove(&(offset + size)).unwrap_or(0);
        let before = self.free.range(..offset).next_back().filter(|&(start, free)| start + free == offset);
        let start = before.map_or(offset, |(&start, _)| start);
        self.free.insert(start, end - start);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileExt, MetadataExt};

    use super::*;

    #[test]
    fn released_neighbours_merge_and_cost_nothing() {
        let mut store = Store::new(3 << 12).unwrap();
        let pages = [(); 3].map(|()| store.allocate(1 << 12).unwrap());
        assert_eq!(store.allocate(1 << 12), None);
        store.file.write_all_at(&[1; 3 << 12], 0).unwrap();
        for index in [0, 2, 1] {
            store.release(pages[index], 1 << 12);
        }
        assert_eq!(store.file.metadata().unwrap().blocks(), 0);
        assert_eq!(store.allocate(3 << 12), Some(0));
    }
}
