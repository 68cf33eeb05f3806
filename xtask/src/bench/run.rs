//! What the virtual driver costs under AMD's own runtime, and a kernel under `run` beside the same under `launch`.

use std::process::Command;

use anyhow::{Context, Result};
use wavetap_testkit::{Compile, Run, workspace_root};

use super::cost::Cost;
use super::table::{Figure, Table};
use super::wavetap;
use crate::rocm::{Debian, hip_program};

const TARGET: &str = "gfx942";
const ROUNDS: u32 = 100_000;
const RUNS: usize = 3;

pub fn measure() -> Result<Vec<Table>> {
    Ok(vec![starts()?, launches()?, long_kernel()?])
}

/// `wavetap run` with these options. The caller adds the program.
fn run(options: &str) -> Command {
    wavetap(&format!("run --gpu {TARGET} {options} --"))
}

fn wall_time(command: &mut Command) -> Result<Figure> {
    let directory = tempfile::tempdir()?;
    Ok(Figure::Seconds(Cost::of(command.current_dir(&directory), RUNS)?.seconds))
}

fn starts() -> Result<Table> {
    let method = format!(
        "These are the wall times of whole programs on a virtual {TARGET}, from the fastest of {RUNS} runs. There is no \
         GPU to compare with, so all of `rocminfo`'s time is an upper bound on what the driver adds to a start."
    );
    let debian = Debian::with("rocminfo");
    let rocminfo = debian.command_line(&debian.path("usr/bin/rocminfo"), None);
    let mut table = Table::new(method, &["Program", "Time"]);
    table.add("`true`, without wavetap", [wall_time(&mut Command::new("true"))?]);
    table.add("`true`", [wall_time(run("").arg("true"))?]);
    table.add("`rocminfo`", [wall_time(run("").args(rocminfo))?]);
    table.add("A HIP program that runs one empty kernel", [wall_time(run("").arg(hip_program("speed")).arg("start"))?]);
    Ok(table)
}

fn launches() -> Result<Table> {
    let method = "`xtask/rocm/speed.hip` launches an empty kernel and waits for it. The first figure is the median of \
        5,000 launches in a row. The second is the median of 200 launches that each follow a pause of 5 ms, in which \
        the queue goes to sleep. The third is the CPU time of the program and the driver together.";
    let printed = run("").arg(hip_program("speed")).text();
    let mut table = Table::new(method, &["Measure", "Time"]);
    for (label, key) in [
        ("Launch and wait", "launch_us "),
        ("Launch and wait, after a pause", "launch_after_pause_us "),
        ("CPU time for each second that the GPU is idle", "idle_cpu_us_per_second "),
    ] {
        let value = printed.lines().find_map(|line| line.strip_prefix(key));
        let microseconds: f64 = value.with_context(|| format!("{key}is missing from:\n{printed}"))?.parse()?;
        table.add(label, [Figure::Seconds(microseconds / 1e6)]);
    }
    Ok(table)
}

fn long_kernel() -> Result<Table> {
    let method = format!(
        "The kernel `alu` of `bench/kernels.c` runs for {ROUNDS} rounds. The wall time is that of the whole process for \
         `launch`, and that of the launch and its wait for `run`. Each is the fastest of {RUNS} runs."
    );
    let object = Compile::file(workspace_root().join("bench/kernels.c")).gpu(TARGET).flags(["-O3"]).path();
    let mut table = Table::new(method, &["Host threads", "`launch`", "`run`"]);
    for threads in ["1", "2"] {
        let mut launch = wavetap("launch --kernel alu --grid 64 --block 256 --threads");
        let launched =
            wall_time(launch.arg(threads).arg(&object).args(["out:result:65536", &format!("u32:{ROUNDS}")]))?;
        let mut program = run(&format!("--threads {threads}"));
        let printed = program.arg(hip_program("speed")).arg(&object).arg(ROUNDS.to_string()).text();
        table.add(threads, [launched, Figure::Seconds(printed.trim_end().parse()?)]);
    }
    Ok(table)
}
