//! One faulting kernel must give the same finding under `launch` and `run`, and the same explanation in `debug`.
//! The kernels are those of `xtask/rocm/faults.hip`, whose comments mark the lines at fault.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wavetap_testkit::{Run, sarif_violations};

use super::Depth;
use crate::rocm::{TARGETS, debug_command, hip_program, line_marked};

const HIP_STACK_SIZE: u64 = 1024;

struct Case {
    /// The kernel's name, which is also the argument that makes the program launch it.
    kernel: &'static str,
    /// For `launch`, an argument like the one that the program passes.
    argument: Option<&'static str>,
    option: Option<&'static str>,
    kind: &'static str,
}

const CASES: [Case; 6] = [
    Case { kernel: "null", argument: Some("null"), option: None, kind: "memory-fault" },
    Case { kernel: "scalar", argument: Some("null"), option: None, kind: "memory-fault" },
    Case { kernel: "indexes", argument: Some("i32:1000"), option: None, kind: "memory-fault" },
    Case { kernel: "overflows", argument: Some("out:-:4"), option: None, kind: "memory-fault" },
    Case { kernel: "illegal", argument: None, option: None, kind: "illegal-instruction" },
    Case { kernel: "hasty", argument: Some("out:-:4"), option: Some("--strict"), kind: "wait" },
];

pub fn check(depth: Depth) -> Result<String> {
    for target in TARGETS {
        for case in &CASES {
            compare(depth, target, case).with_context(|| format!("{} on {target}", case.kernel))?;
        }
    }
    processes_share_or_split_a_file(depth)?;
    Ok(format!("{} faults on {} GPUs are alike under launch, run and debug", CASES.len(), TARGETS.len()))
}

fn compare(depth: Depth, target: &str, case: &Case) -> Result<()> {
    let program = hip_program("faults");
    // HIP gives a kernel with a dynamic stack this much scratch in all, while `--stack` adds to the kernel's fixed part.
    let mut kernels = depth.wavetap();
    kernels.args(["kernels", "--json", "--target", target, "--kernel", case.kernel]).arg(&program);
    let fixed_part = serde_json::from_slice::<Value>(&kernels.bytes())?["scratch"].as_u64().context("no scratch")?;
    let stack = (HIP_STACK_SIZE - fixed_part).to_string();
    let one_kernel = |command: &mut Command| {
        command.arg(&program).args(["--target", target, "--kernel", case.kernel, "--grid", "4", "--block", "64"]);
        command.args(["--stack", &stack]).args(case.option).args(case.argument);
    };
    let whole_program = |command: &mut Command| {
        command.args(case.option).args(["--gpu", target, "--"]).arg(&program).arg(case.kernel);
    };

    let (launch_text, launched) = finding_of(depth, "launch", one_kernel)?;
    let (run_text, ran) = finding_of(depth, "run", whole_program)?;
    ensure!(launched["kind"] == case.kind, "{launched}");
    let line = line_marked(case.kernel)?;
    let frames = launched["frames"].as_array().context("no frames")?;
    ensure!(frames.iter().any(|frame| frame["line"] == line), "no frame is at line {line}: {launched}");
    ensure!(launched == ran, "launch found\n{launched}\nbut run found\n{ran}");
    ensure!(
        launch_text.starts_with("wavetap: error: ") && run_text.starts_with(&launch_text),
        "{launch_text}{run_text}"
    );

    let mut explanation = vec![&launched["message"]];
    explanation.extend(launched["notes"].as_array().context("no notes")?);
    for arguments in [&one_kernel as &dyn Fn(&mut Command), &whole_program] {
        let mut debugger = debug_command(depth.wavetap());
        arguments(debugger.args(["--batch", "--ex", "run"]));
        let output = debugger.outcome();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        for part in &explanation {
            ensure!(said.contains(part.as_str().context("no text")?), "{debugger:?} does not say {part}:\n{said}");
        }
    }
    Ok(())
}

/// What a command prints to standard error, and its only finding.
fn finding_of(depth: Depth, subcommand: &str, arguments: impl Fn(&mut Command)) -> Result<(String, Value)> {
    let (folder, mut command) = (tempfile::tempdir()?, depth.wavetap());
    arguments(command.args([subcommand, "--findings", "findings", "--sarif", "sarif"]).current_dir(&folder));
    let said = String::from_utf8(command.outcome().stderr)?;
    let violations = sarif_violations(&folder.path().join("sarif"));
    ensure!(violations.is_empty(), "{violations}");
    let finding = serde_json::from_slice(&fs::read(folder.path().join("findings"))?).with_context(|| said.clone())?;
    Ok((said, finding))
}

/// Three processes fault, one of them under a debugger that passes the fault on, and a fourth does not.
fn processes_share_or_split_a_file(depth: Depth) -> Result<()> {
    let script = r#"RANK=a "$0" null; RANK=a "$1" debug --batch --ex run --ex continue -- "$0" null
                    RANK=b "$0" illegal; RANK=c "$0" none"#;
    let (folder, mut run) = (tempfile::tempdir()?, depth.wavetap());
    run.args(["run", "--gpu", TARGETS[0], "--findings", "%q{RANK}", "--sarif", "all", "--", "sh", "-c", script]);
    run.arg(hip_program("faults")).arg(depth.wavetap().get_program()).env("ROCM_PATH", crate::rocm::dbgapi());
    let output = run.current_dir(&folder).outcome();
    ensure!(output.status.code() == Some(3), "{output:?}");

    let read = |name: &str| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(folder.path().join(name))?)?);
    let (a, b, all) = (read("a")?, read("b")?, read("all")?);
    ensure!(a["kind"] == "memory-fault" && a["count"] == 2, "{a}");
    ensure!(b["kind"] == "illegal-instruction" && b["count"] == 1, "{b}");
    ensure!(fs::read(folder.path().join("c"))?.is_empty(), "a process with no fault should get an empty file");
    ensure!(all["runs"][0]["results"].as_array().map(Vec::len) == Some(2), "{all}");
    Ok(())
}
