//! `wavetap report`: shows, merges and exports saved reports.

mod annotate;
mod caveats;
mod cells;
mod summary;
mod table;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use wavetap_object::demangle;
use wavetap_object::sources::Sources;
use wavetap_output::{is_standard_output, save};
use wavetap_tools::Report;
use wavetap_tools::report::Merger;

use crate::files::Files;
use crate::output;

/// Rows of each table, unless `--top` says otherwise.
const ROWS: usize = 10;

/// Show, merge and export the reports that `launch` and `run` save with --report
///
/// In a profile, "instructions" counts each instruction once for every wave that executed it, "share" is the part of
/// all instructions, and "full" is the part of the lanes that were active.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap report profile.json --annotate source
  wavetap report rank*.json -o all.json
  wavetap report all.json --pprof all.pb.gz && pprof -top -lines all.pb.gz")]
pub(crate) struct Options {
    /// Saved reports; several are added up
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Only the kernel with this mangled name, or else those whose demangled name contains it
    #[arg(short, long, value_name = "NAME")]
    kernel: Option<String>,
    /// Show at most this many rows in each table; 0 shows all
    #[arg(long, value_name = "N", default_value_t = ROWS, value_parser = crate::options::numbers::unsigned::<usize>)]
    top: usize,
    /// Print the counts beside the source or the instructions, in place of the summary
    #[arg(long, value_name = "WHAT")]
    annotate: Option<annotate::Listing>,
    /// Also look for source files in this directory
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Print the merged report as JSON, in place of the summary
    #[arg(long, conflicts_with = "annotate")]
    json: bool,
    /// Save the merged report to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Export the merged report to this file, in the format of Google's pprof
    #[arg(long, value_name = "FILE")]
    pprof: Option<PathBuf>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let outputs = || self.output.iter().chain(&self.pprof);
        let listing = (self.json || self.annotate.is_some()).then(|| PathBuf::from("-"));
        output::refuse_sharing(outputs().chain(&listing))?;
        let report = self.sum()?;
        Files::default().read(&self.files).read(sources_of(&report)).write(outputs()).check()?;
        if let Some(path) = &self.output {
            save(path, |out| report.write_json(out))?;
        }
        if let Some(path) = &self.pprof {
            save(path, |out| report.write_pprof(out))?;
        }
        let mut out = output::stdout();
        let rows = if self.top == 0 { usize::MAX } else { self.top };
        match self.annotate {
            _ if outputs().any(|path| is_standard_output(path)) => {}
            _ if self.json => report.write_json(&mut out)?,
            Some(listing) => annotate::write(&mut out, &report, listing, self.source_dir)?,
            None => summary::write(&mut out, &report, rows, &mut Sources::new(self.source_dir))?,
        }
        Ok(out.flush()?)
    }

    fn sum(&self) -> Result<Report> {
        let mut merger = Merger::default();
        for path in &self.files {
            let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let name = path.display().to_string();
            merger.add_file(Report::from_json(&bytes).with_context(|| name.clone())?, &name);
        }
        let mut sum = merger.finish();
        if let Some(name) = &self.kernel {
            let kernels = sum.functions.iter().map(|it| &it.kernel);
            let is_exact = kernels.chain(sum.not_covered.iter().map(|it| &it.kernel)).any(|kernel| kernel == name);
            let matches = |kernel: &str| if is_exact { kernel == name } else { demangle(kernel).contains(name) };
            sum.functions.retain(|it| matches(&it.kernel));
            sum.not_covered.retain(|it| matches(&it.kernel));
            if sum.functions.is_empty() && sum.not_covered.is_empty() {
                bail!("no kernel in the report matches {name}");
            }
        }
        Ok(sum)
    }
}

/// The source files that a report names. Its summary reads them, so they count as inputs.
pub(crate) fn sources_of(report: &Report) -> BTreeSet<&String> {
    let frames = report.functions.iter().flat_map(|function| function.sources.iter().flatten());
    frames.map(|frame| &frame.file).collect()
}

/// Prints the summary that follows a launch or a run.
pub(crate) fn show<'a>(report: &Report, outputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    // The summary must not end up inside a trace or a buffer that goes to standard output.
    let mut out = if outputs.into_iter().any(is_standard_output) { output::stderr() } else { output::stdout() };
    summary::write(&mut out, report, ROWS, &mut Sources::new(Vec::new()))?;
    Ok(out.flush()?)
}
