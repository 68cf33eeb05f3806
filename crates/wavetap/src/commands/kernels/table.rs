//! Prints the table of kernels, and fits it to the terminal.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::Row;
use crate::terminal::{self, escape, shorten};

struct Column {
    heading: &'static str,
    cell: fn(&Row, &mut String) -> std::fmt::Result,
    is_number: bool,
}

const fn number(heading: &'static str, cell: fn(&Row, &mut String) -> std::fmt::Result) -> Column {
    Column { heading, cell, is_number: true }
}

const COLUMNS: [Column; 10] = [
    Column { heading: "TARGET", cell: |row, out| out.write_str(&row.target), is_number: false },
    number("VGPR", |row, out| write!(out, "{}", row.vgprs)),
    number("AGPR", |row, out| match row.agprs {
        Some(count) => write!(out, "{count}"),
        None => out.write_char('?'),
    }),
    number("SGPR", |row, out| write!(out, "{}", row.sgprs)),
    number("SPILLS", |row, out| match (row.vgpr_spills, row.sgpr_spills) {
        (0, 0) => out.write_char('0'),
        (vector, 0) => write!(out, "{vector}v"),
        (0, scalar) => write!(out, "{scalar}s"),
        (vector, scalar) => write!(out, "{vector}v+{scalar}s"),
    }),
    number("LDS", |row, out| write!(out, "{}", row.lds)),
    number("SCRATCH", |row, out| write!(out, "{}{}", row.scratch, if row.dynamic_stack { "+" } else { "" })),
    number("WAVES", |row, out| write!(out, "{}", row.waves_per_simd)),
    Column { heading: "LIMIT", cell: |row, out| out.write_str(row.limiter), is_number: false },
    Column { heading: "FILE", cell: |row, out| out.write_str(file_name(row)), is_number: false },
];

/// The columns that a narrow terminal loses, in this order, until the names have room.
const OPTIONAL_COLUMNS: [&str; 6] = ["AGPR", "LIMIT", "SGPR", "FILE", "LDS", "SCRATCH"];
const MIN_NAME_WIDTH: usize = 16;
const MAX_FILE_WIDTH: usize = 40;

/// The path or process of a row, percent-encoded and so with one byte a character.
fn origin(row: &Row) -> &str {
    row.uri.split('#').next().unwrap_or_default()
}

/// The name of a row's file. A long one loses its start, since the files of a library differ at the end.
fn file_name(row: &Row) -> &str {
    let name = origin(row).rsplit('/').next().unwrap_or_default();
    &name[name.len().saturating_sub(MAX_FILE_WIDTH)..]
}

/// On a terminal, names are cut to fit. In a pipe they are whole.
pub(super) fn write(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    // All cells go into one string, to avoid an allocation for each. There can be a million rows.
    let (mut text, mut cell_lengths) = (String::new(), Vec::with_capacity(rows.len() * COLUMNS.len()));
    let mut widths = COLUMNS.map(|column| column.heading.len());
    for row in rows {
        for (column, width) in COLUMNS.iter().zip(&mut widths) {
            let start = text.len();
            _ = (column.cell)(row, &mut text);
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
    if rows.array_windows().all(|[one, next]| one.uri == next.uri || origin(one) == origin(next)) {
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
        write_line(cells, &row.demangled)?;
    }
    Ok(())
}
