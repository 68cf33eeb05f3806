//! `run` and `debug` inside a `run`, as when a test script uses wavetap itself.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Fixture, expect_exit};

/// Command lines that start `./loader` under another wavetap.
const INNER: [&str; 6] = [
    "./wavetap run --",
    "./wavetap run --gpu gfx90a --",
    "./wavetap run --threads 1 --",
    "./wavetap run --gpu gfx90a -- ./wavetap run --gpu gfx90a --",
    "./wavetap debug --batch -ex run --",
    "./wavetap debug --gpu gfx90a --batch -ex run --",
];

pub fn an_outer_run_keeps_strict(fixture: &Fixture) -> Result<()> {
    for inner in INNER {
        let mut run = fixture.run(&format!("--strict -- {inner} ./loader heap overrun exit"));
        expect_exit(&mut run, Some(3), &["error: LDS store", "in kernel overrun\n"])?;
    }
    Ok(())
}

/// The counts in a file of `--stats`. Which tier ran an instruction depends on timing, so those keys are left out.
fn counts(fixture: &Fixture, file: &str) -> Result<Value> {
    let mut stats = fixture.json(file)?;
    let keys = stats.as_object_mut().context("--stats wrote no object")?;
    keys.retain(|key, _| key != "tiers" && key != "fallbacks");
    Ok(stats)
}

pub fn an_outer_run_counts_and_sees_faults(fixture: &Fixture) -> Result<()> {
    expect_exit(&mut fixture.run("--stats plain -- ./loader heap fill exit 3"), Some(0), &[])?;
    let plain = counts(fixture, "plain")?;
    ensure!(plain["dispatches"].as_u64() >= Some(3), "{plain}");
    for inner in INNER {
        expect_exit(&mut fixture.run(&format!("--stats outer -- {inner} ./loader heap fill exit 3")), Some(0), &[])?;
        let outer = counts(fixture, "outer")?;
        ensure!(outer == plain, "`{inner}` has changed the counts from {plain} to {outer}");

        let mut script = fixture.run("-- sh -c");
        expect_exit(script.arg(format!("{inner} ./loader heap fill fault; true")), Some(3), &["had a GPU fault"])?;
    }
    expect_exit(
        &mut fixture.run("--stats outer -- ./wavetap run --stats inner -- ./loader heap fill exit 3"),
        Some(0),
        &[],
    )?;
    ensure!(
        counts(fixture, "outer")? == plain && counts(fixture, "inner")? == plain,
        "both runs should have the counts"
    );
    let stops = "-- ./wavetap debug --batch -ex break+fill -ex run -ex continue -- ./loader heap fill exit";
    expect_exit(&mut fixture.run(stops), Some(0), &["hit Breakpoint 1"]).map(drop)
}

pub fn an_outer_run_keeps_its_tools(fixture: &Fixture) -> Result<()> {
    let expected = fixture.instructions_of_fill()?;
    for inner in INNER {
        expect_exit(
            &mut fixture.run(&format!("--tool profile --report report -- {inner} ./loader heap fill exit")),
            Some(0),
            &[],
        )?;
        let report = fixture.json("report")?;
        ensure!(report["wave_instructions"] == expected && report["partial"] == false, "`{inner}`: {report}");
    }
    let mut both = fixture.run("--tool profile -- ./wavetap run --dispatches - -- ./loader heap fill exit");
    expect_exit(&mut both, Some(2), &["already instruments the program"]).map(drop)
}
