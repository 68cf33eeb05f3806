//! Checks each way in which ROCr can load a code object. After most loads, the program overwrites or deletes the buffer
//! or file, so wavetap must have kept its own copy.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wavetap_testkit::Run;

use super::{CHIP, Fixture, expect_exit};

pub const LOAD_METHODS: [&str; 12] = [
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

/// For the case `mapping`, makes ROCr give the object a URI of the mapped file, although the program has changed the
/// mapped bytes.
fn with_mmap_uris(mut command: Command, way: &str) -> Command {
    command.envs((way == "mapping").then_some(("HSA_LOADER_ENABLE_MMAP_URI", "1")));
    command
}

pub fn every_load_method_is_instrumented(fixture: &Fixture) -> Result<()> {
    let expected = fixture.instructions_of_fill()?;
    for way in LOAD_METHODS {
        expect_exit(
            &mut fixture.run(&format!("--tool profile --report report -- ./loader {way} fill exit")),
            Some(0),
            &[],
        )?;
        let report = fixture.json("report")?;
        ensure!(report["wave_instructions"] == expected && report["partial"] == false, "{way}: {report}");
    }
    Ok(())
}

pub fn code_that_the_tools_miss_is_named(fixture: &Fixture) -> Result<()> {
    expect_exit(
        &mut fixture.run("--tool profile -- ./loader handmade fill exit"),
        Some(0),
        &["Not covered: unknown kernels", "(1 dispatch)"],
    )?;
    let mut replaced = fixture.run("--tool profile -- ./loader heap fill exit");
    expect_exit(replaced.env("LOADER_OPTIONS_APPEND", "-substitute:0=other"), Some(1), &["option -substitute"])
        .map(drop)
}

pub fn a_fault_names_its_kernel(fixture: &Fixture) -> Result<()> {
    for way in LOAD_METHODS {
        let mut run = with_mmap_uris(fixture.run(&format!("-- ./loader {way} fill fault")), way);
        expect_exit(&mut run, None, &["error: store", "in kernel fill\n", "loaded.c:12 in fill"])?;
    }
    Ok(())
}

/// If `TMPDIR` does not exist, wavetap keeps its copies of code objects in memory instead.
pub fn objects_are_kept_without_a_temporary_directory(fixture: &Fixture) -> Result<()> {
    for way in ["heap", "overwritten"] {
        let mut run = fixture.run(&format!("-- env TMPDIR=missing ./loader {way} fill fault"));
        expect_exit(&mut run, None, &["loaded.c:12"])?;
    }
    Ok(())
}

/// The URIs in the dispatch log and in `ls --pid` must lead to the loaded bytes. A debugger must find them too.
pub fn listed_uris_open_what_was_loaded(fixture: &Fixture) -> Result<()> {
    let module = fs::read(fixture.path("module"))?;
    for way in LOAD_METHODS {
        let mut run = with_mmap_uris(fixture.run(&format!("--dispatches log -- ./loader {way} fill hold")), way);
        let mut child = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pid = BufReader::new(child.stdout.take().context("no pipe")?).lines().next().context("no process")??;

        let listed: Value = serde_json::from_slice(&fixture.wavetap(&format!("ls --json --pid {pid}")).bytes())?;
        ensure!(listed["size"] == module.len(), "{way}: {listed}");
        for row in [listed, fixture.json("log")?] {
            let uri = row["uri"].as_str().context("no URI")?;
            ensure!(fixture.wavetap("extract -o -").arg(uri).bytes() == module, "{way}: {uri} is another object");
            let is_intact = way == "file" || way.starts_with("part");
            ensure!(uri.starts_with("file://") == is_intact, "{way}: {uri} should be a file only if that is intact");
        }
        expect_exit(
            &mut fixture.wavetap(&format!("debug --batch --pid {pid} -ex break+fill")),
            Some(0),
            &["loaded.c, line"],
        )?;
        ensure!(child.wait()?.success(), "{way}: the program failed");
    }
    Ok(())
}

pub fn a_breakpoint_is_hit_in_every_module(fixture: &Fixture) -> Result<()> {
    for (way, times) in LOAD_METHODS.map(|way| (way, 2)).into_iter().chain([("heap", 40)]) {
        let commands = "-ex break+fill -ex ignore+1+100 -ex run -ex info+breakpoints";
        let debug =
            fixture.wavetap(&format!("debug --gpu {CHIP} --batch {commands} -- ./loader {way} fill exit {times}"));
        let text = expect_exit(&mut with_mmap_uris(debug, way), Some(0), &[&format!("already hit {times} times")])?;
        ensure!(!text.contains("warning"), "{way}: {text}");
    }
    Ok(())
}
