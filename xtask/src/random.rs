//! `cargo xtask random`: runs random C kernels on the emulator, and compares their results with the host's.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use wavetap_emu::Tier;
use wavetap_testkit::{RandomKernels, Run, TARGETS};

use crate::conformance::Depth;

/// The kernels that clang 22 gets wrong at `-O2`. `docs/results.md` says how.
const MISCOMPILED: [&str; 3] = ["random7030", "random8195", "random11166"];

/// How many kernels one run of clang compiles.
const BATCH: u64 = 20;

/// Run random C kernels in every tier, under --strict and under `check`, and compare with the same C on the host
#[derive(clap::Args)]
pub struct Options {
    /// The seed of the first kernel
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many kernels to run on each target
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// Only this target [default: one of each emulated family]
    #[arg(long)]
    target: Option<String>,
    /// The target's wave size [default: clang's]
    #[arg(long, requires = "target")]
    wave_size: Option<u32>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let usual_size = |target: &str| if target.starts_with("gfx9") { 64 } else { 32 };
        let chosen = self.target.as_deref().map(|target| [(target, self.wave_size.unwrap_or(usual_size(target)))]);
        let targets = chosen.as_ref().map_or(&TARGETS[..], |chosen| chosen);
        let seeds = self.seed..self.seed.saturating_add(self.count);
        println!("{}", compare(Depth::Sample, targets.iter().map(|&target| (target, seeds.clone())))?);
        Ok(())
    }
}

/// The conformance check. Each target gets kernels of its own, which covers more for the same compile time.
pub fn check(depth: Depth) -> Result<String> {
    let count = if depth == Depth::Full { 200 } else { 10 };
    compare(depth, (0..).zip(TARGETS).map(|(index, target)| (target, index * 1000..index * 1000 + count)))
}

fn compare<'a>(depth: Depth, plan: impl Iterator<Item = ((&'a str, u32), Range<u64>)>) -> Result<String> {
    let directory = tempfile::tempdir()?;
    let result = directory.path().join("result");
    let (mut runs, mut failures) = (0, 0);
    for ((target, lanes), seeds) in plan {
        for first in seeds.clone().step_by(BATCH as usize) {
            let kernels = RandomKernels::new(first..seeds.end.min(first.saturating_add(BATCH)));
            let expected = kernels.expected();
            for level in ["-O0", "-O2"] {
                let object = kernels.compile().gpu(target).wave_size(lanes).flags([level]).path();
                for (name, expected) in kernels.names().zip(&expected) {
                    if level == "-O2" && MISCOMPILED.contains(&&*name) {
                        continue;
                    }
                    let plain = Tier::available().map(|tier| (tier, "launch --threads=1"));
                    for (tier, words) in plain.chain(["launch --strict", "check"].map(|it| (Tier::fastest(), it))) {
                        let option = format!("{words} --tier={tier}");
                        let mut command = depth.wavetap();
                        command.args(option.split(' ')).arg(&object).env("WAVETAP_HOT_AFTER", "1");
                        runs += 1;
                        if let Err(error) = launch(&mut command, tier, &name, &result, expected) {
                            eprintln!(
                                "{name}, {target} wave{lanes} {level} {option}, in {}: {error:#}",
                                object.display()
                            );
                            failures += 1;
                        }
                    }
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} of {runs} launches differ from the host or fail");
    Ok(format!("{runs} launches, at -O0 and -O2, in every tier and under --strict and `check`, agree with the host"))
}

fn launch(command: &mut Command, tier: Tier, name: &str, result: &Path, expected: &[u8]) -> Result<()> {
    let output =
        command.args(["--timeout=600", "--stats=-"]).args(RandomKernels::launch_arguments(name, result)).outcome();
    ensure!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end());
    let stats: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    ensure!(stats["tiers"][tier.name()].as_u64() > Some(0), "the tier ran nothing: {stats}");
    match RandomKernels::difference(expected, &fs::read(result).context("no result")?) {
        Some(difference) => bail!(difference),
        None => Ok(()),
    }
}
