//! What the virtual driver costs under AMD's own runtime, and a kernel under `run` beside the same under `launch`.

use std::process::Command;

use anyhow::Result;
use wavetap_testkit::{Compile, Profile, Run, wavetap_binary, workspace_root};

use super::cost::Cost;
use crate::rocm::{Debian, hip_program};

const TARGET: &str = "gfx942";
const ROUNDS: u32 = 100_000;

pub fn run() -> Result<()> {
    let (wavetap, speed) = (wavetap_binary(Profile::Release), hip_program("speed"));
    let directory = tempfile::tempdir()?;
    let time = |command: &mut Command| Cost::of(command.current_dir(&directory), 3).expect("a run").seconds;
    let run = |options: &[&str]| {
        let mut command = Command::new(wavetap);
        command.args(["run", "--gpu", TARGET]).args(options).arg("--");
        command
    };

    println!(
        "Goals: under 100 ms added to a start, under 50 us for a launch and wait, no idle time, as fast as launch"
    );
    // With no GPU to compare with, all of `rocminfo`'s time is a bound on the driver's share.
    let debian = Debian::with("rocminfo");
    let rocminfo = debian.command_line(&debian.path("usr/bin/rocminfo"), None);
    println!("true_alone_ms {:.1}", 1e3 * time(&mut Command::new("true")));
    println!("true_under_run_ms {:.1}", 1e3 * time(run(&[]).arg("true")));
    println!("rocminfo_under_run_ms {:.1}", 1e3 * time(run(&[]).args(rocminfo)));
    println!("shortest_hip_program_ms {:.1}", 1e3 * time(run(&[]).arg(&speed).arg("start")));
    print!("{}", run(&[]).arg(&speed).text());

    let object = Compile::file(workspace_root().join("bench/kernels.c")).gpu(TARGET).flags(["-O3"]).path();
    for threads in ["1", "2"] {
        let mut launch = Command::new(wavetap);
        launch.arg("launch").arg(&object).args([
            "--kernel",
            "alu",
            "--grid",
            "64",
            "--block",
            "256",
            "--threads",
            threads,
        ]);
        let launched = time(launch.args(["out:result:65536", &format!("u32:{ROUNDS}")]));
        let ran = run(&["--threads", threads]).arg(&speed).arg(&object).arg(ROUNDS.to_string()).text();
        println!("alu_kernel_s threads {threads}: launch {launched:.3}, run {}", ran.trim_end());
    }
    Ok(())
}
