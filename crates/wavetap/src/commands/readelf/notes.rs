//! Prints the notes (`-n`), and decodes AMD's.

use wavetap_object::elf::{Note, NoteKind, SectionKind, SegmentKind};
use wavetap_object::{Result, Value};

use super::symbols::words;
use super::{Printer, printable};

const GNU_BUILD_ID: NoteKind = NoteKind(3);

pub(super) fn write(printer: &mut Printer<'_>) -> Result<()> {
    let elf = printer.elf;
    for section in elf.sections().iter().filter(|it| it.kind == SectionKind::NOTE && it.size != 0) {
        writeln!(printer, "\nDisplaying notes found in: {}", printable(&section.name));
        write_notes(printer, &Note::parse_all(section.data, section.offset, section.align)?)?;
    }
    for segment in elf.segments().iter().filter(|it| it.kind == SegmentKind::NOTE && elf.sections().is_empty()) {
        let (offset, length) = (segment.offset, segment.data.len());
        writeln!(printer, "\nDisplaying notes found at file offset {offset:#010x} with length {length:#010x}:");
        write_notes(printer, &Note::parse_all(segment.data, segment.offset, segment.align)?)?;
    }
    Ok(())
}

fn write_notes(printer: &mut Printer<'_>, notes: &[Note<'_>]) -> Result<()> {
    writeln!(printer, "  Owner                Data size \tDescription");
    for note in notes {
        let owner = printer.fit(if note.owner.is_empty() { "(NONE)" } else { &note.owner }, 20);
        write!(
            printer,
            "  {owner:20} {:#010x}\t{}{}",
            note.data.len(),
            title(note),
            if printer.wide { '\t' } else { '\n' }
        );
        if note.is(NoteKind::AMDGPU_METADATA) {
            write!(printer, "    ");
            write_value(printer, &note.msgpack()?, 4);
            writeln!(printer);
        } else if let Some(lines) = decoded(note) {
            lines.lines().for_each(|line| writeln!(printer, "    {}", printable(line)));
        } else if !note.data.is_empty() {
            write!(printer, "   description data: ");
            note.data.iter().for_each(|byte| write!(printer, "{byte:02x} "));
            writeln!(printer);
        }
        if !printer.listing.text.ends_with('\n') {
            writeln!(printer);
        }
    }
    Ok(())
}

fn title(note: &Note<'_>) -> String {
    let meaning = match note.kind {
        GNU_BUILD_ID if note.owner == "GNU" => return "NT_GNU_BUILD_ID (unique build ID bitstring)".to_owned(),
        NoteKind(1) if !note.is_amd() => return "NT_VERSION (version)".to_owned(),
        NoteKind(2) if !note.is_amd() => return "NT_ARCH (architecture)".to_owned(),
        _ if !note.is_amd() => None,
        NoteKind::AMD_HSA_CODE_OBJECT_VERSION => Some("code object version"),
        NoteKind::AMD_HSA_HSAIL => Some("HSAIL properties"),
        NoteKind::AMD_HSA_ISA_VERSION => Some("ISA version"),
        NoteKind::AMD_HSA_PRODUCER => Some("producer"),
        NoteKind::AMD_HSA_PRODUCER_OPTIONS => Some("producer options"),
        NoteKind::AMD_HSA_EXTENSION => Some("HSA extension"),
        NoteKind::AMD_HSA_ISA_NAME => Some("ISA name"),
        NoteKind::AMD_PAL_METADATA => Some("PAL registers"),
        NoteKind::AMD_HSA_METADATA | NoteKind::AMDGPU_METADATA => Some("code object metadata"),
        NoteKind::AMDGPU_KFD_CORE_STATE => Some("driver state"),
        _ => None,
    };
    match note.kind.name().zip(meaning) {
        Some((name, meaning)) => format!("NT_{name} ({meaning})"),
        None => format!("Unknown note type: ({:#010x})", note.kind.0),
    }
}

/// The note's data as lines of text, if its type is known and the data has the right size.
fn decoded(note: &Note<'_>) -> Option<String> {
    let numbers = words(note.data);
    let text_from = |start: usize| Some(String::from_utf8_lossy(note.data.get(start..)?.split(|&it| it == 0).next()?));
    Some(match (note.kind, &numbers[..]) {
        (GNU_BUILD_ID, _) if note.owner == "GNU" => {
            format!("Build ID: {}", note.data.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
        _ if !note.is_amd() => return None,
        (NoteKind::AMD_HSA_CODE_OBJECT_VERSION, [major, minor]) => format!("Major: {major}, Minor: {minor}"),
        (NoteKind::AMD_HSA_HSAIL, [major, minor, ..]) => {
            let &[profile, model, rounding] = note.data[8..].first_chunk()?;
            format!("HSAIL Major: {major}, HSAIL Minor: {minor}, Profile: {profile}, ")
                + &format!("Machine Model: {model}, Default Float Round: {rounding}")
        }
        (NoteKind::AMD_HSA_ISA_VERSION, _) => {
            let isa = note.isa_version().ok()?;
            let (vendor, architecture, [major, minor, stepping]) =
                (printable(&isa.vendor), printable(&isa.architecture), isa.version);
            format!(
                "Vendor: {vendor}, Architecture: {architecture}, Major: {major}, Minor: {minor}, Stepping: {stepping}"
            )
        }
        (NoteKind::AMD_HSA_PRODUCER, [_, major, minor, ..]) => {
            format!("{}, Major: {major}, Minor: {minor}", printable(&text_from(12)?))
        }
        (NoteKind::AMD_HSA_PRODUCER_OPTIONS, _) => printable(&text_from(2)?),
        (NoteKind::AMD_HSA_ISA_NAME, _) => printable(&note.text()),
        (NoteKind::AMD_HSA_METADATA, _) => note.text().into_owned(),
        (NoteKind::AMD_PAL_METADATA, pairs) => {
            pairs.as_chunks().0.iter().map(|[key, value]| format!("{key:#x}: {value:#x}\n")).collect()
        }
        _ => return None,
    })
}

fn write_value(printer: &mut Printer<'_>, value: &Value, indent: usize) {
    let mut write_items = |open: char, items: &mut dyn Iterator<Item = (Option<&Value>, &Value)>, close: char| {
        writeln!(printer, "{open}");
        for (key, item) in items {
            write!(printer, "{:1$}", "", indent + 2);
            if let Some(key) = key {
                write_value(printer, key, indent + 2);
                write!(printer, ": ");
            }
            write_value(printer, item, indent + 2);
            writeln!(printer, ",");
        }
        write!(printer, "{:indent$}{close}", "");
    };
    match value {
        Value::Array(items) => write_items('[', &mut items.iter().map(|item| (None, item)), ']'),
        Value::Map(pairs) => write_items('{', &mut pairs.iter().map(|(key, item)| (Some(key), item)), '}'),
        Value::Bool(flag) => write!(printer, "{flag}"),
        Value::Unsigned(number) => write!(printer, "{number}"),
        Value::Signed(number) => write!(printer, "{number}"),
        Value::Float(number) => write!(printer, "{number:.6}"),
        Value::String(text) => write!(printer, "\"{}\"", printable(text)),
        Value::Binary(_) => write!(printer, "(bin)"),
        _ => write!(printer, "(nil)"),
    }
}
