//! The compressed bundles of clang-offload-bundler, with header versions 1 to 3.

use std::io::{self, Read};

use md5::{Digest, Md5};

use super::Region;
use crate::bytes::decompress::{Method, check_size, decompress, size_limit};
use crate::bytes::{Reader, Storage};
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"CCOB";

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    method: Method,
    /// Where the payload starts.
    start: usize,
    /// The size of header and payload.
    pub size: u64,
    pub decompressed_size: u64,
    /// The first 8 bytes of the MD5 digest of the decompressed data.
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
        let (decompressed_size, hash) = (reader.word(version == 3)?, reader.array()?);
        check_size(decompressed_size, size_limit(bytes.len()))?;
        let start = reader.offset();
        let size = match stated_size {
            Some(size) if size < start => return Err(Error::malformed(8, "a compressed bundle ends in its header")),
            Some(size) => size,
            None => {
                let length = stream_length(method, reader.rest(), decompressed_size);
                start + length.map_err(|error| Error::malformed(start, format!("damaged compressed data: {error}")))?
            }
        };
        Ok(Self { method, start: start as usize, size, decompressed_size, hash })
    }

    /// Whether a compressed bundle starts here. Its four-letter magic can occur by chance, so the version, the method
    /// and the magic of the payload are checked too.
    pub fn is_plausible(bytes: &[u8]) -> bool {
        let Some(&[version @ 1..=3, 0, method @ 0..=1, 0]) = bytes.get(4..8) else { return false };
        let payload = bytes.get([20, 24, 32][usize::from(version) - 1]..).unwrap_or_default();
        payload.starts_with(if method == 0 { b"\x78" } else { b"\x28\xb5\x2f\xfd" })
    }

    /// Decompresses the bundle. `region` must hold its header and payload, and nothing more.
    pub fn decompress(&self, region: &Region) -> Result<Region> {
        let payload = region.rest(self.start as u64)?;
        let storage = decompress_payload(self.method, &payload, self.decompressed_size, self.start as u64)?;
        Ok(Region::new(storage, region.uri().decompressed(self.decompressed_size)))
    }

    /// Decompresses only the first `limit` bytes of the bundle at the start of `bytes`.
    pub fn decompress_prefix(&self, bytes: &[u8], limit: u64) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        self.method.decoder(&bytes[self.start..])?.take(limit).read_to_end(&mut start)?;
        Ok(start)
    }

    /// Checks the decompressed data against the header's hash. zlib has a checksum of its own, but LLVM's zstd frames
    /// have none, so only this notices a flipped bit.
    pub fn verify(&self, decompressed: &Region) -> Result<()> {
        let digest = || decompressed.pieces().fold(Md5::new(), |md5, piece| md5.chain_update(&decompressed[piece]));
        if self.method == Method::Zlib || self.hash == [0; 8] || digest().finalize()[..8] == self.hash {
            return Ok(());
        }
        Err(Error::malformed(self.start as u64 - 8, "the decompressed bundle does not match its checksum"))
    }
}

/// Decompresses `payload`, which must give exactly `size` bytes. `offset` is its position in the file, for errors.
pub(super) fn decompress_payload(method: Method, payload: &Region, size: u64, offset: u64) -> Result<Storage> {
    check_size(size, size_limit(payload.len()))?;
    // In memory, zstd needs no window beside its output.
    Storage::in_memory(size, || decompress(method, payload, size, offset))
        .unwrap_or_else(|| Storage::read(&mut method.decoder(payload.reader())?, size))
}

/// The length of a compressed stream, for version 1, whose header does not state it.
fn stream_length(method: Method, payload: &[u8], decompressed_size: u64) -> io::Result<u64> {
    match method {
        Method::Zstd => zstd::zstd_safe::find_frame_compressed_size(payload)
            .map(|length| length as u64)
            .map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code))),
        Method::Zlib => {
            let mut decoder = flate2::bufread::ZlibDecoder::new(payload);
            io::copy(&mut decoder.by_ref().take(decompressed_size + 1), &mut io::sink())?;
            Ok(decoder.total_in())
        }
    }
}
