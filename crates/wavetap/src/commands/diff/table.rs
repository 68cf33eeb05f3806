//! Prints a comparison as text or as Markdown.

use std::io::{self, Write};

use wavetap_object::text::counted;
use wavetap_object::{KernelPair, Resources};

use super::{Change, Comparison, TargetChange};
use crate::commands::kernels::table::{write_agprs, write_scratch, write_spills};
use crate::terminal::{self, escape, shorten};

/// A comment on a pull request may have only 65,536 characters, so Markdown shows the worst of everything.
const MAX_MARKDOWN_ROWS: usize = 50;
const MAX_MARKDOWN_NAME: usize = 160;
const MAX_MARKDOWN_DIFF_BYTES: usize = 30_000;
const MIN_NAME_WIDTH: usize = 24;

type Cell = fn(&Resources) -> String;

const FIGURES: [(&str, Cell); 9] = [
    ("VGPR", |it| it.vgprs.to_string()),
    ("AGPR", |it| written(it, write_agprs)),
    ("SGPR", |it| it.sgprs.to_string()),
    ("SPILLS", |it| written(it, write_spills)),
    ("LDS", |it| it.lds.to_string()),
    ("SCRATCH", |it| written(it, write_scratch)),
    ("LANES", |it| it.wave_size.to_string()),
    ("WAVES", |it| it.waves_per_simd.to_string()),
    ("SIZE", |it| it.code_size.to_string()),
];
const COLUMNS: usize = FIGURES.len() + 3;

fn written(resources: &Resources, write: fn(&Resources, &mut String) -> std::fmt::Result) -> String {
    let mut text = String::new();
    _ = write(resources, &mut text);
    text
}

fn verdict(pair: &KernelPair<'_>) -> &'static str {
    let improvement = KernelPair { old: pair.new, new: pair.old }.severity();
    match pair {
        KernelPair { old: None, .. } => "added",
        KernelPair { new: None, .. } => "removed",
        // The most serious figure that has changed decides.
        _ if pair.severity() > improvement => "worse",
        _ if improvement.iter().any(|&amount| amount > 0) => "better",
        _ => "changed",
    }
}

/// The headings and a row for each change. A figure that is new in no row has empty cells, and an empty heading.
fn rows<'a>(changes: impl Iterator<Item = &'a Change<'a>>) -> Vec<[String; COLUMNS]> {
    let mut rows = vec![[const { String::new() }; COLUMNS]];
    let mut has_changed = [false; FIGURES.len()];
    for Change { pair, .. } in changes {
        let figures = FIGURES.iter().zip(&mut has_changed).map(|((_, cell), has_changed)| {
            let latest = cell(&pair.latest().resources);
            let old = pair.old.map(|old| cell(&old.resources)).filter(|old| *old != latest);
            *has_changed |= old.is_some() || pair.old.is_none() && latest != "0";
            old.map_or_else(|| latest.clone(), |old| format!("{old} → {latest}"))
        });
        let start = [verdict(pair), &pair.latest().target].map(str::to_owned);
        let mut cells = start.into_iter().chain(figures).chain([pair.latest().demangled.to_string()]);
        rows.push(std::array::from_fn(|_| cells.next().unwrap_or_default()));
    }
    let mut headings = ["CHANGE", "TARGET"].into_iter().chain(FIGURES.map(|it| it.0)).chain(["KERNEL"]);
    rows[0].fill_with(|| headings.next().unwrap_or_default().to_owned());
    for column in (0..FIGURES.len()).filter(|&column| !has_changed[column]) {
        rows.iter_mut().for_each(|row| row[2 + column].clear());
    }
    rows
}

fn target_line(target: &TargetChange<'_>, quote: fn(&str) -> String) -> String {
    let change = if target.is_removed { "removed" } else { "added" };
    format!("{change} target {}, with {}", quote(target.name), counted(target.kernels, "kernel"))
}

fn summary(comparison: &Comparison<'_>) -> String {
    let count = |name: &'static str| (comparison.changes.iter().filter(|it| verdict(&it.pair) == name).count(), name);
    let counts = ["removed", "worse", "better", "changed", "added"].map(count).into_iter().filter(|it| it.0 > 0);
    let parts: Vec<_> =
        counts.chain([(comparison.unchanged, "unchanged")]).map(|(count, name)| format!("{count} {name}")).collect();
    let caveat = if comparison.is_partial { ". This leaves out what could not be read" } else { "" };
    format!("{}: {}{caveat}", counted(comparison.changes.len() + comparison.unchanged, "kernel"), parts.join(", "))
}

pub(super) fn write_text(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    comparison.targets.iter().try_for_each(|it| writeln!(out, "{}", target_line(it, |name| escape(name).into())))?;
    let mut rows = rows(comparison.kernel_changes());
    if let Some(screen) = terminal::width() {
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let taken: usize = (0..COLUMNS - 1).map(width).filter(|&it| it > 0).map(|it| it + 2).sum();
        let room = screen.saturating_sub(taken).max(MIN_NAME_WIDTH);
        rows.iter_mut().for_each(|[.., name]| *name = shorten(name.strip_prefix("void ").unwrap_or(name), room).into());
    }
    if rows.len() > 1 {
        terminal::write_table(out, &Vec::from_iter(2..COLUMNS - 1), &rows)?;
    }
    for Change { pair, instructions } in comparison.changes.iter().filter(|it| !it.instructions.is_empty()) {
        let (name, target) = (escape(&pair.latest().demangled), escape(&pair.latest().target));
        write!(out, "\n--- old {name} for {target}\n+++ new {name} for {target}\n{instructions}")?;
    }
    let is_set_apart = comparison.changes.iter().any(|it| !it.instructions.is_empty());
    writeln!(out, "{}{}", if is_set_apart { "\n" } else { "" }, summary(comparison))
}

pub(super) fn write_markdown(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    writeln!(out, "**GPU kernels.** {}", summary(comparison))?;
    for (index, target) in comparison.targets.iter().enumerate() {
        writeln!(out, "{}- {}", if index == 0 { "\n" } else { "" }, target_line(target, code_span))?;
    }
    let rows = rows(comparison.kernel_changes().take(MAX_MARKDOWN_ROWS));
    let shown: Vec<usize> = (0..COLUMNS).filter(|&column| !rows[0][column].is_empty()).collect();
    let is_figure = |column: usize| (2..COLUMNS - 1).contains(&column);
    let line =
        |cell: &dyn Fn(usize) -> String| format!("| {} |", Vec::from_iter(shown.iter().copied().map(cell)).join(" | "));
    if rows.len() > 1 {
        let rule = line(&|column| if is_figure(column) { "---:" } else { "---" }.to_owned());
        writeln!(out, "\n{}\n{rule}", line(&|column| rows[0][column].clone()))?;
    }
    for row in &rows[1..] {
        let cell = |column: usize| match &row[column] {
            name if column == 1 || column == COLUMNS - 1 => code_span(&shorten(name, MAX_MARKDOWN_NAME)),
            figure if figure.contains('→') => format!("**{figure}**"),
            other => other.clone(),
        };
        writeln!(out, "{}", line(&cell))?;
    }
    if let Some(more @ 1..) = comparison.kernel_changes().count().checked_sub(MAX_MARKDOWN_ROWS) {
        writeln!(out, "\nThe table leaves out {}.", counted(more, "lesser change"))?;
    }
    let mut room = MAX_MARKDOWN_DIFF_BYTES;
    for Change { pair, instructions } in comparison.changes.iter().filter(|it| !it.instructions.is_empty()) {
        let (kernel, fence) = (pair.latest(), "`".repeat(longest_backticks(instructions).max(2) + 1));
        let end = instructions[..instructions.floor_char_boundary(room)].rfind('\n').map_or(0, |last| last + 1);
        let title =
            format!("{} for {}", code_span(&shorten(&kernel.demangled, MAX_MARKDOWN_NAME)), code_span(&kernel.target));
        writeln!(out, "\n{title}:\n\n{fence}diff\n{}{fence}", &instructions[..end])?;
        if end < instructions.len() {
            return writeln!(out, "\nThe rest of the instructions is left out.");
        }
        room = room.saturating_sub(end + title.len());
    }
    Ok(())
}

/// Text that a Markdown table shows as it is: no name can add a link, a mention or a cell.
fn code_span(text: &str) -> String {
    // Readers disagree on a backslash before an escaped bar, so a space keeps the two apart.
    let text = escape(text).replace("\\|", "\\ |").replace('|', "\\|");
    let (fence, pad) = ("`".repeat(longest_backticks(&text) + 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

fn longest_backticks(text: &str) -> usize {
    text.split(|it| it != '`').map(str::len).max().unwrap_or(0)
}
