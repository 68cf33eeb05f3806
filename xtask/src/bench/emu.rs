//! The emulator beside native code, on the workloads of `bench/kernels.c`.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::{Compile, Profile, wavetap_binary, workspace_root};

use super::cost::Cost;

const TARGETS: [&str; 2] = ["gfx942", "gfx1100"];
const RUNS: usize = 3;
const SPEED_UP: f64 = 1.7;

/// Name, arguments for `launch`, and the goal as a multiple of the native time.
const WORKLOADS: [(&str, &str, f64); 3] = [
    ("alu", "--grid 64 --block 256 out:emulated:65536 u32:50000", 8.0),
    ("stream", "--grid 524288 --block 256 in:x in:y out:emulated:16777216", 8.0),
    ("matmul", "--grid 64,64 --block 16,16 in:x in:y out:emulated:4194304", 25.0),
];

pub fn run() -> Result<()> {
    let (wavetap, source) = (wavetap_binary(Profile::Release), workspace_root().join("bench/kernels.c"));
    let native = Compile::file(&source).flags(["-O3", "-march=native", "-lm"]).path();
    let directory = tempfile::tempdir()?;
    let directory = directory.path();
    let mut rng = fastrand::Rng::with_seed(1);
    for name in ["x", "y"] {
        let floats: Vec<u8> = (0..1 << 22).flat_map(|_| (rng.f32() - 0.5).to_le_bytes()).collect();
        fs::write(directory.join(name), floats)?;
    }

    println!("Whole processes, the fastest of {RUNS} runs. The ratio is of CPU time, and the speed-up of wall time.");
    for (name, arguments, goal) in WORKLOADS {
        let inputs: &[&str] = if name == "alu" { &[] } else { &["x", "y"] };
        let native = Cost::of(Command::new(&native).current_dir(directory).arg(name).args(inputs).arg("native"), RUNS)?;
        println!("{name:7} native              {native}");
        for target in TARGETS {
            let object = Compile::file(&source).gpu(target).flags(["-O3"]).path();
            let cost = |threads: &str| {
                let mut launch = Command::new(wavetap);
                launch.current_dir(directory).arg("launch").arg(&object).args(["--kernel", name, "--threads", threads]);
                let cost = Cost::of(launch.args(arguments.split(' ')), RUNS)?;
                let same = fs::read(directory.join("emulated"))? == fs::read(directory.join("native"))?;
                ensure!(same, "{name} on {target} with {threads} threads differs from the native result");
                Ok(cost)
            };
            let (one, two) = (cost("1")?, cost("2")?);
            let (ratio, speed_up) = (one.cpu_seconds / native.cpu_seconds, one.seconds / two.seconds);
            println!("{name:7} {target:8} 1 thread   {one}  ratio {ratio:.1} (goal: at most {goal})");
            println!("{name:7} {target:8} 2 threads  {two}  speed-up {speed_up:.2} (goal: at least {SPEED_UP})");
        }
    }
    Ok(())
}
