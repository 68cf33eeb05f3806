//! Prints the instructions of a region, as a listing or as JSON.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use wavetap_isa::Class;
use wavetap_object::text::escape;
use wavetap_object::text::write_json;

use crate::annotations::{Annotations, Due, Pending};
use crate::live::Counts;
use crate::ordered::Piece;
use crate::regions::Scan;
use crate::source::location_at;
use crate::table::{InstructionTable, RowId, TEXT_WIDTH, write_comment};

/// Where the comments of instructions of up to two words end.
const COMMENT_WIDTH: usize = TEXT_WIDTH + 35;

pub(crate) enum Format {
    Text(Palette),
    Json { shows_lines: bool },
}

/// Escape sequences, which are empty without colour.
#[derive(Default)]
pub(crate) struct Palette {
    pub name: String,
    pub comment: String,
    source: String,
    memory: String,
    control: String,
    scalar: String,
    pub reset: String,
}

impl Palette {
    pub fn new(coloured: bool) -> Palette {
        let [source, memory, control, scalar] =
            [AnsiColor::Green, AnsiColor::Magenta, AnsiColor::Yellow, AnsiColor::Cyan]
                .map(|colour| colour.on_default().to_string());
        let (name, comment, reset) =
            (Style::new().bold().to_string(), Style::new().dimmed().to_string(), anstyle::Reset.to_string());
        if coloured { Palette { name, comment, source, memory, control, scalar, reset } } else { Palette::default() }
    }

    fn of(&self, class: Class) -> &str {
        match class {
            Class::ScalarMemory | Class::VectorMemory | Class::Lds => &self.memory,
            Class::Branch | Class::Control => &self.control,
            Class::ScalarAlu => &self.scalar,
            _ => "",
        }
    }
}

pub(crate) struct RegionPrinter<'a> {
    pub format: &'a Format,
    pub quoted_uri: &'a str,
    pub annotations: &'a Annotations<'a>,
    pub table: &'a InstructionTable,
}

/// An instruction, or bytes that are none.
struct Line<'a> {
    address: u64,
    bytes: &'a [u8],
    text: &'a [u8],
    /// `None` for data.
    class: Option<Class>,
    due: Due<'a>,
}

impl RegionPrinter<'_> {
    pub fn print(&self, scan: &Scan, piece: &mut Piece<'_, '_>) {
        let (region, mut pending) = (self.annotations.region, Pending::new(self.annotations));
        let is_plain = matches!(self.format, Format::Text(palette) if palette.reset.is_empty())
            && self.annotations.live.is_none()
            && region.address.checked_add(region.bytes.len() as u64).is_some_and(|end| end >> 32 == 0);
        let (mut offset, mut rows, mut text) = (0, scan.rows.iter(), Vec::new());
        // Up to this address, an instruction needs nothing but its row's line. That is true of nine in ten.
        let mut plain_until = 0;
        while offset < region.bytes.len() {
            let (address, id) = (region.address_at(offset), rows.next().copied().flatten());
            let row = id.map(|id| self.table.row(id));
            piece.write_if_long();
            if let Some(row) = row.filter(|row| address.saturating_add(row.size.into()) <= plain_until) {
                row.write_line(&mut piece.text, address as u32);
                offset += usize::from(row.size);
                continue;
            }
            text.clear();
            let (size, class) = self.write_text(&mut text, id, &region.bytes[offset..]);
            let (bytes, due) = (&region.bytes[offset..][..size], pending.take(region.address_at(offset + size)));
            self.name_own_label(&mut text, class, due.reference);
            let line = Line { address, bytes, text: &text, class, due };
            match self.format {
                Format::Text(palette) => self.write_listing(&mut piece.text, &line, palette),
                Format::Json { shows_lines } => self.write_json(&mut piece.text, &line, *shows_lines),
            }
            offset += size;
            plain_until = if is_plain { pending.next_address() } else { 0 };
        }
    }

    /// Writes the text of what `bytes` start with, and returns its size and class.
    fn write_text(&self, out: &mut Vec<u8>, id: Option<RowId>, bytes: &[u8]) -> (usize, Option<Class>) {
        if let Some(id) = id {
            out.extend_from_slice(self.table.row(id).text());
            (self.table.row(id).size.into(), Some(self.table.class(id)))
        } else if let Some(inst) = self.annotations.region.isa.and_then(|isa| isa.decode_canonical(bytes).ok()) {
            inst.write_text(out);
            (inst.size(), Some(inst.class()))
        } else {
            let size = bytes.len().min(4);
            write_data(out, &bytes[..size]);
            (size, None)
        }
    }

    /// Like llvm-objdump, puts the file's own label in the place of a branch's distance, which ends its text.
    fn name_own_label(&self, text: &mut Vec<u8>, class: Option<Class>, target: Option<u64>) {
        let Annotations { symbols, region, .. } = self.annotations;
        let label = target.filter(|_| class == Some(Class::Branch)).and_then(|it| symbols.label(region.section, it));
        let stem = text.len() - text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        if let Some(label) = label.filter(|_| text[..stem].ends_with(b" ")) {
            text.truncate(stem);
            text.extend_from_slice(escape(label).as_bytes());
        }
    }

    fn write_listing(&self, out: &mut Vec<u8>, line: &Line<'_>, palette: &Palette) {
        for (_, label) in line.due.labels {
            append(out, [&palette.name]);
            label.write(out);
            append(out, [":", &palette.reset, "\n"]);
        }
        for comment in line.due.line_changes.iter().flat_map(|change| &change.comments) {
            append(out, [&palette.source, "; ", &escape(comment), &palette.reset, "\n"]);
        }
        let live = self.annotations.live.as_ref();
        if let Some(peak) = live.map(|live| live.peak()).filter(|peak| peak.address == line.address) {
            let text = format!("; peak: {} live{}", peak.counts.vectors_in_words(), peak.source());
            append(out, [&palette.name, &escape(&text), &palette.reset, "\n"]);
        }

        out.push(b'\t');
        let (start, mut escapes) = (out.len(), 0);
        let colored = line.class.filter(|_| !palette.reset.is_empty());
        if let Some(class) = colored {
            let (mnemonic, operands) = line.text.split_at(line.text.iter().take_while(|&&byte| byte != b' ').count());
            let parts = [palette.of(class).as_bytes(), mnemonic, palette.reset.as_bytes(), operands];
            parts.iter().for_each(|part| out.extend_from_slice(part));
            escapes = out.len() - start - line.text.len();
        } else {
            out.extend_from_slice(line.text);
        }
        out.resize(out.len().max(start + escapes + TEXT_WIDTH), b' ');
        let (dim, reset) = if colored.is_some() { (&*palette.comment, &*palette.reset) } else { ("", "") };
        append(out, [dim]);
        write_comment(out, line.address, line.bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
        append(out, [reset]);
        escapes += dim.len() + reset.len();

        if let Some(relocation) = line.due.relocation {
            append(out, [" ", relocation]);
        } else if let Some(target) = line.due.reference {
            append(out, [" <"]);
            self.annotations.write_name(out, target);
            out.push(b'>');
        }
        if let Some(registers) = live.and_then(|live| live.before(line.address)) {
            out.resize(out.len().max(start + escapes + COMMENT_WIDTH), b' ');
            let Counts { vgprs, agprs, sgprs } = Counts::of(registers);
            let has_agprs = self.annotations.region.isa.is_some_and(|isa| isa.chip().has_agprs());
            _ = if has_agprs { write!(out, " {vgprs:3}v {agprs:3}a") } else { write!(out, " {vgprs:3}v") };
            _ = write!(out, " {sgprs:3}s live: {registers}");
        }
        out.push(b'\n');
    }

    fn write_json(&self, out: &mut Vec<u8>, line: &Line<'_>, shows_lines: bool) {
        fn field(out: &mut Vec<u8>, key: &str, value: &(impl serde::Serialize + ?Sized)) {
            append(out, [",\"", key, "\":"]);
            // Strings and numbers always serialise, and a vector takes all that it gets.
            _ = write_json(out, value);
        }
        append(out, ["{\"uri\":", self.quoted_uri]);
        // Only the name of a label can need escapes.
        if line.due.reference.is_some() {
            field(out, "text", &String::from_utf8_lossy(line.text));
        } else {
            [&b",\"text\":\""[..], line.text, b"\""].iter().for_each(|part| out.extend_from_slice(part));
        }
        field(out, "address", &line.address);
        out.extend_from_slice(b",\"bytes\":\"");
        for byte in line.bytes {
            out.extend_from_slice(&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
        }
        out.push(b'"');
        let Annotations { region, line_changes, live, .. } = self.annotations;
        if let Some(function) = region.function.filter(|function| function.address == line.address) {
            field(out, "function", &function.name);
        }
        if let Some(relocation) = line.due.relocation {
            field(out, "relocation", relocation);
        } else if let Some(target) = line.due.reference {
            let mut name = Vec::new();
            self.annotations.write_name(&mut name, target);
            field(out, "reference", &String::from_utf8_lossy(&name));
        }
        let peak = live.as_ref().map(|live| live.peak()).filter(|peak| peak.address == line.address);
        let location = shows_lines.then(|| location_at(line_changes, line.address)).flatten();
        if let Some(location) = location.or_else(|| peak?.location) {
            field(out, "file", &location.file);
            field(out, "line", &location.line);
        }
        if let Some(registers) = live.as_ref().and_then(|live| live.before(line.address)) {
            let Counts { vgprs, agprs, sgprs } = Counts::of(registers);
            field(out, "live", &registers.iter().map(|register| register.to_string()).collect::<Vec<_>>());
            [("live_vgprs", vgprs), ("live_agprs", agprs), ("live_sgprs", sgprs)]
                .iter()
                .for_each(|(key, count)| field(out, key, count));
            peak.inspect(|_| field(out, "peak", &true));
        }
        out.extend_from_slice(b"}\n");
    }
}

#[inline]
pub(crate) fn append<const N: usize>(out: &mut Vec<u8>, parts: [&str; N]) {
    parts.iter().filter(|part| !part.is_empty()).for_each(|part| out.extend_from_slice(part.as_bytes()));
}

fn write_data(out: &mut Vec<u8>, bytes: &[u8]) {
    let _ = match <[u8; 4]>::try_from(bytes) {
        Ok(word) => write!(out, ".long {:#010x}", u32::from_le_bytes(word)),
        Err(_) => {
            write!(out, ".byte {}", bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", "))
        }
    };
}
