//! Developer chores: one module each.

mod bench;
mod conformance;
mod coverage;
mod download;
mod hazards;
mod isa;
mod objects;
mod random;
mod rocm;
mod suites;

use anyhow::Result;
use clap::Parser;

/// Developer chores
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    Bench(bench::Options),
    Conformance(conformance::Options),
    Coverage(coverage::Options),
    Download(download::Options),
    Hazards(hazards::Options),
    Random(random::Options),
    Isa(isa::Options),
    Suites(suites::Options),
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Bench(options) => options.run(),
        Chore::Conformance(options) => options.run(),
        Chore::Coverage(options) => options.run(),
        Chore::Download(options) => options.run(),
        Chore::Hazards(options) => options.run(),
        Chore::Random(options) => options.run(),
        Chore::Isa(options) => options.run(),
        Chore::Suites(options) => options.run(),
    }
}
