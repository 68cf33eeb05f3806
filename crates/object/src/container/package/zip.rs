//! Zip archives. Each member is compressed by itself, so members can be expanded in parallel.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::{Allowance, Data, Member, MemberKind, Visitor, damaged, visit_listed};
use crate::bytes::Storage;
use crate::container::Region;
use crate::container::region::RegionReader;
use crate::{Error, Result};

pub(super) fn for_each_member(package: &Region, visit: &mut Visitor<'_>) -> Result<()> {
    let archive = ZipArchive::new(package.reader()).map_err(explain)?;
    // The directory that was found is then that of a zip archive among the members.
    if archive.offset() != 0 && package.starts_with(b"PK") {
        return Err(damaged("zip archive", "it is cut short, or has another after it"));
    }
    let (allowance, mut members) = (Allowance::new(package), Vec::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(explain)?;
        // All sizes are known, so a bomb is refused before any of it is expanded.
        allowance.take_member(entry.size())?;
        let kind = if entry.is_dir() { MemberKind::Directory } else { MemberKind::File };
        let uri = package.uri().member(OsStr::from_bytes(entry.name_raw()).as_ref());
        let (archive, package) = (archive.clone(), package.clone());
        let data = Data::Detached(Box::new(move || expand(archive, &package, index)));
        members.push(Member { uri, kind, size: entry.size(), progress: 0.0, data });
    }
    visit_listed(members, visit);
    Ok(())
}

fn expand(mut archive: ZipArchive<RegionReader>, package: &Region, index: usize) -> Result<Region> {
    let mut member = archive.by_index(index).map_err(explain)?;
    let size = member.size();
    let stored = package.part(member.data_start().unwrap_or_default(), member.compressed_size(), "the member")?;
    if member.compression() == CompressionMethod::Stored {
        // Reading it checks its checksum.
        io::copy(&mut member, &mut io::sink()).map_err(|error| damaged("member", error))?;
        return Ok(stored);
    }
    let expanded = Storage::read(&mut member, size);
    stored.release();
    Ok(Region::new(expanded?, stored.uri().clone()))
}

fn explain(error: ZipError) -> Error {
    match error {
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => Error::not_examined(error),
        ZipError::InvalidArchive(cause) if cause.contains("EOCD") => {
            damaged("zip archive", "it is cut short, or its end is lost")
        }
        _ => damaged("zip archive", error),
    }
}
