//! Instrumented files under AMD's own loader and runtime, on the virtual GPU.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::Run;

use crate::conformance::Depth;
use crate::rocm::{hipcc, hsa_program, module};

const TARGETS: [&str; 4] = ["gfx908", "gfx90a", "gfx942", "gfx1100"];

pub fn check(depth: Depth) -> Result<String> {
    for target in TARGETS {
        let directory = tempfile::tempdir()?;
        let wavetap = |arguments: &str| {
            let mut command = depth.wavetap();
            command.current_dir(directory.path()).args(arguments.replace("TARGET", target).split(' '));
            command
        };
        fs::copy(hipcc("probe").gpu(target).path(), directory.path().join("probe"))?;
        external(&wavetap, target).context(target)?;
        if depth == Depth::Full || ["gfx90a", "gfx1100"].contains(&target) {
            host_files(&wavetap, directory.path(), target).context(target)?;
        }
    }
    Ok(format!("ROCr links a probe on {}; instrumented HIP programs and a library run", TARGETS.join(", ")))
}

const RUN: &str = "run --gpu TARGET --strict --timeout 300 --";

/// Checks a probe that ROCr's loader links. The HSA program verifies the probe's GOT slot and its count.
fn external(wavetap: &dyn Fn(&str) -> Command, target: &str) -> Result<()> {
    let instrument = "instrument -o out --link external --provider provider --probe probe:count --at exit";
    wavetap(instrument).arg(module(target, 3)).text();
    let printed = wavetap(RUN).arg(hsa_program()).args(["probe", "out", "provider"]).text();
    ensure!(printed == "ok\n", "the HSA program printed {printed:?}");
    Ok(())
}

/// Checks instrumented executables and a shared library. The probe adds a value that depends on the thread's position
/// to what the kernel stores, and the program prints the sum.
fn host_files(wavetap: &dyn Fn(&str) -> Command, directory: &Path, target: &str) -> Result<()> {
    let build = |flags: &[&str]| hipcc("probed").flags([format!("--offload-arch={target}")]).flags(flags);
    let library = build(&["-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libprobed.so"]).path();
    let user = build(&["-DUSER", "-L.", "-lprobed", "-Wl,-rpath,."]).with_file("libprobed.so", fs::read(&library)?);
    let (plain, probed): (u32, u32) =
        ((0..300).sum(), (0..300).map(|id| id + id % 100 + 1000 * (id / 100) + 100).sum());
    for (input, output, program) in [
        (build(&[]).path(), "program", directory.join("program")),
        (build(&["-no-pie"]).path(), "program", directory.join("program")),
        (library, "libprobed.so", user.path()),
    ] {
        let sum = || wavetap(RUN).arg(&program).text().trim().parse::<u32>();
        fs::copy(&input, directory.join(output))?;
        ensure!(sum()? == plain, "{} is wrong by itself", input.display());
        let probe = "--probe probe:shift --at mnemonic:v_bfrev_b32 --after --arg dst --result dst";
        wavetap(&format!("instrument -o {output} {probe}")).arg(&input).text();
        ensure!(sum()? == probed, "{} does not show the probe's result", input.display());
    }
    Ok(())
}
