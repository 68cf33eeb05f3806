//! Prints a piece of a region, as a listing or as JSON. This is the hot loop, so it builds bytes by hand.

use std::io::Write;
use std::ops::Range;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use wavetap_isa::{Class, Flow, Inst, Operand, Role};

use super::notes::Notes;
use crate::terminal;

/// The column of the comments, as in llvm-objdump.
const TEXT_WIDTH: usize = 58;
/// Where the comments of instructions of up to two words end.
const COMMENT_WIDTH: usize = TEXT_WIDTH + 35;

pub(super) enum Format {
    Text(Palette),
    /// Holds the start of each line, up to the address.
    Json(String),
}

/// Escape sequences, which are empty without colour.
#[derive(Default)]
pub(super) struct Palette {
    name: String,
    comment: String,
    source: String,
    memory: String,
    control: String,
    scalar: String,
    reset: String,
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

/// An instruction, or bytes that are none.
struct Line<'a> {
    address: u64,
    bytes: &'a [u8],
    inst: Option<Inst>,
}

impl Format {
    pub fn json(uri: &str) -> Result<Format> {
        Ok(Format::Json(format!("{{\"uri\":{},\"address\":", serde_json::to_string(uri)?)))
    }

    pub fn print(&self, notes: &Notes<'_>, piece: &Range<usize>) -> Vec<u8> {
        let region = notes.region;
        let mut out = Vec::with_capacity(piece.len() * 24 + 1024);
        let addresses = region.address_at(piece.start)..region.address_at(piece.end);
        let mut labels = notes.labels.range(addresses.start..).peekable();
        let mut relocations = notes.symbols.relocations(region.section, addresses.clone()).peekable();
        let mut marks = notes.marks.partition_point(|mark| mark.address < addresses.start);
        if let (Format::Text(palette), Some(function), 0) = (self, &region.function, piece.start) {
            let Palette { name, comment, reset, .. } = palette;
            let _ = writeln!(out, "\n{name}{:016x} <{}>:{reset}", region.address, terminal::escape(&function.name));
            notes.summary().iter().for_each(|line| _ = writeln!(out, "{comment}; {}{reset}", terminal::escape(line)));
        }

        let mut offset = piece.start;
        while offset < piece.end {
            let rest = &region.bytes[offset..];
            let inst = region.isa.and_then(|isa| isa.decode(rest).ok());
            let size = inst.as_ref().map_or(rest.len().min(4), Inst::size);
            let line = Line { address: region.address_at(offset), bytes: &rest[..size], inst };
            offset += size;
            let end = region.address_at(offset);
            let first_mark = marks;
            marks += notes.marks[marks..].iter().take_while(|mark| mark.address < end).count();
            let relocation = relocations.next_if(|relocation| relocation.0 < end).map(|relocation| relocation.1);
            match self {
                Format::Text(palette) => {
                    while let Some((_, label)) = labels.next_if(|label| *label.0 < end) {
                        append(&mut out, [&palette.name, label, ":", &palette.reset, "\n"]);
                    }
                    for comment in notes.marks[first_mark..marks].iter().flat_map(|mark| &mark.comments) {
                        append(&mut out, [&palette.source, "; ", &terminal::escape(comment), &palette.reset, "\n"]);
                    }
                    line.write_listing(&mut out, notes, relocation, palette);
                }
                Format::Json(start) => line.write_json(&mut out, notes, relocation, start, marks),
            }
        }
        out
    }
}

impl Line<'_> {
    /// As llvm-objdump prints it, which names a branch's target if the file has a label there.
    #[inline]
    fn write_text(&self, out: &mut Vec<u8>, notes: &Notes<'_>) {
        let Some(inst) = &self.inst else {
            let _ = match <[u8; 4]>::try_from(self.bytes) {
                Ok(word) => write!(out, ".long {:#010x}", u32::from_le_bytes(word)),
                Err(_) => write!(
                    out,
                    ".byte {}",
                    self.bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", ")
                ),
            };
            return;
        };
        inst.write_text(out);
        if inst.flow() != Flow::Next
            && let Some(Operand::Imm(distance)) = inst.operand(Role::Imm)
            && let Some(label) =
                inst.branch_target(self.address).and_then(|target| notes.symbols.label(notes.region.section, target))
        {
            out.truncate(out.len() - distance.to_string().len());
            out.extend_from_slice(terminal::escape(label).as_bytes());
        }
    }

    #[inline]
    fn write_listing(&self, out: &mut Vec<u8>, notes: &Notes<'_>, relocation: Option<&str>, palette: &Palette) {
        out.push(b'\t');
        let start = out.len();
        self.write_text(out, notes);
        pad(out, start + TEXT_WIDTH);
        let mut escapes = 0;
        if let Some(inst) = self.inst.filter(|_| !palette.reset.is_empty()) {
            let (colour, length) = (palette.of(inst.class()), inst.mnemonic().len());
            out.splice(start + length..start + length, palette.reset.bytes());
            out.splice(start..start, colour.bytes());
            out.extend_from_slice(palette.comment.as_bytes());
            escapes = colour.len() + palette.reset.len() + palette.comment.len();
        }
        out.extend_from_slice(b" // ");
        let digits = hex(self.address as u32);
        let high = hex((self.address >> 32) as u32);
        out.extend_from_slice(if self.address >> 48 == 0 { &high[4..] } else { &high });
        out.extend_from_slice(&digits);
        out.push(b':');
        for word in self.bytes.as_chunks().0 {
            out.push(b' ');
            out.extend_from_slice(&hex(u32::from_le_bytes(*word)));
        }
        if escapes > 0 {
            out.extend_from_slice(palette.reset.as_bytes());
        }
        match (relocation, self.inst.and_then(|inst| notes.reference(self.address, &inst))) {
            (Some(relocation), _) => append(out, [" ", relocation]),
            (None, Some(name)) => append(out, [" <", &name, ">"]),
            (None, None) => {}
        }
        if let Some(live) = notes.live(self.address) {
            pad(out, start + escapes + palette.reset.len() + COMMENT_WIDTH);
            let _ = write!(out, " live: {live}");
        }
        out.push(b'\n');
    }

    /// `marks` counts the source marks up to here.
    fn write_json(&self, out: &mut Vec<u8>, notes: &Notes<'_>, relocation: Option<&str>, start: &str, marks: usize) {
        fn field(out: &mut Vec<u8>, key: &str, value: &impl serde::Serialize) {
            append(out, [",\"", key, "\":"]);
            // Strings and numbers always serialise, and a vector takes all that it gets.
            let _ = serde_json::to_writer(out, value);
        }
        out.extend_from_slice(start.as_bytes());
        let _ = serde_json::to_writer(&mut *out, &self.address);
        out.extend_from_slice(b",\"bytes\":\"");
        self.bytes
            .iter()
            .for_each(|&byte| out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])));
        out.extend_from_slice(b"\",\"text\":\"");
        let text = out.len();
        self.write_text(out, notes);
        if out[text..].iter().any(|byte| matches!(byte, b'"' | b'\\')) {
            let raw = out.split_off(text);
            out.pop();
            let _ = serde_json::to_writer(&mut *out, &String::from_utf8_lossy(&raw));
        } else {
            out.push(b'"');
        }
        if let Some(function) = notes.region.function.as_ref().filter(|function| function.address == self.address) {
            field(out, "function", &function.name);
        }
        match (relocation, self.inst.and_then(|inst| notes.reference(self.address, &inst))) {
            (Some(relocation), _) => field(out, "relocation", &relocation),
            (None, Some(name)) => field(out, "reference", &name),
            (None, None) => {}
        }
        if let Some(location) = notes.marks[..marks].last().and_then(|mark| mark.location.as_ref()) {
            field(out, "file", &location.file);
            field(out, "line", &location.line);
        }
        if let Some(live) = notes.live(self.address) {
            field(out, "live", &live.iter().map(|reg| reg.to_string()).collect::<Vec<_>>());
        }
        out.extend_from_slice(b"}\n");
    }
}

#[inline]
fn append<const N: usize>(out: &mut Vec<u8>, parts: [&str; N]) {
    parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

#[inline]
fn pad(out: &mut Vec<u8>, length: usize) {
    out.resize(out.len().max(length), b' ');
}

/// All eight digits at once: each goes to a byte of its own, where those above 9 get a carry.
#[inline]
fn hex(word: u32) -> [u8; 8] {
    const ONES: u64 = u64::MAX / 255;
    let halves = (u64::from(word) | u64::from(word) << 16) & 0x0000_ffff_0000_ffff;
    let bytes = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
    let digits = (bytes | bytes << 4) & (15 * ONES);
    let letters = (digits + 6 * ONES) >> 4 & ONES;
    (digits + u64::from(b'0') * ONES + u64::from(b'A' - b'9' - 1) * letters).to_be_bytes()
}
