//! `wavetap launch`

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use signal_hook::consts::SIGINT;
use wavetap_emu::{Dispatch, Host, Memory, Stats};
use wavetap_launch::{Cause, Error, Output, Request, Session};
use wavetap_object::{CodeObject, Entry};
use wavetap_tools::{Channel, Counters, Report};

use crate::emulation::{Emulation, stats_json};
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
        let (mut channels, mut bias) = (Vec::new(), 0);
        let mut load = |object| {
            bias = session.load(object).map_err(classify)?.base;
            channels.extend(Channel::variables(object)?.iter().map(|address| bias.wrapping_add(*address)));
            anyhow::Ok(())
        };
        for (provider, file) in providers.iter().zip(&self.kernel.load) {
            load(provider).with_context(|| format!("cannot load {}", file.display()))?;
        }
        probes.iter().chain([&object]).try_for_each(load)?;

        let memory = session.device().memory().clone();
        let dispatch = self.prepare(&mut session, &request)?;
        let code = self.kernel.code_files(&entry);
        let extras = [&self.instrumenting.sites, &self.results.report, &self.results.trace, &self.emulation.stats];
        let written = extras.into_iter().filter_map(|path| path.as_deref()).chain(session.output_files());
        output::protect(code.chain(self.instrumenting.inputs()), written)?;
        let open = |path| Trace::open(&memory, &channels, path, self.results.trace_buffer);
        let mut trace = self.results.trace.as_deref().map(open).transpose()?;
        let execute = || self.execute(&session, &request, &dispatch);
        let stats = match &mut trace {
            Some(trace) => trace.during(execute),
            None => execute(),
        };

        // What the tools and probes have found is worth most when the kernel has failed.
        let report =
            counters.map(|counters| read_report(&counters, &object, &memory, bias, &request.kernel)).transpose()?;
        trace.map_or(Ok(()), Trace::commit)?;
        if stats.is_ok() || self.results.trace.is_some() {
            instrumenter.commit()?;
        }
        let deliver = |report: Report| results::deliver(&report, self.results.report.as_deref());
        match stats {
            Ok(stats) => self.save(&session.outputs()?, &stats).and_then(|()| report.map_or(Ok(()), deliver)),
            Err(error) => {
                if let Some(mut report) = report.filter(|report| !report.functions.is_empty()) {
                    report.partial_because.push("the launch did not finish".into());
                    deliver(report).unwrap_or_else(|error| status::note(format_args!("{error:#}")));
                }
                Err(error)
            }
        }
    }

    fn prepare(&self, session: &mut Session, request: &Request) -> Result<Dispatch> {
        let dispatch = session.prepare(request).map_err(classify)?;
        self.kernel.set.iter().try_for_each(|assignment| session.set(assignment))?;
        self.kernel.dump.iter().try_for_each(|dump| session.dump(dump))?;
        let report = self.results.report.as_deref().filter(|path| *path != "-");
        kernel::check_writable(session.output_files().chain(self.stats_file()).chain(report))?;
        Ok(dispatch)
    }

    fn execute(&self, session: &Session, request: &Request, dispatch: &Dispatch) -> Result<Stats> {
        let deadline = self.emulation.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let watch = Watch::new(deadline)?;
        let result = session.execute(request, dispatch, &watch);
        let stats = match (result, watch.end()) {
            (Err(Error::Stopped(stopped)), true) if stopped.cause == Cause::Paused => {
                status::multiline_note(format_args!("interrupted: {stopped}"));
                return Err(status::exit_with(128 + SIGINT as u8));
            }
            (result, _) => result.map_err(classify)?,
        };
        if let Some(overrun) = wavetap_emu::LdsOverrun::of(dispatch, &stats) {
            status::note(overrun.note(format_args!("kernel {}", wavetap_object::demangle(&request.kernel))));
        }
        Ok(stats)
    }

    fn stats_file(&self) -> Option<&Path> {
        self.emulation.stats.as_deref().filter(|path| path.as_os_str() != "-")
    }

    /// No file takes its name until all are written.
    fn save(&self, outputs: &[Output], stats: &Stats) -> Result<()> {
        let mut files = kernel::write_all(outputs)?;
        if let Some(path) = self.stats_file() {
            files.push(kernel::write(path, |file| output::json_line(file, &stats_json(stats)))?);
        }
        files.into_iter().try_for_each(|file| file.commit(&[]))?;

        let mut out = output::stdout();
        for output in outputs.iter().filter(|output| output.path().is_none()) {
            write!(out, "{output}")?;
        }
        if self.emulation.stats.is_some() && self.stats_file().is_none() {
            output::json_line(&mut out, &stats_json(stats))?;
        }
        Ok(out.flush()?)
    }
}

fn read_report(counters: &Counters, object: &CodeObject, memory: &Memory, bias: u64, kernel: &str) -> Result<Report> {
    let addresses = counters.addresses();
    let mut values = vec![0; (addresses.end - addresses.start) as usize];
    memory.read(bias.wrapping_add(addresses.start), &mut values)?;
    Ok(counters.report_of_launch(object, &values, kernel)?)
}

/// Pauses the kernel at a deadline or at Ctrl-C.
struct Watch {
    deadline: Option<Instant>,
    interrupted: Arc<AtomicBool>,
}

impl Watch {
    fn new(deadline: Option<Instant>) -> Result<Self> {
        let interrupted = Arc::new(AtomicBool::new(false));
        // Once the flag is set, Ctrl-C ends the process as usual.
        signal_hook::flag::register_conditional_default(SIGINT, interrupted.clone())?;
        signal_hook::flag::register(SIGINT, interrupted.clone())?;
        Ok(Self { deadline, interrupted })
    }

    /// Stops catching Ctrl-C, and says whether it came.
    fn end(self) -> bool {
        self.interrupted.swap(true, Ordering::Relaxed)
    }
}

impl Host for Watch {
    fn should_pause(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed) || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
