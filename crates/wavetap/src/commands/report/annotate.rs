//! `report --annotate`: prints the counts beside the source lines, or beside the instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use wavetap_object::demangle;
use wavetap_object::sources::RequestedSources;
use wavetap_object::sources::{SourceFile, Sources};
use wavetap_tools::report::{Counts, Function, Instruction, Line, Traffic};
use wavetap_tools::{Report, Tool};

use super::caveats;
use super::cells::{PROFILE_HEADINGS, TRAFFIC_HEADINGS, profile_cells, traffic_cells};
use super::table::{file_and_line, source_text};
use crate::terminal::{escape, write_table};

/// The source lines that are shown on each side of one that ran.
const CONTEXT: u32 = 3;

/// What to print the counts beside.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Listing {
    Source,
    #[value(alias = "disassembly")]
    Disasm,
}

pub(super) fn write(out: &mut dyn Write, report: &Report, listing: Listing, source_dirs: Vec<PathBuf>) -> Result<()> {
    caveats::write(out, report, usize::MAX)?;
    let columns = Columns { report, total: report.counts() };
    match listing {
        Listing::Source => source(out, &columns, &mut RequestedSources::with_source_dirs(source_dirs)),
        Listing::Disasm => {
            let (mut functions, sources) = (Vec::from_iter(&report.functions), &mut Sources::new(source_dirs));
            functions.sort_by_cached_key(|function| Reverse(function.counts().wave_instructions));
            functions.into_iter().try_for_each(|function| disassembly(out, &columns, function, sources))
        }
    }
}

/// The numbers of both tools, a line number or an address, and text. Columns with no heading are left out.
type Row = [String; 9];

struct Columns<'a> {
    report: &'a Report,
    total: Counts,
}

impl Columns<'_> {
    fn row(&self, (counts, traffic): (Counts, Traffic), position: String, text: String) -> Row {
        let ([a, b, c], [d, e, f, g]) = (profile_cells(counts, self.total), traffic_cells(traffic));
        [a, b, c, d, e, f, g, position, text]
    }

    fn text_row(&self, text: String) -> Row {
        self.row(Default::default(), String::new(), text)
    }

    fn write(&self, out: &mut dyn Write, title: &str, mut rows: Vec<Row>) -> Result<()> {
        let has = |tool| self.report.tools.contains(&tool);
        let [a, b, c] = if has(Tool::Profile) { PROFILE_HEADINGS } else { Default::default() };
        let [d, e, f, g] = if has(Tool::Memtrace) { TRAFFIC_HEADINGS } else { Default::default() };
        rows.insert(0, [a, b, c, d, e, f, g, "", ""].map(str::to_owned));
        writeln!(out, "{}", escape(title))?;
        write_table(out, &[0, 1, 2, 3, 4, 5, 6, 7], &rows)?;
        Ok(writeln!(out)?)
    }
}

fn source(out: &mut dyn Write, columns: &Columns, sources: &mut RequestedSources) -> Result<()> {
    // Each build gets a listing of its own, since the file may have changed between them.
    let mut files = BTreeMap::<_, BTreeMap<u32, (Counts, Traffic)>>::new();
    for ((line, build), counts) in columns.report.lines() {
        let Some(Line { file, line, checksum, .. }) = line else { continue };
        files.entry((file, build, checksum)).or_default().entry(line).or_default().0 = counts;
    }
    for ((line, build), traffic) in columns.report.traffic() {
        let Some(Line { file, line, checksum, .. }) = line else { continue };
        files.entry((file, build, checksum)).or_default().entry(line).or_default().1 = traffic;
    }
    if files.is_empty() {
        bail!("the report has no source lines: build with -g or -gline-tables-only, or use --annotate disasm");
    }
    for ((file, build, checksum), mut lines) in files {
        let text = sources.file(file, checksum, crate::status::note);
        let line_count = text.map_or(0, SourceFile::line_count);
        for line in Vec::from_iter(lines.keys().copied()) {
            let around = line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT).min(line_count);
            around.for_each(|line| _ = lines.entry(line).or_default());
        }
        let (mut rows, mut last) = (Vec::new(), None);
        for (line, sums) in lines {
            if last.replace(line).is_some_and(|last| line - last > 1) && line_count > 0 {
                rows.push(columns.text_row("...".into()));
            }
            let text = text.and_then(|text| text.line(line)).unwrap_or_default().to_owned();
            rows.push(columns.row(sums, line.to_string(), text));
        }
        let build = build.map(|number| format!(" (build {number})")).unwrap_or_default();
        columns.write(out, &format!("{file}{build}"), rows)?;
    }
    Ok(())
}

fn disassembly(out: &mut dyn Write, columns: &Columns, function: &Function, sources: &mut Sources) -> Result<()> {
    let mut listed = BTreeMap::<u64, (&Instruction, Counts, Traffic)>::new();
    listed.extend(function.instructions().map(|it| (it.address, (it, function.counts_of(it), Traffic::default()))));
    for access in &function.accesses {
        let unprofiled = (&access.instruction, Counts::default(), Traffic::default());
        listed.entry(access.instruction.address).or_insert(unprofiled).2.include(access);
    }
    let mut starts = function.blocks.iter().skip(1).map(|block| block.address).peekable();
    let (mut rows, mut last_line) = (Vec::new(), None);
    for (address, (instruction, counts, traffic)) in listed {
        if starts.next_if_eq(&address).is_some() {
            rows.push(columns.text_row(String::new()));
        }
        let line = function.line(instruction);
        if std::mem::replace(&mut last_line, line) != line {
            rows.push(columns.text_row(format!("; {}  {}", file_and_line(line), source_text(sources, line))));
        }
        rows.push(columns.row((counts, traffic), format!("{address:#x}"), instruction.text.clone()));
    }
    let caller =
        if function.is_kernel() { String::new() } else { format!(", called in {}", demangle(&function.kernel)) };
    let build = function.build.map(|number| format!("build {number}, ")).unwrap_or_default();
    columns.write(out, &format!("{} ({build}{}{caller})", demangle(&function.name), function.target), rows)
}
