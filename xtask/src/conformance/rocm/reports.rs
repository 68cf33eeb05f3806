//! What `run` says about a HIP program: the kernels that no tool covered, and names with control characters.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wavetap_testkit::Run;

use crate::conformance::Depth;
use crate::rocm::{TARGETS, hip_program};

pub fn check(depth: Depth) -> Result<String> {
    let directory = tempfile::tempdir()?;
    uncovered_kernels(depth, directory.path()).context("kernels that are not covered")?;
    control_characters(depth, directory.path()).context("control characters")?;
    Ok("dispatches that no tool covers are counted, and a fault's message is plain text".into())
}

fn run(depth: Depth, directory: &Path, options: &str) -> Command {
    let mut command = depth.wavetap();
    command.args(["run", "--gpu", TARGETS[0], "--timeout", "300"]).args(options.split(' ')).current_dir(directory);
    command
}

/// `tools.hip` launches `work` three times and `other` once.
fn uncovered_kernels(depth: Depth, directory: &Path) -> Result<()> {
    let program = hip_program("tools");
    let mut instrument = depth.wavetap();
    instrument.args(["instrument", "--tool", "profile", "--kernel", "other", "--target", TARGETS[0], "-o", "app"]);
    instrument.arg(&program).current_dir(directory).bytes();

    // The first program aborts, which must not lose the count.
    let chosen_now =
        run(depth, directory, "--tool profile --kernel other --report now --").arg(program).arg("abort").outcome();
    let chosen_before = run(depth, directory, "--report before -- ./app").outcome();
    for (output, file, reason) in
        [(chosen_now, "now", "--kernel does not choose it"), (chosen_before, "before", "it was not instrumented")]
    {
        let text = String::from_utf8_lossy(&output.stdout);
        let (above, _) = text.split_once("Profile: ").with_context(|| format!("{output:?}"))?;
        let expected = format!("Not covered: work(int*, int): {reason} (3 dispatches)\n");
        ensure!(above.contains(&expected) && !above.contains("other("), "{text}");
        let report: Value = serde_json::from_slice(&fs::read(directory.join(file))?)?;
        let mut gaps = report["not_covered"].as_array().context("not_covered")?.iter();
        ensure!(gaps.any(|gap| gap["kernel"] == "_Z4workPii" && gap["dispatches"] == 3), "{}", report["not_covered"]);
    }
    // Without a tool option, `run` still names the uncovered kernel, but does not count its dispatches.
    let text = run(depth, directory, "-- ./app").text();
    ensure!(text.contains("Not covered: work(int*, int): it was not instrumented\n"), "{text}");
    Ok(())
}

fn control_characters(depth: Depth, directory: &Path) -> Result<()> {
    let (mut bytes, path) = (fs::read(hip_program("faults"))?, directory.join("faults"));
    let (name, hostile) = (b"_Z5strayPi", b"_Z5\x1bc\nXYPi");
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(name) {
            bytes[at..at + name.len()].copy_from_slice(hostile);
        }
    }
    fs::write(&path, bytes)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;

    let output = run(depth, directory, "--tool profile --kernel XY --dispatches - -- ./faults stray").outcome();
    // Only wavetap's own message is checked, because it cannot escape what the runtime prints.
    let said = String::from_utf8_lossy(&output.stderr);
    let fault = said.split_once("wavetap: error:").with_context(|| format!("{output:?}"))?.1;
    let fault: Vec<_> = fault.lines().take_while(|line| line.starts_with(' ')).collect();
    let escaped = r"\u{1b}c\nXY(int*)";
    ensure!(fault[1].contains(escaped) && fault[2..].iter().any(|line| line.contains(escaped)), "{said}");
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(printed.contains(escaped) && !printed.contains('\x1b') && !printed.contains("\nXY"), "{printed:?}");
    Ok(())
}
