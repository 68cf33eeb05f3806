//! `wavetap check` must find each bug of `xtask/rocm/planted.hip`, and nothing in its correct twin. The comments there
//! say what is expected.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde_json::Value;
use wavetap_testkit::{Run, workspace_root};

use super::fixture::Fixture;
use crate::conformance::Depth;
use crate::rocm::Release;

/// Each has fences of its own.
const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1201"];

#[derive(Default)]
struct Expected {
    /// `None` for a case with no bug.
    kind: Option<String>,
    is_warning: bool,
    /// The only GPU whose instructions show the bug.
    only_on: Option<String>,
    line: u64,
    related_lines: Vec<u64>,
}

fn expectations() -> Result<BTreeMap<String, Expected>> {
    let mut cases = BTreeMap::<String, Expected>::new();
    let source = fs::read_to_string(workspace_root().join("xtask/rocm/planted.hip"))?;
    for (text, line) in source.lines().zip(1..) {
        let Some((names, mark)) = text.split_once(" // ").and_then(|(_, comment)| comment.split_once(": ")) else {
            continue;
        };
        for name in names.split(", ") {
            let case = cases.entry(name.into()).or_default();
            match mark.split(' ').collect::<Vec<_>>()[..] {
                ["clean"] => {}
                ["related"] => case.related_lines.push(line),
                [kind, ref rest @ ..] => {
                    (case.kind, case.line, case.is_warning) = (Some(kind.into()), line, rest == ["warning"]);
                    case.only_on = rest.strip_prefix(&["on"]).map(|target| target.concat());
                }
                [] => bail!("line {line} has an empty mark"),
            }
        }
    }
    ensure!(cases.len() == source.matches("\nCASE(").count() - 1, "a case has no mark, or a mark has no case");
    Ok(cases)
}

pub fn check(depth: Depth) -> Result<String> {
    let cases = expectations()?;
    let mut failures = Vec::new();
    let on_rocm7 = if depth == Depth::Full { &Release::Rocm7.targets()[..] } else { &["gfx950"] };
    for (release, level, targets) in
        [(Release::Rocm6, "-O0", &TARGETS[..]), (Release::Rocm6, "-O2", &TARGETS), (Release::Rocm7, "-O2", on_rocm7)]
    {
        let flags = [level, "-w", &format!("--offload-arch={}", targets.join(","))];
        let program = release.hipcc("planted").flags(flags).path();
        for &target in targets {
            let gpu = Fixture { depth, release, target };
            let twins = check_program(&gpu, &program, &["all", "fixed"]).and_then(|run| run.is_clean());
            let bugs = cases
                .par_iter()
                .filter(|(_, it)| it.kind.is_some() && it.only_on.as_ref().is_none_or(|it| it == target));
            let bugs = bugs.map(|(name, expected)| {
                check_program(&gpu, &program, &[name]).and_then(|run| run.is(expected)).context(name.clone())
            });
            let outcomes = bugs.collect::<Vec<_>>().into_iter().chain([twins.context("the correct twins")]);
            failures
                .extend(outcomes.filter_map(Result::err).map(|error| format!("{release} {target} {level}: {error:#}")));
        }
    }
    ensure!(failures.is_empty(), "\n{}", failures.join("\n"));
    Ok(format!(
        "{} cases and their correct twins, at -O0 and -O2 on {} GPUs, and under ROCm 7",
        cases.len(),
        TARGETS.len()
    ))
}

struct Checked {
    status: Option<i32>,
    findings: Vec<Value>,
    printed: String,
}

fn check_program(gpu: &Fixture, program: &Path, arguments: &[&str]) -> Result<Checked> {
    let output = gpu.wavetap("check", &["--leaks", "--findings", "-"]).arg(program).args(arguments).outcome();
    let findings = String::from_utf8(output.stdout)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    Ok(Checked { status: output.status.code(), findings, printed: String::from_utf8(output.stderr)? })
}

impl Checked {
    fn is_clean(&self) -> Result<()> {
        ensure!(self.status == Some(0) && self.findings.is_empty(), "status {:?}:\n{}", self.status, self.printed);
        Ok(())
    }

    fn is(&self, expected: &Expected) -> Result<()> {
        let Self { status, findings, printed } = self;
        let (severity, wanted_status) = if expected.is_warning { ("warning", 0) } else { ("error", 3) };
        let is_expected = |finding: &Value| {
            let related = finding["related"].as_array().into_iter().flatten();
            let lines: Vec<_> = [finding].into_iter().chain(related).filter_map(|it| it["line"].as_u64()).collect();
            let is_mutual = finding["kind"] == "race" || finding["kind"] == "barrier";
            finding["severity"] == severity
                && (finding["line"] == expected.line || is_mutual && lines.contains(&expected.line))
                && expected.related_lines.iter().all(|line| lines.contains(line))
        };
        ensure!(findings.iter().any(is_expected), "no {severity} is at line {}:\n{printed}", expected.line);
        ensure!(findings.iter().all(|it| it["kind"].as_str() == expected.kind.as_deref()), "another kind:\n{printed}");
        ensure!(*status == Some(wanted_status), "status {status:?}:\n{printed}");
        Ok(())
    }
}
