//! Decompression within the limits.

use std::io::{self, Read};

use crate::limits::{MAX_EXPANDED_SIZE, MAX_EXPANSION_RATIO, SMALL_EXPANDED_SIZE};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Zlib,
    Zstd,
}

/// The most bytes that this many compressed bytes may expand to.
pub(crate) fn allowance(compressed: usize) -> u64 {
    (compressed as u64).saturating_mul(MAX_EXPANSION_RATIO).clamp(SMALL_EXPANDED_SIZE, MAX_EXPANDED_SIZE)
}

pub(crate) fn check_size(size: u64, allowance: u64) -> Result<()> {
    if size <= allowance {
        return Ok(());
    }
    Err(Error::Limit(format!("compressed data claims to expand to {size} bytes, beyond the limit of {allowance}")))
}

/// Expands `payload`, which lies at `offset`, to exactly `size` bytes.
pub(crate) fn expand(method: Method, payload: &[u8], size: u64, offset: u64) -> Result<Vec<u8>> {
    check_size(size, allowance(payload.len()))?;
    let damaged = |error: io::Error| Error::malformed(offset, format!("damaged compressed data: {error}"));
    // Pages that are only reserved cost nothing, so a false size does no harm here.
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|_| Error::Limit(format!("no memory to expand {size} bytes")))?;
    let length = match method {
        Method::Zlib => {
            let mut decoder = flate2::bufread::ZlibDecoder::new(payload);
            let length = decoder.by_ref().take(size).read_to_end(&mut bytes).map_err(damaged)?;
            length + decoder.read(&mut [0]).map_err(damaged)?
        }
        Method::Zstd => zstd::bulk::Decompressor::new()?.decompress_to_buffer(payload, &mut bytes).map_err(damaged)?,
    };
    if length as u64 != size {
        return Err(Error::malformed(offset, format!("compressed data does not expand to its stated {size} bytes")));
    }
    Ok(bytes)
}
