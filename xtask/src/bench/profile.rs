//! What `--tool profile` costs: in instructions executed, and in time and memory to rewrite a large object.

use anyhow::Result;
use wavetap_testkit::KnownLaunch;

use super::cost::Cost;
use super::large::LargeObject;
use super::table::{Figure, Table};
use super::{REWRITTEN_TARGETS, executed_instructions, wavetap};

const RUNS: usize = 7;

pub fn measure() -> Result<Vec<Table>> {
    Ok(vec![added_instructions()?, rewriting()?])
}

fn added_instructions() -> Result<Table> {
    let method = "Each figure is the number of instructions that the emulator executes with `--tool profile`, divided \
        by the number without it, for a small launch of a kernel in `bench/kernels.c`. `stream` has only 12 to 14 \
        instructions, so the counters weigh most there. These are not times: all waves add to the same counters, so \
        on hardware the time may grow by far more.";
    let mut table = Table::new(method, &["Target", "`alu`", "`stream`", "`matmul`", "Geometric mean"]);
    for target in REWRITTEN_TARGETS {
        let growth =
            |launch| Ok(executed_instructions(launch, &["--tool=profile"])? / executed_instructions(launch, &[])?);
        let launches = KnownLaunch::benchmarks(target);
        let ratios = launches.iter().map(growth).collect::<Result<Vec<f64>>>()?;
        let mean = Figure::geometric_mean(&ratios);
        table.add(target, ratios.into_iter().map(Figure::Ratio).chain([mean]));
    }
    Ok(table)
}

fn rewriting() -> Result<Table> {
    let (object, directory) = (LargeObject::find()?, tempfile::tempdir()?);
    let (mut table, peer) = object.objdump_table(&format!(
        "`instrument` rewrites its kernels in parallel, and the fastest of {RUNS} runs counts. For scale, \
         llvm-objdump only disassembles the same object."
    ))?;
    let cost =
        Cost::of(wavetap("instrument --tool profile -o").arg(directory.path().join("out")).arg(&object.path), RUNS)?;
    table.add("`instrument --tool profile`", cost.figures(Some(peer)));
    Ok(table)
}
