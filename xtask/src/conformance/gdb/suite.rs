//! Runs the `gdb.rocm` tests of GDB's own test suite, with DejaGnu under `wavetap run`.

use std::collections::BTreeMap;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use wavetap_testkit::{Run, workspace_root};

use crate::conformance::Depth;
use crate::rocm::{TARGETS, gdb, stack};

/// The tests of the sample, which cover what the scripted sessions do not: Ctrl-C, and loading code while waves are
/// stopped.
const SAMPLE: [&str; 2] = ["interrupt-twice.exp", "code-object-load-while-breakpoint-hit.exp"];

pub fn check(depth: Depth) -> Result<String> {
    let targets = if depth == Depth::Full { &TARGETS[..] } else { &TARGETS[..1] };
    let summaries = targets.iter().map(|target| Ok(format!("{target}: {}", run(depth, target).context(*target)?)));
    Ok(summaries.collect::<Result<Vec<_>>>()?.join("; "))
}

fn run(depth: Depth, target: &str) -> Result<String> {
    let (gdb, source) = (gdb(), stack().join("build/gdb-18.1/gdb/testsuite"));
    let directory = tempfile::Builder::new().prefix("gdb-suite-").tempdir()?;
    // The default of 10 seconds for an answer is too short on a busy machine.
    fs::write(directory.path().join("site.exp"), "set gdb_test_timeout 120\n")?;
    let path = env::var_os("PATH").unwrap_or_default();
    let path =
        env::join_paths([workspace_root().join("xtask/rocm/stand-ins")].into_iter().chain(env::split_paths(&path)))?;

    let mut command = depth.wavetap();
    command.current_dir(&directory).env("PATH", path).env("ROCM_STACK", stack()).env("VIRTUAL_GPU", target);
    command.args(["run", "--gpu", target, "--gpus", "2", "--", "runtest", "--tool", "gdb", "--srcdir"]).arg(source);
    command.arg(format!("GDB={}", gdb.display())).args(["--directory", "gdb.rocm"]);
    // Ignore the exit status, because some of the test programs fault on purpose.
    let output = command.args(if depth == Depth::Full { &[][..] } else { &SAMPLE }).outcome();
    let summary = fs::read_to_string(directory.path().join("gdb.sum")).with_context(|| format!("{output:#?}"))?;

    let mut counts = BTreeMap::<&str, usize>::new();
    let mut unexpected = Vec::new();
    for line in summary.lines() {
        let Some((kind, _)) = line.split_once(": ").filter(|(kind, _)| kind.bytes().all(|it| it.is_ascii_uppercase()))
        else {
            continue;
        };
        *counts.entry(kind).or_default() += 1;
        if !matches!(kind, "PASS" | "XPASS" | "NOTE") {
            unexpected.push(line);
        }
    }
    let is_clean = unexpected.is_empty() && counts.contains_key("PASS");
    ensure!(is_clean, "{}\nThe log is {}", unexpected.join("\n"), directory.keep().join("gdb.log").display());
    let files = summary.lines().filter(|line| line.starts_with("Running ") && line.ends_with(".exp ...")).count();
    let counts: Vec<_> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    Ok(format!("{files} files, {}", counts.join(", ")))
}
