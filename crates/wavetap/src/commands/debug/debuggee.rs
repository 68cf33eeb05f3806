//! The arguments that say what to debug.

use std::ffi::OsString;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use wavetap_debug::Inferior;
use wavetap_preload::{Debugging, VirtualGpu};

use crate::options::emulation::EmulatorOptions;
use crate::options::gpus::Gpus;
use crate::options::kernel::KernelArguments;
use crate::status::Status;

#[derive(clap::Args)]
#[command(mut_args(KernelArguments::optional))]
pub(crate) struct Debuggee {
    /// Attach to a running process. It runs on when the debugger leaves
    #[arg(long, short, value_name = "N", value_parser = crate::options::numbers::unsigned::<u32>)]
    #[arg(conflicts_with_all = ["input", "program", "gpu", "gpus", "gpu_memory", "no_pcie_atomics", "threads", "strict"])]
    pub pid: Option<u32>,
    #[command(flatten)]
    gpus: Gpus,
    #[command(flatten)]
    emulator: EmulatorOptions,
    #[command(flatten, next_help_heading = "One kernel")]
    kernel: KernelArguments,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", last = true, conflicts_with = "input", help_heading = "Arguments")]
    program: Vec<OsString>,
}

impl Debuggee {
    /// What the debugger's `run` will start, and the guard that lets amd-dbgapi reach virtual GPUs. The guard must
    /// outlive the debugger's session.
    pub fn prepare(&self) -> Result<(Inferior, Option<Rc<Debugging>>)> {
        if let Some(pid) = self.pid {
            let joined = if Debugging::is_inherited() { None } else { Debugging::join(pid)? };
            return Ok((Inferior::None, joined.map(Rc::new)));
        }
        let Some((name, arguments)) = self.program.split_first() else { return Ok((self.kernel()?, None)) };
        let (name, arguments, gpus) = (name.clone(), arguments.to_vec(), self.virtual_gpus()?.map(Rc::new));
        let kept = gpus.clone();
        let command = move |typed: Option<&str>| {
            let mut command = Command::new(if typed.is_some() { "/bin/sh".as_ref() } else { name.as_os_str() });
            match typed {
                Some(typed) => command.arg("-c").arg(format!("exec \"$0\" {typed}")).arg(&name),
                None => command.args(&arguments),
            };
            gpus.iter().for_each(|gpus| gpus.prepare(&mut command));
            command
        };
        Ok((Inferior::Program(Box::new(command)), kept))
    }

    /// Fails if a result of the kernel would replace a file of commands.
    pub fn protect_scripts(&self, scripts: &[std::path::PathBuf]) -> Result<()> {
        self.kernel.files()?.read(scripts).read(["/dev/stdin"]).check_names()
    }

    fn kernel(&self) -> Result<Inferior> {
        match self.kernel.to_debug(self.emulator.options())? {
            None => Err(Status::Usage.error("say what to debug: `-- PROGRAM`, `--pid N`, or a kernel as for `launch`")),
            Some(_) if self.gpus.are_chosen() => Err(Status::Usage.error(
                "--gpu, --gpus, --gpu-memory and --no-pcie-atomics are for a program; --target chooses one kernel's GPU",
            )),
            Some(run) => Ok(Inferior::Kernel(Box::new(run))),
        }
    }

    fn virtual_gpus(&self) -> Result<Option<Debugging>> {
        // Under `run`, the program gets a session inside that one's, which then hears of the faults that are caught.
        let options = self.emulator.options();
        let needs_emulator = options.needs_emulator() || Debugging::is_inherited();
        let Some(mut settings) = self.gpus.settings(needs_emulator)? else { return Ok(None) };
        settings.options = options;
        let library = std::env::current_exe().context("cannot find wavetap's own executable")?;
        Ok(Some(Debugging::start(VirtualGpu { library: &library, settings: &settings })?))
    }
}
