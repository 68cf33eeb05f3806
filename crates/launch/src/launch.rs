//! The steps of a launch, from a job to its outcome.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use wavetap_emu::{Device, Dispatch, Execution, Host, StartError, Stats};
use wavetap_findings::{Finding, Findings, Summary};
use wavetap_runtime::Options;
use wavetap_runtime::checking::Checking;
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::job::{Job, Output};
use wavetap_runtime::modules::{Code, Modules};
use wavetap_tools::{Counters, Instrumenter, Report, Tally};

use crate::buffers::Buffers;
use crate::error::Error;
use crate::gpu::Gpu;
use crate::trace::Trace;

/// Runs a job to its end. A fault in its kernel is no error, but a finding in the outcome.
pub fn launch(job: &Job, options: Options) -> Result<Outcome, Error> {
    Launch::prepare(job, options)?.run(&(), &mut io::sink())
}

/// What came of running a kernel.
pub struct Outcome {
    /// Whether every wave ran to its end. If not, the last finding says why.
    pub has_finished: bool,
    /// What was wrong with the kernel.
    pub findings: Findings,
    /// What `wavetap check` has covered.
    pub summary: Summary,
    /// What the kernel executed.
    pub stats: Stats,
    /// What the tools have counted, if the code has any and the kernel got that far.
    pub report: Option<Report>,
    /// Why not all records of the probes could be written, if they could not.
    pub trace_error: Option<io::Error>,
    buffers: Buffers,
}

impl Outcome {
    /// Copies the `out:` and `io:` buffers and the dumped variables as the kernel left them, in the order of the job.
    pub fn outputs(&self) -> Result<Vec<Output>, Error> {
        self.buffers.outputs()
    }
}

/// A kernel that is ready to start: its code is loaded, and its arguments and variables are in memory.
pub struct Launch {
    gpu: Gpu,
    dispatch: Dispatch,
    kernel: String,
    checking: Checking,
    instrumented: Instrumented,
    /// Where the object that holds the kernel is loaded.
    base: u64,
    counters: Option<Counters>,
    trace: Option<Trace>,
}

impl Launch {
    /// Does all that comes before the kernel's first instruction. The time limit of `options` starts now.
    pub fn prepare(job: &Job, options: Options) -> Result<Self, Error> {
        let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let instrumented = instrument(job)?;
        let object = instrumented.code.object();
        let counters = Counters::find(object)?;

        let mut emulator_options = options.for_emulator();
        // A wave that waits for room in the trace's channel waits for the host, which is no deadlock.
        emulator_options.detect_deadlocks &= job.trace_buffer.is_none();
        let mut gpu = Gpu::new(job.gpu_for(object.required_target()), emulator_options, deadline)?;
        for (index, library) in job.libraries.iter().enumerate() {
            gpu.load(library, job.request.stack).map_err(|error| error.in_library(index))?;
        }
        if let Some(provider) = &instrumented.provider {
            gpu.load(provider, job.request.stack)?;
        }
        let base = gpu.load(&instrumented.code, job.request.stack)?;

        let dispatch = gpu.prepare(&object.kernel(&job.request.kernel)?, base, &job.request)?;
        job.set.iter().try_for_each(|assignment| gpu.set(assignment))?;
        job.dump.iter().try_for_each(|dump| gpu.dump(dump))?;
        let trace = job.trace_buffer.map(|capacity| Trace::new(&gpu, capacity)).transpose()?;
        let checking = Checking::for_launch(options, job.selection.clone(), &gpu.buffers.names);
        Ok(Self { gpu, dispatch, checking, kernel: job.request.kernel.clone(), instrumented, base, counters, trace })
    }

    /// Remarks for the user about instrumenting, such as a kernel that the tools had to leave as it was.
    pub fn notes(&self) -> &[String] {
        &self.instrumented.notes
    }

    /// A line of JSON for each site of a probe, if the job has asked for them.
    pub fn sites(&self) -> &[u8] {
        &self.instrumented.sites
    }

    /// Whether the code has a tool in it, and so gives a report.
    pub fn has_tools(&self) -> bool {
        self.counters.is_some()
    }

    /// Runs the kernel until it ends, faults, runs out of time, or `host` asks for a pause. The records that probes
    /// emit go to `records` meanwhile.
    pub fn run(mut self, host: &dyn Host, records: &mut (dyn Write + Send)) -> Result<Outcome, Error> {
        let trace = self.trace.take();
        let (modules, checking) = (&self.gpu.modules, &self.checking);
        let checked = checking.begin(&self.gpu.device, &self.dispatch, || modules);
        let execute = || self.gpu.execute(&self.dispatch, checked.checks.clone(), host);
        let (executed, trace_error) = match trace {
            Some(trace) => trace.stream_during(execute, records),
            None => (execute(), None),
        };
        let (stats, failure) = executed?;
        let has_finished = failure.is_none();
        let (checked, leaks) = (checking.finish(checked, || modules), checking.leaks(modules, |_| !has_finished));
        let mut summary = checked.summary;
        summary += &leaks.summary;
        let lds_overrun = self.lds_overrun(&stats).filter(|_| !checking.is_on());
        let findings = checked.findings.into_iter().chain(leaks.findings).chain(lds_overrun).chain(failure).collect();

        // What the tools have counted is worth most when the kernel has failed.
        let mut report = self.read_report()?.filter(|report| has_finished || !report.functions.is_empty());
        if let Some(report) = report.as_mut().filter(|_| !has_finished) {
            report.partial_because.push("the launch did not finish".into());
        }
        Ok(Outcome { has_finished, findings, summary, stats, report, trace_error, buffers: self.gpu.buffers })
    }

    fn read_report(&self) -> Result<Option<Report>, Error> {
        let Some(counters) = &self.counters else { return Ok(None) };
        let own = counters.addresses();
        let values = self.gpu.buffers.read(self.base.wrapping_add(own.start), own.end - own.start)?;
        Ok(Some(counters.report_of_launch(self.instrumented.code.object(), &values, &self.kernel)?))
    }

    /// The emulated GPU.
    pub fn device(&self) -> &Device {
        &self.gpu.device
    }

    /// Starts the dispatch, for a debugger that runs it itself.
    pub fn start(&self) -> Result<Execution<'_>, StartError> {
        let checked = self.checking.begin(&self.gpu.device, &self.dispatch, || &self.gpu.modules);
        self.gpu.device.start_with(&self.dispatch, checked.checks)
    }

    /// The kernel's dispatch.
    pub fn dispatch(&self) -> &Dispatch {
        &self.dispatch
    }

    /// The code objects that are loaded. They have the same addresses in every launch of one job.
    pub fn modules(&self) -> &Modules {
        &self.gpu.modules
    }

    /// What turns the kernel's faults into findings.
    pub fn explainer(&self) -> Explainer<'_> {
        self.gpu.explainer(&self.dispatch)
    }

    /// The warning for a kernel that has accessed LDS out of range, if `stats` show that it has.
    pub fn lds_overrun(&self, stats: &Stats) -> Option<Finding> {
        self.explainer().lds_overrun(self.gpu.device.target().chip(), &self.dispatch, stats)
    }

    /// What the `out:` and `io:` buffers and the dumped variables hold now.
    pub fn outputs(&self) -> Result<Vec<Output>, Error> {
        self.gpu.buffers.outputs()
    }
}

/// A job's code, with its tools and probes in it.
struct Instrumented {
    code: Code,
    /// The object that defines the external probes, which must be loaded first.
    provider: Option<Code>,
    notes: Vec<String>,
    sites: Vec<u8>,
}

fn instrument(job: &Job) -> Result<Instrumented, Error> {
    let plan = &job.instrumentation;
    if plan.is_empty() {
        return Ok(Instrumented { code: job.code.clone(), provider: None, notes: Vec::new(), sites: Vec::new() });
    }
    let (mut instrumenter, mut tally) = (Instrumenter::new(plan.clone())?, Tally::default());
    let mut result = instrumenter.apply(job.code.object(), |name| name == job.request.kernel)?;
    tally.add(&mut result);
    let notes = tally.check(&plan.probes, false)?;
    let parse = |bytes: Vec<u8>| Code::new(job.code.uri(), Arc::new(bytes));
    Ok(Instrumented {
        code: result.bytes.map_or_else(|| Ok(job.code.clone()), parse)?,
        provider: result.provider.map(parse).transpose()?,
        notes,
        sites: result.sites,
    })
}
