//! The emulator beside PoCL, which compiles the same OpenCL source for the host.

use anyhow::{Context, Result};

use super::launch::{KERNEL_TIME, TARGETS};
use super::opencl::{Inputs, TOLERANCE, Workload};
use super::table::{Figure, Table};

const RUNS: usize = 5;

pub fn measure() -> Result<Vec<Table>> {
    let (inputs, [first, second]) = (Inputs::new()?, Workload::sets()?);
    let method = format!(
        "clang compiles the kernels of `bench/workloads.cl` for the GPU, with ROCm's device libraries, and PoCL \
         compiles the same source for the host. PoCL's time is the CPU time of the kernel alone, on one thread. \
         {KERNEL_TIME} Each time is from the fastest of {RUNS} runs. The results must be identical or, where the \
         source says `close`, agree to {TOLERANCE:e}."
    );
    let second_method = "The file's second set of kernels is measured in the same way.";
    Ok(vec![compare(&method, &inputs, &first)?, compare(second_method, &inputs, &second)?])
}

fn compare(method: &str, inputs: &Inputs, workloads: &[Workload]) -> Result<Table> {
    let mut table = Table::new(method, &["Workload", "PoCL", "Emulated", "Slowdown"]);
    let mut slowdowns = Vec::new();
    for workload in workloads {
        let (pocl, expected) = inputs.run_on_pocl(workload, RUNS)?;
        for target in TARGETS {
            let launch = inputs.launch(workload, target);
            let emulated = launch.kernel_seconds("", RUNS)?;
            workload.check(&launch.output()?, &expected).with_context(|| format!("{} is wrong", launch.label()))?;
            table.add(launch.label(), Figure::slowdown(pocl, emulated));
            slowdowns.push((target, emulated / pocl));
        }
    }
    for target in TARGETS {
        let ratios: Vec<f64> = slowdowns.iter().filter(|it| it.0 == target).map(|it| it.1).collect();
        let worst = Figure::Ratio(ratios.iter().copied().fold(0.0, f64::max));
        for (name, figure) in [("Geometric mean", Figure::geometric_mean(&ratios)), ("Worst", worst)] {
            table.add(format!("{name} on {target}"), [Figure::Blank, Figure::Blank, figure]);
        }
    }
    Ok(table)
}
