//! The emulator beside native code, and what `--strict` and `--tool memtrace` add to a plain run.

use anyhow::{Context, Result, ensure};

use super::launch::{KERNEL_TIME, Launch, TARGETS};
use super::opencl::{self, Workload};
use super::table::{Figure, Table};
use super::twins::{self, ALU, MATMUL, STREAM};

const RUNS: usize = 7;
/// Runs with checks or tools take longer, so they are repeated less often.
const OPTION_RUNS: usize = 3;

pub fn measure() -> Result<Vec<Table>> {
    let (twins, opencl) = (twins::Inputs::new()?, opencl::Inputs::new()?);
    let workloads: Vec<_> = Workload::sets()?.into_iter().flatten().collect();
    let (mut strict, mut memtrace) = (Vec::new(), Vec::new());
    for twin in [ALU, STREAM, MATMUL] {
        strict.extend(TARGETS.map(|target| twins.launch(&twin, target)));
    }
    let launches_of = |name: &str| {
        let workload = workloads.iter().find(|it| it.name == name).with_context(|| format!("no workload {name}"))?;
        anyhow::Ok(TARGETS.map(|target| opencl.launch(workload, target)))
    };
    for name in ["softmax", "gather", "bitonic", "doubles"] {
        strict.extend(launches_of(name)?);
    }
    memtrace.extend(TARGETS.map(|target| twins.launch(&MATMUL, target)));
    memtrace.extend(launches_of("sgemm")?);

    let strict_method = format!(
        "Those kernels and four of `bench/workloads.cl` run with and without `--strict`, and the outputs must be \
         identical. {KERNEL_TIME} Each time is from the fastest of {OPTION_RUNS} runs."
    );
    let memtrace_method =
        "The two tiled matrix products run with and without `--tool memtrace`, measured in the same way.";
    Ok(vec![
        beside_native(&twins)?,
        beside_plain(&strict_method, "--strict", &strict)?,
        beside_plain(memtrace_method, "--tool memtrace", &memtrace)?,
    ])
}

fn beside_native(inputs: &twins::Inputs) -> Result<Table> {
    let method = format!(
        "The kernels of `bench/kernels.c` run under `launch`, beside the same C that clang vectorises for the host, \
         and the outputs must be identical. `alu` is 50,000 rounds of integer and float arithmetic. `stream` has 134 \
         million work-items that each load twice and store. `matmul` multiplies matrices of 1024 by 1024, in tiles \
         through LDS. The times are CPU times of whole processes on one thread, from the fastest of {RUNS} runs, and \
         include reading and writing the files (48 MB for `stream`). The last column compares wall times."
    );
    let mut table = Table::new(method, &["Workload", "Native", "Emulated", "Slowdown", "Speed-up on two threads"]);
    for twin in [ALU, STREAM, MATMUL] {
        let (native, expected) = inputs.run_natively(&twin, RUNS)?;
        for target in TARGETS {
            let launch = inputs.launch(&twin, target);
            let cost = |options: &str| {
                let cost = launch.cost(options, RUNS)?;
                ensure!(
                    launch.output()? == expected,
                    "{} with {options} differs from the native result",
                    launch.label()
                );
                Ok(cost)
            };
            let (one, two) = (cost("--threads 1")?, cost("--threads 2")?);
            let figures = Figure::slowdown(native.cpu_seconds, one.cpu_seconds);
            table.add(launch.label(), figures.into_iter().chain([Figure::Ratio(one.seconds / two.seconds)]));
        }
    }
    Ok(table)
}

fn beside_plain(method: &str, option: &str, launches: &[Launch]) -> Result<Table> {
    let mut table = Table::new(method, &["Workload", "Plain", &format!("`{option}`"), "Slowdown"]);
    for launch in launches {
        let (plain, expected) = (launch.kernel_seconds("", OPTION_RUNS)?, launch.output()?);
        let seconds = launch.kernel_seconds(option, OPTION_RUNS)?;
        ensure!(launch.output()? == expected, "{option} changes the result of {}", launch.label());
        ensure!(!launch.printed(option)?.contains("Not covered"), "{option} leaves out {}", launch.label());
        table.add(launch.label(), Figure::slowdown(plain, seconds));
    }
    Ok(table)
}
