//! Adds DWARF for rewritten code.
//!
//! The original's compilation units stay valid, since its code stays where it was. One more unit gives the new code its
//! source lines and inlined frames. It does not describe variables.

use std::collections::HashMap;
use std::ops::Range;

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, FileId, LineProgram, LineString, Range as DwarfRange, RangeList,
    Sections, UnitEntryId, Writer,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian, UnitOffset, constants};

use super::Draft;
use crate::debug_info::{self, RawFrame};
use crate::elf::SectionKind;
use crate::{DebugInfo, Error, Result};

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

/// A function of the new code, with where its instructions came from.
#[derive(Debug)]
pub struct MovedCode<'a> {
    /// The debug information of the object that it came from.
    pub source: &'a DebugInfo,
    /// Its name, for code that the debug information does not name.
    pub name: &'a str,
    /// Its new addresses.
    pub range: Range<u64>,
    /// Pairs of a new and an old address, in ascending order of the new. The code from one new address to the next gets
    /// the source line of the old address.
    pub origins: Vec<(u64, u64)>,
}

impl Draft<'_> {
    /// Gives new code the source lines and inlined frames of the code that it came from.
    pub fn add_debug_info(&mut self, functions: &[MovedCode<'_>]) -> Result<()> {
        let mut unit = Unit::new();
        let described = functions.iter().filter(|it| it.source.has_lines() && !it.origins.is_empty());
        let ranges = described.map(|function| unit.add(function)).collect::<Result<Vec<_>>>()?;
        if ranges.is_empty() {
            return Ok(());
        }
        let Unit { mut dwarf, .. } = unit;
        let (root, ranges) = (dwarf.unit.root(), dwarf.unit.ranges.add(RangeList(ranges)));
        let root = dwarf.unit.get_mut(root);
        root.set(constants::DW_AT_producer, AttributeValue::String(b"wavetap".into()));
        root.set(constants::DW_AT_name, AttributeValue::String(b"instrumented code".into()));
        root.set(constants::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
        root.set(constants::DW_AT_ranges, AttributeValue::RangeListRef(ranges));

        // Each section starts with its old contents, so that gimli computes the right offsets for the new unit after
        // them.
        let (elf, mut sections) = (self.object.elf().clone(), Sections::new(EndianVec::new(LittleEndian)));
        let mut old_sizes = HashMap::new();
        sections.for_each_mut(|id, writer| {
            let old =
                elf.section_by_name(id.name()).map_or(Ok(Vec::new()), |it| debug_info::section_contents(&elf, it))?;
            old_sizes.insert(id, old.len());
            writer.write(&old).map_err(unwritable)
        })?;
        dwarf.write(&mut sections).map_err(unwritable)?;
        sections.for_each_mut(|id, writer| {
            if writer.len() > old_sizes[&id] {
                let index = self.find_or_add_table(id.name(), SectionKind::PROGBITS, 0, (0, 1), 0);
                self.set_bytes(index, writer.take());
            }
            Ok(())
        })
    }
}

fn unwritable(error: gimli::write::Error) -> Error {
    Error::Unsupported(format!("the debug information cannot be extended: {error}"))
}

struct Unit {
    dwarf: DwarfUnit,
    files: HashMap<String, FileId>,
}

/// An inlined call whose code has begun.
struct Inlined {
    /// Its entry in the original's unit.
    original: Option<UnitOffset>,
    entry: UnitEntryId,
    start: u64,
}

impl Unit {
    fn new() -> Self {
        let mut dwarf = DwarfUnit::new(ENCODING);
        let text = |text: &str| LineString::String(text.into());
        dwarf.unit.line_program =
            LineProgram::new(ENCODING, LineEncoding::default(), text(""), None, text("instrumented code"), None);
        Self { dwarf, files: HashMap::new() }
    }

    fn file(&mut self, path: &str) -> FileId {
        if let Some(&file) = self.files.get(path) {
            return file;
        }
        let program = &mut self.dwarf.unit.line_program;
        let name = if path.is_empty() { "?".to_owned() } else { path.replace('\0', "?") };
        *self.files.entry(name).or_insert_with_key(|name| {
            let text = |text: &str| LineString::String(text.into());
            match name.rsplit_once('/').filter(|(directory, file)| !directory.is_empty() && !file.is_empty()) {
                Some((directory, file)) => {
                    let directory = program.add_directory(text(directory));
                    program.add_file(text(file), directory, None)
                }
                None => program.add_file(text(name), program.default_directory(), None),
            }
        })
    }

    fn add(&mut self, function: &MovedCode<'_>) -> Result<DwarfRange> {
        let (Range { start, end }, source) = (function.range.clone(), function.source);
        let outermost = source.raw_frames(function.origins[0].1)?.pop().and_then(|frame| frame.function);
        let subprogram = self.dwarf.unit.add(self.dwarf.unit.root(), constants::DW_TAG_subprogram);
        self.name(subprogram, outermost.as_ref().map_or(function.name.replace('\0', "?").as_bytes(), |it| &it.name));
        self.set_range(subprogram, start..end);
        self.dwarf.unit.line_program.begin_sequence(Some(Address::Constant(start)));
        let origins = || function.origins.iter().map(|origin| origin.1);
        let rows = source.row_ranges(origins().min().unwrap_or(0)..origins().max().unwrap_or(0).saturating_add(1))?;
        let (mut open, mut current) = (Vec::new(), None::<&Range<u64>>);
        for &(address, origin) in &function.origins {
            // The frames need no new look-up within one row, because compilers start a row wherever the inlined frames
            // change.
            if current.is_some_and(|row| row.contains(&origin)) {
                continue;
            }
            current = rows.get(rows.partition_point(|row| row.end <= origin)).filter(|row| row.contains(&origin));
            let frames = source.raw_frames(origin)?;
            let (file, line, column) = self.source_position(frames.first());
            let row = self.dwarf.unit.line_program.row();
            (row.address_offset, row.file, row.line, row.column) = (address - start, file, line, column);
            self.dwarf.unit.line_program.generate_row();
            self.update_inlined_calls(subprogram, &mut open, &frames, address);
        }
        self.update_inlined_calls(subprogram, &mut open, &[], end);
        self.dwarf.unit.line_program.end_sequence(end - start);
        Ok(DwarfRange::StartLength { begin: Address::Constant(start), length: end - start })
    }

    /// The file, line and column of a frame. Line 0 stands for none.
    fn source_position(&mut self, frame: Option<&RawFrame<'_>>) -> (FileId, u64, u64) {
        let location = frame.and_then(|frame| frame.location.as_ref());
        let [line, column] = location.map_or([None; 2], |it| [it.line, it.column]).map(|it| it.unwrap_or(0).into());
        (self.file(location.and_then(|location| location.file).unwrap_or("?")), line, column)
    }

    /// Ends the inlined calls that the code at `address` has left, and begins those that it has entered.
    fn update_inlined_calls(
        &mut self,
        subprogram: UnitEntryId,
        open: &mut Vec<Inlined>,
        frames: &[RawFrame<'_>],
        address: u64,
    ) {
        let calls = frames.windows(2).rev();
        let kept = open.iter().zip(calls.clone()).take_while(|(it, call)| it.original == call[0].dw_die_offset).count();
        for ended in open.drain(kept..) {
            self.set_range(ended.entry, ended.start..address);
        }
        for call in calls.skip(kept) {
            let parent = open.last().map_or(subprogram, |outer| outer.entry);
            let id = self.dwarf.unit.add(parent, constants::DW_TAG_inlined_subroutine);
            call[0].function.iter().for_each(|function| self.name(id, &function.name));
            let ((file, line, column), entry) = (self.source_position(call.get(1)), self.dwarf.unit.get_mut(id));
            entry.set(constants::DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
            entry.set(constants::DW_AT_call_line, AttributeValue::Udata(line));
            entry.set(constants::DW_AT_call_column, AttributeValue::Udata(column));
            open.push(Inlined { original: call[0].dw_die_offset, entry: id, start: address });
        }
    }

    fn name(&mut self, entry: UnitEntryId, name: &[u8]) {
        let attribute = if name.starts_with(b"_Z") { constants::DW_AT_linkage_name } else { constants::DW_AT_name };
        // The name is stored inline, because gimli would count offsets into `.debug_str` from its own first string, and
        // not from the original's.
        self.dwarf.unit.get_mut(entry).set(attribute, AttributeValue::String(name.into()));
    }

    fn set_range(&mut self, entry: UnitEntryId, addresses: Range<u64>) {
        let entry = self.dwarf.unit.get_mut(entry);
        entry.set(constants::DW_AT_low_pc, AttributeValue::Address(Address::Constant(addresses.start)));
        entry.set(constants::DW_AT_high_pc, AttributeValue::Udata(addresses.end - addresses.start));
    }
}
