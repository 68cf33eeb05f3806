//! The arguments that name one kernel and say how to launch it.

use std::ffi::OsString;

use anyhow::Result;
use wavetap_debug::KernelRun;
use wavetap_isa::Target;
use wavetap_launch::{Argument, Assignment, Cause, Dump, Error, Output, Request};
use wavetap_object::Entry;
use wavetap_output::OutputFile;

use crate::files::Files;
use crate::input::{self, Filter};
use crate::numbers;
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
    /// The number of workgroups
    #[arg(long, value_name = "X[,Y,Z]", value_parser = numbers::dimensions, required = true)]
    grid: Option<[u32; 3]>,
    /// The number of work-items in a workgroup
    #[arg(long, value_name = "X[,Y,Z]", value_parser = numbers::dimensions, required = true)]
    block: Option<[u32; 3]>,
    /// Dynamic LDS for each workgroup
    #[arg(long, value_name = "BYTES", default_value_t = 0, value_parser = numbers::unsigned::<u32>)]
    lds: u32,
    /// Scratch added for each lane, if the kernel has a dynamic stack
    #[arg(long, value_name = "BYTES", default_value_t = Request::DEFAULT_STACK, value_parser = numbers::unsigned::<u32>)]
    stack: u32,
    /// Load another code object first, into the same executable
    #[arg(long, value_name = "FILE")]
    pub load: Vec<OsString>,
    /// Set a device variable at the start
    #[arg(long, value_name = "SYMBOL:ARG")]
    pub set: Vec<Assignment>,
    /// Save a device variable at the end; FILE - prints it
    #[arg(long, value_name = "SYMBOL:FILE[:TYPE]")]
    pub dump: Vec<Dump>,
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

    /// The kernel's code object, and what to ask of it.
    pub fn find(&self) -> Result<(Entry, Request)> {
        let (entry, kernel) = self.filter.search(&self.input)?.one_kernel()?;
        let [grid, block] = [self.grid, self.block].map(Option::unwrap_or_default);
        let mut request = Request::new(kernel, grid, block, self.arguments.clone());
        (request.lds, request.stack) = (self.lds, self.stack);
        Ok((entry, request))
    }

    /// The GPU that `--target` names, with the features that the code needs where it leaves them open.
    pub fn gpu_for(&self, code: Target) -> Target {
        let named = self.filter.target.as_deref().and_then(|text| text.parse::<Target>().ok());
        let chosen = |named, needed| if named == wavetap_isa::Setting::Any { needed } else { named };
        named.filter(|named| named.chip().runs(code.chip())).map_or(code, |named| {
            named.with_xnack(chosen(named.xnack(), code.xnack())).with_sramecc(chosen(named.sramecc(), code.sramecc()))
        })
    }

    /// The code object in each file of `--load` that runs on this GPU.
    pub fn providers(&self, gpu: Target) -> Result<Vec<Entry>> {
        let filter = Filter { target: Some(gpu.with_defaults().to_string()), kernel: None };
        self.load.iter().map(|file| Ok(filter.search([file])?.one_object()?.entry)).collect()
    }

    /// The files that the launch reads and writes.
    pub fn files(&self) -> Result<Files> {
        let mut files = Files::with_code(self.input.iter().chain(&self.load))?;
        files.buffers(self.arguments.iter().flat_map(Argument::files));
        files.buffers(self.set.iter().flat_map(Assignment::files)).write(self.dump.iter().map(Dump::file));
        Ok(files)
    }

    /// The launch for a debugger, checked. `None` if no kernel was named.
    pub fn to_debug(&self, options: wavetap_emu::Options) -> Result<Option<KernelRun>> {
        let Some(input) = &self.input else { return Ok(None) };
        if self.grid.is_none() || self.block.is_none() {
            return Err(Status::Usage.error(format_args!(
                "one kernel needs --grid and --block; to debug a whole program, write `wavetap debug -- {}`",
                shlex::try_quote(&input.to_string_lossy())?
            )));
        }
        let (entry, request) = self.find()?;
        let gpu = self.gpu_for(entry.code_object()?.required_target());
        let mut run = KernelRun::new(gpu, request, save_for_debugger);
        let providers = self.providers(gpu)?;
        run.code = providers.iter().chain([&entry]).map(|it| (it.uri().clone(), it.bytes().into())).collect();
        (run.options, run.set, run.dump) = (options, self.set.clone(), self.dump.clone());
        run.check().map_err(classify)?;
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

pub(crate) fn classify(error: Error) -> anyhow::Error {
    match &error {
        _ if error.is_unsupported() => Status::Unsupported.multiline_error(error),
        Error::Stopped(stopped) if stopped.cause == Cause::Paused => {
            Status::Timeout.multiline_error(format!("timed out: {error}"))
        }
        Error::Stopped(_) => Status::Finding.multiline_error(error),
        _ => error.into(),
    }
}
