//! Source lines and inlined frames from DWARF.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian};

use crate::elf::{Elf, FileKind, RelocationKind, Section, SectionKind};
use crate::expand::{Method, expand};
use crate::reader::Reader;
use crate::sources::user_frame;
use crate::{Checksum, Error, Result};

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct SourceLocation {
    /// The path as the compiler saw it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column from 1, or 0 if it is unknown.
    pub column: u32,
}

impl SourceLocation {
    /// Compilers give line 0 to code that belongs to no line.
    fn from_dwarf(location: &addr2line::Location<'_>) -> Option<Self> {
        let line = location.line.filter(|&line| line != 0)?;
        Some(Self { file: location.file?.to_owned(), line, column: location.column.unwrap_or(0) })
    }
}

impl fmt::Display for SourceLocation {
    /// Writes `FILE:LINE`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One of the source functions that an instruction belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The function's name, mangled if the compiler recorded that.
    pub function: Option<String>,
    /// The instruction's own line in the innermost frame; in the others, the line of the inlined call.
    pub location: Option<SourceLocation>,
}

/// A [`Frame`] that borrows its texts.
pub(crate) type RawFrame<'a> = addr2line::Frame<'a, EndianArcSlice<LittleEndian>>;

/// The debug information of one code object. It holds its own copy, and parses each unit on first use.
pub struct DebugInfo {
    dwarf: Arc<gimli::Dwarf<EndianArcSlice<LittleEndian>>>,
    context: addr2line::Context<EndianArcSlice<LittleEndian>>,
    /// Where the line table starts in the file, if there is one.
    offset: Option<u64>,
}

impl DebugInfo {
    pub(crate) fn load(elf: &Elf<'_>) -> Result<Self> {
        let dwarf = gimli::Dwarf::load(|id| {
            let bytes = elf.section_by_name(id.name()).map_or(Ok(Vec::new()), |section| contents(elf, section))?;
            Ok::<_, Error>(EndianArcSlice::new(Arc::from(bytes), LittleEndian))
        })?;
        let offset = elf.section_by_name(".debug_line").map(|section| section.offset);
        let dwarf = Arc::new(dwarf);
        let context = addr2line::Context::from_arc_dwarf(Arc::clone(&dwarf)).map_err(|error| damaged(offset, error))?;
        Ok(Self { dwarf, context, offset })
    }

    /// Whether the object has a line table at all.
    pub fn has_lines(&self) -> bool {
        self.offset.is_some()
    }

    /// The source line of the instruction at `address`. An address outside every line range has none.
    pub fn location(&self, address: u64) -> Result<Option<SourceLocation>> {
        if address == u64::MAX {
            return Ok(None);
        }
        let location = self.context.find_location(address).map_err(|error| damaged(self.offset, error))?;
        Ok(location.as_ref().and_then(SourceLocation::from_dwarf))
    }

    /// Like [`Self::location`], but code that was inlined from the toolchain's headers is at the line that uses it.
    pub fn user_location(&self, address: u64) -> Result<Option<SourceLocation>> {
        let frames = self.raw_frames(address)?;
        let locations: Vec<_> =
            frames.iter().filter_map(|it| SourceLocation::from_dwarf(it.location.as_ref()?)).collect();
        Ok(user_frame(&locations, |location| &location.file).cloned())
    }

    /// The checksums that the compiler recorded for source files, by [`SourceLocation::file`].
    pub fn checksums(&self) -> HashMap<PathBuf, Checksum> {
        let (mut checksums, mut headers) = (HashMap::new(), self.dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            let Ok(unit) = self.dwarf.unit(header) else { continue };
            let Some(table) = unit.line_program.as_ref().map(|program| program.header()) else { continue };
            let path = |bytes: &[u8]| PathBuf::from(&*String::from_utf8_lossy(bytes));
            let path_in = |value| self.dwarf.attr_string(&unit, value).ok().map(|bytes| path(&bytes));
            checksums.extend(table.file_names().iter().filter_map(|file| {
                // Directory 0 is where the compiler ran, and the others can be relative to it.
                let mut whole = unit.comp_dir.as_deref().map(path).unwrap_or_default();
                whole.extend(file.directory(table).filter(|_| file.directory_index() != 0).and_then(path_in));
                Some((whole.join(path_in(file.path_name())?), Checksum::recorded(table, file)?))
            }));
        }
        checksums
    }

    /// The rows of the line table that overlap `addresses`, each with the addresses that it covers.
    pub fn rows(&self, addresses: Range<u64>) -> Result<Vec<(Range<u64>, Option<SourceLocation>)>> {
        let rows = self.context.find_location_range(addresses.start, addresses.end);
        let rows = rows.map_err(|error| damaged(self.offset, error))?;
        Ok(rows
            .map(|(start, size, row)| (start..start.saturating_add(size), SourceLocation::from_dwarf(&row)))
            .collect())
    }

    /// The functions that the instruction at `address` belongs to, from the innermost inlined one outwards.
    pub fn frames(&self, address: u64) -> Result<Vec<Frame>> {
        let owned = |frame: RawFrame<'_>| Frame {
            function: frame.function.map(|function| String::from_utf8_lossy(&function.name).into_owned()),
            location: frame.location.as_ref().and_then(SourceLocation::from_dwarf),
        };
        Ok(self.raw_frames(address)?.into_iter().map(owned).collect())
    }

    pub(crate) fn raw_frames(&self, address: u64) -> Result<Vec<RawFrame<'_>>> {
        if address == u64::MAX {
            return Ok(Vec::new());
        }
        let collect = || {
            let (mut found, mut frames) = (self.context.find_frames(address).skip_all_loads()?, Vec::with_capacity(8));
            while let Some(frame) = found.next()? {
                frames.push(frame);
            }
            Ok(frames)
        };
        collect().map_err(|error| damaged(self.offset, error))
    }

    /// The addresses of each of the [`rows`](Self::rows).
    pub(crate) fn row_ranges(&self, addresses: Range<u64>) -> Result<Vec<Range<u64>>> {
        let rows = self.context.find_location_range(addresses.start, addresses.end);
        let rows = rows.map_err(|error| damaged(self.offset, error))?;
        Ok(rows.map(|(start, size, _)| start..start.saturating_add(size)).collect())
    }
}

impl fmt::Debug for DebugInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DebugInfo").field("has_lines", &self.has_lines()).finish_non_exhaustive()
    }
}

fn damaged(offset: Option<u64>, error: gimli::Error) -> Error {
    Error::malformed(offset.unwrap_or(0), format!("damaged debug information: {error}"))
}

/// A debug section as a linker would leave it: expanded, and with its relocations applied.
pub(crate) fn contents(elf: &Elf<'_>, section: &Section<'_>) -> Result<Vec<u8>> {
    let mut bytes = if section.is_compressed() { expanded(elf, section)? } else { section.data.to_vec() };
    let applies = |table: &&Section<'_>| elf.header().kind == FileKind::REL && table.info as usize == section.index;
    if let Some(table) = elf.relocation_sections().find(applies) {
        let symbols = elf.symbols_in(elf.linked_section(table)?)?;
        for relocation in elf.relocations_in(table)? {
            let width = match relocation.kind {
                RelocationKind::ABS32 => 4,
                RelocationKind::ABS64 => 8,
                _ => continue,
            };
            let place = bytes.get_mut(relocation.offset as usize..).and_then(|rest| rest.get_mut(..width));
            let (place, symbol) = (place.zip(symbols.get(relocation.symbol)))
                .ok_or_else(|| Error::malformed(table.offset, format!("{} has a stray relocation", table.name)))?;
            let addend = match table.kind {
                SectionKind::RELA => relocation.addend as u64,
                _ => Reader::new(place, 0, "an addend").word(width == 8)?,
            };
            place.copy_from_slice(&elf.address_of(symbol).wrapping_add(addend).to_le_bytes()[..width]);
        }
    }
    Ok(bytes)
}

fn expanded(elf: &Elf<'_>, section: &Section<'_>) -> Result<Vec<u8>> {
    let wide = elf.header().is_64();
    let mut reader = Reader::new(section.data, section.offset, "a compressed section");
    let (method, size, _align) = (reader.word(wide)? as u32, reader.word(wide)?, reader.word(wide)?);
    let method = match method {
        1 => Method::Zlib,
        2 => Method::Zstd,
        _ => return Err(Error::Unsupported(format!("{} has the unknown compression {method}", section.name))),
    };
    expand(method, reader.rest(), size, reader.offset())
}
