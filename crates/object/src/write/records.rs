//! Encodes the headers, symbols, notes and strings of a little-endian 64-bit ELF file.

use crate::elf::{Section, Segment, SegmentKind, Symbol, SymbolSection};

pub(super) const PAGE: u64 = 0x1000;
pub(super) const PROGRAM_HEADER_SIZE: u64 = 56;
pub(super) const SECTION_HEADER_SIZE: u64 = 64;
/// The size of a symbol, and also of a relocation.
pub(super) const ENTRY_SIZE: u64 = 24;

/// Where the file header keeps `e_phoff`, `e_shoff`, `e_phnum` and `e_shnum`.
pub(super) const SEGMENTS_OFFSET: usize = 32;
pub(super) const SECTIONS_OFFSET: usize = 40;
pub(super) const SEGMENT_COUNT: usize = 56;
pub(super) const SECTION_COUNT: usize = 60;

pub(super) fn push_u32s(out: &mut Vec<u8>, values: &[u32]) {
    out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
}

pub(super) fn push_u64s(out: &mut Vec<u8>, values: &[u64]) {
    out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
}

pub(super) fn overwrite(file: &mut [u8], offset: usize, bytes: &[u8]) {
    file[offset..offset + bytes.len()].copy_from_slice(bytes);
}

#[derive(Clone, Copy)]
pub(super) struct ProgramHeader {
    pub kind: SegmentKind,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
}

impl ProgramHeader {
    pub fn of(segment: &Segment<'_>) -> Self {
        let &Segment { kind, flags, offset, address, memory_size, align, .. } = segment;
        Self { kind, flags, offset, address, file_size: segment.data.len() as u64, memory_size, align }
    }

    /// A header for a segment of `size` bytes that are all stored in the file.
    pub fn file_backed(kind: SegmentKind, flags: u32, (offset, address): (u64, u64), size: u64, align: u64) -> Self {
        Self { kind, flags, offset, address, file_size: size, memory_size: size, align }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        push_u32s(out, &[self.kind.0, self.flags]);
        push_u64s(out, &[self.offset, self.address, self.address, self.file_size, self.memory_size, self.align]);
    }
}

pub(super) fn section_header(out: &mut Vec<u8>, name: u32, section: &Section<'_>) {
    push_u32s(out, &[name, section.kind.0]);
    push_u64s(out, &[section.flags, section.address, section.offset, section.size]);
    push_u32s(out, &[section.link, section.info]);
    push_u64s(out, &[section.align, section.entry_size]);
}

pub(super) fn symbol(out: &mut Vec<u8>, name: u32, symbol: &Symbol<'_>) {
    let section = match symbol.section {
        SymbolSection::Undefined => 0,
        SymbolSection::Index(index) => index as u16,
        SymbolSection::Absolute => 0xfff1,
        SymbolSection::Special(index) => index,
    };
    push_u32s(out, &[name]);
    out.extend([symbol.binding.0 << 4 | symbol.kind.0, symbol.other]);
    out.extend(section.to_le_bytes());
    push_u64s(out, &[symbol.value, symbol.size]);
}

pub(super) fn note(out: &mut Vec<u8>, owner: &str, kind: u32, data: &[u8]) {
    push_u32s(out, &[owner.len() as u32 + 1, data.len() as u32, kind]);
    out.extend(owner.as_bytes());
    out.resize((out.len() + 1).next_multiple_of(4), 0);
    out.extend(data);
    out.resize(out.len().next_multiple_of(4), 0);
}

/// A string table that is being filled.
pub(super) struct StringTable(pub Vec<u8>);

impl StringTable {
    pub fn add(&mut self, text: &str) -> u32 {
        if self.0.is_empty() {
            self.0.push(0);
        }
        if text.is_empty() {
            return 0;
        }
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0);
        offset
    }
}
