//! Compressed bundles, header versions 1 to 3.

use std::io::{self, Read};

use md5::{Digest, Md5};

use super::Region;
use crate::bytes::Reader;
use crate::bytes::decompress::{Method, allowance, check_size, expand};
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"CCOB";

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    method: Method,
    /// Where the payload starts.
    start: usize,
    /// The size of header and payload.
    pub size: u64,
    pub expanded_size: u64,
    /// The first bytes of the expanded form's MD5.
    hash: [u8; 8],
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes, 0, "the header of a compressed bundle");
        let (_magic, version, method) = (reader.u32()?, reader.u16()?, reader.u16()?);
        let method = match (version, method) {
            (1..=3, 0) => Method::Zlib,
            (1..=3, 1) => Method::Zstd,
            _ => {
                let message = format!("a compressed bundle has the unknown version {version} or method {method}");
                return Err(Error::Unsupported(message));
            }
        };
        let stated_size = if version > 1 { Some(reader.word(version == 3)?) } else { None };
        let (expanded_size, hash) = (reader.word(version == 3)?, reader.array()?);
        check_size(expanded_size, allowance(bytes.len()))?;
        let start = reader.offset();
        let size = match stated_size {
            Some(size) if size < start => return Err(Error::malformed(8, "a compressed bundle ends in its header")),
            Some(size) => size,
            None => {
                let length = stream_length(method, reader.rest(), expanded_size);
                start + length.map_err(|error| Error::malformed(start, format!("damaged compressed data: {error}")))?
            }
        };
        Ok(Self { method, start: start as usize, size, expanded_size, hash })
    }

    /// Whether a bundle starts here: four letters alone occur by chance.
    pub fn is_plausible(bytes: &[u8]) -> bool {
        let Some(&[version @ 1..=3, 0, method @ 0..=1, 0]) = bytes.get(4..8) else { return false };
        let payload = bytes.get([20, 24, 32][usize::from(version) - 1]..).unwrap_or_default();
        payload.starts_with(if method == 0 { b"\x78" } else { b"\x28\xb5\x2f\xfd" })
    }

    /// Expands the bundle that `region` holds exactly.
    pub fn expand(&self, region: &Region) -> Result<Region> {
        let bytes = expand(self.method, &region[self.start..], self.expanded_size, self.start as u64)?;
        Ok(Region::owned(bytes, region.uri().expanded(self.expanded_size)))
    }

    /// Expands at most the first `most` bytes of the bundle that starts `bytes`.
    pub fn expand_start(&self, bytes: &[u8], most: u64) -> io::Result<Vec<u8>> {
        let (payload, mut start) = (&bytes[self.start..], Vec::new());
        match self.method {
            Method::Zlib => flate2::bufread::ZlibDecoder::new(payload).take(most).read_to_end(&mut start)?,
            Method::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(payload)?.single_frame();
                // clang's window can be as long as the bundle, which is more than zstd allows unasked.
                decoder.window_log_max(31)?;
                decoder.take(most).read_to_end(&mut start)?
            }
        };
        Ok(start)
    }

    /// LLVM's zstd frames have no checksum, so only this notices a flipped bit.
    pub fn verify(&self, expanded: &[u8]) -> Result<()> {
        if self.method == Method::Zlib || self.hash == [0; 8] || Md5::digest(expanded)[..8] == self.hash {
            return Ok(());
        }
        Err(Error::malformed(self.start as u64 - 8, "the expanded bundle does not match its checksum"))
    }
}

/// Version 1 does not state its size, so the stream has to tell.
fn stream_length(method: Method, payload: &[u8], expanded_size: u64) -> io::Result<u64> {
    match method {
        Method::Zstd => zstd::zstd_safe::find_frame_compressed_size(payload)
            .map(|length| length as u64)
            .map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code))),
        Method::Zlib => {
            let mut decoder = flate2::bufread::ZlibDecoder::new(payload);
            io::copy(&mut decoder.by_ref().take(expanded_size + 1), &mut io::sink())?;
            Ok(decoder.total_in())
        }
    }
}
