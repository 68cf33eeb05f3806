//! The table of container formats, and how each is recognised.

use super::{compressed, kpack, offload_binary, plain};
use crate::bytes::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    /// A run of bundles or OffloadBinary records.
    Bundles,
    /// An `ar` archive. Its members are named by their offsets, as ROCm's tools do.
    StaticLibrary,
    Kpack,
    Package(PackageFormat),
    /// One compressed file, which is often a tar archive.
    Compressed(Compression),
    /// An archive or compression that wavetap knows of, but cannot read.
    Unread,
}

/// An archive whose members are named by their paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PackageFormat {
    /// Wheels and `.conda` packages are zip archives.
    Zip,
    /// A saved container image is a tar archive.
    Tar(Option<Compression>),
    Deb,
    Rpm,
}

/// How a format is recognised.
enum Sign {
    /// These bytes stand at this offset.
    At(usize, &'static [u8]),
    Test(fn(&[u8]) -> bool),
}

use Compression::*;
use Format::*;
use PackageFormat::*;
use Sign::*;

pub(super) const BUNDLE_MAGICS: [&[u8]; 3] = [plain::MAGIC, compressed::MAGIC, offload_binary::MAGIC];

/// The first row that matches counts. A tar archive starts with a member's name, which could look like any magic.
#[rustfmt::skip]
const FORMATS: &[(Sign, Format, &str)] = &[
    (Test(is_tar),                       Package(Tar(None)), "a tar archive"),
    (At(0, BUNDLE_MAGICS[0]),            Bundles,            "a bundle"),
    (At(0, BUNDLE_MAGICS[1]),            Bundles,            "a compressed bundle"),
    (At(0, BUNDLE_MAGICS[2]),            Bundles,            "an offload record"),
    (At(0, kpack::MAGIC),                Kpack,              "a .kpack archive"),
    (At(0, b"!<arch>\ndebian-binary"),   Package(Deb),       "a Debian package"),
    (At(0, b"!<arch>\n"),                StaticLibrary,      "a static library"),
    (At(0, b"!<thin>\n"),                StaticLibrary,      "a thin archive"),
    (At(0, b"PK\x03\x04"),               Package(Zip),       "a zip archive"),
    (Test(is_zip_after_script),          Package(Zip),       "a zip archive"),
    (At(0, b"\xed\xab\xee\xdb"),         Package(Rpm),       "an RPM package"),

    (At(0, b"\x1f\x8b\x08"),             Compressed(Gzip),   "gzip data"),
    (Test(is_bzip2),                     Compressed(Bzip2),  "bzip2 data"),
    (At(0, b"\xfd7zXZ\0"),               Compressed(Xz),     "xz data"),
    (Test(is_lzma),                      Compressed(Lzma),   "LZMA data"),
    (At(0, b"LZIP\x01"),                 Compressed(Lzip),   "lzip data"),
    (At(0, b"\x28\xb5\x2f\xfd"),         Compressed(Zstd),   "zstd data"),
    (At(0, b"\x50\x2a\x4d\x18"),         Compressed(Zstd),   "zstd data"),

    (At(0, b"\x04\x22\x4d\x18"),         Unread,             "LZ4 data"),
    (At(0, b"\x02\x21\x4c\x18"),         Unread,             "LZ4 data"),
    (At(0, b"\x89LZO\0"),                Unread,             "lzop data"),
    (At(0, b"\x1f\x9d\x90"),             Unread,             "data from compress"),
    (At(0, b"7z\xbc\xaf\x27\x1c"),       Unread,             "a 7z archive"),
    (At(0, b"Rar!\x1a\x07"),             Unread,             "a RAR archive"),
    (At(0, b"PK\x07\x08"),               Unread,             "a split zip archive"),
    (At(0, b"MSCF\0\0\0\0"),             Unread,             "a cabinet archive"),
    (Test(is_msi),                       Unread,             "an MSI installer"),
    (At(0, b"xar!\0"),                   Unread,             "a xar archive"),
    (Test(is_cpio),                      Unread,             "a cpio archive"),
    (At(0, b"hsqs"),                     Unread,             "a SquashFS image"),
    (At(32, b"SIF_MAGIC"),               Unread,             "an Apptainer image"),
    (Test(is_app_image),                 Unread,             "an AppImage"),
    (Test(is_self_extracting),           Unread,             "a self-extracting installer"),
];

impl Format {
    /// The format of a container, with its name for messages. A code object, a host file or plain data has none.
    pub fn of(bytes: &[u8]) -> Option<(Self, &'static str)> {
        let matches = |sign: &Sign| match *sign {
            At(offset, magic) => bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic)),
            Test(test) => test(bytes),
        };
        FORMATS.iter().find(|(sign, ..)| matches(sign)).map(|&(_, format, name)| (format, name))
    }
}

/// Whether `bytes` are a container that can lie inside a bundle.
pub(super) fn is_container(bytes: &[u8]) -> bool {
    matches!(Format::of(bytes), Some((Bundles | StaticLibrary, _)))
}

pub(super) const TAR_HEADER_SIZE: usize = 512;

/// The oldest tar format has no magic, so a right checksum counts too.
pub(super) fn is_tar(bytes: &[u8]) -> bool {
    let has_magic = bytes.get(257..263).is_some_and(|magic| matches!(magic, b"ustar\0" | b"ustar "));
    let has_checksum = |block| {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.cksum().is_ok_and(|stated| {
            header.set_cksum();
            header.cksum().is_ok_and(|computed| computed == stated)
        })
    };
    // A tar header always has NULs, which keeps out text that happens to have the magic.
    bytes.get(..TAR_HEADER_SIZE).is_some_and(|block| block.contains(&0) && (has_magic || has_checksum(block)))
}

/// Python's executable archives have a line for the shell in front, and the usual record at the end.
fn is_zip_after_script(bytes: &[u8]) -> bool {
    bytes.starts_with(b"#!") && bytes.last_chunk::<22>().is_some_and(|end| end.starts_with(b"PK\x05\x06"))
}

fn is_bzip2(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BZh") && bytes.get(4..10) == Some(b"1AY&SY")
}

/// The format has no magic. These are the usual settings, a dictionary of whole 64 KiB, and a size that is unknown.
fn is_lzma(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x5d\0\0") && bytes.get(5..14) == Some(b"\xff\xff\xff\xff\xff\xff\xff\xff\0")
}

fn is_cpio(bytes: &[u8]) -> bool {
    let is_number = |header: &[u8]| header.iter().all(u8::is_ascii_hexdigit);
    bytes.starts_with(b"07070") && bytes.get(..76).is_some_and(is_number)
        || bytes.starts_with(b"\xc7\x71") && is_old_cpio(bytes)
}

/// Two bytes are all the magic of the binary format, so its last member must be there too.
fn is_old_cpio(bytes: &[u8]) -> bool {
    memchr::memmem::rfind(&bytes[bytes.len().saturating_sub(1 << 13)..], b"TRAILER!!!\0").is_some()
}

/// Old office documents have the same magic. The class ID of their root tells them apart.
fn is_msi(bytes: &[u8]) -> bool {
    const CLASS: &[u8] = b"\x84\x10\x0c\0\0\0\0\0\xc0\0\0\0\0\0\0\x46";
    bytes.starts_with(b"\xd0\xcf\x11\xe0\xa1\xb1") && memchr::memmem::find(bytes, CLASS).is_some()
}

fn is_app_image(bytes: &[u8]) -> bool {
    bytes.starts_with(crate::elf::MAGIC) && bytes.get(8..11) == Some(b"AI\x02")
}

/// The scripts of Makeself and of conda's constructor have an archive after their text.
fn is_self_extracting(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(128)];
    let says = |words: &str| memchr::memmem::find(start, words.as_bytes()).is_some();
    bytes.starts_with(b"#!") && (says("generated using Makeself") || says("Created by constructor"))
}
