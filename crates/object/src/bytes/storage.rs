//! Where bytes are kept: in memory, or in a mapped file.
//!
//! All data that is decompressed shares one budget of memory. What is too large, or comes while the budget is used up,
//! goes to a temporary file that has no name, and so is private and cannot be left behind.

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use super::MappedFile;
use crate::{Error, Result};

const MEMORY_BUDGET: u64 = 64 << 20;
/// Anything larger goes to a file, so that the budget has room for the work of several threads.
const MAX_SIZE_IN_MEMORY: u64 = 32 << 20;
/// Anything smaller stays in memory, because a process can have only some tens of thousands of mappings.
const MIN_SIZE_IN_FILE: u64 = 64 << 10;
/// Data of unknown size stays in memory if it turns out to be smaller than this. It is also the size of each write.
const CHUNK_SIZE: u64 = 1 << 20;

static MEMORY_IN_USE: AtomicU64 = AtomicU64::new(0);

pub(crate) enum Storage {
    Mapped(MappedFile),
    Owned { bytes: Vec<u8>, _reservation: Reservation },
}

/// A part of the budget, which returns to it when this is dropped.
pub(crate) struct Reservation(u64);

impl Reservation {
    fn new(size: u64) -> Option<Self> {
        let fits = |used: u64| size < MIN_SIZE_IN_FILE || size <= MAX_SIZE_IN_MEMORY && used + size <= MEMORY_BUDGET;
        let reserved =
            MEMORY_IN_USE.try_update(Ordering::Relaxed, Ordering::Relaxed, |used| fits(used).then(|| used + size));
        reserved.ok().map(|_| Self(size))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        MEMORY_IN_USE.fetch_sub(self.0, Ordering::Relaxed);
    }
}

impl Storage {
    /// Keeps the `size` bytes that `make` gives, if there is room for them in memory.
    pub fn in_memory(size: u64, make: impl FnOnce() -> Result<Vec<u8>>) -> Option<Result<Self>> {
        Reservation::new(size).map(|_reservation| Ok(Self::Owned { bytes: make()?, _reservation }))
    }

    /// Stores the output of a decoder, which must be exactly `size` bytes.
    pub fn read(decoder: &mut dyn Read, size: u64) -> Result<Self> {
        // Asking for one more byte makes the decoder reach the end of its data, where it checks the checksum.
        let mut decoder = decoder.take(size.saturating_add(1));
        let in_memory =
            Self::in_memory(size, || read_chunk(&mut decoder, size + 1, Vec::with_capacity(size as usize + 1)));
        let storage = in_memory.unwrap_or_else(|| Self::in_file(&mut decoder))?;
        match storage.len() as u64 {
            length if length < size => {
                Err(Error::malformed(length, format!("it is cut short: it has {length} of its {size} bytes")))
            }
            length if length > size => Err(Error::malformed(size, format!("it has more than its stated {size} bytes"))),
            _ => Ok(storage),
        }
    }

    /// Stores the output of a decoder, whose size is not known.
    pub fn read_to_end(decoder: &mut dyn Read) -> Result<Self> {
        let mut start = read_chunk(decoder, CHUNK_SIZE, Vec::new())?;
        match Reservation::new(start.len() as u64).filter(|_| (start.len() as u64) < CHUNK_SIZE) {
            Some(_reservation) => {
                start.shrink_to_fit();
                Ok(Self::Owned { bytes: start, _reservation })
            }
            None => Self::in_file(&mut start.chain(decoder)),
        }
    }

    fn in_file(decoder: &mut dyn Read) -> Result<Self> {
        let directory = wavetap_output::temporary_root();
        let unwritable = |error: io::Error| {
            Error::Invalid(format!(
                "cannot write a temporary file in {}: {error}; TMPDIR chooses the place",
                directory.display()
            ))
        };
        let file: File = tempfile::tempfile_in(&directory).map_err(unwritable)?;
        let (mut chunk, mut size) = (vec![0; CHUNK_SIZE as usize], 0);
        loop {
            let length = decoder.read(&mut chunk).map_err(|error| damaged(size, &error))?;
            if length == 0 {
                file.set_len(size).map_err(unwritable)?;
                return Ok(Self::Mapped(MappedFile::new(&file, &directory)?));
            }
            // Zeros become holes, which take no room on the disk.
            if chunk[..length].chunks(64).any(|run| run.iter().fold(0, |all, byte| all | byte) != 0) {
                file.write_all_at(&chunk[..length], size).map_err(unwritable)?;
            }
            size += length as u64;
        }
    }

    /// Takes the pages of `range` out of resident memory, if they are a file's. They come back if they are read again.
    pub fn release(&self, range: Range<usize>) {
        if let Self::Mapped(map) = self {
            map.release(range);
        }
    }
}

fn read_chunk(decoder: &mut dyn Read, limit: u64, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    match decoder.take(limit).read_to_end(&mut bytes) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(damaged(bytes.len() as u64, &error)),
    }
}

fn damaged(offset: u64, error: &io::Error) -> Error {
    Error::malformed(offset, format!("damaged compressed data: {error}"))
}

impl From<Vec<u8>> for Storage {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Owned { bytes, _reservation: Reservation(0) }
    }
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Owned { bytes, .. } => bytes,
        }
    }
}
