//! Prints the contents of sections, in hex (`-x`) or as strings (`-p`).

use wavetap_object::Result;
use wavetap_object::elf::Section;

use super::{Printer, printable};

pub(super) fn write(printer: &mut Printer<'_>, as_hex: &[String], as_strings: &[String]) -> Result<()> {
    let sections = printer.elf.sections();
    let names = |request: &String, section: &Section<'_>| {
        wavetap_object::parse_integer::<usize>(request).map_or(*request == section.name, |it| it == section.index)
    };
    for request in as_hex.iter().chain(as_strings) {
        if !sections.iter().any(|section| names(request, section)) {
            printer
                .listing
                .notes_for_user
                .push(format!("Section '{request}' was not dumped because it does not exist"));
        }
    }
    for section in sections {
        for (requests, title, write) in
            [(as_hex, "Hex", write_hex as fn(&mut _, &_)), (as_strings, "String", write_strings)]
        {
            if !requests.iter().any(|request| names(request, section)) {
                continue;
            }
            if section.data.is_empty() {
                writeln!(printer, "Section '{}' has no data to dump.", printable(&section.name));
                continue;
            }
            writeln!(printer, "\n{title} dump of section '{}':", printable(&section.name));
            if printer.elf.relocation_sections().any(|table| table.info as usize == section.index && table.size != 0) {
                let (label, lead) = if title == "Hex" { ("NOTE", " ") } else { ("Note", "  ") };
                let warning = "This section has relocations against it, but these have NOT been applied to this dump.";
                writeln!(printer, "{lead}{label}: {warning}");
            }
            write(printer, section);
            writeln!(printer);
        }
    }
    Ok(())
}

fn is_printable(byte: u8) -> bool {
    byte == b' ' || byte.is_ascii_graphic()
}

fn write_hex(printer: &mut Printer<'_>, section: &Section<'_>) {
    for (row, bytes) in section.data.chunks(16).enumerate() {
        write!(printer, "  {:#010x} ", section.address.wrapping_add(16 * row as u64));
        for start in [0, 4, 8, 12] {
            let group = bytes.get(start..bytes.len().min(start + 4)).unwrap_or_default();
            group.iter().for_each(|byte| write!(printer, "{byte:02x}"));
            write!(printer, "{:1$}", "", 9 - 2 * group.len());
        }
        let text: String = bytes.iter().map(|&byte| if is_printable(byte) { char::from(byte) } else { '.' }).collect();
        writeln!(printer, "{text}");
    }
}

fn write_strings(printer: &mut Printer<'_>, section: &Section<'_>) {
    let (data, mut position, mut continues) = (section.data, 0, false);
    if !data.iter().any(|&byte| is_printable(byte)) {
        write!(printer, "  No strings found in this section.");
    }
    while let Some(skipped) = data[position..].iter().position(|&byte| is_printable(byte)) {
        let start = position + skipped;
        position = data[start..].iter().position(|byte| b"\0\n".contains(byte)).map_or(data.len(), |end| start + end);
        let label = if continues { String::new() } else { format!("[{start:6x}]") };
        let ending = if data.get(position) == Some(&b'\n') { "\\n" } else { "" };
        writeln!(printer, "  {label:8}  {}{ending}", printable(&String::from_utf8_lossy(&data[start..position])));
        continues = !ending.is_empty() && data.get(position + 1) != Some(&0);
    }
}
