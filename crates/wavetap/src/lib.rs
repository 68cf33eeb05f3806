//! The `wavetap` command. It is a library only so that the executable can hold more than `main`; build tools on the
//! crates below it.

mod commands;
mod emulation;
mod input;
mod instrumenting;
mod output;
mod sources;
mod status;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Looks inside, instruments and runs AMD GPU programs, with or without the GPU
#[derive(Parser)]
#[command(name = "wavetap", version, max_term_width = 110, after_help = commands::OVERVIEW)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let stand_in = std::env::args_os().next().and_then(|program| commands::roc_obj::run_as(program.as_ref()));
    status::conclude(stand_in.unwrap_or_else(|| Cli::parse().command.run()))
}
