//! Prints a chunk of a region, as a listing or as JSON. This is the hot loop, so it builds bytes by hand.

use std::io::Write;
use std::ops::Range;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use wavetap_isa::{Class, Flow, Operand, Role};
use wavetap_object::text::write_json;

use super::annotations::Annotations;
use super::cache::InstructionCache;
use super::source::LineChange;
use crate::terminal;

/// The column of the comments, as in llvm-objdump.
const TEXT_WIDTH: usize = 58;
/// Where the comments of instructions of up to two words end.
const COMMENT_WIDTH: usize = TEXT_WIDTH + 35;

pub(super) enum Format {
    Text(Palette),
    /// Holds the start of each line, up to the text.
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

/// The text of an instruction, followed by spaces.
#[derive(Clone, Copy)]
pub(super) struct Text {
    bytes: [u8; 62],
    length: u8,
    class: Class,
}

impl Text {
    pub const NONE: Text = Text { bytes: [b' '; 62], length: 0, class: Class::Control };
}

/// An instruction, or bytes that are none.
struct Line<'a> {
    address: u64,
    bytes: &'a [u8],
    /// How long its text is, without the spaces that follow.
    length: usize,
    /// `None` for data.
    class: Option<Class>,
    branch_target: Option<u64>,
}

impl Format {
    pub fn json(uri: &str) -> Result<Format> {
        Ok(Format::Json(format!("{{\"uri\":{},\"text\":\"", serde_json::to_string(uri)?)))
    }

    pub fn print(
        &self,
        annotations: &Annotations<'_>,
        chunk: &Range<usize>,
        cache: &mut InstructionCache<Text>,
        out: &mut Vec<u8>,
    ) {
        let region = annotations.region;
        out.reserve(chunk.len() * 24);
        let addresses = region.address_at(chunk.start)..region.address_at(chunk.end);
        let mut labels = annotations.labels.range(addresses.start..).peekable();
        let mut relocations = annotations.symbols.relocations(region.section, addresses.clone()).peekable();
        let mut line_changes = annotations.line_changes.partition_point(|change| change.address < addresses.start);
        if let (Format::Text(palette), Some(function), 0) = (self, &region.function, chunk.start) {
            let Palette { name, comment, reset, .. } = palette;
            let _ = writeln!(out, "\n{name}{:016x} <{}>:{reset}", region.address, terminal::escape(&function.name));
            annotations
                .summary()
                .iter()
                .for_each(|line| _ = writeln!(out, "{comment}; {}{reset}", terminal::escape(line)));
        }

        let (mut offset, mut next_annotation) = (chunk.start, 0);
        while offset < chunk.end {
            let line_start = out.len();
            match self {
                Format::Text(_) => out.push(b'\t'),
                Format::Json(start) => out.extend_from_slice(start.as_bytes()),
            }
            let mut start = out.len();
            let line = Line::write_text(out, annotations, offset, cache);
            offset += line.bytes.len();

            // Few instructions have a label, a source line or a relocation. Whether this one has is known only now that
            // its size is, so labels and source lines are appended and then rotated in front of its text.
            let (end, mut relocation) = (region.address_at(offset), None);
            if next_annotation < end {
                let (written, first_change) = (out.len(), line_changes);
                line_changes +=
                    annotations.line_changes[line_changes..].iter().take_while(|change| change.address < end).count();
                relocation = relocations.next_if(|relocation| relocation.0 < end).map(|relocation| relocation.1);
                while let Some((_, label)) = labels.next_if(|label| *label.0 < end) {
                    self.write_label(out, label);
                }
                self.write_source_lines(out, &annotations.line_changes[first_change..line_changes]);
                let heading = out.len() - written;
                out[line_start..].rotate_right(heading);
                start += heading;
                let next = [
                    labels.peek().map(|it| *it.0),
                    relocations.peek().map(|it| it.0),
                    annotations.line_changes.get(line_changes).map(|it| it.address),
                ];
                next_annotation = next.into_iter().flatten().min().unwrap_or(u64::MAX);
            }
            match self {
                Format::Text(palette) => line.finish_listing(out, start, annotations, relocation, palette),
                Format::Json(_) => line.finish_json(out, start, annotations, relocation, line_changes),
            }
        }
    }

    fn write_label(&self, out: &mut Vec<u8>, label: &str) {
        if let Format::Text(palette) = self {
            append(out, [&palette.name, label, ":", &palette.reset, "\n"]);
        }
    }

    fn write_source_lines(&self, out: &mut Vec<u8>, line_changes: &[LineChange]) {
        let Format::Text(palette) = self else { return };
        for comment in line_changes.iter().flat_map(|change| &change.comments) {
            append(out, [&palette.source, "; ", &terminal::escape(comment), &palette.reset, "\n"]);
        }
    }
}

impl<'a> Line<'a> {
    /// Writes the text of what lies at `offset`, and spaces after it to at least [`TEXT_WIDTH`].
    #[inline(always)]
    fn write_text(
        out: &mut Vec<u8>,
        annotations: &Annotations<'a>,
        offset: usize,
        cache: &mut InstructionCache<Text>,
    ) -> Line<'a> {
        let (address, rest) = (annotations.region.address_at(offset), &annotations.region.bytes[offset..]);
        match annotations.region.isa.and_then(|isa| cache.get(isa, rest)) {
            Some((size, text)) => {
                out.extend_from_slice(&text.bytes);
                let (length, class) = (text.length.into(), Some(text.class));
                Line { address, bytes: &rest[..size], length, class, branch_target: None }
            }
            None => Line::write_new_text(out, annotations, address, rest, cache),
        }
    }

    /// Formats an instruction that is not in the cache. Like llvm-objdump, this names a branch's target if the file has
    /// a label there.
    #[inline(never)]
    fn write_new_text(
        out: &mut Vec<u8>,
        annotations: &Annotations<'_>,
        address: u64,
        rest: &'a [u8],
        cache: &mut InstructionCache<Text>,
    ) -> Line<'a> {
        let (start, inst) = (out.len(), annotations.region.isa.and_then(|isa| isa.decode_canonical(rest).ok()));
        let mut line = Line { address, bytes: &rest[..rest.len().min(4)], length: 0, class: None, branch_target: None };
        match &inst {
            Some(inst) => {
                (line.bytes, line.class) = (&rest[..inst.size()], Some(inst.class()));
                inst.write_text(out);
                if inst.flow() != Flow::Next {
                    line.branch_target = inst.branch_target(address);
                }
                if let Some(label) =
                    line.branch_target.and_then(|to| annotations.symbols.label(annotations.region.section, to))
                    && let Some(Operand::Imm(distance)) = inst.operand(Role::Imm)
                {
                    out.truncate(out.len() - distance.to_string().len());
                    out.extend_from_slice(terminal::escape(label).as_bytes());
                }
            }
            None => write_data(out, line.bytes),
        }
        line.length = out.len() - start;
        out.extend_from_slice(&Text::NONE.bytes);
        if let Some(inst) = &inst
            && let Some(&bytes) = out[start..].first_chunk().filter(|_| line.length <= Text::NONE.bytes.len())
        {
            cache.insert(inst, Text { bytes, length: line.length as u8, class: inst.class() });
        }
        line
    }

    #[inline(always)]
    fn finish_listing(
        &self,
        out: &mut Vec<u8>,
        start: usize,
        annotations: &Annotations<'_>,
        relocation: Option<&str>,
        palette: &Palette,
    ) {
        out.truncate(start + self.length.max(TEXT_WIDTH));
        let plain_end = out.len();
        if let Some(class) = self.class.filter(|_| !palette.reset.is_empty()) {
            let mnemonic_end = start + out[start..].iter().take_while(|&&byte| byte != b' ').count();
            out.splice(mnemonic_end..mnemonic_end, palette.reset.bytes());
            out.splice(start..start, palette.of(class).bytes());
            out.extend_from_slice(palette.comment.as_bytes());
        }
        let escapes = out.len() - plain_end;
        self.write_comment(out);
        if escapes > 0 {
            out.extend_from_slice(palette.reset.as_bytes());
        }
        match (relocation, annotations.reference(self.address, self.branch_target)) {
            (Some(relocation), _) => append(out, [" ", relocation]),
            (None, Some(name)) => append(out, [" <", &name, ">"]),
            (None, None) => {}
        }
        if let Some(live) = annotations.live(self.address) {
            out.resize(out.len().max(start + escapes + palette.reset.len() + COMMENT_WIDTH), b' ');
            let _ = write!(out, " live: {live}");
        }
        out.push(b'\n');
    }

    /// Writes the address and the words. Copying a template and filling it in is much faster than appending each.
    #[inline(always)]
    fn write_comment(&self, out: &mut Vec<u8>) {
        const PATTERN: [u8; 64] = *b" // 000000000000:                                               ";
        const FIRST_WORD: usize = 17;
        if self.address >> 32 != 0 {
            let _ = write!(out, " // {:012X}:", self.address);
            return self
                .bytes
                .as_chunks()
                .0
                .iter()
                .for_each(|&word| _ = write!(out, " {:08X}", u32::from_le_bytes(word)));
        }
        let start = out.len();
        out.extend_from_slice(&PATTERN);
        let Some(comment) = out.last_chunk_mut::<64>() else { return };
        comment[8..16].copy_from_slice(&hex(self.address as u32));
        for (place, word) in comment[FIRST_WORD..].as_chunks_mut::<9>().0.iter_mut().zip(self.bytes.as_chunks().0) {
            place[1..].copy_from_slice(&hex(u32::from_le_bytes(*word)));
        }
        out.truncate(start + FIRST_WORD + self.bytes.len() / 4 * 9);
    }

    /// `line_changes` is the number of changes of the source line up to this instruction.
    fn finish_json(
        &self,
        out: &mut Vec<u8>,
        start: usize,
        annotations: &Annotations<'_>,
        relocation: Option<&str>,
        line_changes: usize,
    ) {
        fn field(out: &mut Vec<u8>, key: &str, value: &impl serde::Serialize) {
            append(out, [",\"", key, "\":"]);
            // Strings and numbers always serialise, and a vector takes all that it gets.
            let _ = write_json(out, value);
        }
        out.truncate(start + self.length);
        // Only the name of a label can need escapes.
        if self.branch_target.is_some() {
            let raw = out.split_off(start);
            out.pop();
            let _ = write_json(&mut *out, &String::from_utf8_lossy(&raw));
        } else {
            out.push(b'"');
        }
        field(out, "address", &self.address);
        out.extend_from_slice(b",\"bytes\":\"");
        for byte in self.bytes {
            out.extend_from_slice(&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
        }
        out.push(b'"');
        if let Some(function) = annotations.region.function.as_ref().filter(|function| function.address == self.address)
        {
            field(out, "function", &function.name);
        }
        match (relocation, annotations.reference(self.address, self.branch_target)) {
            (Some(relocation), _) => field(out, "relocation", &relocation),
            (None, Some(name)) => field(out, "reference", &name),
            (None, None) => {}
        }
        if let Some(location) =
            annotations.line_changes[..line_changes].last().and_then(|change| change.location.as_ref())
        {
            field(out, "file", &location.file);
            field(out, "line", &location.line);
        }
        if let Some(live) = annotations.live(self.address) {
            field(out, "live", &live.iter().map(|reg| reg.to_string()).collect::<Vec<_>>());
        }
        out.extend_from_slice(b"}\n");
    }
}

#[inline]
fn append<const N: usize>(out: &mut Vec<u8>, parts: [&str; N]) {
    parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

fn write_data(out: &mut Vec<u8>, bytes: &[u8]) {
    let _ = match <[u8; 4]>::try_from(bytes) {
        Ok(word) => write!(out, ".long {:#010x}", u32::from_le_bytes(word)),
        Err(_) => {
            write!(out, ".byte {}", bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", "))
        }
    };
}

/// Formats all eight hex digits at once. Each nibble is spread to a byte of its own. Adding 6 carries into bit 4 for
/// those above 9, which need a letter.
#[inline]
fn hex(word: u32) -> [u8; 8] {
    const ONES: u64 = u64::MAX / 255;
    let halves = (u64::from(word) | u64::from(word) << 16) & 0x0000_ffff_0000_ffff;
    let bytes = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
    let digits = (bytes | bytes << 4) & (15 * ONES);
    let letters = (digits + 6 * ONES) >> 4 & ONES;
    (digits + u64::from(b'0') * ONES + u64::from(b'A' - b'9' - 1) * letters).to_be_bytes()
}
