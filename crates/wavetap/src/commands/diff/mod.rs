//! `wavetap diff`: compares the kernels of two builds.

mod build;
mod instructions;
mod table;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use wavetap_object::text::counted;
use wavetap_object::{DemangleCache, KernelPair, Regression, closest_names, pair_kernels};

use crate::options::input::Filter;
use crate::output;
use crate::status::{self, Status};
use build::Build;

/// Compare the kernels of two builds: what was added or removed, and what each needs
///
/// Kernels are matched by name and target, and the worst change comes first. With --kernel, the instructions are
/// compared too, whatever their addresses.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap diff old/libapp.so build/libapp.so
  wavetap diff --fail-on removed,spills,occupancy app-1.0.whl app-1.1.whl
  wavetap diff --markdown released/ dist/ > comment.md
  wavetap diff --kernel saxpy --target gfx942 old.out a.out")]
pub(crate) struct Options {
    /// The earlier build: a file, a package, a code object URI or a directory
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    old: OsString,
    /// The later build
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    new: OsString,
    #[command(flatten)]
    filter: Filter,
    /// Exit with status 3 if a kernel or target was removed, if the occupancy fell, or if one of the others grew
    #[arg(long, value_name = "WHAT,...", value_delimiter = ',', value_parser = regression_parser())]
    fail_on: Vec<Regression>,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print one JSON object for each kernel and target that differs
    #[arg(long)]
    json: bool,
}

fn regression_parser() -> impl TypedValueParser<Value = Regression> {
    let find = |name: String| Regression::ALL.into_iter().find(|it| it.name() == name).ok_or("no such regression");
    PossibleValuesParser::new(Regression::ALL.map(Regression::name)).try_map(find)
}

struct Comparison<'a> {
    /// The worst first.
    changes: Vec<Change<'a>>,
    unchanged: usize,
    /// The targets that only one build has, the removed ones first.
    targets: Vec<TargetChange<'a>>,
    /// Whether a part of an input could not be read.
    is_partial: bool,
}

struct Change<'a> {
    pair: KernelPair<'a>,
    /// With `--kernel`, the unified diff of the instructions. It is empty if they are the same.
    instructions: String,
}

struct TargetChange<'a> {
    name: &'a str,
    is_removed: bool,
    kernels: usize,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let names = DemangleCache::default();
        let [mut old, mut new] = [&self.old, &self.new].map(|input| Build::read(input, &self.filter, &names));
        let (old, new) = match (&mut old, &mut new) {
            (Ok(old), Ok(new)) => (old, new),
            _ => {
                if self.markdown {
                    output::print(|out| writeln!(out, "**GPU kernels.** A build has no GPU code that could be read."))?;
                }
                return status::combine([old.map(drop), new.map(drop)]);
            }
        };
        if let (Some(_), Some(no_match)) = (&old.no_match, new.no_match.take()) {
            return Err(no_match.within(self.new.display()).into());
        }
        if let Some(pattern) = &self.filter.kernel {
            // If only one build has the exact name, the other must not offer the names that merely contain it.
            let all: BTreeSet<_> = old.kernels.iter().chain(&new.kernels).map(|it| it.name.to_string()).collect();
            let chosen: HashSet<_> = closest_names(pattern, all.into_iter().collect()).into_iter().collect();
            [&mut *old, &mut *new].into_iter().for_each(|build| build.kernels.retain(|it| chosen.contains(&*it.name)));
        }
        let comparison = self.compare(old, new);
        let printed = output::print(|out| match (self.json, self.markdown) {
            (true, _) => write_json(out, &comparison),
            (_, true) => table::write_markdown(out, &comparison),
            _ => table::write_text(out, &comparison),
        });
        // The gate comes after a closed pipe too, so that `| head` cannot turn a failure into success.
        for &way in Regression::ALL.iter().filter(|way| self.fail_on.contains(way)) {
            comparison.failures(way).iter().for_each(|message| status::report(&Status::Finding.error(message)));
        }
        printed
    }

    fn compare<'a>(&self, old: &'a Build, new: &'a Build) -> Comparison<'a> {
        let (mut changes, mut unchanged, mut differ) = (Vec::new(), 0, instructions::Differ::new(old, new));
        let mut failures = BTreeSet::new();
        for pair in pair_kernels(&old.kernels, &new.kernels) {
            let diffed = self.filter.kernel.as_ref().map(|_| differ.diff(&pair));
            let instructions = diffed.and_then(|it| it.map_err(|error| failures.insert(error.to_string())).ok());
            let instructions = instructions.unwrap_or_default();
            if pair.is_unchanged() && instructions.is_empty() {
                unchanged += 1;
            } else {
                changes.push(Change { pair, instructions });
            }
        }
        failures.iter().for_each(|cause| status::note(format_args!("some instructions are not compared: {cause}")));
        changes.sort_by_cached_key(|it| (Reverse(it.pair.severity()), it.pair.old.is_none()));
        let only_in = |one: &'a Build, other: &'a Build, is_removed| {
            let names = one.targets.difference(&other.targets).filter(|_| self.filter.kernel.is_none());
            let kernels = |name: &str| changes.iter().filter(|it| *it.pair.latest().target == *name).count();
            Vec::from_iter(names.map(|name| TargetChange { name, is_removed, kernels: kernels(name) }))
        };
        let targets = only_in(old, new, true).into_iter().chain(only_in(new, old, false)).collect();
        Comparison { changes, unchanged, targets, is_partial: status::has_failed() }
    }
}

impl<'a> Comparison<'a> {
    /// The changes that are not merely part of a whole target's.
    fn kernel_changes(&self) -> impl Iterator<Item = &Change<'a>> {
        self.changes.iter().filter(|it| self.targets.iter().all(|target| *target.name != *it.pair.latest().target))
    }

    /// What `--fail-on` has to say about one kind of regression.
    fn failures(&self, way: Regression) -> Vec<String> {
        let removed = self.targets.iter().filter(|it| it.is_removed && way == Regression::Removed);
        let mut failures: Vec<_> = removed.map(|it| format!("the target {} was removed", it.name)).collect();
        let worse: Vec<_> = self.kernel_changes().map(|it| it.pair).filter(|pair| pair.worsening(way) > 0).collect();
        if let Some(worst) = worse.iter().rev().max_by_key(|pair| pair.worsening(way)).map(KernelPair::latest) {
            let what = match way {
                Regression::Removed => "removed",
                Regression::Spills => "with more spills",
                Regression::Scratch => "with more scratch",
                Regression::Occupancy => "with a lower occupancy",
                Regression::Vgprs => "with more VGPRs",
                Regression::Lds => "with more LDS",
                Regression::Size => "with a larger code size",
            };
            let (count, among) = (counted(worse.len(), "kernel"), if worse.len() > 1 { ", among them" } else { ":" });
            failures.push(format!("{count} {what}{among} {} for {}", worst.demangled, worst.target));
        }
        failures
    }
}

fn write_json(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    // A target with only bitcode or SPIR-V has no kernels to speak for it.
    for TargetChange { name, is_removed, .. } in comparison.targets.iter().filter(|it| it.kernels == 0) {
        let change = if *is_removed { "removed" } else { "added" };
        let worse = Vec::from_iter(is_removed.then_some(change));
        output::json_line(
            out,
            &json!({"name": null, "target": name, "change": change, "worse": worse, "old": null, "new": null}),
        )?;
    }
    comparison.changes.iter().try_for_each(|Change { pair, instructions }| {
        let line = JsonLine {
            name: &pair.latest().name,
            target: &pair.latest().target,
            change: match pair {
                KernelPair { old: None, .. } => "added",
                KernelPair { new: None, .. } => "removed",
                _ => "changed",
            },
            worse: Regression::ALL.into_iter().filter(|&way| pair.worsening(way) > 0).map(Regression::name).collect(),
            old: pair.old,
            new: pair.new,
            instructions,
        };
        output::json_line(out, &line)
    })
}

#[derive(serde::Serialize)]
struct JsonLine<'a> {
    name: &'a str,
    target: &'a str,
    change: &'static str,
    worse: Vec<&'static str>,
    old: Option<&'a wavetap_object::KernelSummary>,
    new: Option<&'a wavetap_object::KernelSummary>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
}
