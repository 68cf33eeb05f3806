//! Shared bytes that know their own URI.

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Mmap, UncheckedAdvice};

use crate::limits::MAX_EXPANDED_SIZE;
use crate::{Error, Result, Uri};

enum Backing {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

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
            if File::open(path)?.take(MAX_EXPANDED_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_EXPANDED_SIZE {
                return Err(Error::Limit(format!("the pipe holds more than the limit of {MAX_EXPANDED_SIZE} bytes")));
            }
            return Ok(Self::owned(bytes, uri));
        }
        if !kind.is_file() {
            return Err(io::Error::other(if kind.is_dir() { "is a directory" } else { "not a regular file" }).into());
        }
        // SAFETY: the mapping is only read. That no other process changes the file meanwhile cannot be enforced;
        // like every linker and debugger, we take that risk to avoid reading gigabytes.
        let map = unsafe { Mmap::map(&File::open(path)?) }?;
        Ok(Self { range: 0..map.len(), backing: Arc::new(Backing::Mapped(map)), uri })
    }

    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    pub fn size(&self) -> u64 {
        self.range.len() as u64
    }

    /// `size` bytes at `offset`, which `what` names if they are not all there.
    pub fn part(&self, offset: u64, size: u64, what: &str) -> Result<Self> {
        if offset.checked_add(size).is_none_or(|end| end > self.size()) {
            let left = self.size().saturating_sub(offset);
            return Err(Error::malformed(offset, format!("{what} is cut short: it has {left} of its {size} bytes")));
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

    /// Adds this place to an error whose offset counts from here.
    pub fn blame(&self, error: Error) -> Error {
        if matches!(error, Error::Within { .. }) { error } else { error.within(self.uri.label()) }
    }

    /// Takes the pages out of this process's resident memory. They come back if they are read again.
    pub fn release(&self) {
        if let Backing::Mapped(map) = &*self.backing
            && !self.range.is_empty()
        {
            // SAFETY: the mapping is a shared, read-only one of a file, so dropping pages changes no contents.
            _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, self.range.start, self.range.len()) };
        }
    }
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
