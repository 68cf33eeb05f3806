//! Prepares the bytes of a DWARF section for reading.

use crate::bytes::Reader;
use crate::bytes::decompress::{Method, decompress};
use crate::elf::{Elf, FileKind, RelocationKind, Section, SectionKind};
use crate::{Error, Result};

/// The bytes of a debug section as a linker would leave them: decompressed, and with its relocations applied.
pub(crate) fn section_contents(elf: &Elf<'_>, section: &Section<'_>) -> Result<Vec<u8>> {
    let mut bytes = if section.is_compressed() { decompressed(elf, section)? } else { section.data.to_vec() };
    let applies = |table: &&Section<'_>| elf.header().kind == FileKind::REL && table.info as usize == section.index;
    if let Some(table) = elf.relocation_sections().find(applies) {
        let symbols = elf.symbols_in(elf.linked_section(table)?)?;
        for relocation in elf.relocations_in(table)? {
            let width = match relocation.kind {
                RelocationKind::ABS32 => 4,
                RelocationKind::ABS64 => 8,
                _ => continue,
            };
            let field = bytes.get_mut(relocation.offset as usize..).and_then(|rest| rest.get_mut(..width));
            let (field, symbol) = (field.zip(symbols.get(relocation.symbol))).ok_or_else(|| {
                Error::malformed(table.offset, format!("{} has a relocation with a bad offset or symbol", table.name))
            })?;
            let addend = match table.kind {
                SectionKind::RELA => relocation.addend as u64,
                _ => Reader::new(field, 0, "an addend").word(width == 8)?,
            };
            field.copy_from_slice(&elf.address_of(symbol).wrapping_add(addend).to_le_bytes()[..width]);
        }
    }
    Ok(bytes)
}

fn decompressed(elf: &Elf<'_>, section: &Section<'_>) -> Result<Vec<u8>> {
    let wide = elf.header().is_64();
    let mut reader = Reader::new(section.data, section.offset, "a compressed section");
    let (method, size, _align) = (reader.word(wide)? as u32, reader.word(wide)?, reader.word(wide)?);
    let method = match method {
        1 => Method::Zlib,
        2 => Method::Zstd,
        _ => return Err(Error::Unsupported(format!("{} has the unknown compression {method}", section.name))),
    };
    decompress(method, reader.rest(), size, reader.offset())
}
