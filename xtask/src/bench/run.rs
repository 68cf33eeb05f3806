//! What the virtual driver costs under ROCm 7, and a kernel under `run` beside the same under `launch`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use wavetap_testkit::{Compile, Run, workspace_root};

use super::cost::Cost;
use super::table::{Figure, Table};
use super::wavetap;
use crate::rocm::{PinnedTree, Release, source};

const TARGET: &str = "gfx942";
const ROUNDS: u32 = 1_000_000;
const RUNS: usize = 3;

pub fn measure() -> Result<Vec<Table>> {
    Ok(vec![starts()?, launches()?, long_kernel()?, growth()?])
}

/// `wavetap run` with these options, in the tree of ROCm 7. The caller adds the program.
fn run(options: &str) -> Command {
    let mut command = Release::Rocm7.enter(wavetap(""));
    command.args(format!("run --gpu {TARGET} {options} --").split_whitespace());
    command
}

fn speed() -> PathBuf {
    Release::Rocm7.hipcc("speed").flags([format!("--offload-arch={TARGET}")]).path()
}

/// The value in a `name value` line of `speed.hip`.
fn value(printed: &str, name: &str) -> Result<f64> {
    let value = printed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    Ok(value.with_context(|| format!("{name} is missing from:\n{printed}"))?.parse()?)
}

fn wall_time(command: &mut Command) -> Result<Figure> {
    let directory = tempfile::tempdir()?;
    Ok(Figure::Seconds(Cost::of(command.current_dir(&directory), RUNS)?.seconds))
}

fn starts() -> Result<Table> {
    let method = format!(
        "These are the wall times of whole programs under ROCm 7 on a virtual {TARGET}, from the fastest of {RUNS} \
         runs. There is no GPU to compare with, so all of `rocminfo`'s time is an upper bound on what the driver adds \
         to a start."
    );
    let (tree, mut table) = (PinnedTree::frameworks(), Table::new(method, &["Program", "Time"]));
    table.add("`true`, without wavetap", [wall_time(&mut tree.command("true"))?]);
    table.add("`true`", [wall_time(run("").arg("true"))?]);
    table.add("`rocminfo`", [wall_time(run("").arg("rocminfo"))?]);
    table.add("A HIP program that runs one empty kernel", [wall_time(run("").arg(speed()).arg("start"))?]);
    let gradient = wall_time(run("").arg("python3").arg(source("frameworks/with_jax.py")))?;
    table.add("A 64 by 64 gradient in JAX, with its default autotuning", [gradient]);
    Ok(table)
}

fn launches() -> Result<Table> {
    let method = "`xtask/rocm/speed.hip` launches an empty kernel and waits for it. The first figure is the median of \
        5,000 launches in a row. The second is the median of 200 launches that each follow a pause of 5 ms, in which \
        the queue goes to sleep. The third is the CPU time of the program and the driver together.";
    let printed = run("").arg(speed()).text();
    let mut table = Table::new(method, &["Measure", "Time"]);
    for (label, key) in [
        ("Launch and wait", "launch_us"),
        ("Launch and wait, after a pause", "launch_after_pause_us"),
        ("CPU time for each second that the GPU is idle", "idle_cpu_us_per_second"),
    ] {
        table.add(label, [Figure::Seconds(value(&printed, key)? / 1e6)]);
    }
    Ok(table)
}

fn long_kernel() -> Result<Table> {
    let method = format!(
        "The kernel `alu` of `bench/kernels.c` runs for {ROUNDS} rounds. The times are those of the whole process for \
         `launch`. For `run` they are those of the launch and its wait, in the program and the driver together. Each is \
         the best of {RUNS} runs."
    );
    let object = Compile::file(workspace_root().join("bench/kernels.c")).gpu(TARGET).flags(["-O3"]).path();
    let (folder, mut table) = (tempfile::tempdir()?, Table::new(method, &["Measure", "`launch`", "`run`", "Ratio"]));
    for (threads, label) in [("1", "one host thread"), ("2", "two host threads")] {
        let mut launch = wavetap("launch --kernel alu --grid 64 --block 256 --threads");
        launch.arg(threads).arg(&object).args(["out:result:65536", &format!("u32:{ROUNDS}")]).current_dir(&folder);
        let launched = Cost::of(&mut launch, RUNS)?;
        let printed = run(&format!("--threads {threads}")).arg(speed()).arg(&object).arg(ROUNDS.to_string()).text();
        for (measure, alone, key) in [("Wall", launched.seconds, "wall_us"), ("CPU", launched.cpu_seconds, "cpu_us")] {
            table.add(format!("{measure} time on {label}"), Figure::slowdown(alone, value(&printed, key)? / 1e6));
        }
    }
    Ok(table)
}

fn growth() -> Result<Table> {
    let method = "`xtask/rocm/speed.hip` allocates, fills and frees buffers of 256 bytes to 1 MB in a stream, and then \
        launches a graph of four kernels. The figures are the resident memory of the program and the driver together.";
    let printed = run("").arg(speed()).arg("growth").text();
    let mut table = Table::new(method, &["Work", "After a tenth", "At the end"]);
    for (label, name) in [("100,000 pool allocations", "pool"), ("10,000 graph launches", "graph")] {
        let at = |time| anyhow::Ok(Figure::Megabytes(value(&printed, &format!("{name}_{time}_kib"))? / 1024.0));
        table.add(label, [at("early")?, at("late")?]);
    }
    Ok(table)
}
