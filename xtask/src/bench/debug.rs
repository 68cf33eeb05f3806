//! `wavetap debug` beside GDB, on the same virtual GPU and the same amd-dbgapi.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::Run;

use super::table::{Figure, Table};
use super::wavetap;
use crate::rocm::{debug_command, gdb_command, hip_program};

const CHIP: &str = "gfx90a";
const BREAK: &str = "tbreak count_for_ever";
const RUNS: usize = 7;
/// The program launches this many workgroups, of one wave each.
const WAVES: usize = 2000;
/// Both debuggers print the time with this, so that their starts and ends are left out.
const CLOCK: &str = "shell date +@%s.%N";

#[derive(Clone, Copy)]
enum Debugger {
    Wavetap,
    Gdb,
}

pub fn measure() -> Result<Vec<Table>> {
    let mut ends = BTreeSet::new();
    let (ours, gdb) = (Debugger::Wavetap.measure(&mut ends)?, Debugger::Gdb.measure(&mut ends)?);
    ensure!(ends.len() == 1, "the debuggers' steps ended at different offsets: {ends:?}");

    let method = format!(
        "Both debuggers run on the same virtual {CHIP} and the same amd-dbgapi, and their steps must end at the same \
         instruction. Each figure is the wall time of the fastest of {RUNS} runs. The comparison favours wavetap: \
         `scripts/rocm-stack` builds GDB without optimisation, to keep its build short, and GDB also reads the \
         symbols of ROCm's host libraries. An optimised GDB has not been measured."
    );
    let mut table = Table::new(method, &["Job", "wavetap", "GDB"]);
    let list = format!("`info threads` with {WAVES} stopped waves");
    let jobs = ["Start, run to a kernel's first breakpoint, and quit", "`stepi 1000`", &list];
    for (index, job) in jobs.into_iter().enumerate() {
        table.add(job, [ours[index], gdb[index]].map(Figure::Seconds));
    }
    Ok(vec![table])
}

impl Debugger {
    /// The seconds for the three jobs. The offset at which the steps ended is added to `ends`.
    fn measure(self, ends: &mut BTreeSet<String>) -> Result<[f64; 3]> {
        let mut best = [f64::INFINITY; 3];
        for _ in 0..RUNS {
            let start = Instant::now();
            let printed = self.session(1, &[BREAK, "run"]);
            let breakpoint = start.elapsed().as_secs_f64();
            ensure!(
                printed.contains("hit Temporary breakpoint 1, ") && printed.contains("AMDGPU"),
                "no breakpoint was hit:\n{printed}"
            );

            let printed = self.session(1, &[BREAK, "run", CLOCK, "stepi 1000", CLOCK, "print $pc"]);
            let (steps, _) = timed(&printed)?;
            ends.insert(printed.rsplit_once(")+").context("the wave has left its kernel")?.1.into());

            // The host stops itself once every wave has started.
            let printed = self.session(WAVES, &["run", CLOCK, "info threads", CLOCK]);
            let (list, lines) = timed(&printed)?;
            ensure!(lines.matches("AMDGPU Wave").count() == WAVES, "there were fewer waves:\n{printed}");
            best = std::array::from_fn(|index| best[index].min([breakpoint, steps, list][index]));
        }
        Ok(best)
    }

    fn session(self, waves: usize, commands: &[&str]) -> String {
        let mut command = match self {
            Self::Wavetap => {
                let mut command = debug_command(wavetap(""));
                command.args(commands.iter().flat_map(|line| ["--ex", line])).args(["--batch", "--gpu", CHIP, "--"]);
                command
            }
            Self::Gdb => {
                let mut command = gdb_command(wavetap(""), Some(CHIP), commands);
                command.arg("--args");
                command
            }
        };
        command.arg(hip_program("counting")).arg(waves.to_string()).text()
    }
}

/// The seconds between the two readings of the clock, and what was printed between them.
fn timed(printed: &str) -> Result<(f64, &str)> {
    let mut parts = printed.split("\n@").skip(1).filter_map(|part| {
        let (time, rest) = part.split_once('\n')?;
        Some((time.parse::<f64>().ok()?, rest))
    });
    let ((start, between), (end, _)) = parts.next().zip(parts.next()).context("the clock was not read")?;
    Ok((end - start, between))
}
