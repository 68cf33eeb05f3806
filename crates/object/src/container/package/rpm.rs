//! RPM packages: a lead, two headers, and then a compressed cpio archive.
//!
//! The `rpm` crate is not used. It panics on a damaged header, and its time grows with the square of the number of
//! files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Data, Member, MemberKind, Visitor, damaged};
use crate::bytes::Reader;
use crate::container::Region;
use crate::container::format::Format;
use crate::container::uri::member_path;
use crate::{Error, Result, Uri};

const LEAD_SIZE: u64 = 96;
const HEADER_MAGIC: &[u8] = b"\x8e\xad\xe8\x01\0\0\0\0";
const MAX_NAME_SIZE: u32 = 1 << 16;
/// The most padding that is read after the last member.
const MAX_PADDING: u64 = 1 << 20;

/// The tags of the header's lists of files.
#[derive(Clone, Copy)]
enum Tag {
    Modes = 1030,
    Flags = 1037,
    Inodes = 1096,
    DirectoryIndices = 1116,
    Names = 1117,
    Directories = 1118,
    Sizes = 5008,
}

/// The flag of a file that the package owns, but does not hold.
const GHOST: u32 = 1 << 6;

struct File {
    path: PathBuf,
    mode: u32,
    inode: u32,
    /// The bytes that follow its header in the archive. Of several hard links, only the last has any.
    size: u64,
}

pub(super) fn for_each_member(package: &Region, visit: &mut Visitor<'_>) -> Result<()> {
    let mut reader = Reader::new(package, 0, "the RPM header");
    reader.take(LEAD_SIZE)?;
    Header::read(&mut reader)?;
    reader.take(reader.offset().wrapping_neg() % 8)?;
    let header = Header::read(&mut reader)?;
    let payload = package.rest(reader.offset())?;
    let (input, mut listed) = (payload.reader(), None);
    let progress = input.progress();
    let mut archive: BufReader<Box<dyn Read>> = BufReader::new(match Format::of(&payload) {
        Some((Format::Compressed(compression), _)) => compression.decoder(input)?,
        _ => Box::new(input),
    });
    // The files without bytes so far, by their inodes.
    let mut waiting = HashMap::<u32, Vec<Uri>>::new();
    loop {
        let File { path, mode, inode, size } = match read_member_header(&mut archive).map_err(explain)? {
            MemberHeader::Full(file) if file.path == Path::new("TRAILER!!!") => break,
            MemberHeader::Full(file) => file,
            MemberHeader::Index(index) => {
                let file = listed.get_or_insert_with(|| header.files()).as_ref().and_then(|file_at| file_at(index));
                file.ok_or_else(|| explain("its header lacks a file of its archive"))?
            }
        };
        let (uri, mut data) = (package.uri().member(&path), archive.by_ref().take(size));
        let kind = match mode & libc::S_IFMT {
            libc::S_IFREG if size > 0 => MemberKind::File,
            libc::S_IFDIR => MemberKind::Directory,
            libc::S_IFLNK => {
                let mut target = Vec::new();
                data.by_ref().take(MAX_NAME_SIZE.into()).read_to_end(&mut target).map_err(explain)?;
                MemberKind::symbolic_link(&path, OsStr::from_bytes(&target).as_ref())
            }
            _ => {
                waiting.entry(inode).or_default().push(uri.clone());
                MemberKind::Special
            }
        };
        let links = if kind == MemberKind::File { waiting.remove(&inode).unwrap_or_default() } else { Vec::new() };
        let links = links.into_iter().map(|uri| (uri, MemberKind::HardLink(member_path(&path)), 0));
        for (uri, kind, size) in [(uri, kind, size)].into_iter().chain(links) {
            if visit(Member { uri, kind, size, progress: progress(), data: Data::Streamed(&mut data) }).is_break() {
                return Ok(());
            }
        }
        let rest = data.limit().saturating_add(size.wrapping_neg() % 4);
        skip(&mut archive, rest)?;
    }
    // The compression's checksum is checked at its end.
    skip(&mut archive, MAX_PADDING)
}

fn skip(archive: &mut impl Read, size: u64) -> Result<()> {
    io::copy(&mut archive.take(size), &mut io::sink()).map(drop).map_err(explain)
}

enum MemberHeader {
    /// cpio's "new ASCII" format.
    Full(File),
    /// RPM's own, for packages with a file of 4 GiB and for those of version 6. The package's header has the rest.
    Index(usize),
}

fn read_member_header(archive: &mut impl Read) -> io::Result<MemberHeader> {
    let invalid = || io::Error::other("its archive has a damaged header");
    let mut bytes = |size: usize| {
        let mut bytes = vec![0; size];
        archive.read_exact(&mut bytes).map(|()| bytes)
    };
    let number = |fields: &[u8], index: usize| {
        str::from_utf8(&fields[8 * index..][..8])
            .ok()
            .and_then(|it| u32::from_str_radix(it, 16).ok())
            .ok_or_else(invalid)
    };
    // Each header is padded to a multiple of 4 bytes.
    match &bytes(6)?[..] {
        b"07070X" => Ok(MemberHeader::Index(number(&bytes(8 + 2)?, 0)? as usize)),
        b"070701" | b"070702" => {
            let fields = bytes(13 * 8)?;
            let name_size = Some(number(&fields, 11)?).filter(|&size| size <= MAX_NAME_SIZE).ok_or_else(invalid)?;
            let name = bytes((name_size as usize + 6).next_multiple_of(4) - 6)?;
            let path = OsStr::from_bytes(name.split(|&byte| byte == 0).next().unwrap_or_default()).into();
            Ok(MemberHeader::Full(File {
                path,
                mode: number(&fields, 1)?,
                inode: number(&fields, 0)?,
                size: number(&fields, 6)?.into(),
            }))
        }
        _ => Err(invalid()),
    }
}

/// An index of tags, and the store of their values. Numbers are big-endian.
struct Header<'a> {
    index: &'a [u8],
    store: &'a [u8],
}

impl<'a> Header<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        if reader.take(HEADER_MAGIC.len() as u64)? != HEADER_MAGIC {
            return Err(explain("a header lacks its magic"));
        }
        let [tags, size] = [reader.array()?, reader.array()?].map(|it| u64::from(u32::from_be_bytes(it)));
        Ok(Self { index: reader.take(16 * tags)?, store: reader.take(size)? })
    }

    /// The store from the tag's first value on, and the number of its values.
    fn values(&self, tag: Tag) -> Option<(&'a [u8], usize)> {
        let rows = self.index.as_chunks::<4>().0.as_chunks::<4>().0.iter();
        let [_, _type, offset, count] = rows.map(|row| row.map(u32::from_be_bytes)).find(|row| row[0] == tag as u32)?;
        Some((self.store.get(offset as usize..)?, count as usize))
    }

    fn numbers<const N: usize, T>(&self, tag: Tag, convert: fn([u8; N]) -> T) -> Option<Vec<T>> {
        let (store, count) = self.values(tag)?;
        Some(store.as_chunks().0.get(..count)?.iter().copied().map(convert).collect())
    }

    fn paths(&self, tag: Tag) -> Option<Vec<&'a Path>> {
        let (store, count) = self.values(tag)?;
        Some(store.split(|&byte| byte == 0).take(count).map(|name| OsStr::from_bytes(name).as_ref()).collect())
    }

    /// A function that gives the file with an index.
    fn files(&self) -> Option<impl Fn(usize) -> Option<File> + use<'a>> {
        let (names, directories) = (self.paths(Tag::Names)?, self.paths(Tag::Directories)?);
        let (modes, sizes) =
            (self.numbers(Tag::Modes, u16::from_be_bytes)?, self.numbers(Tag::Sizes, u64::from_be_bytes)?);
        let words = |tag| self.numbers(tag, u32::from_be_bytes);
        let (parents, inodes, flags) = (words(Tag::DirectoryIndices)?, words(Tag::Inodes)?, words(Tag::Flags)?);
        let held = inodes.iter().zip(&flags).enumerate().filter(|(_, (_, flags))| *flags & GHOST == 0);
        let last_links: HashMap<_, _> = held.map(|(index, (&inode, _))| (inode, index)).collect();
        Some(move |index: usize| {
            let path = directories.get(*parents.get(index)? as usize)?.join(names.get(index)?);
            let mode = u32::from(*modes.get(index)?);
            let has_data = match mode & libc::S_IFMT {
                libc::S_IFREG => last_links.get(inodes.get(index)?) == Some(&index),
                kind => kind == libc::S_IFLNK,
            };
            Some(File { path, mode, inode: *inodes.get(index)?, size: if has_data { *sizes.get(index)? } else { 0 } })
        })
    }
}

fn explain(error: impl std::fmt::Display) -> Error {
    damaged("RPM package", error)
}
