//! How much `run` keeps of the code objects that a program loads. `xtask/rocm/retention.c` measures it from inside.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wavetap_testkit::Run;

use super::{CHIP, Fixture};
use crate::rocm::install_retention;

const OBJECT_KIB: u64 = 2048;
const LOADS: u64 = 24;
/// The most that resident memory may grow. Rewriting an object takes a few buffers of its size, which `malloc` may
/// keep. The bound does not depend on [`LOADS`], so a leak for each load exceeds it.
const RESIDENT_KIB: u64 = 8 * OBJECT_KIB;

/// The memory that the process uses, in KiB.
#[derive(Debug)]
struct MemoryUse {
    /// How much its resident memory has grown.
    resident: u64,
    /// The size of the temporary files with code objects that it has mapped.
    copies: u64,
}

/// Measures the memory use twice: with all objects loaded, and after unloading them.
fn measure(fixture: &Fixture, options: &str, arguments: &str) -> Result<[MemoryUse; 2]> {
    let printed = fixture.run(&format!("{options} -- ./retention {arguments} {LOADS}")).text();
    let step = |index| {
        let line: Value = serde_json::from_str(printed.lines().nth(index).context("a line is missing")?)?;
        let kib = |key| line[key].as_i64().map(|kib| kib.max(0) as u64).context("a number is missing");
        anyhow::Ok(MemoryUse { resident: kib("resident")?, copies: kib("copies")? })
    };
    Ok([step(0)?, step(1)?])
}

fn install(fixture: &Fixture) -> Result<()> {
    install_retention(fixture.directory.path(), CHIP, &fixture.wavetap("header").text(), OBJECT_KIB << 10)
}

pub fn loaded_objects_take_no_memory_and_leave_nothing(fixture: &Fixture) -> Result<()> {
    install(fixture)?;
    for (options, arguments, copies) in [
        ("", "heap distinct", LOADS),
        ("", "file distinct", LOADS),
        ("", "heap same", 1),
        ("--tool profile --dispatches log", "heap distinct", LOADS),
    ] {
        let [loaded, unloaded] = measure(fixture, options, arguments)?;
        let is_bounded = loaded.resident < RESIDENT_KIB && unloaded.resident < RESIDENT_KIB;
        ensure!(
            is_bounded && loaded.copies / OBJECT_KIB == copies && unloaded.copies == 0,
            "`{options}` with `{arguments}` holds {loaded:?} of {LOADS} objects, and {unloaded:?} after unloading them"
        );
    }
    Ok(())
}

pub fn the_tools_store_an_object_once(fixture: &Fixture) -> Result<()> {
    install(fixture)?;
    let mut run = fixture.run("--tool profile --report report -- sh -c");
    run.arg(format!("./retention heap same {LOADS} && du -sk \"$WAVETAP_TOOLS\" | cut -f 1 >stored")).text();
    let stored: u64 = fs::read_to_string(fixture.path("stored"))?.trim().parse()?;
    ensure!(stored < 2 * OBJECT_KIB, "the temporary directory has {stored} KiB for one object");
    let (report, expected) = (fixture.json("report")?, LOADS * fixture.instructions_of_fill()?);
    ensure!(report["wave_instructions"] == expected, "{} instructions, not {expected}", report["wave_instructions"]);
    Ok(())
}
