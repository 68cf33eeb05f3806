//! llama.cpp's HIP back end against its CPU back end: its own tests of each operation, and the logits of a model.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wavetap_testkit::Run;

use crate::conformance::Depth;
use crate::rocm::{PinnedTree, model};

/// Debian's llama.cpp has no code for gfx942.
const TARGETS: [&str; 2] = ["gfx90a", "gfx1100"];
const OPERATION_TESTS: &str = "/usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops";
/// A few early cases have a dimension of six digits or more, and would use up the time of the thousands after them.
const WITHOUT_HUGE_MATRICES: [&str; 2] = ["-p", "^(?!.*[mnk]=[0-9]{6})"];
const TIMED_OUT: i32 = 124;

pub fn check(depth: Depth) -> Result<String> {
    let tree = PinnedTree::llama();
    Ok(format!("llama.cpp: {}; {}", logits(depth, &tree)?, operations(depth, &tree)?))
}

fn run(depth: Depth, tree: &PinnedTree, target: &str, seconds: u64) -> Command {
    let mut command = tree.command(depth.wavetap().get_program());
    command.args(["run", "--gpu", target, "--timeout", &seconds.to_string(), "--"]);
    command
}

/// Runs the cases of each operation until its share of the time is up. What one leaves over goes to the later ones.
fn operations(depth: Depth, tree: &PinnedTree) -> Result<String> {
    /// These have the most and the largest cases, so they come last.
    const LONG: [&str; 4] = ["CONV_2D", "MUL_MAT_ID", "FLASH_ATTN_EXT", "MUL_MAT"];

    let listing = tree.command(OPERATION_TESTS).arg("--list-ops").text();
    let mut names: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    names.sort_by_key(|name| LONG.contains(name));
    let (names, total) = if depth == Depth::Full { (names, 3600) } else { (vec!["SOFT_MAX", "MUL_MAT"], 60) };
    let mut runs: Vec<_> = names.iter().rev().flat_map(|name| TARGETS.map(|target| (name, target))).collect();
    let (end, mut passed, mut cut_short) = (Instant::now() + Duration::from_secs(total), 0, Vec::new());
    let mut failures = Vec::new();
    while let Some((name, target)) = runs.pop() {
        // Most operations need only a second, so each may take several times its share.
        let shares = (runs.len() as u64 / 4).max(runs.len().min(2 * LONG.len() - 1) as u64) + 1;
        let seconds = (end.saturating_duration_since(Instant::now()).as_secs() / shares).max(5);
        let mut command = run(depth, tree, target, seconds);
        command.args([OPERATION_TESTS, "-b", "ROCm0", "-o", name]);
        let output = command.args(if *name == "MUL_MAT" { &WITHOUT_HUGE_MATRICES[..] } else { &[] }).outcome();
        let printed = String::from_utf8_lossy(&output.stdout);
        let is_case = |line: &&str| line.contains("): ");
        let count = printed.lines().filter(is_case).filter(|line| line.contains("OK")).count();
        println!("       {name} on {target}: {count} cases, {}", output.status);
        passed += count;
        let failed = printed.lines().filter(is_case).filter(|line| line.contains("FAIL"));
        failures.extend(failed.map(|line| format!("{target}: {line}")));
        match output.status.code() {
            Some(0) => {}
            Some(TIMED_OUT) if count > 0 => cut_short.push(format!("{name} on {target}")),
            _ => failures.push(format!("{name} on {target}: {}", String::from_utf8_lossy(&output.stderr))),
        }
    }
    let summary =
        format!("{passed} cases of {} operations pass, and time ran out for: {}", names.len(), cut_short.join(", "));
    ensure!(failures.is_empty() && passed > 0, "{summary}\n{}", failures.join("\n"));
    Ok(summary)
}

/// With quantised weights, both back ends round each layer's input to 8 bits, so their texts part where two tokens are
/// nearly as likely. This compares both with the same weights as floats, which shows that rounding is all there is.
fn logits(depth: Depth, tree: &PinnedTree) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let [q4_0, floats, q8_0] = [model("q4_0"), folder.path().join("f32.gguf"), folder.path().join("q8_0.gguf")];
    for (to, kind) in [(&floats, "F32"), (&q8_0, "Q8_0")] {
        tree.command("llama-quantize").arg("--allow-requantize").args([&q4_0, to]).arg(kind).bytes();
    }
    let exact =
        next_token(tree.command("llama-debug").args(["-ctk", "f32", "-ctv", "f32", "-fa", "off"]), &floats, "none")?;
    let mut summary = Vec::new();
    // For Q4_0, the GPU's kernels multiply the rounded input by weights of 0 to 15, and subtract 8 times the input that
    // is not rounded. The CPU multiplies by -8 to 7, which makes about a third as much of the same rounding errors.
    for (name, weights, factor) in [("F32", &floats, 2.0), ("Q8_0", &q8_0, 2.0), ("Q4_0", &q4_0, 4.0)] {
        let on_cpu = deviation(&next_token(&mut tree.command("llama-debug"), weights, "none")?, &exact);
        summary.push(format!("{name} {on_cpu:.3} on the CPU"));
        for target in TARGETS {
            let on_gpu =
                deviation(&next_token(run(depth, tree, target, 600).arg("llama-debug"), weights, "ROCm0")?, &exact);
            ensure!(
                on_gpu < factor * on_cpu,
                "{name} logits are off by {on_gpu} on {target}, and by {on_cpu} on the CPU"
            );
            summary.push(format!("{on_gpu:.3} on {target}"));
        }
    }
    Ok(format!("logits deviate by {}", summary.join(", ")))
}

/// The logits after a prompt that is read one token at a time, as text is generated.
fn next_token(llama_debug: &mut Command, weights: &Path, device: &str) -> Result<Vec<f32>> {
    let folder = tempfile::tempdir()?;
    llama_debug.arg("--model").arg(weights).args([
        "--device",
        device,
        "--prompt",
        "The capital of France is the capital of the",
    ]);
    llama_debug.args("-ub 1 --threads 1 --ctx-size 256 --gpu-layers 99 --fit off --no-warmup --save-logits".split(' '));
    llama_debug.arg("--logits-output-dir").arg(folder.path()).bytes();
    let name = weights.file_stem().context("the model has no name")?.to_string_lossy();
    let bytes = fs::read(folder.path().join(format!("llamacpp-{name}.bin")))?;
    Ok(bytes.as_chunks().0.iter().map(|&logit| f32::from_le_bytes(logit)).collect())
}

/// The standard deviation of the differences. Their mean does not change any probability.
fn deviation(logits: &[f32], exact: &[f32]) -> f64 {
    let differences = || logits.iter().zip(exact).map(|(a, b)| f64::from(a - b));
    let mean = differences().sum::<f64>() / exact.len() as f64;
    (differences().map(|it| (it - mean).powi(2)).sum::<f64>() / exact.len() as f64).sqrt()
}
