//! Decompresses zlib and zstd data, within the [limits](crate::limits) on its size.

use std::io::{self, BufRead, Read};

use crate::limits::{MAX_COMPRESSION_RATIO, MAX_DECOMPRESSED_SIZE, SMALL_DECOMPRESSED_SIZE};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Zlib,
    Zstd,
}

/// The largest size that `compressed` bytes of compressed data may decompress to.
pub(crate) fn size_limit(compressed: usize) -> u64 {
    (compressed as u64).saturating_mul(MAX_COMPRESSION_RATIO).clamp(SMALL_DECOMPRESSED_SIZE, MAX_DECOMPRESSED_SIZE)
}

/// Fails if the size that a header claims is beyond the limit.
pub(crate) fn check_size(size: u64, size_limit: u64) -> Result<()> {
    if size <= size_limit {
        return Ok(());
    }
    Err(Error::Limit(format!("compressed data claims to decompress to {size} bytes, beyond the limit of {size_limit}")))
}

impl Method {
    /// A reader of what the first stream in `payload` decompresses to.
    pub fn decoder<'a>(self, payload: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(payload)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(payload)?.single_frame();
                // clang can use a window as long as the bundle, which is more than zstd accepts by default.
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
        })
    }
}

/// Decompresses `payload`, which must give exactly `size` bytes. `offset` is its position in the file, for errors.
pub(crate) fn decompress(method: Method, payload: &[u8], size: u64, offset: u64) -> Result<Vec<u8>> {
    check_size(size, size_limit(payload.len()))?;
    let damaged = |error: io::Error| Error::malformed(offset, format!("damaged compressed data: {error}"));
    // Reserving the claimed size is harmless even if the claim is false: pages cost no memory until they are written.
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(size as usize)
        .map_err(|_| Error::Limit(format!("not enough memory to decompress {size} bytes")))?;
    let length = match method {
        Method::Zlib => {
            let mut decoder = flate2::bufread::ZlibDecoder::new(payload);
            let length = decoder.by_ref().take(size).read_to_end(&mut bytes).map_err(damaged)?;
            length + decoder.read(&mut [0]).map_err(damaged)?
        }
        Method::Zstd => zstd::bulk::Decompressor::new()?.decompress_to_buffer(payload, &mut bytes).map_err(damaged)?,
    };
    if length as u64 != size {
        return Err(Error::malformed(
            offset,
            format!("compressed data does not decompress to its stated {size} bytes"),
        ));
    }
    Ok(bytes)
}
