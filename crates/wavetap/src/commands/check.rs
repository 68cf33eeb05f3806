//! `wavetap check`, which is `run` or `launch` with the checks on.

use std::ffi::OsString;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue};

use super::{launch, run};
use crate::options::checks::Checks;
use crate::options::emulation::Emulation;
use crate::options::gpus::Gpus;
use crate::options::kernel::KernelArguments;
use crate::status::Status;

const DETAILS: &str = "\
Examples:
  wavetap check --gpu gfx942 -- ./app
  wavetap check --gpu gfx1201 --leaks --sarif findings.sarif -- ctest
  wavetap check --only race --kernel reduce --shuffle 7 -- ./app
  wavetap check examples/collatz.hsaco --grid 1 --block 8 out:-:u32x8 u32:8

Compile with -g to see source lines. One kernel takes the arguments of `wavetap launch`, and needs no ROCm.
The exit status is 3 after any error, and otherwise the program's.";

/// Find memory errors, data races and uninitialised values
#[derive(clap::Args)]
#[command(after_help = DETAILS, override_usage = "\
wavetap check [OPTIONS] -- <PROGRAM>...
       wavetap check [OPTIONS] <INPUT> --grid <X[,Y,Z]> --block <X[,Y,Z]> [ARG]...")]
#[command(mut_args(KernelArguments::optional_but_kernel), mut_arg("strict", |strict| strict.hide(true)))]
pub(crate) struct Options {
    #[command(flatten)]
    gpus: Gpus,
    #[command(flatten)]
    checks: Checks,
    #[command(flatten)]
    emulation: Emulation,
    #[command(flatten, next_help_heading = "One kernel")]
    kernel: KernelArguments,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", last = true, conflicts_with = "input", help_heading = "Arguments")]
    program: Vec<OsString>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let Self { mut gpus, checks, emulation, mut kernel, program } = self;
        // `--gpu` and `--target` are two names for one thing, as under `run` and `launch`.
        let target = gpus.gpu.take().or(kernel.filter.target.take());
        if !program.is_empty() {
            gpus.gpu = target;
            return run::check(gpus, program, emulation, kernel.filter.kernel, checks);
        } else if gpus.are_chosen() {
            return Err(
                Status::Usage.error("--gpus, --gpu-memory and --no-pcie-atomics are for a program, which follows --")
            );
        } else if !kernel.is_given("check")? {
            return Err(Status::Usage.error("name a program after --, or a kernel as for `wavetap launch`"));
        }
        kernel.filter.target = target;
        launch::check(kernel, emulation, checks)
    }
}

/// Without `--`, a program's arguments are taken for a kernel's, and the complaint about them says nothing of that.
pub(crate) fn suggest_program(mut mistake: clap::Error, arguments: &[OsString]) -> clap::Error {
    let is_about_argument = mistake.get(ContextKind::InvalidArg).is_some_and(|it| it.to_string().starts_with("[ARG]"));
    let has_grid = arguments.iter().any(|it| it.as_encoded_bytes().starts_with(b"--grid"));
    if arguments.get(1).is_some_and(|it| it == "check") && is_about_argument && !has_grid {
        let tip = "to check a whole program, put `--` before it";
        mistake.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    mistake
}
