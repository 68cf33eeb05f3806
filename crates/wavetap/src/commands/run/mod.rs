//! `wavetap run`

mod live;
mod results;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use wavetap_findings::Finding;
use wavetap_live::ToolOptions;
use wavetap_output::run_directory::ResultsLost;
use wavetap_output::{Inputs, OutputName, check_writable, is_regular_file};
use wavetap_preload::{Ending, Failure, ResultFiles, RunOutcome, Settings, VirtualGpu, end_like, supervise};
use wavetap_runtime::job::BufferFiles;

use crate::delivery::Delivery;
use crate::files::Files;
use crate::options::checks::Checks;
use crate::options::emulation::Emulation;
use crate::options::findings::FindingFiles;
use crate::options::gpus::Gpus;
use crate::status::{self, Status};

/// Run an unmodified HIP or HSA program on a virtual GPU
#[derive(clap::Args)]
#[command(mut_arg("gpu", |gpu| gpu.alias("target")), after_help = "\
Examples:
  wavetap run --gpu gfx942 -- ./saxpy
  wavetap run --tool profile --report profile.json -- ./app
  wavetap run --gpu gfx1100 --strict --timeout 600 -- ctest
  mpirun -n 2 wavetap run --stats 'rank%q{OMPI_COMM_WORLD_RANK}.json' -- ./solver

In the name of an output, %p stands for the ID of each process that uses the GPU, and %q{NAME} \
for one of its environment variables.
The exit status is the program's, but never 0 after a GPU fault in any of its processes.")]
pub(crate) struct Options {
    #[command(flatten)]
    gpus: Gpus,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    emulation: Emulation,
    #[command(flatten)]
    live: live::Live,
    #[arg(skip)]
    checks: Option<Checks>,
}

/// `wavetap check` on a program.
pub(super) fn check(
    gpus: Gpus,
    command: Vec<OsString>,
    emulation: Emulation,
    kernel: Option<String>,
    checks: Checks,
) -> Result<()> {
    let mut live = live::Live::default();
    live.kernel = kernel;
    Options { gpus, command, emulation, live, checks: Some(checks) }.run()
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut program = Command::new(&self.command[0]);
        program.args(&self.command[1..]);
        let timeout = self.emulation.options().timeout;
        let mut tools = self.live.options();
        if tools.plan.is_empty() && (self.checks.is_some() || self.emulation.options().strict) {
            tools.kernel = None;
        }
        let inputs = self.check_files(&tools)?;
        let settings = self.virtual_gpus()?;
        let library = std::env::current_exe().context("cannot find wavetap's own executable")?;
        let gpu = settings.as_ref().map(|settings| VirtualGpu { library: &library, settings });
        if !tools.is_empty() && !cfg!(preloadable) {
            return Err(
                Status::Unsupported.error("these options need a wavetap that was built on Linux, for its glibc")
            );
        }
        let deadline = timeout.and_then(|timeout| SystemTime::now().checked_add(timeout));
        if let Some(deadline) = deadline {
            wavetap_output::stop_waiting_when(move || SystemTime::now() >= deadline);
        }
        (tools.inputs, tools.deadline) = (inputs.clone(), deadline);
        let collector = cfg!(preloadable).then(|| live::attach(&mut program, &library, tools)).transpose()?;
        let outcome = supervise(program, gpu, timeout)?;

        let mut delivery = Delivery::new(inputs);
        let (found, signals) = collector.map(|it| it.finish(outcome.pid, cut_short(&outcome).as_deref())).unzip();
        let found = found.unwrap_or_default();
        live::protect_inputs(&found, &mut delivery);
        if outcome.is_incomplete {
            delivery.fail(ResultsLost);
        }
        if let Some(settings) = &settings {
            results::save(&settings.files, &outcome, &mut delivery);
        }
        self.live.deliver(found, &mut delivery);
        if let Some(checks) = &self.checks {
            let (findings, summary) = &outcome.checked;
            checks.deliver(findings, summary, wavetap_findings::Unit::Dispatch, &mut delivery);
            if findings.iter().any(Finding::is_fault_of_program) {
                delivery.finish_after_failure(signals);
                return Err(status::exit_with(Status::Finding as u8));
            } else if summary.checked == 0 && summary.left_out > 0 && self.live.kernel.is_some() {
                delivery.fail(Status::BadInput.error("--kernel matches no kernel that the program has run"));
            }
        }
        if matches!(outcome.ending, Ending::Status(ending) if ending.success()) && outcome.failure.is_none() {
            return delivery.finish(signals);
        }
        delivery.finish_after_failure(signals);
        match (outcome.ending, outcome.failure) {
            (Ending::Status(ending), Some((pid, failure))) if ending.success() => {
                Err(failed_despite_status(pid, failure))
            }
            (Ending::Status(ending), _) => end_like(ending),
            (Ending::TimedOut, _) => {
                let seconds = timeout.unwrap_or_default().as_secs_f64();
                Err(Status::Timeout.error(format_args!("the program was ended after {seconds} s")))
            }
        }
    }

    /// Fails if an output would replace an input or another output. Returns the inputs, since each process expands the
    /// names with `%` for itself, and they must then be checked again.
    fn check_files(&self, tools: &ToolOptions) -> Result<Inputs> {
        let mut files = Files::default();
        self.live.add_inputs(files.run(&self.command).read(["/dev/stdin"]));
        for name in tools.outputs().chain(self.emulation.outputs()) {
            files.write([likely_path(name)?]);
        }
        for BufferFiles { input, result } in tools.buffers() {
            let result = result.map(likely_path).transpose()?;
            files.buffers([BufferFiles { input, result: result.as_deref() }]);
        }
        self.checks.iter().for_each(|checks| checks.add_files(&mut files));
        files.check_names()?;
        // Someone who takes `--trace` for a flag writes `run --trace ./app data`, and would lose their program.
        let results = tools.buffers().filter_map(|buffer| buffer.result);
        for name in tools
            .outputs()
            .chain(self.emulation.outputs())
            .chain(results)
            .chain(self.checks.iter().flat_map(Checks::output))
        {
            let name = likely_path(name)?;
            ensure!(!is_program(&name), "{} is a program, and would be lost; write to another file", name.display());
        }
        Ok(files.inputs().clone())
    }

    /// The settings, or `None` to use the machine's own GPU.
    fn virtual_gpus(&self) -> Result<Option<Settings>> {
        let (options, selection) = self.emulation.with_checks(self.checks.as_ref(), self.live.kernel.clone())?;
        let (stats, FindingFiles { findings, sarif }) = (&self.emulation.stats, &self.emulation.files);
        let needs_emulator = options.needs_emulator() || self.emulation.outputs().next().is_some();
        let Some(mut settings) = self.gpus.settings(needs_emulator)? else { return Ok(None) };
        let name = |path: &Option<PathBuf>| path.as_deref().map(output_name).transpose();
        settings.files = ResultFiles { stats: name(stats)?, findings: name(findings)?, sarif: name(sarif)? };
        (settings.options, settings.selection) = (options, selection);
        Ok(Some(settings))
    }
}

/// Why the program may not have done all its work.
fn cut_short(outcome: &RunOutcome) -> Option<String> {
    match (outcome.ending, outcome.failure) {
        (Ending::TimedOut, _) => Some("the program ran out of time".into()),
        (_, Some((pid, Failure::BadInput))) => Some(format!("process {pid} could not use the virtual GPU")),
        (_, Some((pid, _))) => Some(format!("the GPU stopped a kernel of process {pid}")),
        (Ending::Status(status), _) => status.code().is_none().then(|| format!("the program ended with {status}")),
    }
}

fn parse_name(path: &Path) -> Result<OutputName> {
    OutputName::try_from(path).map_err(|problem| Status::Usage.error(format_args!("{}: {problem}", path.display())))
}

/// Expands a name before any process has, with this environment and with a process ID that no real one has.
fn likely_path(name: &Path) -> Result<PathBuf> {
    Ok(parse_name(name)?.expand(u32::MAX).unwrap_or_else(|_| name.to_owned()))
}

fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    is_regular_file(path)
        && path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

/// The variable that numbers this process, if a launcher has started it as one of several ranks.
fn rank_variable() -> Option<&'static str> {
    const LAUNCHERS: [(&str, &str); 3] = [
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ];
    LAUNCHERS.into_iter().find(|(_, size)| std::env::var(size).is_ok_and(|size| size != "1")).map(|(rank, _)| rank)
}

fn output_name(path: &Path) -> Result<OutputName> {
    let name = parse_name(path)?;
    if let Some(rank) = rank_variable().filter(|_| name.fixed().is_some_and(|path| is_regular_file(&path))) {
        let path = path.display();
        status::note(format_args!("every rank that writes {path} replaces the others; put %q{{{rank}}} in the name"));
    }
    // A folder that is missing should not come to light only after a long run.
    name.fixed().as_deref().map_or(Ok(()), check_writable)?;
    Ok(name)
}

fn failed_despite_status(pid: u32, failure: Failure) -> anyhow::Error {
    let (status, what) = match failure {
        Failure::Finding => (Status::Finding, "had a GPU fault"),
        Failure::Unsupported => (Status::Unsupported, "needed something that the virtual GPU lacks"),
        _ => (Status::BadInput, "could not use the virtual GPU"),
    };
    status.error(format_args!("the program ended with status 0, but its process {pid} {what}"))
}
