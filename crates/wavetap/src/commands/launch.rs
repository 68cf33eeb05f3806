//! `wavetap launch`

use std::io::{self, Write};

use anyhow::Result;
use wavetap_findings::{Finding, Findings, Kind, Unit};
use wavetap_launch::{Error, Launch, Outcome};
use wavetap_output::{Inputs, OutputFile, is_regular_file, is_standard_output};
use wavetap_runtime::job::Output;
use wavetap_runtime::stats_json;

use crate::commands::report::{show, sources_of};
use crate::delivery::Delivery;
use crate::files::Files;
use crate::interrupt::Interrupt;
use crate::kernel_console::KernelConsole;
use crate::options::checks::Checks;
use crate::options::emulation::Emulation;
use crate::options::instrumenting::Instrumenting;
use crate::options::kernel::{self, KernelArguments};
use crate::options::tool_results::Results;
use crate::output;
use crate::status::{self, Status};

const DETAILS: &str = "\
Arguments, one for each explicit argument of the kernel:
  u8:1 i32:-3 u64:7 f16:1 f32:2.5   A scalar (u8 to u64, i8 to i64, f16, bf16, f32, f64)
  bytes:HEX                         Raw bytes
  null                              No buffer
  in:FILE                           A buffer filled from FILE: raw bytes, or a NumPy .npy
  out:FILE:BYTES, out:FILE:f32x300  A zeroed buffer, saved as raw bytes or .npy; FILE - prints it
  io:FILE:RESULT                    A buffer filled from FILE and saved to RESULT
  struct:ARG,ARG,...                A struct by value, laid out as in C; it can hold buffers
  lds:BYTES                         An OpenCL local pointer

Examples:
  wavetap launch examples/collatz.hsaco --grid 1 --block 8 out:-:u32x8 u32:8
  wavetap launch examples/collatz.hsaco --grid 16 --block 64 \\
      out:steps.bin:4000 u32:1000 --tool profile
  wavetap launch libfoo.so --target gfx90a --kernel saxpy --grid 4 --block 256 \\
      u32:1024 f32:2 in:x.npy io:y.npy:result.npy";

/// Run one kernel on the emulator, with no GPU and no ROCm
#[derive(clap::Args)]
#[command(after_help = DETAILS, mut_arg("target", |target| target.alias("gpu")))]
pub(crate) struct Options {
    #[command(flatten)]
    kernel: KernelArguments,
    #[command(flatten)]
    emulation: Emulation,
    #[command(flatten)]
    instrumenting: Instrumenting,
    #[command(flatten)]
    results: Results,
    #[arg(skip)]
    checks: Option<Checks>,
}

/// `wavetap check` on one kernel.
pub(super) fn check(kernel: KernelArguments, emulation: Emulation, checks: Checks) -> Result<()> {
    let (instrumenting, results) = Default::default();
    Options { kernel, emulation, instrumenting, results, checks: Some(checks) }.run()
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut job = self.kernel.job()?;
        job.instrumentation = self.instrumenting.plan();
        job.trace_buffer = self.results.trace.as_ref().map(|_| self.results.trace_buffer);
        let mut files = self.files()?;
        files.check()?;

        let options;
        (options, job.selection) = self.emulation.with_checks(self.checks.as_ref(), None)?;
        let interrupt = Interrupt::new(options.timeout);
        let console = KernelConsole::new(interrupt.clone(), files.uses_standard_output());
        let launch = Launch::prepare(&job, options, &console).map_err(|error| self.cannot_start(error))?;
        launch.notes().iter().for_each(status::note);
        if self.results.report.is_some() && !launch.has_tools() {
            return Err(Status::Usage.error(wavetap_tools::Error::NoTool));
        }
        let write_sites = |path| OutputFile::create_seekable(path, None)?.fill(|out| out.write_all(launch.sites()));
        let sites = self.instrumenting.sites.as_deref().map(write_sites).transpose()?;
        let mut trace = self.results.trace.as_deref().map(OutputFile::create).transpose()?;
        let records: &mut (dyn Write + Send) = if let Some(file) = &mut trace { file } else { &mut io::sink() };
        let mut outcome = interrupt.catching_signals(|| launch.run(&console, records))??;

        outcome.findings.iter().for_each(status::print_finding);
        files.read(outcome.report.iter().flat_map(sources_of)).check_names()?;
        // The records of a kernel that failed are still of use, and need their sites.
        let sites = sites.filter(|_| outcome.has_finished || trace.is_some());
        let outputs = if outcome.has_finished { outcome.outputs()? } else { Vec::new() };
        let trace_error = outcome.trace_error.take();
        let mut delivery = Delivery::new(Inputs::default());
        delivery.record(match self.results.trace.as_deref().zip(trace_error) {
            Some((path, cause)) => Err(wavetap_output::Error::writing(path, cause)),
            None => OutputFile::commit_all(trace),
        });
        delivery.record(OutputFile::commit_all(sites));
        delivery.record(console.finish());
        self.deliver(&outcome, &outputs, &mut delivery);

        let failure = outcome.findings.iter().last().filter(|_| !outcome.has_finished);
        let ending = match (failure, interrupt.signal()) {
            (Some(failure), Some(signal)) if failure.kind == Kind::Interrupted => Some(128 + signal),
            _ if outcome.findings.iter().any(Finding::is_fault_of_program) => Some(Status::Finding as u8),
            _ => failure.map(|failure| Status::after(failure) as u8),
        };
        let Some(code) = ending else { return delivery.finish(None) };
        delivery.finish_after_failure(None);
        Err(status::exit_with(code))
    }

    fn files(&self) -> Result<Files> {
        let mut files = self.kernel.files()?;
        self.instrumenting.add_inputs(&mut files);
        files.write(&self.instrumenting.sites).write(&self.results.report).write(&self.results.trace);
        files.write(self.emulation.outputs());
        self.checks.iter().for_each(|checks| checks.add_files(&mut files));
        Ok(files)
    }

    /// A constructor's fault keeps the kernel from starting, and is a finding like any other.
    fn cannot_start(&self, error: Error) -> anyhow::Error {
        if let Error::Constructor(finding) = &error {
            let findings = Findings::from_iter([*finding.clone()]);
            let mut delivery = Delivery::new(Inputs::default());
            self.emulation.files.deliver(&findings, true, &mut delivery);
            delivery.finish_after_failure(None);
        }
        self.kernel.name_file(error)
    }

    fn deliver<'a>(&'a self, outcome: &'a Outcome, outputs: &'a [Output], delivery: &mut Delivery<'a>) {
        let mut printed = outputs.iter().filter(|output| output.path().is_none());
        delivery.print(move || output::print(|out| printed.try_for_each(|output| write!(out, "{output}"))));
        let write_stats = |out: &mut dyn Write| output::json_line(out, &stats_json(&outcome.stats));
        let stats_path = self.emulation.stats.as_deref().filter(|_| outcome.has_finished);
        if let Some(stream) = stats_path.filter(|path| !is_regular_file(path)) {
            delivery.save(stream, write_stats);
        }
        if let Some((path, report)) = self.results.report.as_deref().zip(outcome.report.as_ref()) {
            delivery.save(path, |out| report.write_json(out));
        }
        self.emulation.files.deliver(&outcome.findings, true, delivery);
        self.checks
            .iter()
            .for_each(|checks| checks.deliver(&outcome.findings, &outcome.summary, Unit::Dispatch, delivery));

        // No buffer replaces its file until all are written, so that a launch with `io:` can be repeated if it fails.
        let save_buffers = || {
            let stats_file = stats_path.filter(|path| is_regular_file(path));
            let stats = stats_file.map(|path| OutputFile::create(path)?.fill(write_stats)).transpose()?;
            OutputFile::commit_all(kernel::write_all(outputs)?.into_iter().chain(stats))
        };
        delivery.record(save_buffers());

        let is_report_printed = self.results.report.as_deref().is_some_and(is_standard_output);
        if let Some(report) = outcome.report.as_ref().filter(|_| !is_report_printed) {
            let binary_outputs = outputs.iter().filter_map(Output::path).chain(self.results.trace.as_deref());
            delivery.print(|| show(report, binary_outputs));
        }
    }
}
