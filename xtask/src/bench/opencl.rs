//! The kernels of `bench/workloads.cl`: their inputs, how wavetap and its peers run them, and when two results agree.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use wavetap_testkit::{Compile, Run, workspace_root};

use super::launch::Launch;
use crate::rocm;

/// How far `close` results may differ, relative to the larger of 1 and PoCL's value. The two sides have different math
/// libraries, and fuse different operations.
pub const TOLERANCE: f32 = 1e-4;

/// The start of the comment that divides the kernels into two sets.
const SECOND_SET: &str = "// The second set.";

fn source() -> PathBuf {
    workspace_root().join("bench/workloads.cl")
}

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    pub workgroups: u32,
    /// With more than these, several workgroups write the same results.
    pub race_free_workgroups: u32,
    agreement: Agreement,
}

#[derive(Clone, Copy)]
enum Agreement {
    Exact,
    Close,
}

impl Workload {
    /// The two sets of kernels, in the order of the source.
    pub fn sets() -> Result<[Vec<Workload>; 2]> {
        let text = fs::read_to_string(source())?;
        let (first, second) = text.split_once(SECOND_SET).context("workloads.cl has no second set")?;
        Ok([Self::all_in(first)?, Self::all_in(second)?])
    }

    fn all_in(text: &str) -> Result<Vec<Workload>> {
        let parse = |comment: &str, name: &str| {
            let (workgroups, agreement, race_free) = match comment.split(' ').collect::<Vec<_>>()[..] {
                ["//", workgroups, "exact", ref rest @ ..] => (workgroups, Agreement::Exact, rest.first().copied()),
                ["//", workgroups, "close", ref rest @ ..] => (workgroups, Agreement::Close, rest.first().copied()),
                _ => bail!("the line above {name} must start with `// WORKGROUPS exact` or `// WORKGROUPS close`"),
            };
            let race_free_workgroups = race_free.unwrap_or(workgroups).parse()?;
            Ok(Workload { name: name.into(), workgroups: workgroups.parse()?, race_free_workgroups, agreement })
        };
        let pairs = text.lines().zip(text.lines().skip(1));
        pairs
            .filter_map(|(above, line)| Some(parse(above, line.strip_prefix("WORKLOAD(")?.split_once(')')?.0)))
            .collect()
    }

    pub fn with_workgroups(&self, workgroups: u32) -> Workload {
        Workload { workgroups, ..self.clone() }
    }

    /// Compares the emulator's result with PoCL's.
    pub fn check(&self, emulated: &[u8], expected: &[u8]) -> Result<()> {
        ensure!(emulated.len() == expected.len(), "the results differ in length");
        for (index, (&ours, &theirs)) in emulated.as_chunks().0.iter().zip(expected.as_chunks().0).enumerate() {
            let [value, reference] = [ours, theirs].map(f32::from_le_bytes);
            let agrees = match self.agreement {
                Agreement::Exact => ours == theirs,
                Agreement::Close => (value - reference).abs() <= TOLERANCE * reference.abs().max(1.0),
            };
            let [bits, expected_bits] = [value, reference].map(f32::to_bits);
            ensure!(agrees, "word {index} is {value:e} ({bits:#x}), but PoCL gives {reference:e} ({expected_bits:#x})");
        }
        Ok(())
    }
}

/// A directory with the files `x` and `y` that all workloads read.
pub struct Inputs(TempDir);

impl Inputs {
    pub fn new() -> Result<Self> {
        let (directory, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
        let floats: Vec<u8> = (0..1 << 22).flat_map(|_| (2.0 * rng.f32() - 1.0).to_le_bytes()).collect();
        let mut words = vec![0; floats.len()];
        rng.fill(&mut words);
        fs::write(directory.path().join("x"), floats)?;
        fs::write(directory.path().join("y"), words)?;
        Ok(Self(directory))
    }

    pub fn launch<'a>(&'a self, workload: &'a Workload, target: &'a str) -> Launch<'a> {
        // `Compile::gpu` would leave out the device libraries, which hold OpenCL's built-in functions.
        let libraries = format!("--rocm-device-lib-path={}", rocm::device_libraries().display());
        let flags = ["-O3", "--target=amdgcn-amd-amdhsa", &format!("-mcpu={target}"), &libraries];
        Launch {
            subcommand: "launch",
            directory: self.0.path(),
            object: Compile::file(source()).flags(flags).path(),
            target,
            kernel: &workload.name,
            grid: workload.workgroups.to_string(),
            arguments: "--block 256 in:x in:y out:OUT:16777216",
        }
    }

    /// The kernel's CPU time on one thread of PoCL, from the fastest of `runs` runs, and its result.
    pub fn run_on_pocl(&self, workload: &Workload, runs: usize) -> Result<(f64, Vec<u8>)> {
        let mut command = Command::new(opencl_host());
        // The loader must not find another OpenCL platform that this machine may have.
        command.env("OCL_ICD_VENDORS", rocm::peers().join("etc/OpenCL/vendors"));
        command.env("POCL_CPU_MAX_CU_COUNT", "1").env("POCL_CACHE_DIR", self.0.path().join("pocl-cache"));
        self.run_on_host(&mut command, workload, runs)
    }

    /// The same for one run under Oclgrind's race detector.
    pub fn run_on_oclgrind(&self, workload: &Workload) -> Result<(f64, Vec<u8>)> {
        let mut command = Command::new("oclgrind");
        self.run_on_host(command.args(["--data-races", "--num-threads", "1"]).arg(opencl_host()), workload, 1)
    }

    fn run_on_host(&self, command: &mut Command, workload: &Workload, runs: usize) -> Result<(f64, Vec<u8>)> {
        command.current_dir(self.0.path()).arg(source()).args([&workload.name, &workload.workgroups.to_string()]);
        let seconds = command.args(["x", "y", "expected", &runs.to_string()]).text().trim_end().parse()?;
        Ok((seconds, fs::read(self.0.path().join("expected"))?))
    }
}

fn opencl_host() -> PathBuf {
    let host = Compile::file(workspace_root().join("bench/opencl_host.c")).flags(["-O2", "-lOpenCL"]);
    rocm::with_conda(host, rocm::peers()).path()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_of_the_source_has_a_valid_comment() {
        let [first, second] = Workload::sets().unwrap();
        assert!(first.len() == 8 && !second.is_empty());
        assert!(Workload::all_in("// 64 nearly\nWORKLOAD(k) {").is_err());
    }

    #[test]
    fn close_results_may_differ_by_rounding_and_exact_ones_may_not() {
        let agrees = |agreement, value: f32| {
            let workload = Workload { name: "k".into(), workgroups: 1, race_free_workgroups: 1, agreement };
            workload.check(&value.to_le_bytes(), &2f32.to_le_bytes()).is_ok()
        };
        assert!(agrees(Agreement::Exact, 2.0) && !agrees(Agreement::Exact, 2f32.next_up()));
        assert!(agrees(Agreement::Close, 2f32.next_up()));
        assert!(!agrees(Agreement::Close, 2.01) && !agrees(Agreement::Close, f32::NAN));
    }
}
