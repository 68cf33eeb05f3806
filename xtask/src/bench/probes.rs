//! What a probe costs: in instructions when it is called, and in time and memory when it is inserted.

use anyhow::{Context, Result};
use wavetap_testkit::{Compile, KnownLaunch};

use super::cost::Cost;
use super::large::LargeObject;
use super::table::{Figure, Table};
use super::{REWRITTEN_TARGETS, executed_instructions, wavetap};

const RUNS: usize = 7;
const PROBES: &str = "void empty(void) {}
    unsigned long last; void trace(unsigned long address, unsigned site) { last = address + site; }";

pub fn measure() -> Result<Vec<Table>> {
    Ok(vec![calls()?, insertion()?])
}

fn probe_option(target: &str, function: &str) -> String {
    format!("--probe={}:{function}", Compile::c(PROBES).gpu(target).flags(["-O2"]).path().display())
}

fn calls() -> Result<Table> {
    let method = "These are the wave instructions that one call of an empty probe takes, including the probe's own \
        two. Each is the mean over a call before every instruction of `matmul` in `bench/kernels.c`. gfx1201 needs \
        more because it must wait before it reads a scalar register that was just written.";
    let mut table = Table::new(method, &["Target", "`--link merge`", "`--link external`"]);
    for target in REWRITTEN_TARGETS {
        let matmul = KnownLaunch::benchmarks(target).pop().context("no benchmark kernels")?;
        let plain = executed_instructions(&matmul, &[])?;
        let one_call = |link| {
            let probed = executed_instructions(&matmul, &[&probe_option(target, "empty"), "--at=instruction", link])?;
            anyhow::Ok(Figure::Instructions(probed / plain - 1.0))
        };
        table.add(target, [one_call("--link=merge")?, one_call("--link=external")?]);
    }
    Ok(table)
}

fn insertion() -> Result<Table> {
    let (object, directory) = (LargeObject::find()?, tempfile::tempdir()?);
    let (mut table, peer) = object.objdump_table(&format!(
        "`instrument` puts a probe before each of its memory accesses, and the fastest of {RUNS} runs counts. For \
         scale, llvm-objdump only disassembles the same object."
    ))?;
    for (label, function, arguments) in [
        ("`instrument`, with an empty probe", "empty", &[][..]),
        ("`instrument`, passing `address` and `site`", "trace", &["--arg=address", "--arg=site"]),
    ] {
        let mut command = wavetap("instrument -o");
        command.arg(directory.path().join("out")).arg(&object.path).arg(probe_option("gfx90a", function));
        table.add(label, Cost::of(command.arg("--at=memory").args(arguments), RUNS)?.figures(Some(peer)));
    }
    Ok(table)
}
