//! Counts beside the source, or beside the instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail};
use wavetap_object::demangle;
use wavetap_object::sources::Sources;
use wavetap_tools::report::{Counts, Function, Instruction, Traffic};
use wavetap_tools::{Report, Tool};

use super::numbers::{PROFILE_HEADINGS, TRAFFIC_HEADINGS, profile_cells, traffic_cells};
use super::summary::{place, text, write_caveats};
use crate::status;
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

pub(super) fn write(out: &mut dyn Write, report: &Report, listing: Listing, sources: &mut Sources) -> Result<()> {
    write_caveats(out, report, usize::MAX)?;
    let columns = Columns { report, total: report.counts() };
    match listing {
        Listing::Source => source(out, &columns, sources),
        Listing::Disasm => {
            let mut functions = Vec::from_iter(&report.functions);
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

    fn remark(&self, text: String) -> Row {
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

fn source(out: &mut dyn Write, columns: &Columns, sources: &mut Sources) -> Result<()> {
    let mut files = BTreeMap::<&str, BTreeMap<u32, (Counts, Traffic)>>::new();
    for (line, counts) in columns.report.lines().into_iter().filter_map(|(line, sum)| Some((line?, sum))) {
        files.entry(line.file).or_default().entry(line.line).or_default().0 = counts;
    }
    for (line, traffic) in columns.report.traffic().into_iter().filter_map(|(line, sum)| Some((line?, sum))) {
        files.entry(line.file).or_default().entry(line.line).or_default().1 = traffic;
    }
    if files.is_empty() {
        bail!("the report has no source lines: build with -g or -gline-tables-only, or use --annotate disasm");
    }
    for (file, mut lines) in files {
        let text = sources.lines(file).unwrap_or_else(|error| {
            status::note(format_args!("cannot read {file}: {error}; --source-dir says where to look"));
            &[]
        });
        for line in Vec::from_iter(lines.keys().copied()) {
            let around = line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT).min(text.len() as u32);
            around.for_each(|line| _ = lines.entry(line).or_default());
        }
        let (mut rows, mut last) = (Vec::new(), None);
        for (line, sums) in lines {
            if last.replace(line).is_some_and(|last| line - last > 1) && !text.is_empty() {
                rows.push(columns.remark("...".into()));
            }
            let text = text.get((line as usize).wrapping_sub(1)).cloned().unwrap_or_default();
            rows.push(columns.row(sums, line.to_string(), text));
        }
        columns.write(out, file, rows)?;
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
            rows.push(columns.remark(String::new()));
        }
        let line = function.line(instruction);
        if std::mem::replace(&mut last_line, line) != line {
            rows.push(columns.remark(format!("; {}  {}", place(line), text(sources, line))));
        }
        rows.push(columns.row((counts, traffic), format!("{address:#x}"), instruction.text.clone()));
    }
    let caller =
        if function.is_kernel() { String::new() } else { format!(", called in {}", demangle(&function.kernel)) };
    columns.write(out, &format!("{} ({}{caller})", demangle(&function.name), function.target), rows)
}
