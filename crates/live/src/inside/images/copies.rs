//! Copies of code objects, which nothing that the program does can change.
//!
//! A library such as rocBLAS loads hundreds of megabytes of code, and almost none of it is ever read again. So a copy
//! is a mapping of a temporary file that has no name. Its pages are not part of the process until someone reads them,
//! and the system can write them out and drop them like those of any file. The file goes away with the mapping.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, Weak};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::fstatvfs;

use crate::inside::lock;

/// Copies leave this much of the temporary directory's disk free, since the run's results go there too.
const RESERVED_DISK: u64 = 256 << 20;

/// The copies of buffers that are in use, by the hash of their contents.
static OF_BUFFERS: Mutex<BTreeMap<u64, Weak<ObjectCopy>>> = Mutex::new(BTreeMap::new());

pub(in crate::inside) struct ObjectCopy {
    storage: Storage,
    /// Its key in [`OF_BUFFERS`], if it has one.
    hash: Option<u64>,
}

enum Storage {
    Mapped(Mmap),
    Heap(Vec<u8>),
}

impl ObjectCopy {
    /// Copies a buffer. An object that is loaded several times, as for each GPU, is stored once.
    pub fn of_buffer(buffer: &[u8]) -> Arc<Self> {
        let hash = hash_of(buffer);
        // The lock is released before `known` can be dropped, which takes it again.
        let known = lock(&OF_BUFFERS).get(&hash).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| ***known == *buffer) {
            return known;
        }
        let storage = match map_new_file(0, buffer.len() as u64, |copy| copy.write_all_at(buffer, 0)) {
            Ok(mapping) => Storage::Mapped(mapping),
            Err(_) => Storage::Heap(buffer.to_vec()),
        };
        let copy = Arc::new(Self { storage, hash: Some(hash) });
        lock(&OF_BUFFERS).insert(hash, Arc::downgrade(&copy));
        copy
    }

    /// Copies a buffer to memory that belongs to no file.
    pub fn on_heap(buffer: &[u8]) -> Arc<Self> {
        Arc::new(Self { storage: Storage::Heap(buffer.to_vec()), hash: None })
    }

    /// Copies up to `size` bytes from `offset` in `file`.
    ///
    /// The copy has the same offset in its own file. So another process that has only the object's URI finds it among
    /// this one's mappings, whatever becomes of `file`: see `wavetap_object::Process::open_loaded`.
    pub fn of_file(file: &File, offset: u64, size: u64) -> io::Result<Arc<Self>> {
        let size = size.min(file.metadata()?.len().saturating_sub(offset));
        let mapping = map_new_file(offset, size, |copy| copy_range(file, offset, copy, offset, size))?;
        Ok(Arc::new(Self { storage: Storage::Mapped(mapping), hash: None }))
    }

    /// Copies memory of this process. It is read through `/proc`, so memory that is gone gives an error and no crash.
    pub fn of_own_memory(address: u64, size: u64) -> io::Result<Arc<Self>> {
        let memory = File::open(crate::inside::OWN_MEMORY)?;
        let storage = match map_new_file(0, size, |copy| copy_range(&memory, address, copy, 0, size)) {
            Ok(mapping) => Storage::Mapped(mapping),
            Err(_) => {
                let mut bytes = vec![0; size as usize];
                memory.read_exact_at(&mut bytes, address)?;
                Storage::Heap(bytes)
            }
        };
        Ok(Arc::new(Self { storage, hash: None }))
    }

    /// Takes the pages that have been read out of the process again. They come back when they are next read.
    pub fn release_pages(&self) {
        if let Storage::Mapped(mapping) = &self.storage {
            // SAFETY: the mapping is shared and its file never changes, so readers go on seeing the same bytes.
            _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

impl Deref for ObjectCopy {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.storage {
            Storage::Mapped(mapping) => mapping,
            Storage::Heap(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for ObjectCopy {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for ObjectCopy {
    fn drop(&mut self) {
        // A thread of the virtual driver may drop the last reference, and must not wait for a thread of the program
        // that a debugger has stopped. An entry that is left behind is harmless.
        if let (Some(hash), Ok(mut all)) = (self.hash, OF_BUFFERS.try_lock())
            && all.get(&hash).is_some_and(|known| known.strong_count() == 0)
        {
            all.remove(&hash);
        }
    }
}

/// A quick hash for finding objects that may be equal. Those that have the same one must still be compared.
pub(in crate::inside) fn hash_of(bytes: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(bytes)
}

/// Has `fill` write `size` bytes at `offset` in a new file, and maps them.
fn map_new_file(offset: u64, size: u64, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Mmap> {
    // A write beyond `ulimit -f` would end the program with `SIGXFSZ`.
    if offset.saturating_add(size) > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let has_room = |file: &File| {
        fstatvfs(file)
            .is_ok_and(|disk| disk.blocks_available().saturating_mul(disk.fragment_size()) > size + RESERVED_DISK)
    };
    let file = match wavetap_output::private_file().ok().filter(has_room) {
        Some(file) => file,
        // A file in memory can still be swapped out.
        None => wavetap_runtime::memory_file(c"wavetap-code-object")?,
    };
    fill(&file)?;
    // SAFETY: the file has no name and is closed when this function returns, so nothing can change it.
    unsafe { MmapOptions::new().offset(offset).len(size as usize).map(&file) }
}

/// Copies `size` bytes between two files without moving the source's position, which may be the program's.
fn copy_range(source: &File, from: u64, target: &File, to: u64, size: u64) -> io::Result<()> {
    const CHUNK: u64 = 1 << 20;
    let mut buffer = vec![0; size.min(CHUNK) as usize];
    for done in (0..size).step_by(CHUNK as usize) {
        let chunk = &mut buffer[..(size - done).min(CHUNK) as usize];
        source.read_exact_at(chunk, from + done)?;
        target.write_all_at(chunk, to + done)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};

    use super::*;

    #[test]
    fn equal_buffers_share_a_copy_that_goes_with_its_last_user() {
        let buffer = vec![7; 100_000];
        let (first, second) = (ObjectCopy::of_buffer(&buffer), ObjectCopy::of_buffer(&buffer));
        assert!(Arc::ptr_eq(&first, &second) && !Arc::ptr_eq(&first, &ObjectCopy::of_buffer(&buffer[1..])));
        first.release_pages();
        assert!(**second == *buffer);
        drop((first, second));
        assert!(lock(&OF_BUFFERS).is_empty());
    }

    #[test]
    fn a_copy_of_part_of_a_file_outlasts_the_file_and_leaves_its_position() {
        let mut file = tempfile::tempfile().unwrap();
        // The object takes several chunks, and ends within one.
        let object: Vec<u8> = (0..2_500_000u32).map(|index| (index % 251) as u8).collect();
        file.write_all(&[b"padding ", &object[..]].concat()).unwrap();
        file.rewind().unwrap();
        let copy = ObjectCopy::of_file(&file, 8, u64::MAX).unwrap();
        file.set_len(0).unwrap();
        assert!(**copy == *object && file.stream_position().unwrap() == 0);
    }

    #[test]
    fn memory_that_is_not_mapped_gives_an_error() {
        static CONSTANT: [u8; 3] = [1, 2, 3];
        assert_eq!(**ObjectCopy::of_own_memory(CONSTANT.as_ptr() as u64, 3).unwrap(), CONSTANT);
        assert!(ObjectCopy::of_own_memory(8, 3).is_err());
    }
}
