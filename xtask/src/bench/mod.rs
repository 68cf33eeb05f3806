//! `cargo xtask bench`: one module a benchmark. Each runs wavetap and its peer side by side, and prints both.

mod cost;
mod debug;
mod disasm;
mod emu;
mod kernels;
mod large;
mod modules;
mod probes;
mod profile;
mod run;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};

type Benchmark = fn() -> Result<()>;

/// Name, description and function of each benchmark.
#[rustfmt::skip]
const BENCHMARKS: &[(&str, &str, Benchmark)] = &[
    ("kernels", "Listing every kernel of rocSPARSE, beside llvm-readelf", kernels::run),
    ("disasm", "disasm beside llvm-objdump", disasm::run),
    ("profile", "The instructions that --tool profile adds, and its rewriting beside llvm-objdump", profile::run),
    ("emu", "The emulator beside native code", emu::run),
    ("probes", "The cost of a call, and `instrument` beside llvm-objdump", probes::run),
    ("run", "The virtual driver under ROCm, and a kernel beside `launch`", run::run),
    ("debug", "`wavetap debug` beside GDB", debug::run),
    ("modules", "The debugger's time as a breakpoint matches in more and more modules", modules::run),
];

/// Measure wavetap beside a peer
#[derive(clap::Args)]
pub struct Options {
    /// The benchmark to run
    #[arg(value_parser = PossibleValuesParser::new(BENCHMARKS.iter().map(|(name, about, _)| PossibleValue::new(name).help(about))))]
    name: String,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let (_, _, benchmark) = BENCHMARKS.iter().find(|(name, ..)| *name == self.name).context("no such benchmark")?;
        benchmark()
    }
}
