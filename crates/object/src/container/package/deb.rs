//! Debian packages: `ar` archives that hold a tar archive of the files, and another of the scripts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use object::read::archive::ArchiveFile;

use super::{Data, Member, MemberKind, Visitor, damaged, ready};
use crate::Result;
use crate::container::Region;

pub(super) fn for_each_member(package: &Region, visit: &mut Visitor<'_>) -> Result<()> {
    let damaged = |error: object::Error| damaged("Debian package", error);
    let mut has_files = false;
    for member in ArchiveFile::parse(&**package).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        has_files |= member.name().starts_with(b"data.tar");
        let (offset, size) = member.file_range();
        // The files before the cut of a truncated package can still be read. Their archive reports the cut.
        let bytes = package.part(offset, size.min(package.size().saturating_sub(offset)), "a member");
        let uri = package.uri().member(OsStr::from_bytes(member.name()).as_ref());
        let progress = offset.saturating_add(size) as f64 / package.size() as f64;
        if visit(Member { uri, kind: MemberKind::File, size, progress, data: Data::Detached(ready(bytes)) }).is_break()
        {
            return Ok(());
        }
        package.part(offset, size, "the last member")?;
    }
    if has_files { Ok(()) } else { Err(super::damaged("Debian package", "it has no data.tar")) }
}
