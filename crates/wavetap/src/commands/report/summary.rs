//! The report for people: a few ranked tables.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use wavetap_object::demangle;
use wavetap_object::sources::Sources;
use wavetap_tools::report::{Function, Line, Traffic};
use wavetap_tools::{Report, Tool};

use super::numbers::{PROFILE_HEADINGS, TRAFFIC_HEADINGS, grouped, percent, profile_cells, traffic_cells};
use crate::terminal::{self, escape, shorten, write_table};

/// The characters of a function's name, where more columns follow it.
const SHORT_NAME: usize = 40;

pub(super) fn write(out: &mut dyn Write, report: &Report, rows: usize, sources: &mut Sources) -> io::Result<()> {
    let mut summary = Summary { out, report, rows, sources };
    write_caveats(summary.out, report, rows)?;
    if report.functions.is_empty() {
        let reason = if report.partial_because.is_empty() { ": no instrumented kernel ran" } else { "" };
        return writeln!(summary.out, "Nothing was counted{reason}.");
    }
    let has_profile = report.tools.contains(&Tool::Profile);
    if has_profile {
        summary.profile()?;
    }
    if report.tools.contains(&Tool::Memtrace) {
        write!(summary.out, "{}", if has_profile { "\n" } else { "" })?;
        summary.memtrace()?;
    }
    Ok(())
}

/// Says what the counts leave out.
pub(super) fn write_caveats(out: &mut dyn Write, report: &Report, rows: usize) -> io::Result<()> {
    for reason in &report.partial_because {
        writeln!(out, "This report is partial: {}.", escape(reason))?;
    }
    for gap in report.not_covered.iter().take(rows) {
        writeln!(out, "Not covered: {}: {}", escape(&demangle(&gap.kernel)), escape(&gap.reason))?;
    }
    if report.not_covered.len() > rows {
        writeln!(out, "Not covered: {} more", report.not_covered.len() - rows)?;
    }
    write!(out, "{}", if report.is_partial() || !report.not_covered.is_empty() { "\n" } else { "" })
}

struct Summary<'a> {
    out: &'a mut dyn Write,
    report: &'a Report,
    rows: usize,
    sources: &'a mut Sources,
}

impl Summary<'_> {
    fn profile(&mut self) -> io::Result<()> {
        let (report, total) = (self.report, self.report.counts());
        let (instructions, fullness) = (grouped(total.wave_instructions), percent(total.fullness().unwrap_or(0.0)));
        writeln!(self.out, "Profile: {instructions} wave instructions, with {fullness} of their lanes active")?;
        let [a, b, c] = PROFILE_HEADINGS;

        self.table([a, b, c, "target", "kernel"], 3, &report.kernels(), |_, &((kernel, target), counts)| {
            let [a, b, c] = profile_cells(counts, total);
            [a, b, c, target.to_owned(), demangle(kernel).into_owned()]
        })?;

        if !report.functions.iter().all(Function::is_kernel) {
            let mut functions: Vec<_> = report.functions.iter().map(|it| (it, it.counts())).collect();
            functions.sort_by_key(|(_, counts)| Reverse(counts.wave_instructions));
            self.table([a, b, c, "function", "called in"], 3, &functions, |_, &(function, counts)| {
                let [a, b, c] = profile_cells(counts, total);
                let kernel = if function.is_kernel() { String::new() } else { short_name(&function.kernel) };
                [a, b, c, short_name(&function.name), kernel]
            })?;
        }

        self.table([a, b, c, "class"], 3, &report.classes(), |_, &(class, counts)| {
            let [a, b, c] = profile_cells(counts, total);
            [a, b, c, class.replace('_', " ").replace("alu", "ALU").replace("lds", "LDS")]
        })?;

        let lines = report.lines();
        if lines.iter().any(|(line, _)| line.is_some()) {
            self.table([a, b, c, "line", "source"], 3, &lines, |sources, &(line, counts)| {
                let [a, b, c] = profile_cells(counts, total);
                [a, b, c, place(line), text(sources, line)]
            })?;
        }

        let blocks = report.functions.iter().flat_map(|function| function.blocks.iter().map(move |it| (function, it)));
        let mut blocks: Vec<_> = blocks.filter(|(_, block)| block.waves > 0).collect();
        blocks.sort_by_cached_key(|(function, block)| Reverse(function.counts_in(block).wave_instructions));
        self.table([a, b, c, "waves", "block", "in", "from"], 4, &blocks, |_, &(function, block)| {
            let [a, b, c] = profile_cells(function.counts_in(block), total);
            let line = block.instructions.iter().find_map(|instruction| function.line(instruction));
            let from = line.map(|line| place(Some(line))).unwrap_or_default();
            [a, b, c, grouped(block.waves), format!("{:#x}", block.address), short_name(&function.name), from]
        })
    }

    fn memtrace(&mut self) -> io::Result<()> {
        let report = self.report;
        let total: Traffic = report.accesses().map(|(_, access)| access).collect();
        let [bytes, lines, conflicts] = [total.bytes, total.cache_lines, total.bank_conflicts].map(grouped);
        writeln!(self.out, "Memory: {bytes} bytes, {lines} cache lines touched, {conflicts} LDS bank conflicts")?;
        let [a, b, c, d] = TRAFFIC_HEADINGS;

        let lines = report.traffic();
        if lines.iter().any(|(line, _)| line.is_some()) {
            self.table([a, b, c, d, "line", "source"], 4, &lines, |sources, &(line, traffic)| {
                let [a, b, c, d] = traffic_cells(traffic);
                [a, b, c, d, place(line), text(sources, line)]
            })?;
        }

        let mut accesses: Vec<_> = report.accesses().collect();
        accesses.sort_by_cached_key(|&(_, access)| Reverse(Traffic::from_iter([access]).cost()));
        self.table([a, b, c, d, "access", "at", "in", "from"], 4, &accesses, |_, &(function, access)| {
            let ([a, b, c, d], instruction) = (traffic_cells(Traffic::from_iter([access])), &access.instruction);
            let mnemonic = instruction.text.split(' ').next().unwrap_or_default().to_owned();
            let from = function.line(instruction).map(|line| place(Some(line))).unwrap_or_default();
            [a, b, c, d, mnemonic, format!("{:#x}", instruction.address), short_name(&function.name), from]
        })
    }

    /// Writes the first rows of a table that starts with `numbers` columns of numbers, and leaves out empty columns.
    fn table<T, const N: usize>(
        &mut self,
        headings: [&str; N],
        numbers: usize,
        items: &[T],
        mut cells: impl FnMut(&mut Sources, &T) -> [String; N],
    ) -> io::Result<()> {
        let mut rows: Vec<_> = items.iter().take(self.rows).map(|item| cells(self.sources, item)).collect();
        let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
        rows.insert(0, std::array::from_fn(|column| if is_used(column) { headings[column] } else { "" }.to_owned()));
        let mut table = Vec::new();
        write_table(&mut table, &Vec::from_iter(0..numbers), &rows)?;
        writeln!(self.out)?;
        let width = terminal::width().unwrap_or(usize::MAX);
        String::from_utf8_lossy(&table).lines().try_for_each(|line| writeln!(self.out, "{}", shorten(line, width)))?;
        if items.len() > self.rows {
            writeln!(self.out, "({} more)", items.len() - self.rows)?;
        }
        Ok(())
    }
}

fn short_name(mangled: &str) -> String {
    shorten(demangle(mangled).trim_start_matches("void "), SHORT_NAME).into_owned()
}

/// A line by the last part of its file's path.
pub(super) fn place(line: Option<Line<'_>>) -> String {
    let Some(Line { file, line, .. }) = line else { return "(no line)".into() };
    format!("{}:{line}", Path::new(file).file_name().map_or(file.into(), |name| name.to_string_lossy()))
}

pub(super) fn text(sources: &mut Sources, line: Option<Line<'_>>) -> String {
    line.and_then(|it| sources.line(it.file, it.line)).unwrap_or_default().trim().to_owned()
}
