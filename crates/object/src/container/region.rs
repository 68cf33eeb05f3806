//! A range of bytes in a mapped file or a buffer, together with the URI that names it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use crate::limits::MAX_DECOMPRESSED_SIZE;
use crate::{Error, MappedFile, Result, Uri};

enum Backing {
    Mapped(MappedFile),
    Owned(Vec<u8>),
}

/// Clones and parts share the bytes, and keep them alive.
#[derive(Clone)]
pub(crate) struct Region {
    backing: Arc<Backing>,
    range: Range<usize>,
    uri: Uri,
}

impl Region {
    pub fn owned(bytes: Vec<u8>, uri: Uri) -> Self {
        Self { range: 0..bytes.len(), backing: Arc::new(Backing::Owned(bytes)), uri }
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
        let map = MappedFile::new(&File::open(path)?, path)?;
        Ok(Self { range: 0..map.len(), backing: Arc::new(Backing::Mapped(map)), uri })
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
        let (backing, uri) = (Arc::clone(&self.backing), self.uri.part(offset, size));
        Ok(Self { backing, range: start..start + size as usize, uri })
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
        if matches!(error, Error::Within { .. }) { error } else { error.within(self.uri.label()) }
    }

    /// Takes the pages out of this process's resident memory. They come back if they are read again.
    pub fn release(&self) {
        if let Backing::Mapped(map) = &*self.backing {
            map.release(self.range.clone());
        }
    }
}

fn cut_short(what: &str, offset: u64, size: u64, end: u64) -> Error {
    let left = end.saturating_sub(offset);
    Error::malformed(offset, format!("{what} is cut short: it has {left} of its {size} bytes"))
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.backing {
            Backing::Mapped(map) => &map[self.range.clone()],
            Backing::Owned(bytes) => &bytes[self.range.clone()],
        }
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.uri)
    }
}
