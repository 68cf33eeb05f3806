//! The sparse file behind device memory.
//!
//! The program gets it as `/dev/kfd` and as every render node, so the runtime's own `mmap` calls reach the right
//! bytes. The driver has a second view of the whole file, which stays mapped for the life of the process: a wave that
//! uses memory after the program freed it cannot crash the host.
//!
//! A buffer of another process takes a range of offsets too. There, the view shows that process's file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::{io, ptr};

use crate::abi::Errno;
use crate::config::MAX_GPUS;
use crate::os::{self, check};

/// What a descriptor of the store stands for. Its file position tells, and so survives `dup`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Description {
    Kfd,
    /// That of the GPU at this position.
    RenderNode(u32),
}

impl Description {
    /// `None` for a DMA-BUF.
    pub(crate) fn of(file: BorrowedFd) -> Option<Self> {
        match u32::try_from(os::position(file)?).ok()? {
            0 => Some(Self::Kfd),
            position @ 1..=MAX_GPUS => Some(Self::RenderNode(position - 1)),
            _ => None,
        }
    }
}

pub(super) struct Store {
    file: File,
    inode: u64,
    view: u64,
    /// Offset and size of each free range. Adjacent ranges are merged.
    free: BTreeMap<u64, u64>,
    /// The same for the ranges in which the view shows another file.
    borrowed: BTreeMap<u64, u64>,
}

impl Store {
    pub(super) fn new(size: u64) -> io::Result<Self> {
        let file = wavetap_runtime::memory_file(c"wavetap-gpu")?;
        file.set_len(size)?;
        // SAFETY: the kernel picks a free range.
        let view = unsafe { map_view(None, file.as_fd(), 0, size) }?;
        Ok(Self {
            inode: file.metadata()?.ino(),
            file,
            view,
            free: BTreeMap::from([(0, size)]),
            borrowed: BTreeMap::new(),
        })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn inode(&self) -> u64 {
        self.inode
    }

    pub(super) fn open(&self, description: Description) -> io::Result<OwnedFd> {
        let Description::RenderNode(gpu) = description else { return Ok(self.file.try_clone()?.into()) };
        let mut file = os::reopen(self.file.as_fd())?;
        file.seek(SeekFrom::Start(1 + u64::from(gpu)))?;
        Ok(file.into())
    }

    /// Where the driver sees the byte at `offset`.
    pub(super) fn host_address(&self, offset: u64) -> u64 {
        self.view + offset
    }

    /// Returns the offset of `size` zeroed bytes, a whole number of pages.
    pub(super) fn allocate(&mut self, size: u64) -> Option<u64> {
        let (&offset, &free) = self.free.iter().find(|&(_, &free)| free >= size)?;
        self.free.remove(&offset);
        if free > size {
            self.free.insert(offset + size, free - size);
        }
        Some(offset)
    }

    /// Like [`Store::allocate`], but the view shows the bytes that another file has at `start`.
    pub(super) fn borrow(&mut self, file: BorrowedFd, start: u64, size: u64) -> Result<u64, Errno> {
        let offset = self.allocate(size).ok_or(Errno::NO_MEMORY)?;
        self.borrowed.insert(offset, size);
        // SAFETY: the range is free, and stays mapped.
        unsafe { map_view(Some(self.host_address(offset)), file, start, size) }
            .inspect_err(|_| self.release(offset, size))?;
        Ok(offset)
    }

    /// If `offset` is borrowed, makes the program's new mapping of it, at `to`, show the same bytes as the view.
    ///
    /// # Safety
    /// Nothing may be using `to`.
    pub(super) unsafe fn show_borrowed(&self, offset: u64, to: Range<u64>, protection: libc::c_int) -> io::Result<()> {
        match self.borrowed.range(..=offset).next_back().map(|(start, size)| (start + size).saturating_sub(offset)) {
            None | Some(0) => Ok(()),
            Some(rest) if rest < to.end - to.start => Err(io::Error::from_raw_os_error(libc::EINVAL)),
            // SAFETY: the caller vouches for the range.
            Some(_) => unsafe { os::map_again(self.host_address(offset), to, protection) },
        }
    }

    /// Takes back what [`Store::allocate`] or [`Store::borrow`] gave, and returns its pages to the system.
    pub(super) fn release(&mut self, offset: u64, size: u64) {
        let address = self.host_address(offset);
        // SAFETY: the range lies in the driver's view, and stays mapped. No reference to it is in use.
        unsafe {
            if self.borrowed.remove(&offset).is_none() {
                libc::madvise(address as *mut _, size as usize, libc::MADV_REMOVE);
            } else if map_view(Some(address), self.file.as_fd(), offset, size).is_err() {
                // The range still shows the other process's bytes, so it must never be used again.
                return;
            }
        }
        let end = offset + size + self.free.remove(&(offset + size)).unwrap_or(0);
        let before = self.free.range(..offset).next_back().filter(|&(start, free)| start + free == offset);
        let start = before.map_or(offset, |(&start, _)| start);
        self.free.insert(start, end - start);
    }
}

/// Maps a part of a file so that neither a forked child nor a core dump gets it.
///
/// # Safety
/// Whatever is at `address` is replaced.
unsafe fn map_view(address: Option<u64>, file: BorrowedFd, offset: u64, size: u64) -> io::Result<u64> {
    let (access, size) = (libc::PROT_READ | libc::PROT_WRITE, size as usize);
    let (wanted, fixed) = address.map_or((ptr::null_mut(), 0), |address| (address as *mut u8, libc::MAP_FIXED));
    let sharing = libc::MAP_SHARED | libc::MAP_NORESERVE | fixed;
    // SAFETY: the caller vouches for the address, and the advice concerns only the new range. The bare system call
    // passes by any hook that would take this for a mapping of the program's.
    unsafe {
        let view = check(libc::syscall(libc::SYS_mmap, wanted, size, access, sharing, file.as_raw_fd(), offset))?;
        libc::madvise(view as *mut _, size, libc::MADV_DONTFORK);
        libc::madvise(view as *mut _, size, libc::MADV_DONTDUMP);
        Ok(view as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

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
