//! `wavetap debug`

pub(crate) mod debuggee;
mod keyboard;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use wavetap_debug::{Console, Error};

use self::debuggee::Debuggee;
use self::keyboard::Keyboard;
use crate::status::{self, Status};
use crate::{output, terminal};

const DETAILS: &str = "\
Examples:
  wavetap debug --gpu gfx942 -- ./saxpy
  wavetap debug --pid 4711
  wavetap debug examples/collatz.hsaco --grid 1 --block 8 out:-:u32x8 u32:8
  wavetap debug --batch --ex run --ex backtrace --ex 'info locals' -- ./app

The commands are GDB's: type `help`. Compile with -g to see lines and variables.
A program needs AMD's amd-dbgapi, on the library path or under ROCM_PATH.
One kernel, with the arguments of `wavetap launch`, needs no ROCm.";

/// Debug GPU waves at source level: in a program, in a running process or in one kernel
#[derive(clap::Args)]
#[command(after_help = DETAILS, override_usage = "\
wavetap debug [OPTIONS] -- <PROGRAM>...
       wavetap debug [OPTIONS] --pid <N>
       wavetap debug [OPTIONS] <INPUT> --grid <X[,Y,Z]> --block <X[,Y,Z]> [ARG]...")]
pub(crate) struct Options {
    /// Run this command at the start, after the files of -x; GDB's -ex works too
    #[arg(long = "ex", visible_alias = "eval-command", value_name = "COMMAND", allow_hyphen_values = true)]
    commands: Vec<String>,
    /// Run the commands in this file at the start
    #[arg(short = 'x', long = "command", value_name = "FILE")]
    scripts: Vec<PathBuf>,
    /// Leave after those commands, with status 1 if any has failed
    #[arg(long)]
    batch: bool,
    #[command(flatten)]
    debuggee: Debuggee,
}

impl Options {
    pub fn run(self) -> Result<()> {
        self.debuggee.protect_scripts(&self.scripts)?;
        let (subject, _gpus) = self.debuggee.prepare()?;
        let mut console = Console::new(subject, tell);
        let (mut out, mut keyboard) = (output::transcript(), Keyboard::new(console.interrupt_flag())?);
        if let Some(pid) = self.debuggee.pid {
            console.attach(pid, &mut out)?;
        }
        let is_interactive = !self.batch && io::stdin().is_terminal();
        if is_interactive && self.commands.is_empty() && self.scripts.is_empty() {
            writeln!(out, "Type \"help\" for the commands, which are GDB's.")?;
            out.flush()?;
        }

        // With no commands to run, `--batch` must mean those that are piped in.
        let reads_input =
            !self.batch || self.commands.is_empty() && self.scripts.is_empty() && !io::stdin().is_terminal();
        let mut first = self.scripts.iter().map(|file| format!("source {}", file.display())).chain(self.commands);
        let mut has_failed = false;
        while console.exit_status().is_none() && keyboard.fatal_signal().is_none() {
            let line = match first.next() {
                None if !reads_input => None,
                None => keyboard.read(&mut console)?,
                line => line,
            };
            let Some(line) = line else { break };
            if line.trim().is_empty() && !is_interactive {
                continue;
            }
            match console.execute(&line, &mut out) {
                Err(Error::Output(error)) => return Err(error.into()),
                Err(error) => {
                    has_failed = true;
                    print(&mut io::stderr(), &error.to_string());
                }
                Ok(()) => {}
            }
        }
        if let Err(error) = console.end_input() {
            has_failed = true;
            print(&mut io::stderr(), &error.to_string());
        }
        let asked = console.exit_status().unwrap_or(0);
        console.close(&mut out)?;
        match keyboard.fatal_signal().map_or(asked, |signal| 128 + signal) {
            0 if has_failed && !is_interactive => Err(status::exit_with(Status::BadInput as u8)),
            0 => Ok(()),
            code => Err(status::exit_with(code)),
        }
    }
}

/// Prints what the session reports between commands.
fn tell(news: &str) {
    let is_warning = news.trim_start_matches("wavetap: ").starts_with("warning:");
    if is_warning { print(&mut io::stderr(), news) } else { print(&mut io::stdout(), news) }
}

fn print(out: &mut dyn Write, text: &str) {
    // A closed output ends the debugger at the next command's first line.
    _ = writeln!(out, "{}", terminal::escape_keeping_layout(text));
}

/// Respells the options that GDB takes with one dash, which would read as several letters.
pub(crate) fn respell(arguments: &mut [std::ffi::OsString]) {
    if arguments.get(1).is_some_and(|command| command == "debug") {
        for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
            if let Some(option @ ("-ex" | "-batch")) = argument.to_str() {
                *argument = format!("-{option}").into();
            }
        }
    }
}
