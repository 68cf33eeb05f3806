//! The OffloadBinary records that clang's new driver writes to `.llvm.offloading`.
//!
//! A record of version 1 has one image. Version 2, from LLVM 23 on, has any number.

use super::{RawEntry, Region};
use crate::bytes::{Reader, c_string};
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_SIZE: u64 = 32;
/// Real entries have two or three strings, each under 100 characters.
const MAX_STRINGS: u64 = 64;
const MAX_STRING_LENGTH: usize = 1024;

/// Whether a record starts here, and not merely a program's own copy of the magic.
pub(super) fn is_plausible(bytes: &[u8]) -> bool {
    matches!(bytes.get(4..8), Some([1 | 2, 0, 0, 0])) && bytes.get(16..24) == Some(&HEADER_SIZE.to_le_bytes())
}

/// The images of the record at the start of `region`, and the record's size.
pub(super) fn parse(region: &Region) -> Result<(Vec<RawEntry>, u64)> {
    let mut header = Reader::new(region, 0, "an offload record");
    let (_magic, version, size, entries_offset) = (header.u32()?, header.u32()?, header.u64()?, header.u64()?);
    let count = match version {
        1 => 1,
        2 => header.u64()?,
        _ => return Err(Error::Unsupported(format!("an offload record has the unknown version {version}"))),
    };
    let record = region.part(0, size.max(HEADER_SIZE), "an offload record")?;
    let mut entries = Reader::new(tail(&record, entries_offset), entries_offset, "an offload record's entry");
    let raw_entries = (0..count).map(|_| entry(&record, &mut entries, version)).collect::<Result<_>>()?;
    Ok((raw_entries, record.size()))
}

fn tail(record: &[u8], offset: u64) -> &[u8] {
    record.get(offset as usize..).unwrap_or_default()
}

fn entry(record: &Region, entry: &mut Reader<'_>, version: u32) -> Result<RawEntry> {
    let (_image_kind, offload_kind, _flags) = (entry.u16()?, entry.u16()?, entry.u32()?);
    let (strings_offset, string_count) = (entry.u64()?, entry.u64()?);
    let image = record.part(entry.u64()?, entry.u64()?, "an offload record's image")?;

    let mut strings = Reader::new(tail(record, strings_offset), strings_offset, "an offload record's strings");
    let string = |offset, length: u64| {
        let rest = tail(record, offset);
        c_string(&rest[..rest.len().min(MAX_STRING_LENGTH).min(length as usize)])
    };
    let (mut triple, mut arch) = Default::default();
    for _ in 0..string_count.min(MAX_STRINGS) {
        let (key, value) = (string(strings.u64()?, u64::MAX), strings.u64()?);
        let value = string(value, if version == 1 { u64::MAX } else { strings.u64()? });
        match &*key {
            "triple" => triple = value,
            "arch" => arch = value,
            _ => {}
        }
    }
    // LLVM numbered HIP 3 at first, and 4 once the offload kinds became bit flags.
    let language = if matches!(offload_kind, 3 | 4) { "hip" } else { "openmp" };
    Ok(RawEntry { id: Some(format!("{language}-{triple}--{arch}")), region: image })
}
