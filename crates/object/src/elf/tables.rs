//! Reads the symbol tables, relocations and dynamic section of an ELF file.

use std::borrow::Cow;

use super::{
    Binding, Elf, FileKind, RelocationKind, SHN_XINDEX, Section, SectionKind, SegmentKind, SymbolKind, Visibility,
};
use crate::bytes::{Reader, c_string};
use crate::{Error, Result};

/// Where a symbol is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolSection {
    /// In another file.
    Undefined,
    /// In the section with this index.
    Index(usize),
    /// Nowhere: its value is a plain number.
    Absolute,
    /// Another reserved `st_shndx`, such as that of common or LDS symbols.
    Special(u16),
}

/// An entry of a symbol table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its name, as mangled.
    pub name: Cow<'a, str>,
    /// `st_value`
    pub value: u64,
    /// `st_size`, which is 0 in most handwritten assembly.
    pub size: u64,
    /// Its type, such as function or variable.
    pub kind: SymbolKind,
    /// Whether it is local, global or weak.
    pub binding: Binding,
    /// `st_other`
    pub other: u8,
    /// Where it is defined.
    pub section: SymbolSection,
}

impl Symbol<'_> {
    /// The visibility part of `st_other`.
    pub fn visibility(&self) -> Visibility {
        Visibility(self.other & 3)
    }

    /// Whether this file defines it.
    pub fn is_defined(&self) -> bool {
        self.section != SymbolSection::Undefined
    }
}

/// An entry of a `REL` or `RELA` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Relocation {
    /// The address to patch; in a relocatable file, the offset in the patched section.
    pub offset: u64,
    /// How to patch it.
    pub kind: RelocationKind,
    /// An index into the symbol table that the section links to; 0 for none.
    pub symbol: usize,
    /// `r_addend`. It is 0 in a `REL` section, which stores the addend in the bytes that are patched.
    pub addend: i64,
}

/// An entry of the dynamic section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DynamicEntry {
    /// `d_tag`
    pub tag: u64,
    /// `d_val` or `d_ptr`
    pub value: u64,
}

impl<'a> Elf<'a> {
    /// The section that `section`'s `sh_link` names.
    pub fn linked_section(&self, section: &Section<'_>) -> Result<&Section<'a>> {
        self.sections.get(section.link as usize).ok_or_else(|| {
            Error::malformed(section.offset, format!("{} links to the missing section {}", section.name, section.link))
        })
    }

    /// The entries of a `SYMTAB` or `DYNSYM` section, with the null symbol first.
    pub fn symbols_in(&self, table: &Section<'a>) -> Result<Vec<Symbol<'a>>> {
        let is_64 = self.header.is_64();
        let names = self.linked_section(table)?.data;
        let extends = |it: &&Section<'_>| it.kind == SectionKind::SYMTAB_SHNDX && it.link as usize == table.index;
        let large_indices = self.sections.iter().find(extends).map_or(&[][..], |it| it.data.as_chunks::<4>().0);
        let mut reader = Reader::new(table.data, table.offset, "a symbol table");
        let mut symbols = Vec::with_capacity(table.data.len() / 24);
        // Symbols may share the bytes of their names. Without a budget, a small table in which all point to one long
        // name would take quadratic time.
        let mut name_budget = 64 * (names.len() + table.data.len());
        while !reader.rest().is_empty() {
            let at = reader.offset();
            let name = names.get(reader.u32()? as usize..);
            let name = c_string(name.ok_or_else(|| Error::malformed(at, "a symbol's name lies outside its table"))?);
            name_budget = (name_budget.checked_sub(name.len())).ok_or_else(|| {
                Error::malformed(at, "the symbols' names are far longer in total than their string table")
            })?;
            let value_and_size_32 = if is_64 { None } else { Some((reader.word(false)?, reader.word(false)?)) };
            let (info, other) = (reader.u8()?, reader.u8()?);
            let section = match (reader.u16()?, large_indices.get(symbols.len())) {
                (0, _) => SymbolSection::Undefined,
                (0xfff1, _) => SymbolSection::Absolute,
                (SHN_XINDEX, Some(&index)) => SymbolSection::Index(u32::from_le_bytes(index) as usize),
                (special @ 0xff00.., _) => SymbolSection::Special(special),
                (index, _) => SymbolSection::Index(index.into()),
            };
            let (value, size) = match value_and_size_32 {
                Some(fields) => fields,
                None => (reader.u64()?, reader.u64()?),
            };
            let (kind, binding) = (SymbolKind(info & 15), Binding(info >> 4));
            symbols.push(Symbol { name, value, size, kind, binding, other, section });
        }
        Ok(symbols)
    }

    /// The section that defines `symbol`.
    pub fn section_of(&self, symbol: &Symbol<'_>) -> Option<&Section<'a>> {
        match symbol.section {
            SymbolSection::Index(index) => self.sections.get(index),
            _ => None,
        }
    }

    /// The address of `symbol`. In a relocatable file its value counts from its section's address.
    pub fn address_of(&self, symbol: &Symbol<'_>) -> u64 {
        match self.section_of(symbol) {
            Some(section) if self.header.kind == FileKind::REL => section.address.wrapping_add(symbol.value),
            _ => symbol.value,
        }
    }

    /// The bytes from `symbol` to the end of its section.
    pub fn bytes_from(&self, symbol: &Symbol<'_>) -> Option<&'a [u8]> {
        let section = self.section_of(symbol)?;
        section.data.get(usize::try_from(self.address_of(symbol).checked_sub(section.address)?).ok()?..)
    }

    /// The `REL` and `RELA` sections.
    pub fn relocation_sections(&self) -> impl Iterator<Item = &Section<'a>> {
        self.sections.iter().filter(|section| matches!(section.kind, SectionKind::REL | SectionKind::RELA))
    }

    /// The entries of a `REL` or `RELA` section.
    pub fn relocations_in(&self, section: &Section<'a>) -> Result<Vec<Relocation>> {
        let is_64 = self.header.is_64();
        let mut reader = Reader::new(section.data, section.offset, "a relocation table");
        let mut relocations = Vec::with_capacity(section.data.len() / 24);
        while !reader.rest().is_empty() {
            let (offset, info) = (reader.word(is_64)?, reader.word(is_64)?);
            let (symbol, kind) = if is_64 { (info >> 32, info as u32) } else { (info >> 8, info as u32 & 0xff) };
            let addend = match section.kind {
                SectionKind::RELA if is_64 => reader.u64()? as i64,
                SectionKind::RELA => i64::from(reader.u32()? as i32),
                _ => 0,
            };
            relocations.push(Relocation { offset, kind: RelocationKind(kind), symbol: symbol as usize, addend });
        }
        Ok(relocations)
    }

    /// The file offset and bytes of the dynamic section, or of the dynamic segment if no section is one.
    pub fn dynamic_table(&self) -> Option<(u64, &'a [u8])> {
        let segment = || self.segments.iter().find(|it| it.kind == SegmentKind::DYNAMIC).map(|it| (it.offset, it.data));
        self.section_by_kind(SectionKind::DYNAMIC).map(|it| (it.offset, it.data)).or_else(segment)
    }

    /// The entries of the dynamic section, up to and including the one that ends it.
    pub fn dynamic_entries(&self) -> Result<Vec<DynamicEntry>> {
        let Some((offset, table)) = self.dynamic_table() else { return Ok(Vec::new()) };
        let is_64 = self.header.is_64();
        let mut reader = Reader::new(table, offset, "the dynamic section");
        let mut entries: Vec<DynamicEntry> = Vec::new();
        while !reader.rest().is_empty() && entries.last().is_none_or(|entry| entry.tag != 0) {
            entries.push(DynamicEntry { tag: reader.word(is_64)?, value: reader.word(is_64)? });
        }
        Ok(entries)
    }
}
