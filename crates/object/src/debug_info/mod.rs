//! Reads source lines and inlined frames from DWARF. [`sources`] finds the files that they name.

mod sections;
pub mod sources;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian};
pub(crate) use sections::section_contents;
use sources::user_frame;

use crate::elf::Elf;
use crate::{Checksum, Error, Result};

/// A position in a source file.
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

/// A [`Frame`] that borrows its strings from the DWARF sections.
pub(crate) type RawFrame<'a> = addr2line::Frame<'a, EndianArcSlice<LittleEndian>>;

/// The debug information of one code object. It holds its own copy, and parses each unit on first use.
pub struct DebugInfo {
    dwarf: Arc<gimli::Dwarf<EndianArcSlice<LittleEndian>>>,
    context: addr2line::Context<EndianArcSlice<LittleEndian>>,
    /// Where the line table starts in the file, if there is one.
    offset: Option<u64>,
}

impl DebugInfo {
    /// Reads that of any ELF file, the host's too.
    pub fn load(elf: &Elf<'_>) -> Result<Self> {
        let dwarf = gimli::Dwarf::load(|id| {
            let bytes =
                elf.section_by_name(id.name()).map_or(Ok(Vec::new()), |section| section_contents(elf, section))?;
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

    /// The source line of the instruction at `address`, if it has one. Code that was inlined from the toolchain's
    /// headers counts as the line of the user's code that calls it.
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
