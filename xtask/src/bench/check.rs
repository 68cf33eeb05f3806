//! What `wavetap check` costs, beside a plain launch and beside Oclgrind's race detector.

use anyhow::{Context, Result, ensure};

use super::launch::{KERNEL_TIME, Launch, TARGETS};
use super::opencl::{Inputs, Workload};
use super::table::{Figure, Table};

const RUNS: usize = 3;
/// Oclgrind would take hours for whole launches, so it runs one workgroup in this many.
const OCLGRIND_SHARE: u32 = 512;

pub fn measure() -> Result<Vec<Table>> {
    let (inputs, [workloads, _]) = (Inputs::new()?, Workload::sets()?);
    let method = format!(
        "The first set of `bench/workloads.cl` runs under `launch` and under `check`, with as many workgroups as are \
         free of races, and the results must be identical. {KERNEL_TIME} The fastest of {RUNS} runs counts. \"Bounds\" \
         is `--only out-of-bounds,use-after-free`. \"Added memory\" is what all checks add to the peak of the process; \
         a kernel uses parts of three buffers of 16 MB. Oclgrind runs the same source with `--data-races` on one \
         thread, for one workgroup in {OCLGRIND_SHARE}, and its time is scaled up. All ratios are to the plain launch."
    );
    let mut table = Table::new(method, &["Workload", "Plain", "Bounds", "All checks", "Oclgrind", "Added memory"]);
    let mut slowdowns = Vec::new();
    for workload in workloads.iter().map(|it| it.with_workgroups(it.race_free_workgroups)) {
        let (oclgrind, _) = inputs.run_on_oclgrind(&workload.with_workgroups(workload.workgroups / OCLGRIND_SHARE))?;
        for target in TARGETS {
            let launch = inputs.launch(&workload, target);
            let (plain, plain_megabytes) = launch.kernel_cost("", RUNS)?;
            let (expected, check) = (launch.output()?, Launch { subcommand: "check", ..launch.clone() });
            let bounds = check.kernel_seconds("--only out-of-bounds,use-after-free", RUNS)?;
            let (all, megabytes) = check.kernel_cost("", RUNS).with_context(|| launch.label())?;
            ensure!(check.output()? == expected, "{} gives another result under `check`", launch.label());
            let ratios = [bounds, all, oclgrind * f64::from(OCLGRIND_SHARE)].map(|seconds| seconds / plain);
            let figures = [Figure::Seconds(plain)].into_iter().chain(ratios.map(Figure::Ratio));
            table.add(launch.label(), figures.chain([Figure::Megabytes(megabytes - plain_megabytes)]));
            slowdowns.push((target, ratios));
        }
    }
    for target in TARGETS {
        let column = |at: usize| Vec::from_iter(slowdowns.iter().filter(|it| it.0 == target).map(|it| it.1[at]));
        let [bounds, all, oclgrind] = [0, 1, 2].map(|at| Figure::geometric_mean(&column(at)));
        table.add(format!("Geometric mean on {target}"), [Figure::Blank, bounds, all, oclgrind, Figure::Blank]);
    }
    Ok(vec![table])
}
