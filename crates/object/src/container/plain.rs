//! The plain bundles of clang-offload-bundler: a table of entries, then their bytes.

use super::{RawEntry, Region};
use crate::bytes::{Reader, lossy_text};
use crate::{Error, Result};

pub(crate) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// Real IDs have under 100 characters.
const MAX_ID_LENGTH: u64 = 1024;

pub(super) struct Table<'a> {
    /// Offset, size and ID of each entry.
    rows: Vec<(u64, u64, &'a [u8])>,
    end: u64,
}

impl<'a> Table<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes, 0, "the bundle's table of entries");
        reader.take(MAGIC.len() as u64)?;
        let rows = (0..reader.u64()?).map(|_| row(&mut reader)).collect::<Result<_>>()?;
        Ok(Self { rows, end: reader.offset() })
    }

    /// Whether a bundle starts here, and not merely a program's own copy of the magic.
    pub fn is_plausible(bytes: &[u8]) -> bool {
        let mut reader = Reader::new(bytes.get(MAGIC.len()..).unwrap_or_default(), 0, "");
        let is_id = |id: &[u8]| id.contains(&b'-') && id.iter().all(u8::is_ascii_graphic);
        matches!(reader.u64(), Ok(1..=0xffff)) && row(&mut reader).is_ok_and(|(.., id)| is_id(id))
    }

    /// The IDs of the entries.
    pub fn ids(&self) -> impl Iterator<Item = &'a [u8]> {
        self.rows.iter().map(|row| row.2)
    }

    /// Where the bundle ends, going by the entries that lie within `available` bytes.
    pub fn size(&self, available: u64) -> u64 {
        let ends = self.rows.iter().filter_map(|&(offset, size, _)| offset.checked_add(size));
        ends.filter(|&end| end <= available).fold(self.end, u64::max)
    }

    /// One more than the offset of the last entry that starts within `available` bytes, even if it is cut short. A
    /// search for further bundles resumes from there, so that it does not find that entry again.
    pub fn last_start(&self, available: u64) -> u64 {
        self.rows.iter().filter(|row| row.0 < available && row.1 != 0).map(|row| row.0 + 1).max().unwrap_or(0)
    }

    /// The entries of the bundle at the start of `region`.
    pub fn raw_entries(&self, region: &Region) -> impl Iterator<Item = Result<RawEntry>> {
        self.rows.iter().map(move |&(offset, size, id)| {
            let id = lossy_text(id).into_owned();
            if size != 0 && offset < self.end {
                return Err(Error::malformed(offset, format!("entry {id} overlaps the bundle's table")));
            }
            // An empty entry, such as the host's, is still valid if the file is truncated before its offset.
            let offset = if size == 0 { offset.min(region.size()) } else { offset };
            Ok(RawEntry { region: region.part(offset, size, &format!("entry {id}"))?, id: Some(id) })
        })
    }
}

fn row<'a>(reader: &mut Reader<'a>) -> Result<(u64, u64, &'a [u8])> {
    let (start, offset, size, id_length) = (reader.offset(), reader.u64()?, reader.u64()?, reader.u64()?);
    if !(1..=MAX_ID_LENGTH).contains(&id_length) {
        return Err(Error::malformed(start, format!("a bundle entry claims an ID of {id_length} bytes")));
    }
    Ok((offset, size, reader.take(id_length)?))
}
