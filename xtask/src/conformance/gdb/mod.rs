//! Checks the virtual driver's debug interface under unmodified GDB and amd-dbgapi.

mod agreement;
mod attach;
pub mod driver_process;
mod sessions;
mod spinning;
pub mod suite;

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::conformance::Depth;
use crate::rocm::{TARGETS, gdb, gdb_command, hip_program, hip_program_for};

/// One chip for each layout of the context save area that `TARGETS` lacks, and then the other chips that amd-dbgapi
/// 0.77 supports.
const OTHER_LAYOUTS: [&str; 5] = ["gfx906", "gfx908", "gfx1010", "gfx1030", "gfx1201"];
const OTHER_CHIPS: [&str; 8] = ["gfx900", "gfx1011", "gfx1012", "gfx1031", "gfx1032", "gfx1101", "gfx1102", "gfx1200"];

type Case = fn(&Gpu) -> Result<()>;

pub fn check(depth: Depth) -> Result<String> {
    // Build GDB now, because that takes longer than the time limit of a program that waits for it to attach.
    gdb();
    let is_full = depth == Depth::Full;
    let mut cases: Vec<(&str, Case)> = Vec::new();
    let on_each: [Case; _] = [sessions::waves, attach::attach, attach::killed_debugger, agreement::same_registers];
    cases.extend(TARGETS.into_iter().flat_map(|chip| on_each.map(|case| (chip, case))));
    // These cases start GDB many times, so the sample uses one chip. The check of `wavetap debug` covers the same stops
    // on every chip.
    let stopping = if is_full { &TARGETS[..] } else { &TARGETS[..1] };
    cases.extend(stopping.iter().map(|&chip| (chip, sessions::stops as Case)));
    cases.extend([sessions::full_gpu as Case, sessions::stopped_in_fork].map(|case| (TARGETS[0], case)));
    cases.push(("gfx1030", sessions::chosen_chip));
    let others = OTHER_LAYOUTS.iter().chain(OTHER_CHIPS.iter().filter(|_| is_full));
    for chip in others.clone() {
        cases.push((chip, sessions::waves));
        cases.extend(is_full.then_some((*chip, sessions::stops as Case)));
    }
    run_all(depth, &cases)?;
    let (targets, others) = (TARGETS.join(", "), others.count());
    Ok(format!("{} cases on {targets} and {others} more chips", cases.len()))
}

fn run_all(depth: Depth, cases: &[(&'static str, Case)]) -> Result<()> {
    let failure =
        |&(chip, case): &(_, Case)| case(&Gpu { depth, chip }).err().map(|error| format!("{chip}: {error:#}"));
    let failures: Vec<_> = cases.par_iter().with_max_len(1).filter_map(failure).collect();
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

struct Gpu {
    depth: Depth,
    chip: &'static str,
}

impl Gpu {
    fn program(&self) -> PathBuf {
        if TARGETS.contains(&self.chip) { hip_program("debugged") } else { hip_program_for("debugged", self.chip) }
    }

    /// A `wavetap run` command that still needs the program's name. The time limit turns a hang into a failure.
    fn run(&self) -> Command {
        let mut command = self.depth.wavetap();
        command.args(["run", "--timeout", "300", "--gpu", self.chip, "--"]);
        command
    }

    /// What GDB and the program print for these commands.
    fn session(&self, commands: &[&str]) -> Result<String> {
        self.session_on(Some(self.chip), commands)
    }

    fn session_on(&self, chip: Option<&str>, commands: &[&str]) -> Result<String> {
        let mut gdb = gdb_command(self.depth.wavetap(), chip, commands);
        gdb.arg(self.program());
        transcript(gdb)
    }

    fn lanes(&self) -> u32 {
        if self.chip.starts_with("gfx9") { 64 } else { 32 }
    }
}

fn wave_count(text: &str) -> usize {
    text.lines().filter(|line| line.starts_with([' ', '*']) && line.contains("AMDGPU Wave")).count()
}

/// Runs a command, and returns its standard output and error interleaved.
fn transcript(mut command: Command) -> Result<String> {
    let (mut reader, writer) = io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's write end, so reading would never finish while it exists.
    drop(command);
    let mut text = Vec::new();
    reader.read_to_end(&mut text)?;
    child.wait()?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}
