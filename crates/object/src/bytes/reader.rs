//! A cursor that reads little-endian numbers. Its errors give the offset in the file.

use std::borrow::Cow;

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    offset: u64,
    /// The structure that is being read, such as "the ELF header", for error messages.
    what: &'static str,
}

impl<'a> Reader<'a> {
    /// Reads `bytes`, which lie at `offset` in their file.
    pub fn new(bytes: &'a [u8], offset: u64, what: &'static str) -> Self {
        Self { rest: bytes, offset, what }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[cold]
    fn cut_short(&self) -> Error {
        Error::malformed(self.offset, format!("{} is cut short", self.what))
    }

    #[inline]
    pub fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let split = usize::try_from(length).ok().and_then(|length| self.rest.split_at_checked(length));
        let (taken, rest) = split.ok_or_else(|| self.cut_short())?;
        self.rest = rest;
        self.offset += length;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.cut_short())?;
        self.rest = rest;
        self.offset += N as u64;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A field of 64 bits if `wide`, else of 32.
    pub fn word(&mut self, wide: bool) -> Result<u64> {
        if wide { self.u64() } else { self.u32().map(u64::from) }
    }
}

/// `size` bytes at `offset`, if they all lie inside `bytes`.
pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// The text up to the first NUL.
pub(crate) fn c_string(bytes: &[u8]) -> Cow<'_, str> {
    lossy_text(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())])
}

/// Decodes UTF-8, replacing invalid bytes. The strict check is tried first because it is several times faster than
/// `from_utf8_lossy`, and nearly always passes.
pub(crate) fn lossy_text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
