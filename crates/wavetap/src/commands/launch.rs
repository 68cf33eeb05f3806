//! `wavetap launch`

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use wavetap_findings::{Findings, Kind};
use wavetap_launch::{Error, Launch, Outcome};
use wavetap_output::{OutputFile, is_regular_file, is_standard_output};
use wavetap_runtime::job::Output;

use crate::commands::report::{show, sources_of};
use crate::emulation::{Emulation, stats_json, write_sarif};
use crate::files::Files;
use crate::instrumenting::Instrumenting;
use crate::instrumenting::results::{self, Results};
use crate::interrupt::Interrupt;
use crate::kernel::{self, KernelArguments};
use crate::{output, status};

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
  wavetap launch examples/collatz.hsaco --grid 16 --block 64 out:steps.bin:4000 u32:1000 --tool profile
  wavetap launch libfoo.so --target gfx90a --kernel saxpy --grid 4 --block 256 \\
      u32:1024 f32:2 in:x.npy io:y.npy:result.npy";

/// Run one kernel on the emulator, with no GPU and no ROCm
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {
    #[command(flatten)]
    kernel: KernelArguments,
    #[command(flatten)]
    emulation: Emulation,
    #[command(flatten)]
    instrumenting: Instrumenting,
    #[command(flatten)]
    results: Results,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut job = self.kernel.job()?;
        job.instrumentation = self.instrumenting.plan();
        job.trace_buffer = self.results.trace.as_ref().map(|_| self.results.trace_buffer);
        let mut files = self.files()?;
        files.check()?;

        let options = self.emulation.options();
        let interrupt = Interrupt::new(options.timeout);
        let launch = Launch::prepare(&job, options).map_err(|error| self.cannot_start(error))?;
        launch.notes().iter().for_each(status::note);
        if self.results.report.is_some() && !launch.has_tools() {
            return Err(status::Status::Usage.error(results::NO_TOOL));
        }
        let write_sites = |path| OutputFile::create_seekable(path, None)?.fill(|out| out.write_all(launch.sites()));
        let sites = self.instrumenting.sites.as_deref().map(write_sites).transpose()?;
        let mut trace = self.results.trace.as_deref().map(OutputFile::create).transpose()?;
        let records: &mut (dyn Write + Send) = if let Some(file) = &mut trace { file } else { &mut io::sink() };
        let mut outcome = interrupt.catching_signals(|| launch.run(&interrupt, records))??;

        outcome.findings.iter().for_each(status::print_finding);
        files.read(outcome.report.iter().flat_map(sources_of)).check_names()?;
        // The records of a kernel that failed are still of use, and need their sites.
        let sites = sites.filter(|_| outcome.has_finished || trace.is_some());
        let traced = match self.results.trace.as_deref().zip(outcome.trace_error.take()) {
            Some((path, cause)) => Err(wavetap_output::Error::writing(path, cause)),
            None => OutputFile::commit_all(trace),
        };
        let saved = [traced, OutputFile::commit_all(sites)].map(|saved| Ok(saved?));
        let outputs = if outcome.has_finished { outcome.outputs()? } else { Vec::new() };
        let delivered = status::combine(saved.into_iter().chain(self.deliver(&outcome, &outputs)));
        let Some(last) = outcome.findings.iter().last().filter(|_| !outcome.has_finished) else { return delivered };

        // Trouble with the results must not hide how the kernel ended.
        delivered.unwrap_or_else(|error| status::note(format_args!("{error:#}")));
        let signal = interrupt.signal().filter(|_| last.kind == Kind::Interrupted);
        Err(status::exit_with(signal.map_or(kernel::status_of(last) as u8, |signal| 128 + signal)))
    }

    fn files(&self) -> Result<Files> {
        let mut files = self.kernel.files()?;
        self.instrumenting.add_inputs(&mut files);
        files.write(&self.instrumenting.sites).write(&self.results.report).write(&self.results.trace);
        files.write(self.emulation.outputs());
        Ok(files)
    }

    /// A constructor's fault keeps the kernel from starting, and is a finding like any other.
    fn cannot_start(&self, error: Error) -> anyhow::Error {
        if let Error::Constructor(finding) = &error {
            let findings = Findings::from_iter([*finding.clone()]);
            let saved = status::combine(self.findings_files(&findings).map(|(path, contents)| save(path, contents)));
            saved.unwrap_or_else(|error| status::note(format_args!("{error:#}")));
        }
        self.kernel.explain(error)
    }

    fn findings_files<'a>(&'a self, findings: &'a Findings) -> impl Iterator<Item = (&'a Path, Contents<'a>)> {
        let json = named(&self.emulation.findings, move |out| findings.write_json_lines(out));
        json.into_iter().chain(named(&self.emulation.sarif, move |out| write_sarif(findings, out)))
    }

    /// Saves and prints each result, whatever becomes of the others. Regular files go first, since a pipe can close or
    /// stall. The buffers and the counts are only delivered if the kernel has finished.
    fn deliver(&self, outcome: &Outcome, outputs: &[Output]) -> Vec<Result<()>> {
        let report = outcome.report.as_ref().and_then(|it| named(&self.results.report, |out| it.write_json(out)));
        let stats = named(&self.emulation.stats, |out| output::json_line(out, &stats_json(&outcome.stats)));
        let is_file = |(path, _): &(&Path, Contents)| is_regular_file(path);
        let (files, streams): (Vec<_>, Vec<_>) =
            report.into_iter().chain(self.findings_files(&outcome.findings)).partition(is_file);
        let (stats_file, stats_stream): (Vec<_>, Vec<_>) =
            stats.into_iter().filter(|_| outcome.has_finished).partition(is_file);

        let mut delivered = Vec::from_iter(files.into_iter().map(|(path, contents)| save(path, contents)));
        // No buffer replaces its file until all are written, so that a launch with `io:` can be repeated if it fails.
        let save_buffers = || {
            let stats = stats_file.into_iter().map(|(path, contents)| OutputFile::create(path)?.fill(contents));
            let stats = stats.collect::<wavetap_output::Result<Vec<_>>>()?;
            Ok(OutputFile::commit_all(kernel::write_all(outputs)?.into_iter().chain(stats))?)
        };
        delivered.push(save_buffers());
        let mut printed = outputs.iter().filter(|output| output.path().is_none());
        delivered.push(output::print(|out| printed.try_for_each(|output| write!(out, "{output}"))));
        delivered.extend(stats_stream.into_iter().chain(streams).map(|(path, contents)| save(path, contents)));

        let binary_outputs = outputs.iter().filter_map(Output::path).chain(self.results.trace.as_deref());
        let summary =
            outcome.report.as_ref().filter(|_| !self.results.report.as_deref().is_some_and(is_standard_output));
        delivered.extend(summary.map(|report| show(report, binary_outputs)));
        delivered
    }
}

/// What writes one result.
type Contents<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

/// Pairs a result with its file, if an option has named one.
fn named<'a>(
    path: &'a Option<std::path::PathBuf>,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'a,
) -> Option<(&'a Path, Contents<'a>)> {
    Some((path.as_deref()?, Box::new(contents)))
}

fn save(path: &Path, contents: Contents) -> Result<()> {
    Ok(wavetap_output::save(path, contents)?)
}
