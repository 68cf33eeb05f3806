//! `cargo xtask docs`: runs the commands in the documentation, and compares or updates the output that it shows.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use wavetap_testkit::manual::{OnDifference, Page};
use wavetap_testkit::{Profile, wavetap_binary};

use crate::conformance::Depth;

/// Run the commands in the documentation, and compare their output with what the pages show
#[derive(clap::Args)]
pub struct Options {
    /// Write the new output into the pages. A `...` that still matches the output is kept
    #[arg(long)]
    update: bool,
    /// The pages to run [default: all]
    #[arg(value_name = "PAGE")]
    pages: Vec<PathBuf>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let pages = if self.pages.is_empty() { Page::all() } else { self.pages.into_iter().map(Page::read).collect() };
        let on_difference = if self.update { OnDifference::Update } else { OnDifference::Fail };
        println!("{}", run_pages(&pages, wavetap_binary(Profile::Dev), on_difference)?);
        Ok(())
    }
}

/// The conformance check, for the pages that need ROCm. `cargo test` runs the others.
pub fn check(depth: Depth) -> Result<String> {
    let pages: Vec<_> = Page::all().into_iter().filter(Page::needs_rocm).collect();
    run_pages(&pages, Path::new(depth.wavetap().get_program()), OnDifference::Fail)
}

fn run_pages(pages: &[Page], wavetap: &Path, on_difference: OnDifference) -> Result<String> {
    ensure!(!pages.is_empty(), "no page has a command to run");
    let results: Vec<_> = pages.par_iter().map(|page| page.run(wavetap, on_difference)).collect();
    let problems: String = results.iter().filter_map(|result| result.clone().err()).collect();
    ensure!(problems.is_empty(), "\n{problems}If the new output is right, run `cargo xtask docs --update`.");
    let commands: usize = results.iter().flatten().sum();
    Ok(format!("{commands} commands on {} pages print what the pages show", pages.len()))
}
