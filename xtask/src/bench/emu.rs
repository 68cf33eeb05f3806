//! The emulator beside native code, on the workloads of `bench/kernels.c`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use wavetap_testkit::{Compile, Profile, Run, wavetap_binary, workspace_root};

const TARGETS: [&str; 2] = ["gfx942", "gfx1100"];
const RUNS: usize = 3;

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

    println!("Seconds for the whole process, the best of {RUNS}");
    println!("workload  target   native  1 thread  ratio  goal  2 threads  speed-up");
    for (name, arguments, goal) in WORKLOADS {
        let inputs: &[&str] = if name == "alu" { &[] } else { &["x", "y"] };
        let native = best_time(Command::new(&native).arg(name).args(inputs).arg("native"), directory);
        for target in TARGETS {
            let object = Compile::file(&source).gpu(target).flags(["-O3"]).path();
            let mut times = [0.0; 2];
            for (time, threads) in times.iter_mut().zip(["1", "2"]) {
                let mut launch = Command::new(wavetap);
                launch.arg("launch").arg(&object).args(["--kernel", name, "--threads", threads]);
                *time = best_time(launch.args(arguments.split(' ')), directory);
                let same = fs::read(directory.join("emulated"))? == fs::read(directory.join("native"))?;
                ensure!(same, "{name} on {target} with {threads} threads differs from the native result");
            }
            let ([one, two], ratio) = (times, times[0] / native);
            println!("{name:9} {target:8} {native:6.3} {one:9.3} {ratio:6.1} {goal:5} {two:10.3} {:9.2}", one / two);
        }
    }
    Ok(())
}

pub(super) fn best_time(command: &mut Command, directory: &Path) -> f64 {
    let mut time = || {
        let start = Instant::now();
        command.current_dir(directory).bytes();
        start.elapsed().as_secs_f64()
    };
    (0..RUNS).map(|_| time()).fold(f64::INFINITY, f64::min)
}
