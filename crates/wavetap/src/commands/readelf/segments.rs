//! Prints the program headers, and the sections in each segment (`-l`).

use wavetap_object::Result;
use wavetap_object::elf::{Section, SectionKind, Segment, SegmentKind};

use super::{Printer, c_hex, header, plural, printable, sections};

pub(super) fn write(printer: &mut Printer<'_>, after_header: bool) -> Result<()> {
    let (header, segments) = (printer.elf.header(), printer.elf.segments());
    let count = segments.len();
    if count == 0 {
        writeln!(printer, "\nThere are no program headers in this file.");
        return Ok(());
    }
    if !after_header {
        let (verb, noun) = (plural(count, "is", "are"), plural(count, "header", "headers"));
        writeln!(printer, "\nElf file type is {}\nEntry point {:#x}", header::file_kind(header.kind), header.entry);
        writeln!(printer, "There {verb} {count} program {noun}, starting at offset {}", header.segments_offset);
    }
    writeln!(printer, "\nProgram Headers:");
    if !printer.is_64() {
        writeln!(printer, "  Type           Offset   VirtAddr   PhysAddr   FileSiz MemSiz  Flg Align");
    } else if printer.wide {
        writeln!(
            printer,
            "  Type           Offset   VirtAddr           PhysAddr           FileSiz  MemSiz   Flg Align"
        );
    } else {
        writeln!(printer, "  Type           Offset             VirtAddr           PhysAddr");
        writeln!(printer, "                 FileSiz            MemSiz              Flags  Align");
    }
    segments.iter().for_each(|segment| write_segment(printer, segment));

    if let [_null, sections @ ..] = printer.elf.sections() {
        writeln!(printer, "\n Section to Segment mapping:\n  Segment Sections...");
        for (index, segment) in segments.iter().enumerate() {
            let inside = sections.iter().filter(|section| holds(segment, section));
            writeln!(printer, "   {index:02}     {}", inside.map(|it| printable(&it.name) + " ").collect::<String>());
        }
    }
    Ok(())
}

fn write_segment(printer: &mut Printer<'_>, segment: &Segment<'_>) {
    let Segment { offset, address, physical_address: physical, memory_size, .. } = segment;
    let unnamed =
        || sections::reserved_range(segment.kind.0).unwrap_or_else(|| format!("<unknown>: {:x}", segment.kind.0));
    let kind = segment.kind.name().map_or_else(unnamed, str::to_owned);
    let flags = [(segment.is_readable(), 'R'), (segment.is_writable(), 'W'), (segment.is_executable(), 'E')];
    let flags: String = flags.into_iter().map(|(set, letter)| if set { letter } else { ' ' }).collect();
    let file_size = segment.data.len();
    write!(printer, "  {kind:14.14} ");
    if printer.wide || !printer.is_64() {
        let (digits, size_digits) = (printer.digits(), if printer.is_64() { 6 } else { 5 });
        write!(printer, "0x{offset:06x} 0x{address:0digits$x} 0x{physical:0digits$x} ");
        writeln!(
            printer,
            "0x{file_size:0size_digits$x} 0x{memory_size:0size_digits$x} {flags} {}",
            c_hex(segment.align)
        );
    } else {
        writeln!(printer, "{offset:#018x} {address:#018x} {physical:#018x}");
        writeln!(printer, "{:17}{file_size:#018x} {memory_size:#018x}  {flags}    {:#x}", "", segment.align);
    }
}

fn holds(segment: &Segment<'_>, section: &Section<'_>) -> bool {
    let can_hold = match segment.kind {
        SegmentKind::PHDR => false,
        SegmentKind::LOAD | SegmentKind::DYNAMIC | SegmentKind::GNU_STACK | SegmentKind::GNU_RELRO => {
            section.is_allocated()
        }
        _ => true,
    };
    // An empty section at the end of a segment is not in it. Neither is one at the start of a dynamic or note segment.
    let is_table = matches!(segment.kind, SegmentKind::DYNAMIC | SegmentKind::NOTE);
    let within = |position: u64, start: u64, size: u64| {
        position.checked_sub(start).is_some_and(|distance| {
            let on_border = section.size == 0 && size != 0 && (distance == size || (is_table && distance == 0));
            distance.checked_add(section.size).is_some_and(|end| end <= size) && !on_border
        })
    };
    can_hold
        && (section.kind == SectionKind::NOBITS || within(section.offset, segment.offset, segment.data.len() as u64))
        && (!section.is_allocated() || within(section.address, segment.address, segment.memory_size))
}
