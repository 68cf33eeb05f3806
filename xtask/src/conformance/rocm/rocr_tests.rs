//! ROCr's own tests, unmodified, on two virtual GPUs. Each runs in a process of its own.

use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::Run;

use super::fixture::Fixture;
use crate::conformance::Depth;
use crate::rocm::{PinnedTree, Release, messages};

const PROGRAM: &str = "/usr/libexec/rocm/libhsa-runtime64-tests/run-tests";

/// These take minutes, and run only with `--full`. The first starts the runtime 2^31 times, and the others time copies.
const SLOW: [&str; 3] = ["Max_Reference_Count", "Memory_Async_Copy", "Memory_Async_Copy_On_Engine"];
/// Eight host threads take a million turns by spinning, which takes hours with fewer cores. It runs nothing on the GPU.
const NEEDS_MANY_CORES: &str = "Queue_CAS_Write_Index_ConcurrentTest";

pub fn check(depth: Depth) -> Result<String> {
    PinnedTree::frameworks();
    let gpu = Fixture { depth, release: Release::Rocm7, target: "gfx942" };
    let program = || {
        let mut command = gpu.run(&["--gpus", "2", "--gpu-memory", "4", "--timeout", "3600"]);
        command.arg(PROGRAM);
        command
    };
    let listing = program().arg("--gtest_list_tests").text();
    let tests = listing.lines().filter_map(|line| line.strip_prefix("  ")).filter(|it| !it.starts_with("DISABLED_"));
    let tests = tests.filter(|&name| name != NEEDS_MANY_CORES);
    let tests: Vec<_> = tests.filter(|name| depth == Depth::Full || !SLOW.contains(name)).collect();
    let failures: Vec<_> = tests.iter().filter_map(|name| Some(run(program(), name).err()?.to_string())).collect();
    ensure!(failures.is_empty() && !tests.is_empty(), "{}", failures.join("\n"));
    Ok(format!("{} tests on two {}", tests.len(), gpu.target))
}

fn run(mut program: Command, name: &str) -> Result<()> {
    let output = program.arg(format!("--gtest_filter=*.{name}")).outcome();
    let printed = String::from_utf8_lossy(&output.stdout).to_lowercase() + &messages(&output);
    // These send invalid packets on purpose, which fails a run even if the program expects it.
    let status = if name.starts_with("Queue_Validation") { 3 } else { 0 };
    // A test passes over the memory pools that it is not about. Any other skip is for a feature that the driver lacks.
    let skips = printed.replace("test not applicable. skipping", "").contains("skip");
    let passed = printed.contains("[  passed  ] 1 test") && output.status.code() == Some(status);
    ensure!(passed && !skips && !printed.contains("does not implement"), "{name}: {}\n{printed}", output.status);
    Ok(())
}
