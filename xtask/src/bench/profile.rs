//! What `--tool profile` costs: in instructions executed, and in time and memory to rewrite a large object.

use std::process::Command;

use anyhow::{Context, Result};
use wavetap_testkit::{KnownLaunch, Profile, Run, llvm, wavetap_binary};

use super::cost::Cost;
use super::large::LargeObject;

const TARGETS: [&str; 6] = ["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
const RUNS: usize = 3;

fn wavetap(arguments: &str) -> Command {
    let mut command = Command::new(wavetap_binary(Profile::Release));
    command.args(arguments.split(' '));
    command
}

/// The wave instructions that the emulator executes, those of any tool included.
fn executed(launch: &KnownLaunch, options: &str) -> Result<f64> {
    let text = wavetap(&format!("launch --stats -{options}")).arg(&launch.input).args(launch.arguments()).text();
    launch.assert_result();
    let stats: serde_json::Value = serde_json::from_str(text.lines().next().context("no counts")?)?;
    stats["wave_instructions"].as_f64().context("no counts")
}

pub fn run() -> Result<()> {
    println!("instructions executed under the profile, over the plain ones (goal: a mean of at most 1.6)");
    for target in TARGETS {
        let (launches, mut product) = (KnownLaunch::benchmarks(target), 1.0);
        print!("{target:8}");
        for launch in &launches {
            let ratio = executed(launch, " --tool profile")? / executed(launch, "")?;
            print!("  {} {ratio:.2}", launch.name);
            product *= ratio;
        }
        println!("  geometric mean {:.2}", f64::powf(product, 1.0 / launches.len() as f64));
    }

    let (object, directory) = (LargeObject::find()?, tempfile::tempdir()?);
    let mut rewrite = wavetap("instrument --tool profile -o");
    let ours = Cost::of(rewrite.arg(directory.path().join("out")).arg(&object.path), RUNS)?;
    let theirs = Cost::of(llvm("llvm-objdump").arg("-d").arg(&object.path), RUNS)?;
    println!("\nan object of {} instructions (goal: 5 times faster, in under 1 GB)", object.instructions);
    println!("instrument --tool profile  {ours}\nllvm-objdump -d            {theirs}");
    let [wall, cpu] = [theirs.seconds / ours.seconds, theirs.cpu_seconds / ours.cpu_seconds];
    println!("{wall:.1} times faster, and {cpu:.1} times by CPU time");
    Ok(())
}
