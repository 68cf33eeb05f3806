//! Finds the sections that can hold GPU code in host programs, libraries and objects: ELF, PE and COFF.

use object::read::coff::{CoffBigFile, CoffFile};
use object::read::pe::{PeFile32, PeFile64};
use object::{FileKind, Object, ObjectSection};

use super::{Region, plain};
use crate::bytes::lossy_text;
use crate::elf::{self, Elf};
use crate::{Error, Result};

/// What a section's name says of its contents.
pub(super) enum SectionRole {
    /// A run of bundles or OffloadBinary records.
    Bundles,
    /// One entry, with this ID.
    Entry(String),
    /// The names of `.kpack` archives.
    KpackReference,
    /// A record for each bundle, which the program hands to the runtime when it starts.
    Wrappers,
    /// Any other data. Code objects and bundles may lie anywhere in it.
    Data,
}

impl SectionRole {
    fn of(name: &str) -> Option<Self> {
        if let Some(id) = name.as_bytes().strip_prefix(plain::MAGIC) {
            return Some(Self::Entry(lossy_text(id).into_owned()));
        }
        // A linked PE file keeps only eight characters of a name.
        match name {
            ".hip_fatbin" | ".hip_fat" | ".llvm.offloading" => Some(Self::Bundles),
            ".rocm_kpack_ref" | ".kpackrf" => Some(Self::KpackReference),
            ".hipFatBinSegment" | ".hipFatB" => Some(Self::Wrappers),
            _ if name.starts_with(".debug") => None,
            _ => Some(Self::Data),
        }
    }
}

/// The sections that can hold GPU code. A file of an unknown format counts as one section of data.
pub(super) fn sections(file: &Region) -> Result<Vec<(SectionRole, Region)>> {
    let data = &**file;
    let damaged = |error: object::Error| Error::malformed(0, format!("damaged Windows file: {error}"));
    let ranges = match FileKind::parse(data) {
        _ if data.starts_with(elf::MAGIC) && data.get(5) != Some(&2) => {
            let elf = Elf::parse(data)?;
            elf.sections().iter().map(|it| (SectionRole::of(&it.name), it.offset, it.data.len() as u64)).collect()
        }
        Ok(FileKind::Pe32) => windows_ranges(&PeFile32::parse(data).map_err(damaged)?),
        Ok(FileKind::Pe64) => windows_ranges(&PeFile64::parse(data).map_err(damaged)?),
        Ok(FileKind::CoffBig) => windows_ranges(&CoffBigFile::<&[u8]>::parse(data).map_err(damaged)?),
        // Two bytes are all the magic that COFF has, so a file that fails to parse is likely something else.
        Ok(FileKind::Coff) => CoffFile::<&[u8]>::parse(data).map(|coff| windows_ranges(&coff)).unwrap_or_default(),
        _ => Vec::new(),
    };
    if ranges.is_empty() {
        return Ok(vec![(SectionRole::Data, file.clone())]);
    }
    if ranges.iter().map(|range| range.2).fold(0, u64::saturating_add) / 2 > file.size() {
        return Err(Error::malformed(0, "the sections claim far more bytes than the file has"));
    }
    let has_kpack_reference = ranges.iter().any(|range| matches!(range.0, Some(SectionRole::KpackReference)));
    let ranges = ranges.into_iter().filter(|range| range.2 != 0);
    ranges
        .filter_map(|(role, offset, size)| Some((role?, file.part(offset, size, "a section"))))
        // The tool that moves code to a `.kpack` archive zeroes only whole pages, so fragments of bundles can remain at
        // the edges. They are not damage, and must not be reported.
        .filter(|(role, _)| !(has_kpack_reference && matches!(role, SectionRole::Bundles)))
        .map(|(role, section)| Ok((role, section?)))
        .collect()
}

fn windows_ranges<'a>(file: &impl Object<'a>) -> Vec<(Option<SectionRole>, u64, u64)> {
    let stored = file.sections().filter_map(|section| Some((section.file_range()?, section.name_bytes().ok())));
    stored
        .map(|((offset, size), name)| (SectionRole::of(&lossy_text(name.unwrap_or_default())), offset, size))
        .collect()
}
