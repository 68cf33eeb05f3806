//! Finds the bundles of a file, going by its content.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use memchr::memmem;
use object::read::archive::{ArchiveFile, ArchiveMember};

use super::bundle::Body;
use super::entry::{is_gpu_code, is_gpu_elf};
use super::host::{self, Role};
use super::{Bundle, BundleFormat, Region, Slot, compressed, offload_binary, plain};
use crate::bytes::text;
use crate::elf::{self, Elf};
use crate::limits::MAX_CONTAINER_DEPTH;
use crate::{Error, Result};

/// What the headers of an [`Input`](crate::Input) tell. Damage in one place hides nothing in another.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Contents {
    /// The bundles, in the order of the file.
    pub bundles: Vec<Bundle>,
    /// What could not be read, each with its place.
    pub errors: Vec<Error>,
}

const ARCHIVE_MAGICS: [&[u8]; 2] = [b"!<arch>\n", b"!<thin>\n"];
const BUNDLE_MAGICS: [&[u8]; 3] = [plain::MAGIC, compressed::MAGIC, offload_binary::MAGIC];

pub(super) fn is_container(bytes: &[u8]) -> bool {
    BUNDLE_MAGICS.iter().chain(&ARCHIVE_MAGICS).any(|magic| bytes.starts_with(magic))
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

/// The size that the bundle or ELF file at the start of `region` gives itself.
pub(super) fn own_size(region: &Region) -> Option<Result<u64>> {
    Some(match region.first_chunk()? {
        elf::MAGIC => Elf::parse(region).map(|elf| elf.size()),
        _ if region.starts_with(plain::MAGIC) => plain::Table::parse(region).map(|table| table.size(u64::MAX)),
        _ if region.starts_with(compressed::MAGIC) => compressed::Header::parse(region).map(|header| header.size),
        _ if region.starts_with(offload_binary::MAGIC) => offload_binary::parse(region).map(|(_, size)| size),
        _ => return None,
    })
}

#[derive(Default)]
pub(super) struct Walk {
    contents: Contents,
    depth: usize,
    member: Option<Arc<str>>,
    /// The OffloadBinary records and bare images of the current file, which form sets across its sections.
    records: Vec<Slot>,
    images: Vec<Slot>,
}

impl Walk {
    pub fn over(region: &Region, depth: usize) -> Contents {
        let mut walk = Self { depth, ..Self::default() };
        walk.file(region);
        walk.contents
    }

    fn fail(&mut self, region: &Region, error: Error) {
        self.contents.errors.push(region.blame(error));
    }

    fn push(&mut self, region: Region, body: Body) {
        if !matches!(&body, Body::Slots(_, slots) if slots.is_empty()) {
            let number = self.contents.bundles.len() + 1;
            self.contents.bundles.push(Bundle::new(region, body, number, self.member.clone(), self.depth));
        }
    }

    fn file(&mut self, region: &Region) {
        let outcome = if self.depth > MAX_CONTAINER_DEPTH {
            Err(Error::Limit(format!("containers nest beyond the limit of {MAX_CONTAINER_DEPTH} levels")))
        } else if ARCHIVE_MAGICS.iter().any(|magic| region.starts_with(magic)) {
            self.archive(region)
        } else if is_container(region) {
            self.run(region)
        } else if is_gpu_code(region) {
            let whole = region.rest(0);
            whole.map(|it| self.push(it.clone(), Body::Slots(BundleFormat::Bare, vec![Slot { id: None, region: it }])))
        } else {
            self.host(region)
        };
        if let Err(error) = outcome {
            self.fail(region, error);
        }

        // Linking joins the records of several source files. Each file's start where a target comes round again.
        let mut records = std::mem::take(&mut self.records).into_iter().peekable();
        while let Some(first) = records.next() {
            let id = first.id.clone();
            let set = std::iter::once(first).chain(std::iter::from_fn(|| records.next_if(|it| it.id != id))).collect();
            self.push(region.clone(), Body::Slots(BundleFormat::OffloadBinary, set));
        }
        let images = std::mem::take(&mut self.images);
        self.push(region.clone(), Body::Slots(BundleFormat::Embedded, images));
    }

    fn archive(&mut self, region: &Region) -> Result<()> {
        let mut offset = 0;
        let damaged = |offset, error: object::Error| Error::malformed(offset, format!("damaged archive: {error}"));
        for member in ArchiveFile::parse(&**region).map_err(|error| damaged(0, error))?.members() {
            let member = member.map_err(|error| damaged(offset, error))?;
            offset = member.file_range().0.saturating_add(member.file_range().1);
            match self.archive_member(region, &member) {
                Ok(contents) => {
                    let outer = self.member.replace(text(member.name()).into());
                    self.depth += 1;
                    self.file(&contents);
                    self.depth -= 1;
                    self.member = outer;
                }
                Err(error) => self.fail(region, error),
            }
        }
        Ok(())
    }

    fn archive_member(&self, archive: &Region, member: &ArchiveMember<'_>) -> Result<Region> {
        let what = format!("member {}", text(member.name()));
        if !member.is_thin() {
            return archive.part(member.file_range().0, member.file_range().1, &what);
        }
        let directory = archive.uri().path().and_then(|path| path.parent()).filter(|_| self.depth == 0);
        let directory =
            directory.ok_or_else(|| Error::Unsupported("a thin archive lies inside another file".into()))?;
        let path = directory.join(OsStr::from_bytes(member.name()));
        let opened = if path.is_file() { Region::open(&path) } else { Err(Error::Invalid("no such file".into())) };
        opened.map_err(|error| error.within(what).within(archive.uri().label()))
    }

    fn host(&mut self, region: &Region) -> Result<()> {
        let sections = host::sections(region).inspect_err(|_| self.scan(region))?;
        let mut per_target = Vec::new();
        for (role, section) in sections {
            let outcome = match role {
                Role::Bundles => self.run(&section),
                Role::Kpack => Err(host::kpack_reference(&section).within(region.uri().label())),
                Role::Entry(id) => {
                    per_target.push(Slot { id: Some(id), region: section });
                    continue;
                }
                Role::Data => {
                    self.scan(&section);
                    continue;
                }
            };
            if let Err(error) = outcome {
                self.fail(&section, error);
            }
        }
        self.push(region.clone(), Body::Slots(BundleFormat::Sections, per_target));
        Ok(())
    }

    /// Bundles with only zeros between them. They are walked by size, because a magic can occur inside a payload.
    fn run(&mut self, region: &Region) -> Result<()> {
        let (mut rest, errors) = (region.rest(0)?, self.contents.errors.len());
        while let Some(padding) = rest.iter().position(|&byte| byte != 0) {
            rest = rest.rest(padding as u64)?;
            match self.item(&rest) {
                Ok(size) if self.contents.errors.len() == errors => rest = rest.rest(size)?,
                // After a damaged entry, nothing tells where its bytes end.
                outcome => {
                    let size = outcome.map_err(|error| self.fail(&rest, error)).unwrap_or(1);
                    self.scan(&rest.rest(size)?);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Searches bytes of unknown layout: a host's data, or what follows damage.
    fn scan(&mut self, region: &Region) {
        let magics = BUNDLE_MAGICS.into_iter().chain([&elf::MAGIC[..]]);
        let mut starts: Vec<usize> = magics.flat_map(|magic| memmem::find_iter(region, magic)).collect();
        starts.sort_unstable();
        let mut end = 0;
        for start in starts {
            if start as u64 >= end
                && is_plausible(&region[start..])
                && let Ok(rest) = region.rest(start as u64)
            {
                match self.item(&rest) {
                    Ok(size) => end = start as u64 + size,
                    Err(error) => self.fail(&rest, error),
                }
            }
        }
    }

    /// Takes the bundle, record or image at the start of `rest`, and returns its size.
    fn item(&mut self, rest: &Region) -> Result<u64> {
        if rest.starts_with(plain::MAGIC) {
            let table = plain::Table::parse(rest)?;
            let bundle = rest.part(0, table.size(rest.size()), "a bundle")?;
            let mut slots = Vec::new();
            for slot in table.slots(rest) {
                slot.map(|slot| slots.push(slot)).unwrap_or_else(|error| self.fail(rest, error));
            }
            self.push(bundle.clone(), Body::Slots(BundleFormat::Plain, slots));
            Ok(bundle.size().max(table.last_start(rest.size())))
        } else if rest.starts_with(compressed::MAGIC) {
            let header = compressed::Header::parse(rest)?;
            self.push(rest.part(0, header.size, "a compressed bundle")?, Body::Compressed(header));
            Ok(header.size)
        } else if rest.starts_with(offload_binary::MAGIC) {
            let (slots, size) = offload_binary::parse(rest)?;
            self.records.extend(slots);
            Ok(size)
        } else if is_gpu_elf(rest) {
            let size = Elf::parse(rest)?.size().max(elf::MAGIC.len() as u64);
            self.images.push(Slot { id: None, region: rest.part(0, size, "a code object")? });
            Ok(size)
        } else {
            Err(Error::malformed(0, "a bundle should start here, but its magic is missing"))
        }
    }
}
