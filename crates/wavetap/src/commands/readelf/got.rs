//! Prints the global offset table (`--got-contents`).

use std::collections::HashMap;

use wavetap_object::Result;
use wavetap_object::elf::{FileKind, Relocation, SectionKind};

use super::{Printer, plural, printable, symbols};

pub(super) fn write(printer: &mut Printer<'_>) -> Result<()> {
    let elf = printer.elf;
    // GNU says nothing at all of a file without relocations.
    let Some(first) = elf.relocation_sections().find(|table| table.size != 0) else { return Ok(()) };
    let is_linked = matches!(elf.header().kind, FileKind::DYN | FileKind::EXEC) && printer.is_64();
    let tables = elf.sections().iter().filter(|it| it.kind == SectionKind::PROGBITS && it.name.starts_with(".got"));
    let tables: Vec<_> = tables.filter(|table| is_linked && table.size != 0).collect();
    if tables.is_empty() {
        writeln!(printer, "\nThere is no GOT section in this file.");
        return Ok(());
    }
    let symbols = elf.symbols_in(elf.linked_section(first)?)?;
    let mut relocations: HashMap<u64, Relocation> = HashMap::new();
    for table in elf.relocation_sections().filter(|table| table.link == first.link) {
        relocations.extend(elf.relocations_in(table)?.into_iter().map(|relocation| (relocation.offset, relocation)));
    }
    let (heading, index_width, digits) = match printer.wide {
        true => ("   Index:      Address          Reloc             Sym. Name + Addend/Value", 8, 16),
        false => (" Index:    Address       Reloc         Sym. Name + Addend/Value", 6, 12),
    };
    for table in tables {
        let slots = table.data.as_chunks().0;
        let (name, noun) = (printable(&table.name), plural(slots.len(), "entry", "entries"));
        writeln!(printer, "\nGlobal Offset Table '{name}' contains {} {noun}:\n{heading}", slots.len());
        for (index, &slot) in slots.iter().enumerate() {
            let address = table.address.wrapping_add(8 * index as u64);
            write!(printer, "{index:index_width$}: {address:0digits$x} ");
            let Some(relocation) = relocations.get(&address) else {
                writeln!(printer, "{:1$} {2:x}", "", if printer.wide { 22 } else { 17 }, u64::from_le_bytes(slot));
                continue;
            };
            symbols::write_kind(printer, relocation.kind);
            let (sign, magnitude) = (if relocation.addend < 0 { '-' } else { '+' }, relocation.addend.unsigned_abs());
            match symbols.get(relocation.symbol).filter(|_| relocation.symbol != 0) {
                Some(symbol) => writeln!(printer, " {} {sign} {magnitude:x}", printable(symbols::name(elf, symbol))),
                None => writeln!(printer, " {:x}", relocation.addend),
            }
        }
    }
    Ok(())
}
