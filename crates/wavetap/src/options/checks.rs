//! The options that choose what `check` and `lint` look for and what they report.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use wavetap_findings::{Findings, Kind, Kinds, Selection, Summary, Suppressions, Unit};

use crate::delivery::Delivery;
use crate::files::Files;
use crate::status::{self, Status};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Checks")]
pub(crate) struct Checks {
    /// Look only for these kinds: out-of-bounds, use-after-free, invalid-free, uninitialized, race, barrier, leak, wait,
    /// hazard or unallocated-register
    #[arg(long, value_name = "KIND,...", conflicts_with = "skip")]
    only: Vec<Kinds>,
    /// Look for all kinds but these
    #[arg(long, value_name = "KIND,...")]
    skip: Vec<Kinds>,
    /// Also report the buffers that are never freed
    #[arg(long)]
    leaks: bool,
    /// Do not report the findings that this file names
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Report the findings in ROCm's own libraries too, which are otherwise suppressed
    #[arg(long)]
    no_rocm_suppressions: bool,
    /// Write a file for --suppressions that names this run's findings
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
}

impl Checks {
    /// The chosen kinds, of those that the command can look for.
    pub fn kinds(&self, available: Kinds) -> Result<Kinds> {
        let union = |sets: &[Kinds]| sets.iter().fold(Kinds::NONE, |all, &set| all.with(set));
        let leaks = Kinds::of(&[Kind::Leak]);
        let wanted = if self.only.is_empty() { available.by_default() } else { union(&self.only) };
        let kinds = wanted.with(if self.leaks { leaks } else { Kinds::NONE }).without(union(&self.skip));
        if let Some(kind) = kinds.without(available).iter().next() {
            let command = if Kinds::CHECKED.contains(kind) { "check" } else { "lint" };
            return Err(Status::Usage.error(format_args!("only `wavetap {command}` looks for the kind {kind}")));
        }
        if kinds == Kinds::NONE { Err(Status::Usage.error("--skip leaves nothing to check")) } else { Ok(kinds) }
    }

    /// Puts the chosen suppressions into a selection, in place of the default ones.
    pub fn set_suppressions(&self, selection: &mut Selection) -> Result<()> {
        if self.no_rocm_suppressions {
            selection.suppressions = Suppressions::default();
        }
        for path in &self.suppressions {
            let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            selection.suppressions.add(Suppressions::parse(&bytes).with_context(|| path.display().to_string())?);
        }
        Ok(())
    }

    pub fn output(&self) -> Option<&Path> {
        self.write_suppressions.as_deref()
    }

    pub fn add_files(&self, files: &mut Files) {
        files.read(&self.suppressions).write(self.output());
    }

    /// Saves the suppressions if they are wanted, and prints the summary.
    pub fn deliver<'a>(&self, findings: &'a Findings, summary: &Summary, unit: Unit, delivery: &mut Delivery<'a>) {
        if let Some(path) = self.output() {
            delivery.save(path, |out: &mut dyn Write| Suppressions::write_for(findings.iter(), out));
        }
        status::print_escaped(&summary.text(findings, unit));
    }
}
