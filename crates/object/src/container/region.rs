//! A range of bytes in a mapped file or a buffer, together with the URI that names it.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::bytes::Storage;
use crate::limits::MAX_DECOMPRESSED_SIZE;
use crate::{Error, MappedFile, Result, Uri};

/// A reader gives back the pages of a mapped file after this many bytes.
const RELEASE_STEP: usize = 4 << 20;

/// Clones and parts share the bytes, and keep them alive.
#[derive(Clone)]
pub(crate) struct Region {
    storage: Arc<Storage>,
    range: Range<usize>,
    uri: Uri,
}

impl Region {
    pub fn new(storage: Storage, uri: Uri) -> Self {
        Self { range: 0..storage.len(), storage: Arc::new(storage), uri }
    }

    pub fn owned(bytes: Vec<u8>, uri: Uri) -> Self {
        Self::new(bytes.into(), uri)
    }

    /// Maps a file, or reads a pipe to its end.
    pub fn open(path: &Path) -> Result<Self> {
        let (uri, kind) = (Uri::file(path), path.metadata()?.file_type());
        if kind.is_fifo() {
            let mut bytes = Vec::new();
            if File::open(path)?.take(MAX_DECOMPRESSED_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_DECOMPRESSED_SIZE
            {
                return Err(Error::Limit(format!(
                    "the pipe holds more than the limit of {MAX_DECOMPRESSED_SIZE} bytes"
                )));
            }
            return Ok(Self::owned(bytes, uri));
        }
        if !kind.is_file() {
            return Err(io::Error::other(if kind.is_dir() { "is a directory" } else { "not a regular file" }).into());
        }
        Ok(Self::new(Storage::Mapped(MappedFile::new(&File::open(path)?, path)?), uri))
    }

    /// Copies a regular file into memory: the `span`, which is an offset and a size, or else all of it.
    pub fn read(path: &Path, span: Option<(u64, u64)>) -> Result<Self> {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        let (offset, size) = span.unwrap_or((0, length));
        let mut bytes = Vec::with_capacity(size.min(length) as usize);
        file.seek(SeekFrom::Start(offset))?;
        if file.take(size).read_to_end(&mut bytes)? as u64 != size {
            return Err(if span.is_some() { cut_short("the range", offset, size, length) } else { Error::Truncated });
        }
        let whole = Uri::file(path);
        Ok(Self::owned(bytes, if span.is_some() { whole.part(offset, size) } else { whole }))
    }

    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    pub fn size(&self) -> u64 {
        self.range.len() as u64
    }

    /// The `size` bytes at `offset`. If they are not all there, the error calls them `what`.
    pub fn part(&self, offset: u64, size: u64, what: &str) -> Result<Self> {
        if offset.checked_add(size).is_none_or(|end| end > self.size()) {
            return Err(cut_short(what, offset, size, self.size()));
        }
        let start = self.range.start + offset as usize;
        let (storage, uri) = (Arc::clone(&self.storage), self.uri.part(offset, size));
        Ok(Self { storage, range: start..start + size as usize, uri })
    }

    /// Everything from `offset` on.
    pub fn rest(&self, offset: u64) -> Result<Self> {
        if offset > self.size() {
            return Err(Error::Invalid(format!("offset {offset} lies beyond the end, at {}", self.size())));
        }
        self.part(offset, self.size() - offset, "the rest")
    }

    /// Adds this region's URI to an error whose offset counts from the region's start, unless it has a URI already.
    pub fn locate_error(&self, error: Error) -> Error {
        error.located(self.uri.label())
    }

    /// Takes the pages out of this process's resident memory. They come back if they are read again.
    pub fn release(&self) {
        self.storage.release(self.range.clone());
    }

    /// The same bytes under another name.
    pub fn named(self, uri: Uri) -> Self {
        Self { uri, ..self }
    }

    /// Ranges that cover the region in order. Once the next is asked for, the one before is [released](Self::release).
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.len()).step_by(RELEASE_STEP).map(|start| {
            self.storage.release(self.range.start + start.saturating_sub(RELEASE_STEP)..self.range.start + start);
            start..self.len().min(start + RELEASE_STEP)
        })
    }

    /// A reader that [releases](Self::release) what it has passed, so that a file of any size can be read through.
    pub fn reader(&self) -> RegionReader {
        RegionReader { region: self.clone(), position: 0, released: 0, progress: Arc::default() }
    }
}

#[derive(Clone)]
pub(crate) struct RegionReader {
    region: Region,
    position: usize,
    /// The position up to which the pages have been released.
    released: usize,
    progress: Arc<AtomicUsize>,
}

impl RegionReader {
    /// A function that tells roughly which share of the region has been read, even once a decoder owns the reader.
    pub fn progress(&self) -> impl Fn() -> f64 + use<> {
        let (progress, size) = (Arc::clone(&self.progress), self.region.len().max(1));
        move || progress.load(Ordering::Relaxed) as f64 / size as f64
    }

    fn release(&mut self) {
        let start = self.region.range.start;
        self.region.storage.release(start + self.released..start + self.position);
        self.released = self.position;
    }
}

impl BufRead for RegionReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(&self.region[self.position..self.region.len().min(self.position + RELEASE_STEP)])
    }

    fn consume(&mut self, amount: usize) {
        self.position += amount;
        self.progress.store(self.position, Ordering::Relaxed);
        if self.position - self.released >= RELEASE_STEP {
            self.release();
        }
    }
}

impl Read for RegionReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl Seek for RegionReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut cursor = io::Cursor::new(&*self.region);
        cursor.set_position(self.position as u64);
        let target = cursor.seek(to)?;
        self.position = target.min(self.region.size()) as usize;
        // Pages that a seek skips may have come in with their neighbours, so they are released with the rest.
        self.released = self.released.min(self.position);
        Ok(target)
    }
}

fn cut_short(what: &str, offset: u64, size: u64, end: u64) -> Error {
    let left = end.saturating_sub(offset);
    Error::malformed(offset, format!("{what} is cut short: it has {left} of its {size} bytes"))
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.uri)
    }
}
