//! Frameworks, libraries and tools of ROCm 7, unmodified. The programs in `xtask/rocm/frameworks` compare their results
//! with those of the CPU.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wavetap_testkit::{Compile, Run, clobbering_probe};

use super::fixture::Fixture;
use super::llama;
use crate::conformance::Depth;
use crate::rocm::{PinnedTree, Release, in_order, messages, source};

type Case = fn(&Fixture) -> Result<()>;

/// Each case, with the GPUs that Debian's libraries have code for. Without `--full`, it runs on the first.
#[rustfmt::skip]
const CASES: &[(&str, Case, &[&str])] = &[
    ("CuPy", |gpu| python(gpu, "cupy", &[]), &["gfx942", "gfx90a", "gfx1100", "gfx1201"]),
    ("JAX", |gpu| python(gpu, "jax", &[]), &["gfx942", "gfx1100"]),
    ("Triton", |gpu| python(gpu, "triton", &[]), &["gfx942", "gfx950", "gfx1100", "gfx1201"]),
    ("tinygrad with PM4", |gpu| python(gpu, "tinygrad", &[("DEV", "AMD")]), TINYGRAD),
    ("tinygrad with AQL", |gpu| python(gpu, "tinygrad", &[("DEV", "AMD"), ("AMD_AQL", "1")]), TINYGRAD),
    ("tinygrad with HIP", |gpu| python(gpu, "tinygrad", &[("DEV", "HIP")]), &["gfx1100"]),
    ("rocFFT", |gpu| passes(gpu.run(&[]).arg(program("rocfft", "rocfft").path())), &["gfx942", "gfx1151", "gfx1201"]),
    ("MIOpen", miopen, &["gfx942", "gfx1100"]),
    ("OpenCL", |gpu| passes(gpu.run(&[]).arg(program("opencl", "OpenCL").path())), &["gfx942", "gfx950", "gfx1201"]),
    ("RCCL", rccl, &["gfx942", "gfx1100"]),
    ("hipBLASLt", hipblaslt, &["gfx90a", "gfx1100", "gfx1201"]),
    ("rocblas-bench", rocblas_bench, &["gfx1100"]),
    ("the system tools", system_tools, &["gfx942", "gfx1201"]),
];
const TINYGRAD: &[&str] = &["gfx942", "gfx950", "gfx1100", "gfx1201"];

pub fn check(depth: Depth) -> Result<String> {
    PinnedTree::frameworks();
    let (mut runs, mut failures) = (0, Vec::new());
    for &(name, case, targets) in CASES {
        for &target in if depth == Depth::Full { targets } else { &targets[..1] } {
            let (start, result) = (Instant::now(), case(&Fixture { depth, release: Release::Rocm7, target }));
            println!("       {name} on {target}: {:.0} s", start.elapsed().as_secs_f32());
            failures.extend(result.err().map(|error| format!("{name} on {target}: {error:#}")));
            runs += 1;
        }
    }
    let llama = llama::check(depth).map_err(|error| failures.push(format!("{error:#}"))).unwrap_or_default();
    ensure!(failures.is_empty(), "{}\n{llama}", failures.join("\n"));
    Ok(format!("{runs} runs of {} programs; {llama}", CASES.len()))
}

/// What a command prints, if it succeeds and wavetap has no finding and no warning.
fn printed_by(command: &mut Command) -> Result<String> {
    // The libraries keep compiled kernels and tuning results, which must not carry over from another run.
    let home = tempfile::tempdir()?;
    let output = command.env("HOME", home.path()).env_remove("XDG_CACHE_HOME").outcome();
    let (printed, said) = (String::from_utf8_lossy(&output.stdout), messages(&output));
    let has_finding = said.contains("wavetap: error") || said.contains("wavetap: warning");
    ensure!(output.status.success() && !has_finding, "{}\n{printed}{said}", output.status);
    Ok(printed.into())
}

fn passes(command: &mut Command) -> Result<()> {
    let printed = printed_by(command)?;
    ensure!(printed.lines().last() == Some("ok"), "it has printed {printed:?}");
    Ok(())
}

fn python(gpu: &Fixture, framework: &str, variables: &[(&str, &str)]) -> Result<()> {
    let script = source(&format!("frameworks/with_{framework}.py"));
    passes(gpu.run(&[]).arg("python3").arg(script).envs(variables.iter().copied()))
}

fn program(name: &str, library: &str) -> Compile {
    Release::Rocm7.hipcc(&format!("frameworks/{name}")).flags([
        "-std=c++20",
        "--offload-host-only",
        &format!("-l{library}"),
    ])
}

/// Debian leaves out the sources of MIOpen's assembly kernels, but not the solvers that ask for them.
fn miopen(gpu: &Fixture) -> Result<()> {
    passes(gpu.run(&[]).arg(program("miopen", "MIOpen").path()).env("MIOPEN_DEBUG_GCN_ASM_KERNELS", "0"))
}

fn rccl(gpu: &Fixture) -> Result<()> {
    let (program, folder) = (program("rccl", "rccl").path(), tempfile::tempdir()?);
    let run = || gpu.run(&["--gpus", "2"]);
    for launcher in [&[][..], &["mpirun", "-n", "2"]] {
        // The log tells whether RCCL has reached the other GPU's memory, or has fallen back to a slower transport.
        let log =
            printed_by(run().args(launcher).arg(&program).arg(folder.path().join("id")).env("NCCL_DEBUG", "INFO"))?;
        let is_direct = log.contains(" via P2P/") && !log.contains(" via SHM/") && !log.contains(" via NET/");
        ensure!(log.lines().any(|line| line == "ok") && is_direct, "{launcher:?}:\n{log}");
    }
    Ok(())
}

/// The relative error that rocBLAS's and hipBLASLt's benchmarks print, in a table of one row.
fn expect_error_below(table: &str, limit: f64) -> Result<()> {
    let mut lines = table.lines().skip_while(|line| !line.contains("norm_error"));
    let (names, values) = lines.next().zip(lines.next()).with_context(|| format!("no result in\n{table}"))?;
    let mut cells = names.split(',').zip(values.split(','));
    let error: f64 = cells.find(|cell| cell.0.contains("norm_error")).context("a short row")?.1.trim().parse()?;
    ensure!(error < limit, "the error is {error}");
    Ok(())
}

fn rocblas_bench(gpu: &Fixture) -> Result<()> {
    let bench = "/usr/libexec/rocm/librocblas5-bench/rocblas-bench -f gemm -m 64 -n 64 -k 64 -i 1 -j 0 -v 1";
    expect_error_below(&printed_by(gpu.run(&[]).args(bench.split(' ')))?, 1e-5)
}

/// Its kernels call the activation through a pointer to a label. The profile must count what the emulator counts for
/// the original code, and a probe that overwrites all it may must not change the product.
fn hipblaslt(gpu: &Fixture) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let run = |options: &[&str], repeats: &str| {
        let mut command = gpu.run(options);
        command.arg("/usr/libexec/rocm/libhipblaslt1-bench/hipblaslt-bench").current_dir(&folder);
        command.args("-m 67 -n 45 -k 80 -j 0 -v --activation_type gelu --bias_vector -i".split(' ')).arg(repeats);
        expect_error_below(&printed_by(&mut command)?, 1e-3).with_context(|| options.join(" "))
    };
    // No tool sees the kernels with which ROCr copies memory, so this takes what one more product adds.
    let instructions_of_product = |options: &[&str]| {
        let count = |repeats| {
            run(options, repeats)?;
            let counts: Value = serde_json::from_slice(&std::fs::read(folder.path().join("counts"))?)?;
            counts["wave_instructions"].as_u64().context("no count")
        };
        anyhow::Ok(count("2")? - count("1")?)
    };
    let counted = instructions_of_product(&["--stats", "counts"])?;
    let profiled = instructions_of_product(&["--tool", "profile", "--report", "counts"])?;
    let has_subroutine = std::fs::read_to_string(folder.path().join("counts"))?.contains("\"sub_");
    ensure!(has_subroutine && counted > 0 && profiled == counted, "{profiled} instructions are profiled of {counted}");
    let probe = clobbering_probe(gpu.target, if gpu.target.starts_with("gfx9") { 64 } else { 32 }).path();
    run(&["--kernel", "Cijk", "--probe", &format!("{}:clobber", probe.display()), "--at", "block"], "1")
}

fn system_tools(gpu: &Fixture) -> Result<()> {
    let (name, second) = ("wavetap virtual GPU", "1002:02:00.0");
    // AMD's data sheets give these numbers for the Instinct MI300X and the Radeon RX 9070 XT.
    let compute_units = if gpu.target == "gfx942" { "NUM_COMPUTE_UNITS: 304" } else { "NUM_COMPUTE_UNITS: 64" };
    for (command, parts) in [
        ("rocm_agent_enumerator", &[gpu.target, gpu.target][..]),
        ("rocm-smi --showallinfo", &["get_perf_level, Not supported", second]),
        ("rocm-smi --showtopoaccess", &["GPU0", "True", "True"]),
        ("amd-smi static", &[name, compute_units, gpu.target, "SIZE: 65536 MB", second]),
        ("amd-smi metric", &["SOCKET_POWER: N/A", "TOTAL_VRAM: 65536 MB", "GPU: 1"]),
    ] {
        in_order(&printed_by(gpu.run(&["--gpus", "2"]).args(command.split(' ')))?, parts).context(command)?;
    }
    Ok(())
}
