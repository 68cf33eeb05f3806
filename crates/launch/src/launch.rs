//! The steps of a launch, from a job to its outcome.

use std::io::{self, Write};
use std::time::Duration;

use wavetap_emu::{Device, Dispatch, Execution, Host, StartError, Stats};
use wavetap_findings::{Finding, Findings, Summary};
use wavetap_runtime::Options;
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::job::{Job, Output, Request};
use wavetap_runtime::modules::Modules;
use wavetap_tools::Report;

use crate::buffers::Saved;
use crate::client::Client;
use crate::error::Error;
use crate::execute::execute;
use crate::host::LaunchHost;
use crate::hostcall::Hostcalls;
use crate::loaded::{LoadedKernel, deadline_after};
use crate::trace::Trace;

/// Runs a job to its end. A fault in its kernel is no error, but a finding in the outcome.
pub fn launch(job: &Job, options: Options) -> Result<Outcome, Error> {
    Launch::prepare(job, options, &())?.run(&(), &mut io::sink())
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
    saved: Saved,
}

impl Outcome {
    /// Copies the `out:` and `io:` buffers and the dumped variables as the kernel left them, in the order of the job.
    pub fn outputs(&self) -> Result<Vec<Output>, Error> {
        self.saved.outputs()
    }
}

impl LoadedKernel {
    /// Runs one dispatch on the caller's own arrays. The kernel comes back, as it was when it was loaded, if it has
    /// finished and can be launched again.
    pub fn launch(
        mut self,
        request: &Request,
        timeout: Option<Duration>,
        client: &dyn Client,
    ) -> Result<(Outcome, Option<Self>), Error> {
        self.gpu.deadline = deadline_after(timeout);
        let dispatch = self.gpu.prepare(&self.interface, request)?;
        let mut launch = Launch::new(self, dispatch, None);
        let outcome = launch.execute(client, &mut io::sink())?;
        let kernel = outcome.has_finished.then_some(launch.kernel).and_then(Self::restored);
        Ok((outcome, kernel))
    }
}

/// A kernel that is ready to start: its code is loaded, and its arguments and variables are in memory.
pub struct Launch {
    kernel: LoadedKernel,
    dispatch: Dispatch,
    trace: Option<Trace>,
}

impl Launch {
    /// Does all that comes before the kernel's first instruction. The time limit of `options` starts now. `client`
    /// serves the constructors of device variables.
    pub fn prepare(job: &Job, options: Options, client: &dyn Client) -> Result<Self, Error> {
        let mut kernel = LoadedKernel::load(job, options, client)?;
        let gpu = &mut kernel.gpu;
        let dispatch = gpu.prepare(&kernel.interface, &job.request)?;
        job.set.iter().try_for_each(|assignment| gpu.set(assignment))?;
        job.dump.iter().try_for_each(|dump| gpu.dump(dump))?;
        let trace = job.trace_buffer.map(|capacity| Trace::new(gpu, capacity)).transpose()?;
        Ok(Self::new(kernel, dispatch, trace))
    }

    fn new(kernel: LoadedKernel, dispatch: Dispatch, trace: Option<Trace>) -> Self {
        let buffers = &kernel.gpu.buffers;
        kernel.checking.begin_launch(&buffers.names, buffers.hostcalls.as_ref().map(Hostcalls::addresses));
        Self { kernel, dispatch, trace }
    }

    /// Remarks for the user about instrumenting, such as a kernel that the tools had to leave as it was.
    pub fn notes(&self) -> &[String] {
        self.kernel.notes()
    }

    /// A line of JSON for each site of a probe, if the job has asked for them.
    pub fn sites(&self) -> &[u8] {
        &self.kernel.instrumented.sites
    }

    /// Whether the code has a tool in it, and so gives a report.
    pub fn has_tools(&self) -> bool {
        self.kernel.counters.is_some()
    }

    /// Runs the kernel until it ends, faults, runs out of time, or `client` asks for a pause. The records that probes
    /// emit go to `records` meanwhile.
    pub fn run(mut self, client: &dyn Client, records: &mut (dyn Write + Send)) -> Result<Outcome, Error> {
        self.execute(client, records)
    }

    fn execute(&mut self, client: &dyn Client, records: &mut (dyn Write + Send)) -> Result<Outcome, Error> {
        let trace = self.trace.take();
        let LoadedKernel { gpu, checking, .. } = &self.kernel;
        let modules = &gpu.modules;
        let checked = checking.begin(&gpu.device, &self.dispatch, || modules);
        let execute = || execute(gpu, &self.dispatch, checked.checks.clone(), client);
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
        let mut report = self.kernel.read_report()?.filter(|report| has_finished || !report.functions.is_empty());
        if let Some(report) = report.as_mut().filter(|_| !has_finished) {
            report.partial_because.push("the launch did not finish".into());
        }
        Ok(Outcome { has_finished, findings, summary, stats, report, trace_error, saved: gpu.buffers.saved.clone() })
    }

    /// The emulated GPU.
    pub fn device(&self) -> &Device {
        &self.kernel.gpu.device
    }

    /// Starts the dispatch, for a debugger that runs it itself.
    pub fn start(&self) -> Result<Execution<'_>, StartError> {
        let checked = self.kernel.checking.begin(self.device(), &self.dispatch, || self.modules());
        self.device().start_with(&self.dispatch, checked.checks)
    }

    /// What a debugger runs the dispatch with, so that the kernel can print.
    pub fn host<'a>(&'a self, client: &'a dyn Client) -> impl Host {
        LaunchHost::new(&self.kernel.gpu, &self.dispatch, client)
    }

    /// The kernel's dispatch.
    pub fn dispatch(&self) -> &Dispatch {
        &self.dispatch
    }

    /// The code objects that are loaded. They have the same addresses in every launch of one job.
    pub fn modules(&self) -> &Modules {
        &self.kernel.gpu.modules
    }

    /// What turns the kernel's faults into findings.
    pub fn explainer(&self) -> Explainer<'_> {
        self.kernel.gpu.explainer(&self.dispatch)
    }

    /// The warning for a kernel that has accessed LDS out of range, if `stats` show that it has.
    pub fn lds_overrun(&self, stats: &Stats) -> Option<Finding> {
        self.explainer().lds_overrun(self.device().target().chip(), &self.dispatch, stats)
    }

    /// What the `out:` and `io:` buffers and the dumped variables hold now.
    pub fn outputs(&self) -> Result<Vec<Output>, Error> {
        self.kernel.gpu.buffers.saved.outputs()
    }
}
