//! The options of `run` that instrument the program, and the printing of their results. `wavetap_live` does the work.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::Result;
use wavetap_live::{Collector, Error, ToolOptions, ToolResults};
use wavetap_runtime::job::{Assignment, Dump};

use super::output_name;
use crate::commands::report::{show, sources_of};
use crate::delivery::Delivery;
use crate::files::Files;
use crate::options::instrumenting::Instrumenting;
use crate::options::tool_results::Results;
use crate::output;
use crate::status::{self, Status};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Instrumenting")]
pub(super) struct Live {
    /// Apply the tools, probes and --strict only to this kernel: an exact mangled or demangled name, or else a glob or a part of the demangled name
    #[arg(short, long, value_name = "NAME")]
    pub kernel: Option<String>,
    #[command(flatten)]
    instrumenting: Instrumenting,
    #[command(flatten)]
    results: Results,
    /// Set a device variable of the program or of a probe before its kernels run, as in limit:u32:7
    #[arg(long, value_name = "SYMBOL:ARG")]
    set: Vec<Assignment>,
    /// Save the final value of a device variable to a file; if FILE is -, print it as numbers of TYPE, such as f32
    #[arg(long, value_name = "SYMBOL:FILE[:TYPE]")]
    dump: Vec<Dump>,
    /// Log each kernel launch as a line of JSON, with its name, grid and code object
    #[arg(long, value_name = "FILE")]
    dispatches: Option<PathBuf>,
    /// Save each code object that the program loads to this directory, and its rewritten form too
    #[arg(long, value_name = "DIR")]
    save_objects: Option<PathBuf>,
}

impl Live {
    pub fn options(&self) -> ToolOptions {
        let Self { kernel, instrumenting, results, set, dump, dispatches, save_objects } = self;
        let mut options = ToolOptions::default();
        (options.plan, options.kernel, options.sites) =
            (instrumenting.plan(), kernel.clone(), instrumenting.sites.clone());
        (options.report, options.trace) = (results.report.clone(), results.trace.clone());
        options.trace_buffer = results.trace_buffer;
        (options.set, options.dump) = (set.clone(), dump.clone());
        (options.dispatches, options.save_objects) = (dispatches.clone(), save_objects.clone());
        options
    }

    /// Adds the files of the probes and of the rewriter.
    pub fn add_inputs(&self, files: &mut Files) {
        self.instrumenting.add_inputs(files);
    }

    /// Prints the notes, and hands the outputs, reports and errors to `delivery`.
    pub fn deliver(&self, results: ToolResults, delivery: &mut Delivery) {
        results.notes.iter().for_each(status::note);
        for error in results.errors {
            match error {
                Error::InProgram(failure) if failure.is_printed => delivery.fail_silently(status_of(&failure)),
                error => delivery.fail(classify(error)),
            }
        }
        for result in results.outputs {
            match result.path().map(Path::to_owned) {
                Some(path) => delivery.save(&path, move |out| result.write_to(out)),
                None => delivery.print(move || output::print(|out| write!(out, "{result}"))),
            }
        }
        for (path, report) in results.reports {
            let report = Rc::new(report);
            if let Some(path) = &path {
                let report = report.clone();
                delivery.save(path, move |out| report.write_json(out));
            }
            if !path.as_deref().is_some_and(wavetap_output::is_standard_output) {
                let trace = self.results.trace.clone();
                delivery.print(move || show(&report, trace.as_deref()));
            }
        }
    }
}

/// Checks that the outputs can be written, and has `program` load the tools.
pub(super) fn attach(program: &mut Command, library: &Path, options: ToolOptions) -> Result<Collector> {
    for path in options.outputs().chain(options.buffers().filter_map(|buffer| buffer.result)) {
        output_name(path)?;
    }
    Collector::attach(program, library, options).map_err(classify)
}

/// Keeps every result from replacing a file that the program has used, or a source file that a summary will show.
pub(super) fn protect_inputs(results: &ToolResults, delivery: &mut Delivery) {
    delivery.inputs.merge(&results.inputs);
    delivery.inputs.add(results.reports.iter().flat_map(|(_, report)| sources_of(report)));
}

fn status_of(failure: &wavetap_live::ToolFailure) -> Status {
    if failure.is_unsupported { Status::Unsupported } else { Status::BadInput }
}

/// Gives an error its exit status. Those of other crates are unwrapped, since [`status::report`] knows their types.
fn classify(error: Error) -> anyhow::Error {
    match error {
        Error::InProgram(failure) => status_of(&failure).error(failure),
        Error::Output(error) => error.into(),
        Error::Probe(error) => error.into(),
        Error::Tools(error) => error.into(),
        Error::Value(error) => error.into(),
        error if error.is_usage() => Status::Usage.error(error),
        error => error.into(),
    }
}
