//! `run` and `debug` inside a `run`, as when a test script uses wavetap itself.

use anyhow::{Result, ensure};

use super::{Folder, ends};

/// Command lines that start `./loader` under another wavetap.
const INNER: [&str; 6] = [
    "./wavetap run --",
    "./wavetap run --gpu gfx90a --",
    "./wavetap run --threads 1 --",
    "./wavetap run --gpu gfx90a -- ./wavetap run --gpu gfx90a --",
    "./wavetap debug --batch -ex run --",
    "./wavetap debug --gpu gfx90a --batch -ex run --",
];

pub fn an_outer_run_keeps_strict(folder: &Folder) -> Result<()> {
    for inner in INNER {
        let mut run = folder.run(&format!("--strict -- {inner} ./loader heap overrun exit"));
        ends(&mut run, Some(3), &["error: LDS store", "in kernel overrun\n"])?;
    }
    Ok(())
}

pub fn an_outer_run_counts_and_sees_faults(folder: &Folder) -> Result<()> {
    ends(&mut folder.run("--stats plain -- ./loader heap fill exit 3"), Some(0), &[])?;
    let plain = folder.json("plain")?;
    ensure!(plain["dispatches"].as_u64() >= Some(3), "{plain}");
    for inner in INNER {
        ends(&mut folder.run(&format!("--stats outer -- {inner} ./loader heap fill exit 3")), Some(0), &[])?;
        ensure!(folder.json("outer")? == plain, "`{inner}` has changed the counts to {}", folder.json("outer")?);

        let mut script = folder.run("-- sh -c");
        ends(script.arg(format!("{inner} ./loader heap fill fault; true")), Some(3), &["had a GPU fault"])?;
    }
    ends(&mut folder.run("--stats outer -- ./wavetap run --stats inner -- ./loader heap fill exit 3"), Some(0), &[])?;
    ensure!(folder.json("outer")? == plain && folder.json("inner")? == plain, "both runs should have the counts");
    let stops = "-- ./wavetap debug --batch -ex break+fill -ex run -ex continue -- ./loader heap fill exit";
    ends(&mut folder.run(stops), Some(0), &["hit Breakpoint 1"]).map(drop)
}

pub fn an_outer_run_keeps_its_tools(folder: &Folder) -> Result<()> {
    let expected = folder.instructions_of_fill()?;
    for inner in INNER {
        ends(
            &mut folder.run(&format!("--tool profile --report report -- {inner} ./loader heap fill exit")),
            Some(0),
            &[],
        )?;
        let report = folder.json("report")?;
        ensure!(report["wave_instructions"] == expected && report["partial"] == false, "`{inner}`: {report}");
    }
    let mut both = folder.run("--tool profile -- ./wavetap run --dispatches - -- ./loader heap fill exit");
    ends(&mut both, Some(2), &["already instruments the program"]).map(drop)
}
