//! The emulator beside native code, on the workloads of `bench/kernels.c`.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::{Compile, workspace_root};

use super::cost::Cost;
use super::table::{Figure, Table};
use super::wavetap;

const TARGETS: [&str; 2] = ["gfx942", "gfx1100"];
const RUNS: usize = 7;

/// The name of each kernel, and its arguments for `launch`.
const WORKLOADS: [(&str, &str); 3] = [
    ("alu", "--grid 64 --block 256 out:emulated:65536 u32:50000"),
    ("stream", "--grid 524288 --block 256 in:x in:y out:emulated:16777216"),
    ("matmul", "--grid 64,64 --block 16,16 in:x in:y out:emulated:4194304"),
];

pub fn measure() -> Result<Vec<Table>> {
    let source = workspace_root().join("bench/kernels.c");
    let native = Compile::file(&source).flags(["-O3", "-march=native", "-lm"]).path();
    let directory = tempfile::tempdir()?;
    let directory = directory.path();
    let mut rng = fastrand::Rng::with_seed(1);
    for name in ["x", "y"] {
        let floats: Vec<u8> = (0..1 << 22).flat_map(|_| (rng.f32() - 0.5).to_le_bytes()).collect();
        fs::write(directory.join(name), floats)?;
    }

    let method = format!(
        "The kernels of `bench/kernels.c` run under `launch`, beside the same C that clang vectorises for the host, \
         and the outputs must be identical. `alu` is 50,000 rounds of integer and float arithmetic. `stream` has 134 \
         million work-items that each load twice and store. `matmul` multiplies matrices of 1024 by 1024, in tiles \
         through LDS. The times are CPU times of whole processes on one thread, from the fastest of {RUNS} runs, and \
         include reading and writing the files (48 MB for `stream`). The last column compares wall times."
    );
    let mut table = Table::new(method, &["Workload", "Native", "Emulated", "Slowdown", "Speed-up on two threads"]);
    for (name, arguments) in WORKLOADS {
        let inputs: &[&str] = if name == "alu" { &[] } else { &["x", "y"] };
        let native = Cost::of(Command::new(&native).current_dir(directory).arg(name).args(inputs).arg("native"), RUNS)?;
        for target in TARGETS {
            let object = Compile::file(&source).gpu(target).flags(["-O3"]).path();
            let cost = |threads: &str| {
                let mut launch = wavetap("launch");
                launch.current_dir(directory).arg(&object).args(["--kernel", name, "--threads", threads]);
                let cost = Cost::of(launch.args(arguments.split(' ')), RUNS)?;
                let same = fs::read(directory.join("emulated"))? == fs::read(directory.join("native"))?;
                ensure!(same, "{name} on {target} with {threads} threads differs from the native result");
                Ok(cost)
            };
            let (one, two) = (cost("1")?, cost("2")?);
            let times = [native.cpu_seconds, one.cpu_seconds].map(Figure::Seconds);
            let ratios = [one.cpu_seconds / native.cpu_seconds, one.seconds / two.seconds].map(Figure::Ratio);
            table.add(format!("`{name}` on {target}"), times.into_iter().chain(ratios));
        }
    }
    Ok(vec![table])
}
