//! The `wavetap` command. It is a library only so that the executable can hold more than `main`; build tools on the
//! crates below it.

mod commands;
mod delivery;
mod files;
mod interrupt;
mod kernel_console;
mod options;
mod output;
mod status;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static HEAP: wavetap_preload::Heap = wavetap_preload::Heap;

/// Looks inside, instruments, runs and debugs AMD GPU programs, with or without the GPU
#[derive(Parser)]
#[command(name = "wavetap", version, max_term_width = 110, after_help = commands::OVERVIEW)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    options::input::watch_for_truncation();
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let stand_in = arguments.first().and_then(|program| commands::roc_obj::run_as(program.as_ref()));
    commands::debug::respell(&mut arguments);
    status::conclude(stand_in.unwrap_or_else(|| match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli.command.run(),
        Err(mistake) if mistake.use_stderr() => commands::check::suggest_program(mistake, &arguments).exit(),
        // Left to itself, clap would ignore a failure to print `--help` or `--version`.
        Err(help) => Ok(help.print()?),
    }))
}
