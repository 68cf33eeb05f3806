//! The OffloadBinary records that clang's new driver writes to `.llvm.offloading`.

use super::{Region, Slot};
use crate::reader::{Reader, c_string};
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_SIZE: u64 = 32;
/// Real records have two or three strings, each under 100 characters.
const MAX_STRINGS: u64 = 64;
const MAX_STRING_LENGTH: usize = 1024;

/// Whether a record starts here, and not merely a program's own copy of the magic.
pub(super) fn is_plausible(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(&1u32.to_le_bytes()) && bytes.get(16..24) == Some(&HEADER_SIZE.to_le_bytes())
}

/// The image of the record at the start of `region`, and the record's size.
pub(super) fn parse(region: &Region) -> Result<(Slot, u64)> {
    let mut header = Reader::new(region, 0, "an offload record");
    let (_magic, version, size, entry_offset) = (header.u32()?, header.u32()?, header.u64()?, header.u64()?);
    if version != 1 {
        return Err(Error::Unsupported(format!("an offload record has the unknown version {version}")));
    }
    let record = region.part(0, size.max(HEADER_SIZE), "an offload record")?;
    let from = |offset: u64| record.get(offset as usize..).unwrap_or_default();

    let mut entry = Reader::new(from(entry_offset), entry_offset, "an offload record's entry");
    let (_image_kind, offload_kind, _flags) = (entry.u16()?, entry.u16()?, entry.u32()?);
    let (strings_offset, string_count) = (entry.u64()?, entry.u64()?);
    let image = record.part(entry.u64()?, entry.u64()?, "an offload record's image")?;

    let mut strings = Reader::new(from(strings_offset), strings_offset, "an offload record's strings");
    let string = |offset| c_string(from(offset).get(..MAX_STRING_LENGTH).unwrap_or(from(offset)));
    let (mut triple, mut arch) = Default::default();
    for _ in 0..string_count.min(MAX_STRINGS) {
        match (&*string(strings.u64()?), string(strings.u64()?)) {
            ("triple", value) => triple = value,
            ("arch", value) => arch = value,
            _ => {}
        }
    }
    // HIP was 3 before these numbers became bits.
    let language = if matches!(offload_kind, 3 | 4) { "hip" } else { "openmp" };
    Ok((Slot { id: Some(format!("{language}-{triple}--{arch}")), region: image }, record.size()))
}
