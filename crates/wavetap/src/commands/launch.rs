//! `wavetap launch`

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use wavetap_emu::{Dispatch, Host, Memory, Stats};
use wavetap_launch::{Cause, Error, Output, Request, Session};
use wavetap_object::{CodeObject, Entry};
use wavetap_output::{OutputFile, ending_signals, is_regular_file, is_standard_output};
use wavetap_tools::{Channel, Counters, Report};

use crate::commands::report::{show, sources_of};
use crate::emulation::{Emulation, stats_json};
use crate::files::Files;
use crate::instrumenting::Instrumenting;
use crate::instrumenting::results::{self, Results};
use crate::instrumenting::trace::Trace;
use crate::kernel::{self, KernelArguments, classify};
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
  wavetap launch examples/collatz.hsaco --grid 16 --block 64 out:steps.bin:4000 u32:1000 --tool profile
  wavetap launch libfoo.so --target gfx90a --kernel saxpy --grid 4 --block 256 \\
      u32:1024 f32:2 in:x.npy io:y.npy:result.npy";

/// Run one kernel on the built-in emulator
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
        let (entry, request) = self.kernel.find()?;
        let original = entry.code_object()?;
        let mut instrumenter = self.instrumenting.start()?;
        let rewrite = || instrumenter.rewrite(&original, |name| name == request.kernel);
        let rewritten = self.instrumenting.is_wanted().then(rewrite).transpose()?.flatten();
        instrumenter.check(false)?;
        let object = rewritten.as_ref().map_or(Ok(original), |rewritten| CodeObject::parse(&rewritten.bytes))?;
        let probes = rewritten.as_ref().and_then(|it| it.provider.as_deref()).map(CodeObject::parse).transpose()?;
        let target = self.kernel.gpu_for(object.required_target());
        let providers = self.kernel.providers(target)?;
        let providers = providers.iter().map(Entry::code_object).collect::<Result<Vec<_>, _>>()?;

        let counters = Counters::find(&object)?;
        if self.results.report.is_some() && counters.is_none() {
            return Err(Status::Usage.error(results::NO_TOOL));
        }

        let mut options = self.emulation.options();
        // Waves that wait for room in the channel wait for the host.
        options.detect_deadlocks &= self.results.trace.is_none();
        let mut session = Session::new(target, options).map_err(classify)?;
        let watch = Watch::new(self.emulation.timeout);
        let (mut channels, mut bias) = (Vec::new(), 0);
        let mut load = |object| {
            bias = session.load_with(object, request.stack, &watch).map_err(classify)?.base;
            channels.extend(Channel::variables(object)?.iter().map(|address| bias.wrapping_add(*address)));
            anyhow::Ok(())
        };
        for (provider, file) in providers.iter().zip(&self.kernel.load) {
            load(provider).with_context(|| format!("cannot load {}", file.display()))?;
        }
        probes.iter().chain([&object]).try_for_each(load)?;

        let memory = session.device().memory().clone();
        let dispatch = self.prepare(&mut session, &request)?;
        let mut files = self.files()?;
        files.check()?;
        let open = |path| Trace::open(&memory, &channels, path, self.results.trace_buffer);
        let mut trace = self.results.trace.as_deref().map(open).transpose()?;
        let execute = || self.execute(&session, &request, &dispatch, &watch);
        let stats = match &mut trace {
            Some(trace) => trace.during(execute),
            None => execute(),
        };

        // What the tools and probes have found is worth most when the kernel has failed.
        let report =
            counters.map(|counters| read_report(&counters, &object, &memory, bias, &request.kernel)).transpose()?;
        if let Some(report) = &report {
            files.read(sources_of(report)).check_names()?;
        }
        let has_trace = trace.is_some();
        let traced = trace.map_or(Ok(()), Trace::commit);
        let sites = instrumenter.into_sites().filter(|_| stats.is_ok() || has_trace);
        let saved = [traced, OutputFile::commit_all(sites).map_err(Into::into)];
        match stats {
            Ok(stats) => {
                let delivered = self.deliver(Some((&session, &stats)), report.as_ref());
                status::combine(saved.into_iter().chain([delivered]))
            }
            Err(error) => {
                let mut report = report.filter(|report| !report.functions.is_empty());
                report.iter_mut().for_each(|report| report.partial_because.push("the launch did not finish".into()));
                let delivered = status::combine(saved.into_iter().chain([self.deliver(None, report.as_ref())]));
                delivered.unwrap_or_else(|error| status::note(format_args!("{error:#}")));
                Err(error)
            }
        }
    }

    fn prepare(&self, session: &mut Session, request: &Request) -> Result<Dispatch> {
        let dispatch = session.prepare(request).map_err(classify)?;
        self.kernel.set.iter().try_for_each(|assignment| session.set(assignment))?;
        self.kernel.dump.iter().try_for_each(|dump| session.dump(dump))?;
        Ok(dispatch)
    }

    fn files(&self) -> Result<Files> {
        let mut files = self.kernel.files()?;
        self.instrumenting.add_inputs(&mut files);
        let extras = [&self.instrumenting.sites, &self.results.report, &self.results.trace, &self.emulation.stats];
        files.write(extras.into_iter().flatten());
        Ok(files)
    }

    fn execute(&self, session: &Session, request: &Request, dispatch: &Dispatch, watch: &Watch) -> Result<Stats> {
        let stats = match watch.catching_signals(|| session.execute(request, dispatch, watch))? {
            (Err(Error::Stopped(stopped)), Some(signal)) if stopped.cause == Cause::Paused => {
                status::multiline_note(format_args!("interrupted: {stopped}"));
                return Err(status::exit_with(128 + signal));
            }
            (result, _) => result.map_err(classify)?,
        };
        if let Some(overrun) = wavetap_emu::LdsOverrun::of(dispatch, &stats) {
            status::note(overrun.note(format_args!("kernel {}", wavetap_object::demangle(&request.kernel))));
        }
        Ok(stats)
    }

    /// Saves and prints the report, and the results of a kernel that has finished. Regular files go first, since a
    /// pipe can close or stall.
    fn deliver(&self, finished: Option<(&Session, &Stats)>, report: Option<&Report>) -> Result<()> {
        let outputs = finished.map_or(Ok(Vec::new()), |(session, _)| session.outputs())?;
        let stats = finished.map(|(_, stats)| stats_json(stats));
        let (stats_file, report_file) = (self.emulation.stats.as_deref(), self.results.report.as_deref());
        let save_report = || match report_file.zip(report) {
            Some((path, report)) => Ok(wavetap_output::save(path, |out| report.write_json(out))?),
            None => Ok(()),
        };
        let write_stats = || {
            let write = |(path, stats)| OutputFile::create(path)?.fill(|out| output::json_line(out, stats));
            stats_file.zip(stats.as_ref()).map(write).transpose()
        };
        let is_report_file = report_file.is_some_and(is_regular_file);
        let is_stats_file = stats_file.is_some_and(is_regular_file);

        let mut outcomes = Vec::from_iter(is_report_file.then(save_report));
        // No buffer replaces its file until all are written, so that a launch with `io:` can be repeated if it fails.
        let save_buffers = || {
            let stats = if is_stats_file { write_stats()? } else { None };
            OutputFile::commit_all(kernel::write_all(&outputs)?.into_iter().chain(stats))
        };
        outcomes.push(save_buffers().map_err(Into::into));
        let mut printed = outputs.iter().filter(|output| output.path().is_none());
        outcomes.push(output::print(|out| printed.try_for_each(|output| write!(out, "{output}"))));
        outcomes.extend((!is_stats_file).then(|| Ok(OutputFile::commit_all(write_stats()?)?)));
        outcomes.extend((!is_report_file).then(save_report));
        let binary_outputs = outputs.iter().filter_map(Output::path).chain(self.results.trace.as_deref());
        let summary = report.filter(|_| !report_file.is_some_and(is_standard_output));
        outcomes.extend(summary.map(|report| show(report, binary_outputs)));
        status::combine(outcomes)
    }
}

fn read_report(counters: &Counters, object: &CodeObject, memory: &Memory, bias: u64, kernel: &str) -> Result<Report> {
    let addresses = counters.addresses();
    let mut values = vec![0; (addresses.end - addresses.start) as usize];
    memory.read(bias.wrapping_add(addresses.start), &mut values)?;
    Ok(counters.report_of_launch(object, &values, kernel)?)
}

/// Pauses the kernel at a deadline, or at a signal such as Ctrl-C. From then on, no output waits for a stalled reader.
#[derive(Clone)]
struct Watch {
    deadline: Option<Instant>,
    /// The number of the signal that has come, or 0.
    signal: Arc<AtomicUsize>,
}

impl Watch {
    fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let watch = Self { deadline, signal: Arc::default() };
        let for_outputs = watch.clone();
        wavetap_output::stop_waiting_when(move || for_outputs.should_pause());
        watch
    }

    /// Catches the signals that end a command during `work`, and says which came. One can come twice, as it does from
    /// `timeout`.
    fn catching_signals<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Option<u8>)> {
        // Once this is set, the signals end the process as usual.
        let is_fatal = Arc::new(AtomicBool::new(false));
        for signal in ending_signals() {
            signal_hook::flag::register_conditional_default(signal as _, is_fatal.clone())?;
            signal_hook::flag::register_usize(signal as _, self.signal.clone(), signal as usize)?;
        }
        let result = work();
        is_fatal.store(true, Ordering::Relaxed);
        Ok((result, self.signal()))
    }

    fn signal(&self) -> Option<u8> {
        Some(self.signal.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0)
    }
}

impl Host for Watch {
    fn should_pause(&self) -> bool {
        self.signal().is_some() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
