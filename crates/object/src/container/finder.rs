//! Finds the bundles of one file, going by its content.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use memchr::memmem;
use object::read::archive::{ArchiveFile, ArchiveMember};

use super::bundle::Body;
use super::entry::{is_gpu_code, is_gpu_elf};
use super::format::{BUNDLE_MAGICS, Format};
use super::host::{self, SectionRole};
use super::{Bundle, BundleFormat, EntryKind, RawEntry, Region, bitcode, compressed, kpack, offload_binary, plain};
use crate::bytes::lossy_text;
use crate::elf::{self, Elf};
use crate::limits::MAX_CONTAINER_DEPTH;
use crate::{Error, Result};

/// The bundles of an [`Input`](crate::Input), as its headers list them. Damage in one part of the input does not hide
/// the bundles in another.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Contents {
    /// The bundles, in the order of the file.
    pub bundles: Vec<Bundle>,
    /// What could not be read. Each error says where.
    pub errors: Vec<Error>,
    /// A package on disk in which nothing was found.
    pub(crate) empty_package: Option<crate::Uri>,
    /// What gives bundles only once all files have been seen.
    pub(super) kpack_parts: Vec<kpack::Part>,
}

impl Contents {
    pub(super) fn of_error(error: Error) -> Self {
        Self { errors: vec![error], ..Self::default() }
    }

    /// Whether the file has nothing to do with GPU code.
    pub(crate) fn is_empty(&self) -> bool {
        self.bundles.is_empty() && self.errors.is_empty() && self.kpack_parts.is_empty()
    }
}

/// What a search through unknown bytes looks for.
const MAGICS: [&[u8]; 4] = [BUNDLE_MAGICS[0], BUNDLE_MAGICS[1], BUNDLE_MAGICS[2], elf::MAGIC];

/// What the URIs of a bitcode file's bundles count their inner offsets in.
pub(super) fn expand_bitcode(region: &Region) -> Region {
    let bytes = bitcode::aligned_copies(region, &MAGICS);
    let uri = region.uri().decompressed(bytes.len() as u64);
    Region::owned(bytes, uri)
}

pub(super) fn too_deep() -> Error {
    Error::Limit(format!("containers nest beyond the limit of {MAX_CONTAINER_DEPTH} levels"))
}

/// Whether a bundle or code object starts here, among bytes that could be anything.
fn is_plausible(bytes: &[u8]) -> bool {
    match bytes.first() {
        Some(b'_') => plain::Table::is_plausible(bytes),
        Some(b'C') => compressed::Header::is_plausible(bytes),
        Some(0x10) => offload_binary::is_plausible(bytes),
        _ => {
            is_gpu_elf(bytes) && elf::Header::parse(bytes).is_ok_and(|it| it.version == 1 && matches!(it.size, 52 | 64))
        }
    }
}

/// The size of the bundle or ELF file at the start of `region`, according to its own headers. `None` if neither starts
/// there.
pub(super) fn size_from_headers(region: &Region) -> Option<Result<u64>> {
    Some(match region.first_chunk()? {
        elf::MAGIC => Elf::parse(region).map(|elf| elf.size()),
        _ if region.starts_with(plain::MAGIC) => plain::Table::parse(region).map(|table| table.size(u64::MAX)),
        _ if region.starts_with(compressed::MAGIC) => compressed::Header::parse(region).map(|header| header.size),
        _ if region.starts_with(offload_binary::MAGIC) => offload_binary::parse(region).map(|(_, size)| size),
        _ => return None,
    })
}

/// Walks through one file and the archive members in it, and collects their bundles.
#[derive(Default)]
pub(super) struct BundleFinder {
    contents: Contents,
    depth: usize,
    member: Option<Arc<str>>,
    /// The OffloadBinary records, and the code objects outside any container, of the current file. They can lie in any
    /// of its sections, so they are grouped into bundles only once the whole file has been read.
    records: Vec<RawEntry>,
    images: Vec<RawEntry>,
}

impl BundleFinder {
    pub fn find_in(region: &Region, depth: usize) -> Contents {
        let mut finder = Self { depth, ..Self::default() };
        finder.read_file(region);
        finder.contents
    }

    fn record_error(&mut self, region: &Region, error: Error) {
        self.contents.errors.push(region.locate_error(error));
    }

    fn push(&mut self, region: Region, body: Body) {
        if !matches!(&body, Body::Uncompressed(_, raw_entries) if raw_entries.is_empty()) {
            let number = self.contents.bundles.len() + 1;
            self.contents.bundles.push(Bundle::new(region, body, number, self.member.clone(), self.depth));
        }
    }

    fn read_file(&mut self, region: &Region) {
        let outcome = match Format::of(region) {
            _ if self.depth > MAX_CONTAINER_DEPTH => Err(too_deep()),
            Some((Format::StaticLibrary, _)) => self.read_archive(region),
            Some((Format::Bundles, _)) => self.read_sequence(region),
            Some((Format::Kpack, _)) => self.read_kpack(region),
            Some((Format::Unread, name)) => Err(Error::not_examined(format_args!("wavetap cannot read {name}"))),
            Some((Format::Package(_) | Format::Compressed(_), name)) => {
                Err(Error::not_examined(format_args!("it is {name} inside a static library")))
            }
            None => self.read_code_or_host_file(region),
        };
        if let Err(error) = outcome {
            self.record_error(region, error);
        }

        // Linking concatenates the records of several source files. Each source file has one record for each target, so
        // a new bundle starts where the first target appears again.
        let mut records = std::mem::take(&mut self.records).into_iter().peekable();
        while let Some(first) = records.next() {
            let id = first.id.clone();
            let set = std::iter::once(first).chain(std::iter::from_fn(|| records.next_if(|it| it.id != id))).collect();
            self.push(region.clone(), Body::Uncompressed(BundleFormat::OffloadBinary, set));
        }
        let images = std::mem::take(&mut self.images);
        self.push(region.clone(), Body::Uncompressed(BundleFormat::Embedded, images));
    }

    fn read_code_or_host_file(&mut self, region: &Region) -> Result<()> {
        let is_bitcode = EntryKind::of(region) == EntryKind::Bitcode;
        if is_bitcode && self.read_host_bitcode(region) {
            return Ok(());
        } else if !is_gpu_code(region) {
            return self.read_host_file(region);
        }
        let whole = region.rest(0)?;
        self.push(whole.clone(), Body::Uncompressed(BundleFormat::Bare, vec![RawEntry { id: None, region: whole }]));
        Ok(())
    }

    /// Returns whether anything was found. The text of a GPU's triple does not make such a file GPU code, since its
    /// bundles hold that text too.
    fn read_host_bitcode(&mut self, region: &Region) -> bool {
        let found = |finder: &Self| finder.contents.bundles.len() + finder.records.len() + finder.images.len();
        let before = found(self);
        self.scan_unknown_bytes(&expand_bitcode(region));
        found(self) > before
    }

    fn read_kpack(&mut self, region: &Region) -> Result<()> {
        let archive = kpack::Archive::parse(region, &mut self.contents.errors)?;
        self.contents.kpack_parts.push(kpack::Part::Archive(archive));
        Ok(())
    }

    fn read_archive(&mut self, region: &Region) -> Result<()> {
        let mut offset = 0;
        let damaged = |offset, error: object::Error| Error::malformed(offset, format!("damaged archive: {error}"));
        for member in ArchiveFile::parse(&**region).map_err(|error| damaged(0, error))?.members() {
            let member = member.map_err(|error| damaged(offset, error))?;
            offset = member.file_range().0.saturating_add(member.file_range().1);
            match self.archive_member(region, &member) {
                Ok(contents) => {
                    let outer = self.member.replace(lossy_text(member.name()).into());
                    self.depth += 1;
                    self.read_file(&contents);
                    self.depth -= 1;
                    self.member = outer;
                    contents.release();
                }
                Err(error) => self.record_error(region, error),
            }
        }
        Ok(())
    }

    fn archive_member(&self, archive: &Region, member: &ArchiveMember<'_>) -> Result<Region> {
        let what = format!("member {}", lossy_text(member.name()));
        if !member.is_thin() {
            return archive.part(member.file_range().0, member.file_range().1, &what);
        }
        let directory = archive.uri().as_whole_file().and_then(|path| path.parent()).filter(|_| self.depth == 0);
        let directory = directory.ok_or_else(|| Error::not_examined("a thin archive lies inside another file"))?;
        let path = directory.join(OsStr::from_bytes(member.name()));
        let opened = if path.is_file() { Region::open(&path) } else { Err(Error::Invalid("no such file".into())) };
        opened.map_err(|error| error.within(what).within(archive.uri().label()))
    }

    fn read_host_file(&mut self, region: &Region) -> Result<()> {
        let sections = host::sections(region).inspect_err(|_| self.scan_unknown_bytes(region))?;
        let (mut per_target, mut kpack_reference, mut wrappers) = (Vec::new(), None, None);
        for (role, section) in sections {
            match role {
                SectionRole::Bundles => {
                    self.read_sequence(&section).unwrap_or_else(|it| self.record_error(&section, it))
                }
                SectionRole::KpackReference => kpack_reference = Some(section),
                SectionRole::Wrappers => wrappers = Some(section),
                SectionRole::Entry(id) => per_target.push(RawEntry { id: Some(id), region: section }),
                SectionRole::Data => self.scan_unknown_bytes(&section),
            }
        }
        self.push(region.clone(), Body::Uncompressed(BundleFormat::Sections, per_target));
        if let Some(section) = kpack_reference {
            let reference = kpack::Reference::parse(region.uri(), &section, wrappers.as_deref().unwrap_or_default())?;
            self.contents.kpack_parts.push(kpack::Part::Reference(reference));
        }
        Ok(())
    }

    /// Reads bundles that follow each other with only zeros between them. Each is skipped by its size, because
    /// searching for the next magic could find one inside a payload.
    fn read_sequence(&mut self, region: &Region) -> Result<()> {
        let (mut rest, errors) = (region.rest(0)?, self.contents.errors.len());
        while let Some(padding) = rest.iter().position(|&byte| byte != 0) {
            rest = rest.rest(padding as u64)?;
            match self.read_item(&rest) {
                Ok(size) if self.contents.errors.len() == errors => rest = rest.rest(size)?,
                // After a damaged entry there is no telling where the next bundle starts, so the rest is searched.
                outcome => {
                    let size = outcome.map_err(|error| self.record_error(&rest, error)).unwrap_or(1);
                    self.scan_unknown_bytes(&rest.rest(size)?);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Searches for magic numbers in bytes of unknown layout: the data of a host file, or what follows damage.
    fn scan_unknown_bytes(&mut self, region: &Region) {
        let mut starts = Vec::new();
        for (piece, magic) in region.pieces().flat_map(|piece| MAGICS.map(|magic| (piece.clone(), magic))) {
            // A magic can begin in the last bytes of the piece.
            let bytes = &region[piece.start..region.len().min(piece.end + magic.len() - 1)];
            let found = memmem::find_iter(bytes, magic).map(|offset| piece.start + offset);
            starts.extend(found.filter(|&start| is_plausible(&region[start..])));
        }
        starts.sort_unstable();
        let mut end = 0;
        for start in starts {
            if start as u64 >= end
                && let Ok(rest) = region.rest(start as u64)
            {
                match self.read_item(&rest) {
                    Ok(size) => end = start as u64 + size,
                    Err(error) => self.record_error(&rest, error),
                }
            }
        }
    }

    /// Reads the bundle, OffloadBinary record or code object at the start of `rest`, and returns its size.
    fn read_item(&mut self, rest: &Region) -> Result<u64> {
        if rest.starts_with(plain::MAGIC) {
            let table = plain::Table::parse(rest)?;
            let bundle = rest.part(0, table.size(rest.size()), "a bundle")?;
            let mut raw_entries = Vec::new();
            for raw_entry in table.raw_entries(rest) {
                raw_entry
                    .map(|raw_entry| raw_entries.push(raw_entry))
                    .unwrap_or_else(|error| self.record_error(rest, error));
            }
            self.push(bundle.clone(), Body::Uncompressed(BundleFormat::Plain, raw_entries));
            Ok(bundle.size().max(table.last_start(rest.size())))
        } else if rest.starts_with(compressed::MAGIC) {
            let header = compressed::Header::parse(rest)?;
            self.push(rest.part(0, header.size, "a compressed bundle")?, Body::Compressed(header));
            Ok(header.size)
        } else if rest.starts_with(offload_binary::MAGIC) {
            let (raw_entries, size) = offload_binary::parse(rest)?;
            self.records.extend(raw_entries);
            Ok(size)
        } else if is_gpu_elf(rest) {
            let size = Elf::parse(rest)?.size().max(elf::MAGIC.len() as u64);
            self.images.push(RawEntry { id: None, region: rest.part(0, size, "a code object")? });
            Ok(size)
        } else {
            Err(Error::malformed(0, "a bundle should start here, but its magic is missing"))
        }
    }
}
