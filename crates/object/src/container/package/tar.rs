//! Tar archives. A compressed one is read as a stream, so it is never expanded as a whole.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::PathBuf;

use tar::{Archive, Entry, EntryType};

use super::{Allowance, Data, Member, MemberKind, Visitor, damaged, ready, visit_listed};
use crate::bytes::Compression;
use crate::container::Region;
use crate::container::format::TAR_HEADER_SIZE;
use crate::container::uri::member_path;
use crate::{Error, Result};

/// The most bytes between the data of two members. The `tar` crate keeps long names and attributes in memory.
const MAX_HEADER_SIZE: u64 = 16 << 20;

pub(super) fn for_each_stored_member(package: &Region, visit: &mut Visitor<'_>) -> Result<()> {
    let (mut archive, allowance, mut members) = (open(package.reader()), Allowance::new(package), Vec::new());
    let mut end = 0;
    let listed: Result<()> = archive.entries_with_seek().map_err(explain)?.try_for_each(|entry| {
        let mut entry = entry.map_err(explain)?;
        allowance.take_member(entry.size())?;
        let (offset, is_sparse) = (entry.raw_file_position(), entry.header().entry_type().is_gnu_sparse());
        end = offset.saturating_add(if is_sparse { 0 } else { entry.size() });
        let member = describe(package, &mut entry)?;
        let (uri, kind, size) = (member.uri.clone(), member.kind.clone(), member.size);
        let load = match member.data {
            Data::Detached(load) => load,
            Data::Streamed(_) if is_sparse => member.detach(),
            Data::Streamed(_) => ready(package.part(offset, size, "the member")),
        };
        members.push(Member { uri, kind, size, progress: 0.0, data: Data::Detached(load) });
        Ok(())
    });
    // Damage leaves the members before it readable. Beyond a limit, nothing is worth starting on.
    allowance.check()?;
    visit_listed(members, visit);
    listed?;
    // With no checksum over the whole, only its end marker shows that an archive was not cut between two members.
    let has_marker =
        package.size().saturating_sub(end) >= TAR_HEADER_SIZE as u64 && package.ends_with(&[0; TAR_HEADER_SIZE]);
    if has_marker { Ok(()) } else { Err(Error::malformed(package.size(), "the tar archive is cut short")) }
}

pub(super) fn for_each_compressed_member(
    package: &Region,
    compression: Compression,
    visit: &mut Visitor<'_>,
) -> Result<()> {
    let (input, allowed) = (package.reader(), Cell::new(MAX_HEADER_SIZE));
    let progress = input.progress();
    let mut archive = open(Metered { inner: compression.decoder(input)?, allowed: &allowed });
    let mut files = HashSet::<PathBuf>::new();
    for entry in archive.entries().map_err(explain)? {
        let mut entry = entry.map_err(explain)?;
        allowed.set(entry.size().saturating_add(MAX_HEADER_SIZE));
        let mut member = Member { progress: progress(), ..describe(package, &mut entry)? };
        if member.kind == MemberKind::File && !files.insert(member.path().to_owned()) {
            let reason = "it replaces an earlier member of the same name; decompress the archive first";
            member.data = Data::Detached(ready(Err(Error::not_examined(reason))));
        }
        if visit(member) == ControlFlow::Break(()) {
            break;
        }
    }
    Ok(())
}

fn open<R: Read>(reader: R) -> Archive<R> {
    let mut archive = Archive::new(reader);
    // Going on past the end marker reaches the compression's checksum, and keeps a zeroed header from hiding the rest.
    archive.set_ignore_zeros(true);
    archive
}

fn describe<'a, R: Read>(package: &Region, entry: &'a mut Entry<'_, R>) -> Result<Member<'a>> {
    let (uri, size) = (package.uri().member(&entry.path().map_err(explain)?), entry.size());
    let target = entry.link_name().map_err(explain)?.unwrap_or_default();
    let kind = match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => MemberKind::File,
        EntryType::Directory => MemberKind::Directory,
        EntryType::Link => MemberKind::HardLink(member_path(&target)),
        EntryType::Symlink => MemberKind::symbolic_link(&entry.path().map_err(explain)?, &target),
        _ => MemberKind::Special,
    };
    let mut attributes = if kind == MemberKind::File { entry.pax_extensions().map_err(explain)? } else { None };
    let is_sparse = attributes.iter_mut().flatten().flatten().any(|it| it.key_bytes().starts_with(b"GNU.sparse."));
    let data = match is_sparse {
        true => {
            Data::Detached(ready(Err(Error::not_examined("wavetap cannot read a sparse file of the POSIX format"))))
        }
        false => Data::Streamed(entry),
    };
    Ok(Member { uri, kind, size, progress: 0.0, data })
}

fn explain(error: io::Error) -> Error {
    damaged("tar archive, whose rest cannot be read", error)
}

/// A reader that fails once more than `allowed` bytes are asked of it.
struct Metered<'a> {
    inner: Box<dyn Read>,
    allowed: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let too_long = || io::Error::other(format!("a header goes beyond the limit of {MAX_HEADER_SIZE} bytes"));
        self.allowed.set(self.allowed.get().checked_sub(length as u64).ok_or_else(too_long)?);
        Ok(length)
    }
}
