//! The ELF note that maps addresses in rewritten code back to the original instructions.
//!
//! The note holds a 32-bit version, and then an entry for each range of new code, in ascending order. An entry has one
//! or two LEB128 numbers:
//!
//! 1. The distance from the start of the previous range, shifted left by 2, with the range's kind in the low bits.
//! 2. Unless the kind is [`OTHER`], the signed distance of the original address from that of the previous entry.

use gimli::{EndianSlice, LittleEndian, leb128};

use crate::{CodeObject, Error, Result};

pub(crate) const SECTION: &str = ".note.wavetap";
pub(crate) const OWNER: &str = "wavetap";
pub(crate) const KIND: u32 = 3;
const VERSION: u32 = 1;

/// The kinds of ranges. `OTHER` is code that belongs to no original instruction, and also ends the last range.
const OTHER: u64 = 0;
const COPIED: u64 = 1;
const INSERTED: u64 = 2;

/// Where an instruction of rewritten code comes from. The original code is still in the object, at the same addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// It does the work of the instruction at this address.
    Copied(u64),
    /// It was inserted before or after the instruction at this address.
    Inserted(u64),
}

impl Provenance {
    /// The address of the original instruction.
    pub fn address(self) -> u64 {
        let (Self::Copied(address) | Self::Inserted(address)) = self;
        address
    }

    /// The provenance of the instruction that lies `bytes` further on in the same range of code.
    pub fn advanced(self, bytes: u64) -> Self {
        match self {
            Self::Copied(address) => Self::Copied(address.wrapping_add(bytes)),
            inserted => inserted,
        }
    }
}

/// Encodes the note's data. `ranges` has the start of each range of new code, in ascending order.
pub(crate) fn encode(ranges: impl IntoIterator<Item = (u64, Option<Provenance>)>) -> Vec<u8> {
    let (mut data, mut last_start, mut last_original) = (VERSION.to_le_bytes().to_vec(), 0, 0);
    for (start, provenance) in ranges {
        let kind = match provenance {
            None => OTHER,
            Some(Provenance::Copied(_)) => COPIED,
            Some(Provenance::Inserted(_)) => INSERTED,
        };
        // Writing to a vector cannot fail.
        _ = leb128::write::unsigned(&mut data, (start - last_start) << 2 | kind);
        last_start = start;
        if let Some(original) = provenance.map(Provenance::address) {
            _ = leb128::write::signed(&mut data, original.wrapping_sub(last_original) as i64);
            last_original = original;
        }
    }
    data
}

/// Looks `address` up in the note of `object`, if it has one.
pub(super) fn find(object: &CodeObject<'_>, address: u64) -> Result<Option<Provenance>> {
    let Some(note) = object.notes()?.into_iter().find(|note| note.owner == OWNER && note.kind.0 == KIND) else {
        return Ok(None);
    };
    let damaged = || Error::malformed(note.offset, "the note that maps rewritten code to the original is damaged");
    let (version, entries) = note.data.split_first_chunk().ok_or_else(damaged)?;
    if u32::from_le_bytes(*version) > VERSION {
        return Err(Error::Unsupported("a newer wavetap has rewritten the code object".into()));
    }
    let (mut entries, mut start, mut original) = (EndianSlice::new(entries, LittleEndian), 0u64, 0u64);
    let mut found = None;
    while !entries.is_empty() {
        let tag = leb128::read::unsigned(&mut entries).map_err(|_| damaged())?;
        start = start.checked_add(tag >> 2).ok_or_else(damaged)?;
        let Some(distance) = address.checked_sub(start) else { break };
        if tag & 3 != OTHER {
            original = original.wrapping_add_signed(leb128::read::signed(&mut entries).map_err(|_| damaged())?);
        }
        found = match tag & 3 {
            OTHER => None,
            COPIED => Some(Provenance::Copied(original).advanced(distance)),
            INSERTED => Some(Provenance::Inserted(original)),
            _ => return Err(damaged()),
        };
    }
    Ok(found)
}
