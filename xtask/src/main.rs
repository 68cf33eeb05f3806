//! `cargo xtask`: the checks, benchmarks and generators that contributors run. Each subcommand is one module.

mod bench;
mod conformance;
mod coverage;
mod docs;
mod download;
mod isa;
mod objects;
mod python;
mod random;
mod results;
mod rocm;
mod suites;

use anyhow::Result;
use clap::Parser;

/// Checks, benchmarks and generators for work on wavetap
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Options),
    Conformance(conformance::Options),
    Coverage(coverage::Options),
    Docs(docs::Options),
    Download(download::Options),
    Python(python::Options),
    Random(random::Options),
    Results(results::Options),
    Isa(isa::Options),
    Suites(suites::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(options) => options.run(),
        Task::Conformance(options) => options.run(),
        Task::Coverage(options) => options.run(),
        Task::Docs(options) => options.run(),
        Task::Download(options) => options.run(),
        Task::Python(options) => options.run(),
        Task::Random(options) => options.run(),
        Task::Results(options) => options.run(),
        Task::Isa(options) => options.run(),
        Task::Suites(options) => options.run(),
    }
}
