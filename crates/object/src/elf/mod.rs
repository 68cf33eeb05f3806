//! The tables of a little-endian ELF file of either class, as plain values that borrow the file.
//!
//! General ELF readers refuse the notes of old code objects and give no offset with an error, which is why this
//! one exists.

mod constants;
mod note;
mod tables;

use std::borrow::Cow;

pub use constants::{Binding, FileKind, NoteKind, RelocationKind, SectionKind, SegmentKind, SymbolKind, Visibility};
pub use note::{IsaVersion, Note};
pub use tables::{DynamicEntry, Relocation, Symbol, SymbolSection};

use crate::bytes::{Reader, c_string, slice};
use crate::{Error, Result};

/// The first four bytes of every ELF file.
pub const MAGIC: &[u8; 4] = b"\x7fELF";
/// The `e_machine` of AMD GPUs.
pub const EM_AMDGPU: u16 = 224;
/// In `e_shstrndx` and `st_shndx`: the index is too large, and is stored elsewhere.
const SHN_XINDEX: u16 = 0xffff;

/// The file header, field by field.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Header {
    /// `e_ident`
    pub ident: [u8; 16],
    /// `e_type`
    pub kind: FileKind,
    /// `e_machine`
    pub machine: u16,
    /// `e_version`
    pub version: u32,
    /// `e_entry`
    pub entry: u64,
    /// `e_phoff`
    pub segments_offset: u64,
    /// `e_shoff`
    pub sections_offset: u64,
    /// `e_flags`
    pub flags: u32,
    /// `e_ehsize`
    pub size: u16,
    /// `e_phentsize`
    pub segment_header_size: u16,
    /// `e_phnum`
    pub segment_count: u16,
    /// `e_shentsize`
    pub section_header_size: u16,
    /// `e_shnum`
    pub section_count: u16,
    /// `e_shstrndx`
    pub names_section: u16,
}

impl Header {
    /// Reads the header at the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if !bytes.starts_with(MAGIC) {
            return Err(Error::malformed(0, "not an ELF file"));
        }
        let mut reader = Reader::new(bytes, 0, "the ELF header");
        let ident: [u8; 16] = reader.array()?;
        if !matches!(ident[4..6], [1 | 2, 1]) {
            return Err(Error::malformed(4, "not a little-endian ELF file of 32 or 64 bits"));
        }
        let is_64 = ident[4] == 2;
        Ok(Self {
            ident,
            kind: FileKind(reader.u16()?),
            machine: reader.u16()?,
            version: reader.u32()?,
            entry: reader.word(is_64)?,
            segments_offset: reader.word(is_64)?,
            sections_offset: reader.word(is_64)?,
            flags: reader.u32()?,
            size: reader.u16()?,
            segment_header_size: reader.u16()?,
            segment_count: reader.u16()?,
            section_header_size: reader.u16()?,
            section_count: reader.u16()?,
            names_section: reader.u16()?,
        })
    }

    /// Whether the class is ELF64. Only r600 objects are ELF32.
    pub fn is_64(&self) -> bool {
        self.ident[4] == 2
    }

    /// `EI_OSABI`
    pub fn os_abi(&self) -> u8 {
        self.ident[7]
    }

    /// `EI_ABIVERSION`
    pub fn abi_version(&self) -> u8 {
        self.ident[8]
    }
}

/// A section header with its name and contents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section<'a> {
    /// Its index in the section table.
    pub index: usize,
    /// Its name.
    pub name: Cow<'a, str>,
    /// `sh_type`
    pub kind: SectionKind,
    /// `sh_flags`
    pub flags: u64,
    /// `sh_addr`
    pub address: u64,
    /// `sh_offset`
    pub offset: u64,
    /// `sh_size`
    pub size: u64,
    /// `sh_link`
    pub link: u32,
    /// `sh_info`
    pub info: u32,
    /// `sh_addralign`
    pub align: u64,
    /// `sh_entsize`
    pub entry_size: u64,
    /// Its bytes in the file; empty for `NOBITS`.
    pub data: &'a [u8],
}

impl Section<'_> {
    /// `SHF_WRITE`
    pub fn is_writable(&self) -> bool {
        self.flags & 1 != 0
    }

    /// `SHF_ALLOC`
    pub fn is_allocated(&self) -> bool {
        self.flags & 2 != 0
    }

    /// `SHF_EXECINSTR`
    pub fn is_executable(&self) -> bool {
        self.flags & 4 != 0
    }

    /// `SHF_COMPRESSED`
    pub(crate) fn is_compressed(&self) -> bool {
        self.flags & 0x800 != 0
    }
}

/// A program header with its contents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Segment<'a> {
    /// `p_type`
    pub kind: SegmentKind,
    /// `p_flags`
    pub flags: u32,
    /// `p_offset`
    pub offset: u64,
    /// `p_vaddr`
    pub address: u64,
    /// `p_paddr`
    pub physical_address: u64,
    /// `p_memsz`
    pub memory_size: u64,
    /// `p_align`
    pub align: u64,
    /// Its `p_filesz` bytes in the file.
    pub data: &'a [u8],
}

impl Segment<'_> {
    /// `PF_X`
    pub fn is_executable(&self) -> bool {
        self.flags & 1 != 0
    }

    /// `PF_W`
    pub fn is_writable(&self) -> bool {
        self.flags & 2 != 0
    }

    /// `PF_R`
    pub fn is_readable(&self) -> bool {
        self.flags & 4 != 0
    }
}

/// An ELF file whose sections and segments all lie inside it. Other tables are read when they are asked for.
#[derive(Clone, Debug)]
pub struct Elf<'a> {
    bytes: &'a [u8],
    header: Header,
    sections: Vec<Section<'a>>,
    segments: Vec<Segment<'a>>,
}

impl<'a> Elf<'a> {
    /// Reads the file header and both header tables. Bytes after the file's end are ignored.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = Header::parse(bytes)?;
        let sections = read_sections(bytes, &header)?;
        let segments = read_segments(bytes, &header)?;
        Ok(Self { bytes, header, sections, segments })
    }

    /// The bytes that were parsed.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The file header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// All sections, with the null section first.
    pub fn sections(&self) -> &[Section<'a>] {
        &self.sections
    }

    /// The first section of this name.
    pub fn section_by_name(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The first section of this type.
    pub fn section_by_kind(&self, kind: SectionKind) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    /// All program headers.
    pub fn segments(&self) -> &[Segment<'a>] {
        &self.segments
    }

    /// The size of the file according to its own tables, for a file that is embedded in other data.
    pub fn size(&self) -> u64 {
        let header = &self.header;
        let tables = [
            (0, u64::from(header.size).min(self.bytes.len() as u64)),
            (header.sections_offset, self.sections.len() as u64 * u64::from(header.section_header_size)),
            (header.segments_offset, self.segments.len() as u64 * u64::from(header.segment_header_size)),
        ];
        let sections = self.sections.iter().map(|section| (section.offset, section.data.len() as u64));
        let segments = self.segments.iter().map(|segment| (segment.offset, segment.data.len() as u64));
        let parts = tables.into_iter().chain(sections).chain(segments);
        parts.filter(|&(_, size)| size != 0).map(|(offset, size)| offset + size).max().unwrap_or(0)
    }

    /// The file offset of the byte that is loaded at `address`.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().filter(|segment| segment.kind == SegmentKind::LOAD).find_map(|segment| {
            let distance = address.checked_sub(segment.address)?;
            (distance < segment.data.len() as u64).then(|| segment.offset + distance)
        })
    }
}

fn contents(bytes: &[u8], offset: u64, size: u64, what: impl FnOnce() -> String) -> Result<&[u8]> {
    if size == 0 {
        return Ok(&[]);
    }
    slice(bytes, offset, size).ok_or_else(|| {
        let reason = format!("{} needs {size} bytes, but the file is cut short after {}", what(), bytes.len());
        Error::malformed(offset, reason)
    })
}

fn check_header_size(stated: u16, expected: u64, table: u64) -> Result<()> {
    if u64::from(stated) == expected {
        return Ok(());
    }
    Err(Error::malformed(table, format!("a header table has entries of {stated} bytes, not {expected}")))
}

fn read_sections<'a>(bytes: &'a [u8], header: &Header) -> Result<Vec<Section<'a>>> {
    let (start, is_64) = (header.sections_offset, header.is_64());
    if start == 0 {
        return Ok(Vec::new());
    }
    let entry_size = if is_64 { 64 } else { 40 };
    check_header_size(header.section_header_size, entry_size, start)?;
    let table = |count: u64| {
        let table = contents(bytes, start, count.saturating_mul(entry_size), || "the section table".into())?;
        Ok::<_, Error>(Reader::new(table, start, "the section table"))
    };
    // A section count or index that does not fit in 16 bits is stored in the null section's header.
    let count = match header.section_count {
        0 => read_section(&mut table(1)?, 0, is_64)?.1.size,
        count => count.into(),
    };
    let mut reader = table(count)?;
    let raw = (0..count as usize).map(|index| read_section(&mut reader, index, is_64)).collect::<Result<Vec<_>>>()?;
    let names_index = match (header.names_section, raw.first()) {
        (SHN_XINDEX, Some((_, null))) => null.link as usize,
        (index, _) => index.into(),
    };
    let names = match raw.get(names_index) {
        _ if names_index == 0 => &[],
        Some((_, names)) => contents(bytes, names.offset, names.size, || "the table of section names".into())?,
        None => {
            return Err(Error::malformed(
                start,
                format!("the table of section names, section {names_index}, does not exist"),
            ));
        }
    };
    let complete = |(name, mut section): (u32, Section<'a>)| {
        section.name = c_string(names.get(name as usize..).unwrap_or_default());
        if !matches!(section.kind, SectionKind::NULL | SectionKind::NOBITS) {
            section.data = contents(bytes, section.offset, section.size, || format!("section {}", section.name))?;
        }
        Ok(section)
    };
    raw.into_iter().map(complete).collect()
}

fn read_section<'a>(reader: &mut Reader<'_>, index: usize, is_64: bool) -> Result<(u32, Section<'a>)> {
    let name = reader.u32()?;
    let section = Section {
        index,
        name: Cow::Borrowed(""),
        kind: SectionKind(reader.u32()?),
        flags: reader.word(is_64)?,
        address: reader.word(is_64)?,
        offset: reader.word(is_64)?,
        size: reader.word(is_64)?,
        link: reader.u32()?,
        info: reader.u32()?,
        align: reader.word(is_64)?,
        entry_size: reader.word(is_64)?,
        data: &[],
    };
    Ok((name, section))
}

fn read_segments<'a>(bytes: &'a [u8], header: &Header) -> Result<Vec<Segment<'a>>> {
    let (start, is_64) = (header.segments_offset, header.is_64());
    if header.segment_count == 0 {
        return Ok(Vec::new());
    }
    let entry_size = if is_64 { 56 } else { 32 };
    check_header_size(header.segment_header_size, entry_size, start)?;
    let table = contents(bytes, start, u64::from(header.segment_count) * entry_size, || "the segment table".into())?;
    let mut reader = Reader::new(table, start, "the segment table");
    let read = |index| {
        let kind = SegmentKind(reader.u32()?);
        let flags_if_64 = if is_64 { Some(reader.u32()?) } else { None };
        let (offset, address, physical_address) = (reader.word(is_64)?, reader.word(is_64)?, reader.word(is_64)?);
        let (file_size, memory_size) = (reader.word(is_64)?, reader.word(is_64)?);
        let flags = flags_if_64.map_or_else(|| reader.u32(), Ok)?;
        let align = reader.word(is_64)?;
        let data = contents(bytes, offset, file_size, || format!("segment {index}"))?;
        Ok(Segment { kind, flags, offset, address, physical_address, memory_size, align, data })
    };
    (0..header.segment_count).map(read).collect()
}
