//! Prints the symbol tables (`-s`, `--dyn-syms`) and the relocations (`-r`).

use wavetap_object::Result;
use wavetap_object::elf::{Elf, Relocation, RelocationKind, Section, SectionKind, Symbol, SymbolKind, SymbolSection};

use super::{Printer, plural, printable};

/// The number under which binutils knows `R_AMDGPU_REL16`; LLVM writes another.
const BINUTILS_REL16: RelocationKind = RelocationKind(16);

pub(super) fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// The name to print for a symbol. A section symbol has none of its own, and takes that of its section.
pub(super) fn name<'s>(elf: &'s Elf<'_>, symbol: &'s Symbol<'_>) -> &'s str {
    let section = elf.section_of(symbol).filter(|_| symbol.kind == SymbolKind::SECTION && symbol.name.is_empty());
    section.map_or(&symbol.name, |section| &section.name)
}

pub(super) fn write(printer: &mut Printer<'_>, with_static: bool) -> Result<()> {
    let (elf, digits) = (printer.elf, printer.digits());
    let wanted = |kind| kind == SectionKind::DYNSYM || (with_static && kind == SectionKind::SYMTAB);
    for table in elf.sections().iter().filter(|section| wanted(section.kind)) {
        let symbols = elf.symbols_in(table)?;
        let (count, noun) = (symbols.len(), plural(symbols.len(), "entry", "entries"));
        writeln!(printer, "\nSymbol table '{}' contains {count} {noun}:", printable(&table.name));
        writeln!(printer, "   Num:    {:1$}Size Type    Bind   Vis      Ndx Name", "Value", digits - 1);
        for (index, symbol) in symbols.iter().enumerate() {
            let size = if symbol.size < 100_000 { symbol.size.to_string() } else { format!("{:#x}", symbol.size) };
            let kind = symbol.kind.name().map_or_else(|| reserved(symbol.kind.0), str::to_owned);
            let binding = symbol.binding.name().map_or_else(|| reserved(symbol.binding.0), str::to_owned);
            let visibility = symbol.visibility().name().unwrap_or_default();
            write!(printer, "{index:6}: {:0digits$x} {size:>5} {kind:7} {binding:6} {visibility:7}", symbol.value);
            if symbol.other > 3 {
                write!(printer, " [<other>: {:x}] ", symbol.other & !3);
            }
            writeln!(printer, " {:>4} {}", section_index(symbol.section), printer.fit_symbol(name(elf, symbol), 21));
        }
    }
    Ok(())
}

fn reserved(value: u8) -> String {
    let range = match value {
        13.. => "processor specific",
        10.. => "OS specific",
        _ => "unknown",
    };
    format!("<{range}>: {value}")
}

fn section_index(section: SymbolSection) -> String {
    match section {
        SymbolSection::Undefined => "UND".to_owned(),
        SymbolSection::Absolute => "ABS".to_owned(),
        SymbolSection::Index(index) => index.to_string(),
        SymbolSection::Special(0xfff2) => "COM".to_owned(),
        SymbolSection::Special(index @ ..0xff20) => format!("PRC[{index:#06x}]"),
        SymbolSection::Special(index @ ..0xff40) => format!("OS [{index:#06x}]"),
        SymbolSection::Special(index) => format!("RSV[{index:#06x}]"),
    }
}

pub(super) fn write_relocations(printer: &mut Printer<'_>) -> Result<()> {
    let elf = printer.elf;
    let tables: Vec<_> = elf.relocation_sections().filter(|table| table.size != 0).collect();
    if tables.is_empty() {
        writeln!(printer, "\nThere are no relocations in this file.");
    }
    for run in tables.chunk_by(|one, other| one.link == other.link) {
        let symbols = elf.symbols_in(elf.linked_section(run[0])?)?;
        for table in run {
            let relocations = elf.relocations_in(table)?;
            let (name, count, noun) =
                (printable(&table.name), relocations.len(), plural(relocations.len(), "entry", "entries"));
            writeln!(printer, "\nRelocation section '{name}' at offset {:#x} contains {count} {noun}:", table.offset);
            let heading = match (printer.is_64(), printer.wide) {
                (true, true) => {
                    "    Offset             Info             Type               Symbol's Value  Symbol's Name"
                }
                (true, false) => "  Offset          Info           Type           Sym. Value    Sym. Name",
                (false, true) => " Offset     Info    Type                Sym. Value  Symbol's Name",
                (false, false) => " Offset     Info    Type            Sym.Value  Sym. Name",
            };
            writeln!(printer, "{heading}{}", if table.kind == SectionKind::RELA { " + Addend" } else { "" });
            relocations.iter().for_each(|relocation| write_relocation(printer, table, relocation, &symbols));
        }
    }
    Ok(())
}

pub(super) fn write_kind(printer: &mut Printer<'_>, kind: RelocationKind) {
    match if kind == BINUTILS_REL16 { RelocationKind::REL16 } else { kind }.name() {
        Some(name) if printer.wide => write!(printer, "R_AMDGPU_{name:13}"),
        Some(name) => write!(printer, "R_AMDGPU_{name:8.8}"),
        None => write!(printer, "unrecognized: {:<7x}", kind.0),
    }
}

fn write_relocation(printer: &mut Printer<'_>, table: &Section<'_>, relocation: &Relocation, symbols: &[Symbol<'_>]) {
    let Relocation { offset, kind, symbol, addend, .. } = *relocation;
    let (digits, info) =
        (printer.digits(), (symbol as u64) << if printer.is_64() { 32 } else { 8 } | u64::from(kind.0));
    let width = if printer.wide { digits } else { digits.min(12) };
    write!(printer, "{offset:0width$x}  {info:0width$x} ");
    write_kind(printer, kind);
    let (sign, magnitude) = (if addend < 0 { "-" } else { "+" }, addend.unsigned_abs());
    let has_addend = table.kind == SectionKind::RELA;
    match symbols.get(symbol) {
        _ if symbol == 0 && has_addend => {
            write!(printer, "{:1$}{2}{magnitude:x}", "", digits + 4, sign.trim_matches('+'))
        }
        _ if symbol == 0 => {}
        Some(symbol) => {
            let name = Some(name(printer.elf, symbol)).filter(|name| !name.is_empty()).unwrap_or("<null>");
            write!(
                printer,
                " {:0digits$x}{}{}",
                symbol.value,
                if printer.is_64() { " " } else { "   " },
                printer.fit_symbol(name, 22)
            );
            if has_addend {
                write!(printer, " {sign} {magnitude:x}");
            }
        }
        None => write!(printer, " <bad symbol index: {symbol:08x}>"),
    }
    writeln!(printer);
}
