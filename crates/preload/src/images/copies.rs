//! Copies of code objects, which nothing that the program does can change.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use memmap2::MmapOptions;

use super::{Bytes, lock};

static OF_BUFFERS: Mutex<BTreeSet<Arc<Vec<u8>>>> = Mutex::new(BTreeSet::new());

/// An object that is loaded several times, as for each GPU, is stored once.
pub(super) fn of_buffer(buffer: &[u8]) -> Bytes {
    let (copy, mut all) = (Arc::new(buffer.to_vec()), lock(&OF_BUFFERS));
    all.get(&copy).cloned().unwrap_or_else(|| {
        all.insert(copy.clone());
        copy
    })
}

pub(super) fn drop_unused() {
    lock(&OF_BUFFERS).retain(|copy| Arc::strong_count(copy) > 1);
}

/// Copies up to `size` bytes from `offset` in `file`.
///
/// The copy is a mapping of a nameless file, at the same offset. So another process that has only the object's URI
/// finds it among this one's mappings, whatever becomes of `file`: see `Process::open_loaded`.
pub(super) fn of_file(file: &File, offset: u64, size: u64) -> io::Result<Bytes> {
    let size = size.min(file.metadata()?.len().saturating_sub(offset));
    // SAFETY: the name is a C string.
    let copy = match unsafe { libc::memfd_create(c"wavetap-code-object".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns the new descriptor.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    copy.set_len(offset + size)?;
    // SAFETY: the file is closed when this function returns, and then only the mapping can reach it.
    let mut bytes = unsafe { MmapOptions::new().offset(offset).len(size as usize).map_mut(&copy) }?;
    file.read_exact_at(&mut bytes, offset)?;
    Ok(Arc::new(bytes))
}
