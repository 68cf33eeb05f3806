//! Each way of loading a code object, with the place that it came from spoilt afterwards.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wavetap_testkit::Run;

use super::{CHIP, Folder, ends};

pub const WAYS: [&str; 12] = [
    "file",
    "part",
    "part-by-minor-version",
    "deprecated",
    "heap",
    "bss",
    "data",
    "mapping",
    "nameless",
    "deleted",
    "replaced",
    "overwritten",
];

/// With this variable, ROCr names a mapping by its file even if the program has changed it.
fn naming_mappings(mut command: Command, way: &str) -> Command {
    command.envs((way == "mapping").then_some(("HSA_LOADER_ENABLE_MMAP_URI", "1")));
    command
}

pub fn every_way_is_instrumented(folder: &Folder) -> Result<()> {
    let expected = folder.instructions_of_fill()?;
    for way in WAYS {
        ends(&mut folder.run(&format!("--tool profile --report report -- ./loader {way} fill exit")), Some(0), &[])?;
        let report = folder.json("report")?;
        ensure!(report["wave_instructions"] == expected && report["partial"] == false, "{way}: {report}");
    }
    Ok(())
}

pub fn code_that_the_tools_miss_is_named(folder: &Folder) -> Result<()> {
    ends(
        &mut folder.run("--tool profile -- ./loader handmade fill exit"),
        Some(0),
        &["Not covered: unknown kernels", "(1 dispatch)"],
    )?;
    let mut replaced = folder.run("--tool profile -- ./loader heap fill exit");
    ends(replaced.env("LOADER_OPTIONS_APPEND", "-substitute:0=other"), Some(1), &["option -substitute"]).map(drop)
}

pub fn a_fault_names_its_kernel(folder: &Folder) -> Result<()> {
    for way in WAYS {
        let mut run = naming_mappings(folder.run(&format!("-- ./loader {way} fill fault")), way);
        ends(&mut run, None, &["error: store", "in kernel fill\n", "loaded.c:12 in fill"])?;
    }
    Ok(())
}

/// The copies then go to memory.
pub fn objects_are_kept_without_a_temporary_directory(folder: &Folder) -> Result<()> {
    for way in ["heap", "overwritten"] {
        let mut run = folder.run(&format!("-- env TMPDIR=missing ./loader {way} fill fault"));
        ends(&mut run, None, &["loaded.c:12"])?;
    }
    Ok(())
}

/// In the dispatch log, in `ls --pid`, and for a debugger that attaches.
pub fn listed_uris_open_what_was_loaded(folder: &Folder) -> Result<()> {
    let module = fs::read(folder.path("module"))?;
    for way in WAYS {
        let mut run = naming_mappings(folder.run(&format!("--dispatches log -- ./loader {way} fill hold")), way);
        let mut child = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pid = BufReader::new(child.stdout.take().context("no pipe")?).lines().next().context("no process")??;

        let listed: Value = serde_json::from_slice(&folder.wavetap(&format!("ls --json --pid {pid}")).bytes())?;
        ensure!(listed["size"] == module.len(), "{way}: {listed}");
        for row in [listed, folder.json("log")?] {
            let uri = row["uri"].as_str().context("no URI")?;
            ensure!(folder.wavetap("extract -o -").arg(uri).bytes() == module, "{way}: {uri} is another object");
            let is_intact = way == "file" || way.starts_with("part");
            ensure!(uri.starts_with("file://") == is_intact, "{way}: {uri} should be a file only if that is intact");
        }
        ends(&mut folder.wavetap(&format!("debug --batch --pid {pid} -ex break+fill")), Some(0), &["loaded.c, line"])?;
        ensure!(child.wait()?.success(), "{way}: the program failed");
    }
    Ok(())
}

pub fn a_breakpoint_is_hit_in_every_module(folder: &Folder) -> Result<()> {
    for (way, times) in WAYS.map(|way| (way, 2)).into_iter().chain([("heap", 40)]) {
        let commands = "-ex break+fill -ex ignore+1+100 -ex run -ex info+breakpoints";
        let debug =
            folder.wavetap(&format!("debug --gpu {CHIP} --batch {commands} -- ./loader {way} fill exit {times}"));
        let text = ends(&mut naming_mappings(debug, way), Some(0), &[&format!("already hit {times} times")])?;
        ensure!(!text.contains("warning"), "{way}: {text}");
    }
    Ok(())
}
