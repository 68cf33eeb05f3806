//! Prints what a reader must know before the numbers: what they leave out, and how the builds of a kernel differ.

use std::io::{self, Write};

use wavetap_tools::Report;
use wavetap_tools::report::Function;

use super::cells::grouped;
use super::table::{self, build_number, short_name};
use crate::terminal::escape;

/// How many of the reports that a build came from are named.
const NAMED_REPORTS: usize = 3;
/// The hex digits of a code hash that are shown.
const HASH_DIGITS: usize = 8;

/// Lists at most `rows` kernels and builds.
pub(super) fn write(out: &mut dyn Write, report: &Report, rows: usize) -> io::Result<()> {
    for reason in &report.partial_because {
        writeln!(out, "This report is partial: {}.", escape(reason))?;
    }
    let missed = report.missed_kernels();
    let (listed, others) = missed.split_at(rows.min(missed.len()));
    for kernel in listed {
        writeln!(out, "Not covered: {}", escape(&kernel.to_string()))?;
    }
    if !others.is_empty() {
        let dispatches = others.iter().try_fold(0u64, |sum, kernel| Some(sum.saturating_add(kernel.dispatches?)));
        let dispatches = dispatches.map(|sum| format!(" ({sum} {})", if sum == 1 { "dispatch" } else { "dispatches" }));
        writeln!(out, "Not covered: {} more{}", others.len(), dispatches.unwrap_or_default())?;
    }
    if report.is_partial() || !missed.is_empty() {
        writeln!(out)?;
    }
    write_builds(out, report, rows)
}

fn write_builds(out: &mut dyn Write, report: &Report, rows: usize) -> io::Result<()> {
    let mut builds: Vec<_> = report.numbered_builds().collect();
    if builds.is_empty() {
        return Ok(());
    }
    builds.sort_by_key(|first| first.kernel_build());
    writeln!(out, "Different builds of a kernel are counted apart:")?;
    let headings = ["build", "kernel", "target", "address", "length", "code hash", "from", "source file"];
    // Show at least two rows whatever `--top` says, since the point is to compare builds.
    table::write(out, rows.max(2), headings, 1, &builds, |first| describe(first))?;
    writeln!(out)
}

fn describe(first: &Function) -> [String; 8] {
    let length = match first.instructions().count() {
        0 => String::new(),
        count => format!("{} instructions", grouped(count as u64)),
    };
    let hash = first.code_hash.map(|hash| hash.to_string()[..HASH_DIGITS].to_owned()).unwrap_or_default();
    let file = first.sources.first().and_then(|frames| frames.last()).map(|frame| frame.file.clone());
    let (named, others) = first.reports.split_at(NAMED_REPORTS.min(first.reports.len()));
    let from =
        named.join(", ") + &if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    let (kernel, address) = (short_name(&first.kernel), format!("{:#x}", first.address));
    [build_number(first.build), kernel, first.target.clone(), address, length, hash, from, file.unwrap_or_default()]
}
