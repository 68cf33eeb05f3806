//! What stands for a DMA-BUF: the descriptor through which processes pass a buffer.
//!
//! It is a descriptor of the exporter's whole [`Store`](super::store::Store), opened anew. Its file position is the
//! offset of a [`Header`], which says where the buffer lies. It also holds a lock on that header. Linux keeps such a
//! lock until the last copy and the last mapping of the descriptor are gone, in whichever process. So the exporter can
//! tell when it may reuse the bytes.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use nix::sys::uio::pread;
use zerocopy::{FromBytes, IntoBytes};

use super::DOORBELL_BYTES;
use crate::abi::PAGE_SIZE;
use crate::os::{self, Pid, check};

/// The most metadata that a buffer can carry, in words of 32 bits.
pub const METADATA_WORDS: usize = 64;
const MAGIC: u64 = u64::from_le_bytes(*b"wvtpDMAB");

/// A page that describes an exported buffer. Every process that has the buffer maps it.
#[repr(C)]
pub(super) struct Header {
    magic: AtomicU64,
    /// Where the buffer lies in the exporter's store.
    pub offset: AtomicU64,
    /// Tells this buffer from the earlier ones whose headers were in the same page.
    pub serial: AtomicU64,
    pub size: AtomicU64,
    pub flags: AtomicU32,
    /// What the exporter's runtime passes on to those that import by [`IpcName`].
    pub runtime_flags: AtomicU32,
    pub gpu_id: AtomicU32,
    metadata_bytes: AtomicU32,
    metadata: [AtomicU32; METADATA_WORDS],
    /// A process clears its own entry when it lets go of the buffer or ends well.
    exporter: AtomicU32,
    importers: [AtomicU32; 512],
}
const _: () = assert!(size_of::<Header>() <= PAGE_SIZE as usize);

impl Header {
    /// Makes a zeroed page a header, once its other fields are filled in.
    pub(super) fn publish(&self, exporter: Pid) {
        self.exporter.store(exporter.0, SeqCst);
        self.magic.store(MAGIC, SeqCst);
    }

    pub(super) fn exporter(&self) -> Option<Pid> {
        Some(Pid(self.exporter.load(SeqCst))).filter(|pid| pid.0 != 0)
    }

    /// With more importers than there are entries, the others do not notice if the extra ones die.
    pub(super) fn join(&self, importer: Pid) {
        let _ = self.importers.iter().any(|entry| entry.compare_exchange(0, importer.0, SeqCst, SeqCst).is_ok());
    }

    pub(super) fn leave(&self, process: Pid) {
        self.entries().for_each(|entry| _ = entry.compare_exchange(process.0, 0, SeqCst, SeqCst));
    }

    /// The processes that have the buffer, or that had it when they died.
    pub(super) fn processes(&self) -> impl Iterator<Item = Pid> {
        self.entries().map(|entry| Pid(entry.load(SeqCst))).filter(|pid| pid.0 != 0)
    }

    fn entries(&self) -> impl Iterator<Item = &AtomicU32> {
        self.importers.iter().chain([&self.exporter])
    }

    pub(super) fn metadata(&self) -> Vec<u8> {
        let bytes = self.metadata.iter().flat_map(|word| word.load(SeqCst).to_le_bytes());
        bytes.take(self.metadata_bytes.load(SeqCst) as usize).collect()
    }

    pub(super) fn set_metadata(&self, words: &[u32; METADATA_WORDS], bytes: u32) {
        self.metadata.iter().zip(words).for_each(|(own, &word)| own.store(word, SeqCst));
        self.metadata_bytes.store(bytes, SeqCst);
    }
}

/// Plain numbers that lead to a buffer, for processes that cannot pass a descriptor.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(super) struct IpcName {
    /// A process, and its descriptor of the store.
    process: u32,
    store: i32,
    header_page: u32,
    serial: u32,
}

impl IpcName {
    pub(super) fn new(store: &File, position: u64, header: &Header) -> Self {
        let (header_page, serial) = ((position / PAGE_SIZE) as u32, header.serial.load(SeqCst) as u32);
        Self { process: std::process::id(), store: store.as_raw_fd(), header_page, serial }
    }

    /// A DMA-BUF for the buffer, if it still exists.
    pub(super) fn open(&self) -> Option<OwnedFd> {
        let path = format!("/proc/{}/fd/{}", self.process, self.store);
        // The numbers are the program's to choose, and opening some other kind of file could block.
        fs::read_link(&path).ok()?.to_str().filter(|name| name.starts_with(os::STORE_PATH))?;
        let file = export(&File::open(path).ok()?, u64::from(self.header_page) * PAGE_SIZE).ok()?;
        let (_, [_, _, serial, _]) = read_header(file.as_fd())?;
        (serial as u32 == self.serial).then_some(file)
    }
}

/// A DMA-BUF for the header at `position` in `store`.
pub(super) fn export(store: &File, position: u64) -> io::Result<OwnedFd> {
    let mut file = os::reopen(store.as_fd())?;
    file.seek(SeekFrom::Start(position))?;
    lock_request(&file, libc::F_OFD_SETLK, libc::F_RDLCK, position)?;
    Ok(file.into())
}

/// Whether any process still has a DMA-BUF for that header, or a mapping of one.
pub(super) fn is_held(store: &File, position: u64) -> bool {
    lock_request(store, libc::F_OFD_GETLK, libc::F_WRLCK, position).is_ok_and(|found| found != libc::F_UNLCK)
}

fn lock_request(file: &File, command: libc::c_int, kind: libc::c_int, position: u64) -> io::Result<libc::c_int> {
    let mut lock =
        libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: position as _, l_len: 1, l_pid: 0 };
    // SAFETY: both commands take a `flock`.
    check(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) })?;
    Ok(lock.l_type.into())
}

/// The offset of its header, if `file` is a DMA-BUF.
pub(super) fn header_position(file: BorrowedFd) -> Option<u64> {
    read_header(file).map(|(position, _)| position)
}

/// The header's offset, and its first fields.
fn read_header(file: BorrowedFd) -> Option<(u64, [u64; 4])> {
    let position = os::position(file).filter(|&it| it >= DOORBELL_BYTES && it.is_multiple_of(PAGE_SIZE))?;
    // This is asked of any file of the program's, and reading from some of those has effects.
    nix::fcntl::fcntl(file, nix::fcntl::FcntlArg::F_GET_SEALS).ok()?;
    let mut start = [0u64; 4];
    pread(file, start.as_mut_bytes(), position as _).ok()?;
    (start[0] == MAGIC).then_some((position, start))
}

/// If `file` is a DMA-BUF of a virtual GPU, the offsets at which the buffer can be mapped from it.
pub fn dma_buf_extent(file: BorrowedFd) -> Option<Range<u64>> {
    read_header(file).map(|(_, [_, offset, _, size])| offset..offset.saturating_add(size))
}
