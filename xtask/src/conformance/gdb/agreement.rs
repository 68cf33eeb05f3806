//! Checks that GDB and `wavetap debug` show the same registers. They attach to the same wave in turn, so even addresses
//! must agree.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::spinning::Spinning;
use super::{Gpu, transcript};
use crate::rocm::debug_command;

/// Enough steps for more than one iteration of the loop in the kernel `spin`.
const STEPS: usize = 16;

/// Each register's value, or its values by lane.
type Registers = BTreeMap<String, Vec<u64>>;

pub(super) fn same_registers(gpu: &Gpu) -> Result<()> {
    let program = Spinning::start(gpu, 1)?;
    // Continue twice: the second hit follows a whole iteration, so the registers do not depend on when the debugger
    // attached.
    let stop = ["break *lap", "continue", "continue", "delete"];
    let script = [&stop[..], &["info all-registers", "stepi"].repeat(STEPS), &["detach"]].concat();

    let attach = format!("attach {}", program.program);
    let in_gdb = gpu.session(&[&[&*attach], &script[..]].concat())?;
    let mut wavetap = debug_command(gpu.depth.wavetap());
    wavetap.args(["--batch", "--pid", &program.program.to_string()]);
    wavetap.args(script.iter().flat_map(|command| ["-ex", command]));
    let in_wavetap = transcript(wavetap)?;

    let (in_gdb, in_wavetap) = (listings(&in_gdb)?, listings(&in_wavetap)?);
    ensure!(in_gdb[0]["pc"] != in_gdb[1]["pc"], "the wave should move");
    for (step, (in_gdb, in_wavetap)) in in_gdb.iter().zip(&in_wavetap).enumerate() {
        for name in in_gdb.keys().chain(in_wavetap.keys()) {
            let (in_gdb, in_wavetap) = (in_gdb.get(name), in_wavetap.get(name));
            ensure!(
                in_gdb == in_wavetap,
                "after {step} steps, {name} is {in_gdb:x?} in GDB and {in_wavetap:x?} in wavetap"
            );
        }
    }
    program.finish()
}

/// Parses the outputs of `info all-registers`, each of which starts with v0.
fn listings(text: &str) -> Result<Vec<Registers>> {
    let mut listings = Vec::new();
    for (name, values) in text.lines().filter_map(register) {
        if name == "v0" {
            listings.push(Registers::new());
        }
        listings.last_mut().with_context(|| format!("v0 should come first:\n{text}"))?.insert(name.into(), values);
    }
    let is_whole = |listing: &Registers| ["pc", "exec", "s0"].iter().all(|&name| listing.contains_key(name));
    ensure!(listings.len() == STEPS && listings.iter().all(is_whole), "each step should list the registers:\n{text}");
    Ok(listings)
}

/// Reads `s4  0x10  16` or `v1  {0x1, 0x0 <repeats 63 times>}`.
fn register(line: &str) -> Option<(&str, Vec<u64>)> {
    let (name, rest) = line.split_once("  ").filter(|(name, _)| !name.is_empty() && !name.contains([' ', '\t']))?;
    let rest = rest.trim_start();
    let runs = rest.strip_prefix('{').map_or_else(|| rest.split(' ').next(), |list| list.strip_suffix('}'))?;
    let mut values = Vec::new();
    for run in runs.split(", ") {
        let (value, count) =
            run.strip_suffix(" times>").and_then(|run| run.split_once(" <repeats ")).unwrap_or((run, "1"));
        values.extend(vec![u64::from_str_radix(value.strip_prefix("0x")?, 16).ok()?; count.parse().ok()?]);
    }
    Some((name, values))
}
