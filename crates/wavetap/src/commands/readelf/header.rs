//! Prints the file header (`-h`).

use wavetap_isa::Chip;
use wavetap_object::elf::{FileKind, Header};
use wavetap_object::{CodeObject, OsAbi, Result};

use super::Printer;

pub(super) fn write(printer: &mut Printer<'_>) -> Result<()> {
    let header = printer.elf.header();
    writeln!(printer, "ELF Header:");
    writeln!(printer, "  Magic:   {}", header.ident.map(|byte| format!("{byte:02x} ")).concat());
    // A section count or index that does not fit in its field is stored in the null section's header.
    let null = printer.elf.sections().first();
    let with_real_value = |stated: u16, marker: u16, real: Option<u64>| match real.filter(|_| stated == marker) {
        Some(real) => format!("{stated} ({real})"),
        None => stated.to_string(),
    };
    let fields = [
        ("Class", if header.is_64() { "ELF64" } else { "ELF32" }.to_owned()),
        ("Data", "2's complement, little endian".to_owned()),
        ("Version", format!("{}{}", header.ident[6], if header.ident[6] == 1 { " (current)" } else { "" })),
        ("OS/ABI", os_abi(header)),
        ("ABI Version", header.abi_version().to_string()),
        ("Type", file_kind(header.kind)),
        ("Machine", "AMD GPU".to_owned()),
        ("Version", format!("{:#x}", header.version)),
        ("Entry point address", format!("{:#x}", header.entry)),
        ("Start of program headers", format!("{} (bytes into file)", header.segments_offset)),
        ("Start of section headers", format!("{} (bytes into file)", header.sections_offset)),
        ("Flags", flags(printer).join(", ")),
        ("Size of this header", format!("{} (bytes)", header.size)),
        ("Size of program headers", format!("{} (bytes)", header.segment_header_size)),
        ("Number of program headers", header.segment_count.to_string()),
        ("Size of section headers", format!("{} (bytes)", header.section_header_size)),
        ("Number of section headers", with_real_value(header.section_count, 0, null.map(|null| null.size))),
        (
            "Section header string table index",
            with_real_value(header.names_section, 0xffff, null.map(|null| null.link.into())),
        ),
    ];
    for (label, value) in fields {
        writeln!(printer, "  {:35}{value}", format!("{label}:"));
    }
    Ok(())
}

pub(super) fn file_kind(kind: FileKind) -> String {
    let meaning = match kind {
        FileKind::NONE => "None",
        FileKind::REL => "Relocatable file",
        FileKind::EXEC => "Executable file",
        FileKind::DYN => "Shared object file",
        FileKind::CORE => "Core file",
        FileKind(other) => return format!("<unknown>: {other:x}"),
    };
    format!("{} ({meaning})", kind.name().unwrap_or_default())
}

fn os_abi(header: &Header) -> String {
    match OsAbi::of(header) {
        OsAbi::Hsa => "AMD HSA".to_owned(),
        OsAbi::Pal => "AMD PAL".to_owned(),
        OsAbi::Mesa3d => "AMD Mesa3D".to_owned(),
        OsAbi::Other(0) => "UNIX - System V".to_owned(),
        OsAbi::Other(3) => "UNIX - GNU".to_owned(),
        _ => format!("<unknown: {:x}>", header.os_abi()),
    }
}

fn flags(printer: &Printer<'_>) -> Vec<String> {
    let header = printer.elf.header();
    let (flags, machine) = (header.flags, header.flags as u8);
    let abi_version = (OsAbi::of(header) == OsAbi::Hsa).then(|| header.abi_version());
    let mut words = vec![format!("{flags:#x}")];
    if flags == 0 {
        return words;
    }
    // The oldest objects keep feature bits in the low byte, and name their chip in a note.
    if abi_version == Some(0) && machine < 0x20 {
        words.extend(CodeObject::parse(printer.elf.bytes()).ok().map(|object| object.chip().to_string()));
        words
            .extend([(1, "xnack on"), (2, "trap handler")].iter().filter(|it| flags & it.0 != 0).map(|it| it.1.into()));
        return words;
    }
    let unknown = || format!("<unknown AMDGPU GPU type: {machine:#x}>");
    words.push(Chip::from_machine(machine).map_or_else(unknown, |chip| chip.to_string()));
    let (width, states): (u32, &[&str]) =
        if abi_version >= Some(2) { (2, &["any", "off", "on"]) } else { (1, &["on"]) };
    for (feature, shift) in [("xnack", 8), ("sramecc", 8 + width)] {
        let state = (flags >> shift & ((1 << width) - 1)).checked_sub(1);
        words.extend(state.map(|state| format!("{feature} {}", states[state as usize])));
    }
    let mut rest = flags >> (8 + 2 * width) << (8 + 2 * width);
    if abi_version >= Some(4) && rest >> 24 != 0 {
        words.push(format!("generic v{}", rest >> 24));
        rest &= 0x00ff_ffff;
    }
    words.extend((rest != 0).then(|| format!("unknown flags bits: {rest:#x}")));
    words
}
