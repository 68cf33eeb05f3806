//! The kernels of `bench/kernels.c`, and their twins: the same file compiled for the host.

use std::fs;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use wavetap_testkit::{Compile, workspace_root};

use super::cost::Cost;
use super::launch::Launch;

pub struct Twin {
    name: &'static str,
    grid: &'static str,
    /// As in [`Launch::arguments`].
    arguments: &'static str,
    /// The files that the native program reads.
    inputs: &'static [&'static str],
}

pub const ALU: Twin = Twin { name: "alu", grid: "64", arguments: "--block 256 out:OUT:65536 u32:50000", inputs: &[] };
pub const STREAM: Twin =
    Twin { name: "stream", grid: "524288", arguments: "--block 256 in:x in:y out:OUT:16777216", inputs: &["x", "y"] };
pub const MATMUL: Twin =
    Twin { name: "matmul", grid: "64,64", arguments: "--block 16,16 in:x in:y out:OUT:4194304", inputs: &["x", "y"] };

fn compile() -> Compile {
    Compile::file(workspace_root().join("bench/kernels.c")).flags(["-O3"])
}

/// A directory with the files `x` and `y`.
pub struct Inputs(TempDir);

impl Inputs {
    pub fn new() -> Result<Self> {
        let (directory, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
        for name in ["x", "y"] {
            let floats: Vec<u8> = (0..1 << 22).flat_map(|_| (rng.f32() - 0.5).to_le_bytes()).collect();
            fs::write(directory.path().join(name), floats)?;
        }
        Ok(Self(directory))
    }

    pub fn launch<'a>(&'a self, twin: &Twin, target: &'a str) -> Launch<'a> {
        let (directory, object) = (self.0.path(), compile().gpu(target).path());
        Launch {
            subcommand: "launch",
            directory,
            object,
            target,
            kernel: twin.name,
            grid: twin.grid.into(),
            arguments: twin.arguments,
        }
    }

    /// The cost of the native program, from the fastest of `runs` runs, and its result.
    pub fn run_natively(&self, twin: &Twin, runs: usize) -> Result<(Cost, Vec<u8>)> {
        let mut command = Command::new(compile().flags(["-march=native", "-lm"]).path());
        let cost = Cost::of(command.current_dir(&self.0).arg(twin.name).args(twin.inputs).arg("native"), runs)?;
        Ok((cost, fs::read(self.0.path().join("native"))?))
    }
}
