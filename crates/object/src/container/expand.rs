//! Decompresses the data that `inner_offset` leads into.

use std::io::Read;

use super::format::Format;
use super::{EntryKind, Region, compressed, finder};
use crate::bytes::decompress::size_limit;
use crate::bytes::{Compression, Storage};
use crate::{Error, Result};

/// Expands a compressed bundle, a compressed file, or the bitcode of a host object.
pub(super) fn any(region: &Region) -> Result<Region> {
    match Format::of(region) {
        Some((Format::Compressed(compression), _)) => file(region, compression),
        _ if region.starts_with(compressed::MAGIC) => {
            let header = compressed::Header::parse(region)?;
            let decompressed = header.decompress(&region.part(0, header.size, "the compressed bundle")?)?;
            header.verify(&decompressed).map(|()| decompressed)
        }
        _ if EntryKind::of(region) == EntryKind::Bitcode => Ok(finder::expand_bitcode(region)),
        _ => Err(Error::Invalid("the URI has an inner_offset, but its range is not compressed".into())),
    }
}

/// Expands a file that was compressed as a whole.
pub(super) fn file(region: &Region, compression: Compression) -> Result<Region> {
    let limit = size_limit(region.len());
    let storage = Storage::read_to_end(&mut compression.decoder(region.reader())?.take(limit + 1))?;
    let size = storage.len() as u64;
    if size > limit {
        return Err(Error::Limit(format!("it decompresses to more than the limit of {limit} bytes")));
    }
    Ok(Region::new(storage, region.uri().decompressed(size)))
}
