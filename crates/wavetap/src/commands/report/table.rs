//! Prints a table of the summary, and formats the cells that name kernels, builds and source lines.

use std::io::{self, Write};
use std::path::Path;

use wavetap_object::demangle;
use wavetap_object::sources::Sources;
use wavetap_tools::report::Line;

use crate::terminal::{self, shorten, write_table};

/// The longest that a function's name may be when more columns follow it.
const SHORT_NAME: usize = 40;

/// Writes the first `limit` rows of a table that starts with `numbers` columns of numbers. Empty columns are left out.
pub(super) fn write<T, const N: usize>(
    out: &mut dyn Write,
    limit: usize,
    headings: [&str; N],
    numbers: usize,
    items: &[T],
    cells: impl FnMut(&T) -> [String; N],
) -> io::Result<()> {
    let mut rows: Vec<_> = items.iter().take(limit).map(cells).collect();
    let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
    rows.insert(0, std::array::from_fn(|column| if is_used(column) { headings[column] } else { "" }.to_owned()));
    let mut table = Vec::new();
    write_table(&mut table, &Vec::from_iter(0..numbers), &rows)?;
    writeln!(out)?;
    let width = terminal::width().unwrap_or(usize::MAX);
    String::from_utf8_lossy(&table).lines().try_for_each(|line| writeln!(out, "{}", shorten(line, width)))?;
    if items.len() > limit {
        writeln!(out, "({} more)", items.len() - limit)?;
    }
    Ok(())
}

/// The number of a build. It is blank for a kernel that has only one, so most tables have no such column.
pub(super) fn build_number(number: Option<u32>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

pub(super) fn short_name(mangled: &str) -> String {
    shorten(demangle(mangled).trim_start_matches("void "), SHORT_NAME).into_owned()
}

/// Names a line as `FILE:LINE`, without the file's directory.
pub(super) fn file_and_line(line: Option<Line<'_>>) -> String {
    let Some(Line { file, line, .. }) = line else { return "(no line)".into() };
    format!("{}:{line}", Path::new(file).file_name().map_or(file.into(), |name| name.to_string_lossy()))
}

/// The text of a line, if it may be shown to a user who has not asked for source.
pub(super) fn source_text(sources: &mut Sources, line: Option<Line<'_>>) -> String {
    line.and_then(|it| sources.trusted_line(it.file, it.checksum, it.line)).unwrap_or_default().trim().to_owned()
}
