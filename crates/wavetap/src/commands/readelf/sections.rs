//! Prints the section headers (`-S`), section groups (`-g`) and the answer to `-u`.

use wavetap_object::Result;
use wavetap_object::elf::{Section, SectionKind};

use super::{Printer, plural, printable, symbols};

const LLVM_KINDS: u32 = 0x6fff_4c00;

pub(super) fn write(printer: &mut Printer<'_>, after_header: bool) -> Result<()> {
    let (header, sections) = (printer.elf.header(), printer.elf.sections());
    let count = sections.len();
    if count == 0 {
        writeln!(printer, "\nThere are no sections in this file.");
        return Ok(());
    }
    if !after_header {
        let (verb, noun) = (plural(count, "is", "are"), plural(count, "header", "headers"));
        writeln!(printer, "There {verb} {count} section {noun}, starting at offset {:#x}:", header.sections_offset);
    }
    writeln!(printer, "\nSection {}:", plural(count, "Header", "Headers"));
    let (digits, one_line) = (printer.digits(), printer.wide || !printer.is_64());
    if one_line {
        let address = if printer.is_64() { "Address" } else { "Addr" };
        writeln!(printer, "  [Nr] Name              Type            {address:digits$} Off    Size   ES Flg Lk Inf Al");
    } else {
        writeln!(printer, "  [Nr] Name              Type             Address           Offset");
        writeln!(printer, "       Size              EntSize          Flags  Link  Info  Align");
    }
    // Some flags have a meaning only under GNU's own ABIs.
    let (has_retain, has_mbind) = (header.os_abi() == 3, matches!(header.os_abi(), 0 | 3));
    for section in sections {
        let Section { index, address, offset, size, entry_size, link, info, align, .. } = section;
        let (name, kind, flags) =
            (printer.fit(&section.name, 17), kind(section.kind), flags(section.flags, has_retain, has_mbind));
        write!(printer, "  [{index:2}] {name:17} {kind:15.*} ", if printer.wide { kind.len() } else { 15 });
        if one_line {
            write!(printer, "{address:0digits$x} {offset:06x} {size:06x} {entry_size:02x} ");
            writeln!(printer, "{flags:>3} {link:2} {info:3} {align:2}");
        } else {
            writeln!(printer, " {address:016x}  {offset:08x}");
            writeln!(printer, "       {size:016x}  {entry_size:016x} {flags:>3}      {link:2}   {info:3}     {align}");
        }
    }
    writeln!(printer, "Key to Flags:");
    writeln!(printer, "  W (write), A (alloc), X (execute), M (merge), S (strings), I (info),");
    writeln!(printer, "  L (link order), O (extra OS processing required), G (group), T (TLS),");
    writeln!(printer, "  C (compressed), x (unknown), o (OS specific), E (exclude),");
    let (retain, mbind) = (if has_retain { "R (retain), " } else { "" }, if has_mbind { "D (mbind), " } else { "" });
    writeln!(printer, "  {retain}{mbind}p (processor specific)");
    Ok(())
}

fn kind(kind: SectionKind) -> String {
    match (kind, kind.name()) {
        (SectionKind::SYMTAB_SHNDX, _) => "SYMTAB SECTION INDICES".to_owned(),
        (_, Some(name)) => name.to_owned(),
        (SectionKind(value), _) => match value.wrapping_sub(LLVM_KINDS) {
            1 => "LLVM_LINKER_OPTIONS".to_owned(),
            3 => "LLVM_ADDRSIG".to_owned(),
            4 => "LLVM_DEPENDENT_LIBRARIES".to_owned(),
            9 => "LLVM_CALL_GRAPH_PROFILE".to_owned(),
            10 => "LLVM_BB_ADDR_MAP".to_owned(),
            11 => "LLVM_OFFLOADING".to_owned(),
            12 => "LLVM_LTO".to_owned(),
            _ => reserved_range(value).unwrap_or_else(|| format!("{value:08x}: <unknown>")),
        },
    }
}

/// Names an unknown section or segment type by its offset in a reserved range, such as `LOOS+0x10`.
pub(super) fn reserved_range(value: u32) -> Option<String> {
    let (name, start) = [("LOUSER", 0x8000_0000), ("LOPROC", 0x7000_0000), ("LOOS", 0x6000_0000)]
        .into_iter()
        .find(|range| value >= range.1)?;
    Some(format!("{name}+{}", super::c_hex((value - start).into())))
}

fn flags(flags: u64, has_retain: bool, has_mbind: bool) -> String {
    let letter = |bit: usize| match bit {
        0..12 => char::from(b"WAXxMSILOGTC"[bit]),
        21 if has_retain => 'R',
        24 if has_mbind => 'D',
        20..28 => 'o',
        31 => 'E',
        28..31 => 'p',
        _ => 'x',
    };
    let mut letters: Vec<char> = (0..64).filter(|bit| flags >> bit & 1 != 0).map(letter).collect();
    letters.dedup_by(|one, other| one == other && *one != 'x');
    letters.into_iter().collect()
}

pub(super) fn write_groups(printer: &mut Printer<'_>) -> Result<()> {
    let elf = printer.elf;
    let Some(first) = elf.section_by_kind(SectionKind::GROUP) else {
        writeln!(printer, "\nThere are no section groups in this file.");
        return Ok(());
    };
    let signatures = elf.symbols_in(elf.linked_section(first)?)?;
    for group in elf.sections().iter().filter(|section| section.kind == SectionKind::GROUP) {
        let words = symbols::words(group.data);
        let Some((flags, members)) = words.split_first() else { continue };
        let comdat = if flags & 1 != 0 { "COMDAT " } else { "" };
        let signature = signatures.get(group.info as usize).map_or("<corrupt>", |it| symbols::name(elf, it));
        let (index, name, signature) = (group.index, printable(&group.name), printable(signature));
        writeln!(
            printer,
            "\n{comdat}group section [{index:5}] `{name}' [{signature}] contains {} sections:",
            members.len()
        );
        writeln!(printer, "   [Index]    Name");
        for &member in members {
            let name = elf.sections().get(member as usize).map_or("<corrupt>", |section| &section.name);
            writeln!(printer, "   [{member:5}]   {}", printable(name));
        }
    }
    Ok(())
}

pub(super) fn write_unwind(printer: &mut Printer<'_>) -> Result<()> {
    writeln!(printer, "\nThe decoding of unwind sections for machine type AMD GPU is not currently supported.");
    Ok(())
}
