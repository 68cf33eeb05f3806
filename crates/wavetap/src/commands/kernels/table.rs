//! Prints the table of kernels, and fits it to the terminal.

use std::fmt::Write as _;
use std::io::{self, Write};

use wavetap_object::{KernelRow, KernelSummary, Resources, Uri};

use crate::terminal::{self, escape, shorten};

struct Column {
    heading: &'static str,
    cell: fn(&KernelSummary, &mut String) -> std::fmt::Result,
    is_number: bool,
}

const fn number(heading: &'static str, cell: fn(&KernelSummary, &mut String) -> std::fmt::Result) -> Column {
    Column { heading, cell, is_number: true }
}

const COLUMNS: [Column; 10] = [
    Column { heading: "TARGET", cell: |row, out| out.write_str(&row.target), is_number: false },
    number("VGPR", |row, out| write!(out, "{}", row.resources.vgprs)),
    number("AGPR", |row, out| write_agprs(&row.resources, out)),
    number("SGPR", |row, out| write!(out, "{}", row.resources.sgprs)),
    number("SPILLS", |row, out| write_spills(&row.resources, out)),
    number("LDS", |row, out| write!(out, "{}", row.resources.lds)),
    number("SCRATCH", |row, out| write_scratch(&row.resources, out)),
    number("WAVES", |row, out| write!(out, "{}", row.resources.waves_per_simd)),
    Column { heading: "LIMIT", cell: |row, out| out.write_str(row.resources.limiter), is_number: false },
    Column { heading: "FILE", cell: |row, out| out.write_str(file_name(row)), is_number: false },
];

/// The columns that a narrow terminal loses, in this order, until the names have room.
const OPTIONAL_COLUMNS: [&str; 6] = ["AGPR", "LIMIT", "SGPR", "FILE", "LDS", "SCRATCH"];
const MIN_NAME_WIDTH: usize = 16;
const MAX_FILE_WIDTH: usize = 40;

pub(in crate::commands) fn write_agprs(resources: &Resources, out: &mut String) -> std::fmt::Result {
    match resources.agprs {
        Some(count) => write!(out, "{count}"),
        None => out.write_char('?'),
    }
}

pub(in crate::commands) fn write_spills(resources: &Resources, out: &mut String) -> std::fmt::Result {
    match (resources.vgpr_spills, resources.sgpr_spills) {
        (0, 0) => out.write_char('0'),
        (vector, 0) => write!(out, "{vector}v"),
        (0, scalar) => write!(out, "{scalar}s"),
        (vector, scalar) => write!(out, "{vector}v+{scalar}s"),
    }
}

pub(in crate::commands) fn write_scratch(resources: &Resources, out: &mut String) -> std::fmt::Result {
    write!(out, "{}{}", resources.scratch, if resources.dynamic_stack { "+" } else { "" })
}

/// The file, member or process of a row.
fn origin(row: &KernelSummary) -> &str {
    let start = row.uri.rfind("member=").unwrap_or(0);
    row.uri[start..].find(['#', '&']).map_or(&row.uri, |end| &row.uri[..start + end])
}

/// The name of a row's file, percent-encoded and so with one byte a character. A long one loses its start, since the
/// files of a library differ at the end.
fn file_name(row: &KernelSummary) -> &str {
    let name = Uri::path_end_in(&row.uri, 1);
    &name[name.len().saturating_sub(MAX_FILE_WIDTH)..]
}

/// On a terminal, names are cut to fit. In a pipe they are whole.
pub(super) fn write(out: &mut dyn Write, rows: &[KernelRow]) -> io::Result<()> {
    // All cells go into one string, to avoid an allocation for each. There can be a million rows.
    let (mut text, mut cell_lengths) = (String::new(), Vec::with_capacity(rows.len() * COLUMNS.len()));
    let mut widths = COLUMNS.map(|column| column.heading.len());
    for row in rows {
        for (column, width) in COLUMNS.iter().zip(&mut widths) {
            let start = text.len();
            _ = (column.cell)(&row.kernel, &mut text);
            *width = (*width).max(text.len() - start);
            cell_lengths.push((text.len() - start) as u8);
        }
    }
    let screen = terminal::width().unwrap_or(usize::MAX);
    let gap = if screen < 120 { 1 } else { 2 };
    let room = |widths: &[usize]| screen.saturating_sub(widths.iter().filter(|&&it| it != 0).map(|it| it + gap).sum());
    let hide = |heading: &str, widths: &mut [usize]| {
        COLUMNS.iter().zip(widths).filter(|(column, _)| column.heading == heading).for_each(|(_, width)| *width = 0);
    };
    if rows
        .array_windows()
        .all(|[one, next]| one.kernel.uri == next.kernel.uri || origin(&one.kernel) == origin(&next.kernel))
    {
        hide("FILE", &mut widths);
    }
    for heading in OPTIONAL_COLUMNS {
        if room(&widths) < MIN_NAME_WIDTH {
            hide(heading, &mut widths);
        }
    }

    let (name_width, mut line) = (room(&widths).max(1), String::new());
    let spaces = " ".repeat(widths.into_iter().max().unwrap_or(0) + gap);
    let mut write_line = |cells: [&str; COLUMNS.len()], name: &str| {
        line.clear();
        for ((column, width), cell) in COLUMNS.iter().zip(widths).zip(cells).filter(|((_, width), _)| *width != 0) {
            let before = if column.is_number { width - cell.len() } else { 0 };
            line.push_str(&spaces[..before]);
            line.push_str(cell);
            line.push_str(&spaces[..width - cell.len() - before + gap]);
        }
        let name = escape(name);
        if name.len() <= name_width {
            line.push_str(&name);
        } else {
            line.push_str(&shorten(name.strip_prefix("void ").unwrap_or(&name), name_width));
        }
        line.push('\n');
        out.write_all(line.as_bytes())
    };
    write_line(COLUMNS.map(|column| column.heading), "KERNEL")?;
    let mut rest = &text[..];
    for (row, lengths) in rows.iter().zip(cell_lengths.as_chunks::<{ COLUMNS.len() }>().0) {
        let cells = lengths.map(|length| {
            let cell;
            (cell, rest) = rest.split_at(length.into());
            cell
        });
        write_line(cells, &row.kernel.demangled)?;
    }
    Ok(())
}
