//! The line tables of one code object, as one table sorted by address.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use gimli::{Reader, UnitRef};
use wavetap_object::Checksum;
use wavetap_object::text::escape;

use super::dwarf::{Bytes, Tree};

#[derive(Default)]
pub(super) struct Lines {
    files: Vec<File>,
    /// Maps a unit's index and a file number in that unit to an index into `files`.
    numbers: HashMap<(usize, u64), usize>,
    rows: Vec<Row>,
}

pub(super) struct File {
    /// The name as it was passed to the compiler, escaped for printing.
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) checksum: Option<Checksum>,
}

/// A row of the line table, with the addresses up to the next row.
#[derive(Clone)]
pub(super) struct Row {
    /// The row's addresses. Where several rows start at one address, all but the last are empty.
    pub(super) range: Range<u64>,
    pub(super) file: usize,
    pub(super) line: u32,
    pub(super) is_statement: bool,
    pub(super) ends_prologue: bool,
}

impl Lines {
    pub(super) fn read(tree: &Tree) -> Self {
        let mut lines = Self::default();
        for (number, unit) in tree.units().enumerate() {
            lines.add_unit(number, unit);
        }
        lines.rows.sort_by_key(|row| row.range.start);
        lines
    }

    fn add_unit(&mut self, unit_number: usize, unit: UnitRef<'_, Bytes>) {
        let Some(program) = unit.line_program.clone() else { return };
        for number in 0..=program.header().file_names().len() as u64 {
            if let Some(file) = File::read(unit, program.header(), number) {
                let known = self.files.iter().position(|known| known.path == file.path);
                self.numbers.insert((unit_number, number), known.unwrap_or(self.files.len()));
                self.files.extend(known.is_none().then_some(file));
            }
        }
        let (mut rows, mut sequence) = (program.rows(), Vec::<Row>::new());
        while let Ok(Some((_, row))) = rows.next_row() {
            let address = row.address();
            if let Some(last) = sequence.last_mut() {
                last.range.end = address;
            }
            if row.end_sequence() {
                // The linker leaves address 0 in the rows of code that it has dropped.
                let is_kept = sequence.first().is_some_and(|first| first.range.start != 0);
                self.rows.extend(sequence.drain(..).filter(|_| is_kept));
                continue;
            }
            let file = self.numbers.get(&(unit_number, row.file_index())).copied();
            let line = row.line().and_then(|line| u32::try_from(line.get()).ok());
            // As in GDB, code with line 0 belongs to the previous line, but is not a statement to stop at.
            let file_and_line = file.zip(line).or_else(|| sequence.last().map(|last| (last.file, last.line)));
            let (is_statement, ends_prologue) = (row.is_stmt() && line.is_some(), row.prologue_end());
            let row = |(file, line)| Row { range: address..address, file, line, is_statement, ends_prologue };
            sequence.extend(file_and_line.map(row));
        }
    }

    /// The file that has this number in a unit.
    pub(super) fn file(&self, unit: usize, number: u64) -> Option<&File> {
        self.numbers.get(&(unit, number)).map(|&file| &self.files[file])
    }

    pub(super) fn file_of(&self, row: &Row) -> &File {
        &self.files[row.file]
    }

    pub(super) fn files_with_code(&self) -> impl Iterator<Item = &File> {
        self.rows.iter().map(|row| row.file).collect::<BTreeSet<_>>().into_iter().map(|file| &self.files[file])
    }

    /// The rows of the files whose paths end in `name`.
    pub(super) fn rows_of(&self, name: &str) -> impl Iterator<Item = &Row> {
        let wanted: Vec<bool> = self.files.iter().map(|file| file.is_named(name)).collect();
        self.rows.iter().filter(move |row| wanted[row.file])
    }

    /// The rows that start in `range`.
    pub(super) fn rows_in(&self, range: Range<u64>) -> impl Iterator<Item = &Row> + Clone {
        let first = self.rows.partition_point(|row| row.range.start < range.start);
        self.rows[first..].iter().take_while(move |row| row.range.start < range.end)
    }

    pub(super) fn rows_in_mut(&mut self, range: Range<u64>) -> &mut [Row] {
        let [first, end] = [range.start, range.end].map(|at| self.rows.partition_point(|row| row.range.start < at));
        &mut self.rows[first..end.max(first)]
    }

    /// The row that contains `address`, extended over the following rows of the same line and function.
    pub(super) fn row_at(&self, address: u64, function_end: u64) -> Option<Row> {
        let (before, after) = self.rows.split_at(self.rows.partition_point(|row| row.range.start <= address));
        let mut found = before.last().filter(|row| row.range.contains(&address))?.clone();
        let is_same_line = |row: &Row, other: &Row| (row.file, row.line) == (other.file, other.line);
        let mut same_address = before.iter().rev().take_while(|row| row.range.start == found.range.start);
        found.is_statement = same_address.any(|row| row.is_statement && is_same_line(row, &found));
        for row in after {
            if !is_same_line(row, &found) || row.range.start != found.range.end || row.range.start >= function_end {
                break;
            }
            found.range.end = row.range.end;
        }
        Some(found)
    }
}

impl File {
    fn read(unit: UnitRef<'_, Bytes>, header: &gimli::LineProgramHeader<Bytes>, number: u64) -> Option<Self> {
        let path = |bytes: Bytes| Some(PathBuf::from(&*bytes.to_string_lossy().ok()?));
        let text = |value| path(unit.attr_string(value).ok()?);
        let file = header.file(number)?;
        // Directory 0 is the compilation directory, which is left out of the printed name.
        let directory = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
        let name = directory.unwrap_or_default().join(text(file.path_name())?);
        let path = normalized(&unit.comp_dir.clone().and_then(path).unwrap_or_default().join(&name));
        Some(Self {
            name: escape(&name.to_string_lossy()).into_owned(),
            path,
            checksum: Checksum::recorded(header, file),
        })
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        // The second test matches the escaped name, which is the one that the user has seen printed.
        is_file_named(&self.path, name) || Path::new(&self.name).ends_with(name)
    }
}

/// Whether `path` ends with `name`. Any leading `.` and `..` of `name` are ignored.
pub(crate) fn is_file_named(path: &Path, name: &str) -> bool {
    let name = normalized(Path::new(name));
    let end = name.components().skip_while(|part| matches!(part, Component::CurDir | Component::ParentDir));
    path.ends_with(PathBuf::from_iter(end))
}

/// Removes each `dir/..` from a path, as editors do. It must stay where `dir` is a symbolic link.
fn normalized(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && tidy.file_name().is_some() && !tidy.is_symlink() {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}
