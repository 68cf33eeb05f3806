//! The benchmarks, one module each. `cargo xtask bench` prints their tables, and `cargo xtask results` writes
//! them into the results page.

mod check;
mod cost;
mod debug;
mod disasm;
mod emu;
mod kernels;
mod large;
mod launch;
mod libraries;
mod modules;
mod opencl;
mod packages;
mod probes;
mod profile;
mod python;
mod run;
mod table;
mod twins;
mod workloads;

use std::process::Command;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use table::Table;
use wavetap_testkit::{KnownLaunch, Profile, Run, wavetap_binary};

pub struct Benchmark {
    name: &'static str,
    /// Its heading on the results page.
    title: &'static str,
    tables: fn() -> Result<Vec<Table>>,
}

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "emu", title: "Emulating kernels", tables: emu::measure },
    Benchmark { name: "workloads", title: "Emulating OpenCL workloads", tables: workloads::measure },
    Benchmark { name: "libraries", title: "Emulating rocBLAS and llama.cpp", tables: libraries::measure },
    Benchmark { name: "check", title: "The cost of `check`", tables: check::measure },
    Benchmark { name: "run", title: "The virtual GPU", tables: run::measure },
    Benchmark { name: "python", title: "Python and Triton", tables: python::measure },
    Benchmark { name: "kernels", title: "Listing kernels", tables: kernels::measure },
    Benchmark { name: "packages", title: "Checking a release", tables: packages::measure },
    Benchmark { name: "disasm", title: "Disassembling", tables: disasm::measure },
    Benchmark { name: "profile", title: "The cost of the profile", tables: profile::measure },
    Benchmark { name: "probes", title: "The cost of probes", tables: probes::measure },
    Benchmark { name: "debug", title: "Debugging", tables: debug::measure },
    Benchmark { name: "modules", title: "Debugging with many modules", tables: modules::measure },
];

impl Benchmark {
    /// Runs the benchmark, and returns its section of the results page.
    pub fn measure(&self) -> Result<String> {
        let Self { name, title, tables } = self;
        let tables = tables().with_context(|| format!("the benchmark `{name}` failed"))?;
        let tables: String = tables.iter().map(|table| format!("\n{table}")).collect();
        Ok(format!("## {title}\n\nTo repeat this, run `cargo xtask bench {name}`.\n{tables}"))
    }
}

/// Run benchmarks, and print their figures
#[derive(clap::Args)]
pub struct Options {
    /// The benchmarks to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(BENCHMARKS.iter().map(|it| PossibleValue::new(it.name).help(it.title))))]
    names: Vec<String>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let is_chosen =
            |benchmark: &&Benchmark| self.names.is_empty() || self.names.iter().any(|it| it == benchmark.name);
        for benchmark in BENCHMARKS.iter().filter(is_chosen) {
            println!("{}", benchmark.measure()?);
        }
        Ok(())
    }
}

/// The targets on which inserted instructions are counted.
const REWRITTEN_TARGETS: [&str; 6] = ["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// A release build of the command, with these arguments, split at white space.
fn wavetap(arguments: &str) -> Command {
    let mut command = Command::new(wavetap_binary(Profile::Release));
    command.args(arguments.split_whitespace());
    command
}

/// The wave instructions that the emulator executes for a launch, including any that `options` insert.
fn executed_instructions(launch: &KnownLaunch, options: &[&str]) -> Result<f64> {
    let printed = wavetap("launch --stats=-").arg(&launch.input).args(launch.arguments()).args(options).text();
    launch.assert_result();
    let stats: serde_json::Value = serde_json::from_str(printed.lines().next().unwrap_or_default())?;
    stats["wave_instructions"].as_f64().context("--stats gave no count of instructions")
}
