//! Real libraries under `wavetap run`, beside the same work on the host: rocBLAS beside OpenBLAS, and the HIP back end
//! of llama.cpp beside its CPU back end.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::{Compile, Profile, Run, wavetap_binary, workspace_root};

use super::cost::Cost;
use super::launch::TARGETS;
use super::table::{Figure, Table};
use crate::rocm::{self, PinnedTree};

const RUNS: usize = 3;
/// A call of OpenBLAS is so short that it takes more runs to find an undisturbed one.
const OPENBLAS_RUNS: usize = 30;

const GEMM_SOURCE: &str = "bench/gemm.cpp";
/// The argument of that program, and the label of its rows.
const GEMMS: [(&str, &str); 3] = [("f32", "`sgemm`"), ("f16", "`gemm_ex` of f16 with f32 sums"), ("hgemm", "`hgemm`")];

/// Debian's llama.cpp has no code for gfx942.
const LLAMA_TARGETS: [&str; 2] = ["gfx90a", "gfx1100"];
/// The back ends round differently, so they choose different tokens where two are about as likely. After this prompt,
/// each of the 8 tokens leads by more than 1.3 in the logits.
const PROMPT: &str = "A B C D E";

pub fn measure() -> Result<Vec<Table>> {
    Ok(vec![gemm()?, llama()?])
}

/// `wavetap run` on one thread, inside `tree`. The caller adds the program.
fn run_in(tree: &PinnedTree, target: &str) -> Command {
    let mut command = tree.command(wavetap_binary(Profile::Release));
    command.args(["run", "--gpu", target, "--threads", "1", "--"]);
    command
}

fn gemm() -> Result<Table> {
    let (tree, directory) = (PinnedTree::rocm7(), tempfile::tempdir()?);
    let product = directory.path().join("product");
    let multiply = |program: &mut Command, kind: &str, runs: usize| {
        let seconds: f64 = program.args([kind, &runs.to_string()]).arg(&product).text().trim_end().parse()?;
        anyhow::Ok((seconds, fs::read(&product)?))
    };
    let compile = Compile::file(workspace_root().join(GEMM_SOURCE)).compiler("clang++-22");
    let openblas = rocm::with_conda(compile.flags(["-O2", "-std=c++20", "-lopenblas"]), rocm::peers()).path();
    let (native, expected) = multiply(Command::new(openblas).env("OPENBLAS_NUM_THREADS", "1"), "f32", OPENBLAS_RUNS)?;

    let method = format!(
        "`{GEMM_SOURCE}` multiplies matrices of 1024 by 1024 with rocBLAS under `run --threads 1`, and with the `sgemm` \
         of OpenBLAS on one thread. The factors are small integers, so the products must be identical. Each time is \
         the wall time of one call after a warm-up: the fastest of {RUNS} for rocBLAS, and of {OPENBLAS_RUNS} for \
         OpenBLAS."
    );
    let mut table = Table::new(method, &["rocBLAS call", "OpenBLAS", "Emulated", "Slowdown"]);
    let rocblas = rocm::rocblas_program(GEMM_SOURCE, directory.path());
    for (kind, label) in GEMMS {
        for target in TARGETS {
            let (emulated, result) = multiply(run_in(&tree, target).arg(&rocblas), kind, RUNS)?;
            ensure!(result == expected, "{label} on {target} differs from the product of OpenBLAS");
            table.add(format!("{label} on {target}"), Figure::slowdown(native, emulated));
        }
    }
    Ok(table)
}

fn llama() -> Result<Table> {
    let (tree, model) = (PinnedTree::llama(), rocm::model("q4_0"));
    // Naming the device makes llama.cpp fail without it, where it would otherwise fall back to the CPU.
    let complete = |command: &mut Command, device: &str| {
        command.arg("--model").arg(&model).args(["--prompt", PROMPT, "--device", device]);
        command.args("--predict 8 --temp 0 --threads 1 --ctx-size 256 --gpu-layers 99".split(' '));
        // This run also brings the libraries and the model into the page cache.
        let text = command.args(["--fit", "off", "--no-warmup", "--no-conversation"]).text();
        anyhow::Ok((Cost::of(command, RUNS)?, text))
    };
    let (native, expected) = complete(&mut tree.command("llama-completion"), "none")?;

    let method = format!(
        "`llama-completion` generates 8 tokens with SmolLM2-135M-Instruct in Q4_0, on its HIP back end under \
         `run --threads 1` and on its CPU back end with one thread. The texts must be identical. The times are those \
         of whole processes, from the fastest of {RUNS} runs, and include loading the model."
    );
    let mut table = Table::new(method, &["Measure", "CPU back end", "Emulated", "Slowdown"]);
    for target in LLAMA_TARGETS {
        let (emulated, text) = complete(run_in(&tree, target).arg("llama-completion"), "ROCm0")?;
        ensure!(text == expected, "llama.cpp writes {text:?} on {target}, but {expected:?} on the CPU");
        table.add(format!("Wall time on {target}"), Figure::slowdown(native.seconds, emulated.seconds));
        table.add(format!("CPU time on {target}"), Figure::slowdown(native.cpu_seconds, emulated.cpu_seconds));
    }
    Ok(table)
}
