//! `wavetap lint` reports no error in what compilers wrote. It has the rules of `--strict`, so this covers those too.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::{RealFile, Run};

use super::{Depth, matrices};

pub fn check(depth: Depth) -> Result<String> {
    use RealFile::{Bitsandbytes64, Bitsandbytes715, CupyCub, Rocrand};
    // Clang 22 crashes on one of the first 200 matrix kernels for gfx908.
    let (shipped, kernels) = match depth {
        Depth::Sample => (vec![Rocrand, Bitsandbytes64, Bitsandbytes715, CupyCub], 10),
        Depth::Full => (RealFile::ALL.into_iter().filter(|&file| file != RealFile::Aiter).collect(), 40),
    };
    let inputs: Vec<PathBuf> =
        matrices::compile(kernels).into_iter().chain(shipped.into_iter().map(RealFile::path)).collect();
    let outcome = depth.wavetap().args(["lint", "--no-rocm-suppressions"]).args(inputs).outcome();
    let said = String::from_utf8_lossy(&outcome.stderr);
    ensure!(outcome.status.success(), "false alarms:\n{}", &said[..said.floor_char_boundary(4000)]);
    let summary = said.lines().find_map(|line| line.strip_prefix("wavetap: 0 errors")).context("no summary")?;
    ensure!(!summary.ends_with(" 0 functions"), "found no code");
    Ok(format!("0 errors{summary}"))
}
