//! A kernel under `wavetap launch` or `wavetap check`, with its input and output files in a directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::cost::Cost;
use super::wavetap;

/// One target with waves of 64 lanes, and one with 32.
pub const TARGETS: [&str; 2] = ["gfx942", "gfx1100"];

/// How [`Launch::kernel_seconds`] measures, for the method of a table.
pub const KERNEL_TIME: &str = "wavetap's time is the CPU time of `launch --threads 1`, less that of the same launch with \
    one workgroup, which leaves out starting the process and reading and writing the files.";

const OUTPUT: &str = "emulated";

#[derive(Clone)]
pub struct Launch<'a> {
    pub subcommand: &'a str,
    pub directory: &'a Path,
    pub object: PathBuf,
    pub target: &'a str,
    pub kernel: &'a str,
    pub grid: String,
    /// `--block` and the kernel's arguments, in which `OUT` stands for the file of the result.
    pub arguments: &'a str,
}

impl Launch<'_> {
    pub fn label(&self) -> String {
        format!("`{}` on {}", self.kernel, self.target)
    }

    /// The cost of the whole process with these options, from the fastest of `runs` runs.
    pub fn cost(&self, options: &str, runs: usize) -> Result<Cost> {
        self.cost_of_grid(&self.grid, options, runs)
    }

    /// The CPU time of the kernel alone, on one thread.
    pub fn kernel_seconds(&self, options: &str, runs: usize) -> Result<f64> {
        Ok(self.kernel_cost(options, runs)?.0)
    }

    /// The same, and the peak memory of the process in megabytes.
    pub fn kernel_cost(&self, options: &str, runs: usize) -> Result<(f64, f64)> {
        let options = format!("--threads 1 {options}");
        // The whole grid runs last, so that its output stays.
        let start_up = self.cost_of_grid("1", &options, runs)?.cpu_seconds;
        let whole = self.cost(&options, runs)?;
        ensure!(whole.cpu_seconds > start_up, "{} is too short to measure: give it more workgroups", self.label());
        Ok((whole.cpu_seconds - start_up, whole.peak_megabytes))
    }

    /// The result of the last run.
    pub fn output(&self) -> Result<Vec<u8>> {
        Ok(fs::read(self.directory.join(OUTPUT))?)
    }

    /// All that one workgroup prints with these options.
    pub fn printed(&self, options: &str) -> Result<String> {
        let output = self.command("1", options).output()?;
        Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
    }

    fn cost_of_grid(&self, grid: &str, options: &str, runs: usize) -> Result<Cost> {
        Cost::of(&mut self.command(grid, options), runs)
    }

    fn command(&self, grid: &str, options: &str) -> Command {
        let mut launch = wavetap(&format!("{} --kernel {} --grid {grid} {options}", self.subcommand, self.kernel));
        launch.current_dir(self.directory).arg(&self.object);
        launch.args(self.arguments.replace("OUT", OUTPUT).split(' '));
        launch
    }
}
