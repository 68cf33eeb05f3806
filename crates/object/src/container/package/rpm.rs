//! RPM packages: two headers, and then a compressed cpio archive.

use std::cell::RefCell;
use std::io::{self, BufReader, Read, Seek};
use std::rc::Rc;

use rpm::{FileType, PackageMetadata, PackageReader};

use super::{Data, Member, MemberKind, Visitor, damaged};
use crate::container::Region;
use crate::container::format::Format;
use crate::{Error, Result};

/// The most padding that is read after the last member.
const MAX_PADDING: u64 = 1 << 20;

pub(super) fn for_each_member(package: &Region, visit: &mut Visitor<'_>) -> Result<()> {
    let mut reader = package.reader();
    PackageMetadata::parse(&mut reader).map_err(explain)?;
    let (header_size, progress) = (reader.stream_position()?, reader.progress());
    // The `rpm` crate gets the payload decompressed, since its own decoders have no limit on memory and no threads.
    let decoder: Box<dyn Read> = match Format::of(&package.rest(header_size)?) {
        Some((Format::Compressed(compression), _)) => compression.decoder(reader)?,
        _ => Box::new(reader),
    };
    let payload = Shared(Rc::new(RefCell::new(decoder)));
    let input = BufReader::new(package.reader().take(header_size).chain(payload.clone()));
    let mut files = PackageReader::parse(input).map_err(explain)?;
    while let Some(mut file) = files.next_file().map_err(explain)? {
        let kind = match file.metadata.file_type() {
            FileType::Regular if file.has_payload() => MemberKind::File,
            FileType::Dir => MemberKind::Directory,
            FileType::SymbolicLink => MemberKind::Link(file.metadata.linkto().unwrap_or_default().into()),
            _ => MemberKind::Special,
        };
        let (uri, size) = (package.uri().member(&file.metadata.path()), file.metadata.size() as u64);
        if visit(Member { uri, kind, size, progress: progress(), data: Data::Streamed(&mut file) }).is_break() {
            // Dropping the file would otherwise read it to its end, however large it claims to be.
            *payload.0.borrow_mut() = Box::new(io::empty());
            return Ok(());
        }
    }
    // The compression's checksum is checked at its end.
    io::copy(&mut payload.take(MAX_PADDING), &mut io::sink()).map_err(explain)?;
    Ok(())
}

fn explain(error: impl std::fmt::Display) -> Error {
    damaged("RPM package", error)
}

/// A reader that can still be reached after the `rpm` crate has taken it.
#[derive(Clone)]
struct Shared(Rc<RefCell<Box<dyn Read>>>);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}
