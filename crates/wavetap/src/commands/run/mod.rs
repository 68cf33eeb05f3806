//! `wavetap run`

mod live;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use wavetap_emu::{Device, StartError};
use wavetap_isa::Target;
use wavetap_kfd::MAX_GPUS;
use wavetap_preload::{
    Counts, Ending, OutputName, Report, Settings, Verdict, VirtualGpu, end_like, has_real_gpu, supervise,
};

use crate::emulation::{Emulation, stats_json};
use crate::output::{self, OutputFile};
use crate::status::{self, Status};

/// Run an unmodified HIP or HSA program on a virtual GPU
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap run --gpu gfx942 -- ./saxpy
  wavetap run --tool profile --report profile.json -- ./app
  wavetap run --gpu gfx1100 --strict --timeout 600 -- ctest
  mpirun -n 2 wavetap run --stats 'rank%q{OMPI_COMM_WORLD_RANK}.json' -- ./solver

In the name of an output, %p is the ID and %q{NAME} a variable of each process that uses the GPU.
The exit status is the program's, but never 0 after a GPU fault in any of its processes.")]
pub(crate) struct Options {
    /// The virtual GPU, such as gfx942 or gfx90a:xnack+ [default: a real GPU, or else one that the program has code for]
    #[arg(long, value_name = "TARGET")]
    gpu: Option<String>,
    /// The number of virtual GPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_GPUS)))]
    gpus: Option<u32>,
    /// Each virtual GPU's memory, which costs host memory only once touched [default: 64]
    #[arg(long, value_name = "GIB", value_parser = clap::value_parser!(u64).range(1..=512))]
    gpu_memory: Option<u64>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    emulation: Emulation,
    #[command(flatten)]
    live: live::Live,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut program = Command::new(&self.command[0]);
        program.args(&self.command[1..]);
        let settings = self.virtual_gpus()?;
        let library = std::env::current_exe().context("cannot find wavetap's own executable")?;
        let gpu = settings.as_ref().map(|settings| VirtualGpu { library: &library, settings });
        if self.live.is_wanted() && !cfg!(preloadable) {
            return Err(
                Status::Unsupported.error("these options need a wavetap that was built on Linux, for its glibc")
            );
        }
        let tools = cfg!(preloadable).then(|| self.live.attach(&mut program, &library)).transpose()?;
        let report = supervise(program, gpu, self.emulation.timeout)?;

        // Trouble with the counts must not hide how the program ended.
        let saved = settings.and_then(|settings| settings.stats).map_or(Ok(()), |name| save_stats(&name, &report));
        let saved = tools.map_or(Ok(()), |tools| tools.finish(report.pid, cut_short(&report))).and(saved);
        if matches!(report.ending, Ending::Status(ending) if ending.success()) && report.verdict.is_none() {
            return saved;
        }
        saved.unwrap_or_else(|error| status::note(format_args!("{error:#}")));
        match (report.ending, report.verdict) {
            (Ending::Status(ending), Some((pid, verdict))) if ending.success() => Err(overruled(pid, verdict)),
            (Ending::Status(ending), _) => end_like(ending),
            (Ending::TimedOut, _) => {
                let seconds = self.emulation.timeout.unwrap_or_default().as_secs_f64();
                Err(Status::Timeout.error(format_args!("the program was ended after {seconds} s")))
            }
        }
    }

    /// The settings, or `None` to use the machine's own GPU.
    fn virtual_gpus(&self) -> Result<Option<Settings>> {
        let Emulation { threads, strict, ref stats, .. } = self.emulation;
        if self.gpu.is_none() && has_real_gpu() {
            if self.gpus.is_some() || self.gpu_memory.is_some() || threads.is_some() || strict || stats.is_some() {
                return Err(Status::Usage
                    .error("these options are for a virtual GPU; this machine has a real one, so add --gpu"));
            }
            status::note("running on this machine's GPU; --gpu chooses a virtual one");
            return Ok(None);
        }
        if !cfg!(preloadable) {
            return Err(
                Status::Unsupported.error("the virtual GPU needs a wavetap that was built on Linux, for its glibc")
            );
        }
        let mut settings = Settings::default();
        settings.target = self.gpu.as_deref().map(emulated_target).transpose()?;
        settings.stats = stats.as_deref().map(output_name).transpose()?;
        (settings.gpus, settings.memory) = (self.gpus, self.gpu_memory.map(|gib| gib << 30));
        (settings.strict, settings.threads) = (strict, threads);
        Ok(Some(settings))
    }
}

/// Why the program may not have done all its work.
fn cut_short(report: &Report) -> Option<String> {
    match (report.ending, report.verdict) {
        (Ending::TimedOut, _) => Some("the program ran out of time".into()),
        (_, Some((pid, _))) => Some(format!("the GPU stopped a kernel of process {pid}")),
        (Ending::Status(status), _) => status.code().is_none().then(|| format!("the program ended with {status}")),
    }
}

fn parse_name(path: &Path) -> Result<OutputName> {
    let wrong = |problem: &dyn Display| Status::Usage.error(format_args!("{}: {problem}", path.display()));
    path.to_str().ok_or_else(|| wrong(&"not UTF-8"))?.parse().map_err(|error| wrong(&error))
}

fn output_name(path: &Path) -> Result<OutputName> {
    let name = parse_name(path)?;
    // A folder that is missing should not come to light only after a long run.
    if let Some(path) = name.fixed().filter(|path| path != "-" && (!path.exists() || path.is_dir())) {
        OutputFile::create(&path)?;
    }
    Ok(name)
}

fn save_stats(name: &OutputName, report: &Report) -> Result<()> {
    let save = |path: &Path, counts: &Counts| {
        let mut json = stats_json(&counts.stats());
        json["dispatches"] = counts.dispatches.into();
        let line = format!("{json}\n").into_bytes();
        if path == "-" {
            let mut out = output::stdout();
            return Ok(out.write_all(&line).and_then(|()| out.flush())?);
        }
        OutputFile::create(path)?.commit(&line)
    };
    if report.stats.is_empty() && report.verdict.is_none() {
        // No process opened the GPU.
        return save(&name.expand(report.pid)?, &Counts::default());
    }
    report.stats.iter().try_for_each(|(path, counts)| save(path, counts))
}

fn overruled(pid: u32, verdict: Verdict) -> anyhow::Error {
    let (status, what) = match verdict {
        Verdict::Finding => (Status::Finding, "had a GPU fault"),
        Verdict::Unsupported => (Status::Unsupported, "needed something that the virtual GPU lacks"),
        _ => (Status::BadInput, "could not use the virtual GPU"),
    };
    status.error(format_args!("the program ended with status 0, but its process {pid} {what}"))
}

fn emulated_target(text: &str) -> Result<Target> {
    let target: Target = text.parse()?;
    if target.chip().is_generic() {
        let members: Vec<_> = target.chip().members().map(|chip| chip.name()).collect();
        anyhow::bail!("{target} is no GPU; its code runs on {}", members.join(", "));
    }
    if !Device::emulates(target.chip()) {
        return Err(Status::Unsupported.error(StartError::Target(target)));
    }
    Ok(target)
}
