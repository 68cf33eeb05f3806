//! Decides what a run has to show: its outputs, reports and notes, and whether it has done what was asked.

use std::path::{Path, PathBuf};

use wavetap_object::demangle;
use wavetap_output::Inputs;
use wavetap_output::run_directory::ResultsLost;
use wavetap_runtime::job::{Assignment, Dump, Output};
use wavetap_tools::{Channel, Report, check_matches};

use super::journals::{Collected, MissingBecause};
use super::options::OutputSource;
use super::{Error, ToolOptions};

const NEVER_ALLOCATED: &str =
    "it is __managed__, and HIP gives the GPU such a variable only when the program launches a kernel";

/// What the tools have found in a program, ready to be saved and printed. Each part is worth having even with errors.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ToolResults {
    /// The buffers of `--set` and the variables of `--dump`.
    pub outputs: Vec<Output>,
    /// Each report, with the file that it is meant for.
    pub reports: Vec<(Option<PathBuf>, Report)>,
    /// The files that the program's processes have used, which no result may replace.
    pub inputs: Inputs,
    /// Remarks that do not make the run fail.
    pub notes: Vec<String>,
    /// Why the run must fail.
    pub errors: Vec<Error>,
}

impl ToolResults {
    pub(super) fn new(
        mut collected: Collected,
        options: &ToolOptions,
        sources: &[OutputSource],
        cut_short: Option<&str>,
    ) -> Self {
        let mut results = Self { inputs: std::mem::take(&mut collected.inputs), ..Self::default() };
        results.errors.extend(collected.is_incomplete.then_some(Error::ResultsLost(ResultsLost)));
        // These come before what they may have caused, such as a missing output.
        results.errors.extend(collected.failures.iter().cloned().map(Error::InProgram));
        results.errors.extend(collected.stale.drain(..).map(Error::Output));
        results.notes.extend(std::mem::take(&mut collected.notes));
        for ((index, path), copies) in std::mem::take(&mut collected.outputs) {
            let lost_copy = collected.missing.remove(&(index, path.clone()));
            results.add_output(&sources[index], &path, &copies).unwrap_or_else(|error| results.errors.push(error));
            if let Some(cause) = lost_copy {
                results.errors.push(missing(&collected, "one process's copy of ", &sources[index], &path, cause));
            }
        }
        for ((index, path), &cause) in &collected.missing {
            results.errors.push(missing(&collected, "", &sources[*index], path, cause));
        }

        let unset = options.set.iter().map(Assignment::symbol).filter(|&name| collected.unlocated.contains(name));
        results.notes.extend(unset.map(|name| format!("{name} was not set: {NEVER_ALLOCATED}")));

        for (path, mut report) in std::mem::take(&mut collected.reports) {
            report.tools.extend(&options.plan.tools);
            report.partial_because.extend(collected.is_incomplete.then(|| "some results were lost".into()));
            if report.tools.is_empty() {
                results.add_notes(&report, options, !sources.is_empty());
            } else {
                report.partial_because.splice(..0, cut_short.map(str::to_owned));
                results.reports.push((path, report));
            }
        }

        // After a loss or a failure, whatever seems not to exist may only have gone unrecorded.
        if !collected.is_incomplete && collected.failures.is_empty() {
            results.check_found(&collected, options).unwrap_or_else(|error| results.errors.push(error));
        }
        results
    }

    fn add_output(&mut self, source: &OutputSource, path: &Path, copies: &[Vec<u8>]) -> Result<(), Error> {
        let output = match source {
            OutputSource::Buffer(output) => output.clone(),
            OutputSource::Variable(dump) => {
                if copies.len() > 1 {
                    let (count, symbol) = (copies.len(), dump.symbol());
                    self.notes.push(format!(
                        "{symbol} was loaded {count} times; the copies follow each other, by GPU and then by loading"
                    ));
                }
                dump.empty_output(copies.first().map_or(0, Vec::len) as u64)?
            }
        };
        self.outputs.push(output.with_copies(path, copies));
        Ok(())
    }

    /// With no tool there is no report to show, so what it says about coverage and partial results becomes notes.
    fn add_notes(&mut self, report: &Report, options: &ToolOptions, has_outputs: bool) {
        // `--report` with no tool is an error, and would list every kernel that ran.
        if options.report.is_none() {
            let kernels = report.not_covered.iter();
            self.notes.extend(kernels.map(|it| format!("not covered: {}: {}", demangle(&it.kernel), it.reason)));
        }
        if has_outputs || options.trace.is_some() {
            self.notes.extend(report.partial_because.iter().map(|why| format!("the results may be partial: {why}")));
        }
    }

    /// Fails if an option has found nothing to apply to in the whole run.
    fn check_found(&mut self, collected: &Collected, options: &ToolOptions) -> Result<(), Error> {
        if options.report.is_some() && self.reports.is_empty() {
            return Err(Error::ReportWithoutTool);
        }
        let (has_probes, has_chosen) = (!options.plan.probes.is_empty(), collected.chosen_objects > 0);
        if !has_chosen && !options.plan.is_empty() {
            match &options.kernel {
                Some(name) => return Err(Error::NoSuchKernel(name.clone())),
                None => self.notes.push("the program loaded no GPU code".into()),
            }
        }
        if has_probes && has_chosen && collected.matches.is_empty() {
            return Err(Error::NoKernelProbed);
        }
        self.notes.extend(check_matches(&options.plan.probes, &collected.matches)?);
        let mut names = options.set.iter().map(Assignment::symbol).chain(options.dump.iter().map(Dump::symbol));
        if let Some(name) = names.find(|&name| !collected.variables.contains(name)) {
            return Err(Error::NoSuchVariable(name.to_owned()));
        }
        if options.trace.is_some() && !collected.variables.contains(Channel::VARIABLE) {
            return Err(if has_probes && !has_chosen {
                Error::NoProbeRan
            } else {
                wavetap_tools::Error::NoChannel.into()
            });
        }
        Ok(())
    }
}

/// The error for an output that a process should have left. `whose` goes before its name.
fn missing(collected: &Collected, whose: &str, source: &OutputSource, path: &Path, cause: MissingBecause) -> Error {
    let name = if let OutputSource::Variable(dump) = source { dump.symbol() } else { "a buffer" };
    let fate = if path == "-" { "printed".into() } else { format!("saved to {}", path.display()) };
    let cause = match cause {
        _ if !collected.failures.is_empty() => "the tools failed before it was copied",
        MissingBecause::ProcessEnded => "its process was killed or called exec before it was copied",
        MissingBecause::NeverAllocated => NEVER_ALLOCATED,
    };
    Error::OutputMissing { what: format!("{whose}{name}"), fate, cause }
}
