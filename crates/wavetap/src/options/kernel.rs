//! The arguments that name one kernel and say how to launch it.

use std::ffi::OsString;

use anyhow::Result;
use wavetap_debug::KernelRun;
use wavetap_launch::Error;
use wavetap_output::OutputFile;
use wavetap_runtime::Options;
use wavetap_runtime::job::{Argument, Assignment, Dump, Job, Output, Request};
use wavetap_runtime::modules::Code;

use crate::files::Files;
use crate::options::input::{self, Filter};
use crate::options::numbers;
use crate::status::{self, Status};

#[derive(clap::Args, Clone)]
pub(crate) struct KernelArguments {
    #[arg(help = input::HELP, required = true)]
    input: Option<OsString>,
    /// The kernel's arguments
    #[arg(value_name = "ARG")]
    arguments: Vec<Argument>,
    #[command(flatten)]
    pub filter: Filter,
    /// The number of workgroups (HIP's gridDim)
    #[arg(long, value_name = "X[,Y,Z]", value_parser = numbers::dimensions, required = true)]
    grid: Option<[u32; 3]>,
    /// The number of work-items in a workgroup (HIP's blockDim)
    #[arg(long, value_name = "X[,Y,Z]", value_parser = numbers::dimensions, required = true)]
    block: Option<[u32; 3]>,
    /// Dynamic LDS (HIP's dynamic shared memory) for each workgroup
    #[arg(long, value_name = "BYTES", default_value_t = 0, value_parser = numbers::unsigned::<u32>)]
    lds: u32,
    /// Extra stack for each lane, if the kernel recurses or calls through pointers
    #[arg(long, value_name = "BYTES", default_value_t = Request::DEFAULT_STACK, value_parser = numbers::unsigned::<u32>)]
    stack: u32,
    /// Load another code object first, so that the kernel can use its variables
    #[arg(long, value_name = "FILE")]
    load: Vec<OsString>,
    /// Set a device variable at the start
    #[arg(long, value_name = "SYMBOL:ARG")]
    set: Vec<Assignment>,
    /// Save a device variable at the end; FILE - prints it
    #[arg(long, value_name = "SYMBOL:FILE[:TYPE]")]
    dump: Vec<Dump>,
}

impl KernelArguments {
    /// For `#[command(mut_args(KernelArguments::optional))]`, in a command that can also do without a kernel.
    pub fn optional(argument: clap::Arg) -> clap::Arg {
        match argument.get_id().as_str() {
            "input" => argument.required(false),
            "grid" | "block" | "kernel" | "lds" | "stack" | "load" | "set" | "dump" => {
                argument.required(false).requires("input")
            }
            _ => argument,
        }
    }

    /// The same for a command in which `--kernel` also chooses among the kernels of a program.
    pub fn optional_but_kernel(argument: clap::Arg) -> clap::Arg {
        if argument.get_id() == "kernel" { argument.help_heading("Checks") } else { Self::optional(argument) }
    }

    /// Whether a kernel is named, where that is optional. `command` is the subcommand's name.
    pub fn is_given(&self, command: &str) -> Result<bool> {
        let Some(input) = &self.input else { return Ok(false) };
        if self.grid.is_none() || self.block.is_none() {
            return Err(Status::Usage.error(format_args!(
                "one kernel needs --grid and --block; to {command} a whole program, write `wavetap {command} -- {}`",
                shlex::try_quote(&input.to_string_lossy())?
            )));
        }
        Ok(true)
    }

    /// Finds the kernel and the code objects of `--load`.
    pub fn job(&self) -> Result<Job> {
        let (entry, kernel) = self.filter.search(&self.input)?.one_kernel()?;
        let [grid, block] = [self.grid, self.block].map(Option::unwrap_or_default);
        let mut request = Request::new(kernel, grid, block, self.arguments.clone());
        (request.lds, request.stack) = (self.lds, self.stack);

        let mut job = Job::new(Code::of_entry(entry)?, request);
        (job.set, job.dump) = (self.set.clone(), self.dump.clone());
        job.gpu = self.filter.target.as_deref().and_then(|text| text.parse().ok());
        let gpu = job.gpu_for(job.code.object().required_target()).with_defaults();
        let for_gpu = Filter { target: Some(gpu.to_string()), ..Filter::default() };
        for file in &self.load {
            job.libraries.push(Code::of_entry(for_gpu.search([file])?.one_object()?.entry)?);
        }
        Ok(job)
    }

    /// Names the file of `--load` that an error is about.
    pub fn name_file(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Library { index, source } => {
                anyhow::Error::new(*source).context(format!("cannot load {}", self.load[index].display()))
            }
            error => error.into(),
        }
    }

    /// The files that the launch reads and writes.
    pub fn files(&self) -> Result<Files> {
        let mut files = Files::with_code(self.input.iter().chain(&self.load))?;
        files.buffers(self.arguments.iter().flat_map(Argument::files));
        files.buffers(self.set.iter().flat_map(Assignment::files)).write(self.dump.iter().map(Dump::file));
        Ok(files)
    }

    /// The launch for a debugger, checked. `None` if no kernel was named.
    pub fn to_debug(&self, options: Options) -> Result<Option<KernelRun>> {
        if !self.is_given("debug")? {
            return Ok(None);
        }
        let run = KernelRun::new(self.job()?, options, save_for_debugger).map_err(|error| self.name_file(error))?;
        self.files()?.check()?;
        Ok(Some(run))
    }
}

/// Writes each output that is meant for a file. None takes its name until it is committed.
pub(crate) fn write_all(outputs: &[Output]) -> wavetap_output::Result<Vec<OutputFile>> {
    let write =
        |output: &Output| Some(OutputFile::create(output.path()?).and_then(|it| it.fill(|out| output.write_to(out))));
    outputs.iter().filter_map(write).collect()
}

/// The debugger prints a failure and goes on, but a script must not take its session for a success.
fn save_for_debugger(outputs: &[Output]) -> Result<(), String> {
    write_all(outputs).and_then(OutputFile::commit_all).map_err(|error| {
        status::report(&status::exit_with(Status::BadInput as u8));
        error.to_string()
    })
}
