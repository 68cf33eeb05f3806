//! `cargo xtask conformance`: compares wavetap with independent tools and real software. [`CHECKS`] lists the checks.

mod dap;
mod debug;
mod demangle;
mod disassembly;
mod files;
mod findings;
mod gdb;
mod hsa;
mod inserted;
mod launches;
mod lint;
mod matrices;
mod occupancy;
mod opcodes;
mod probes;
mod readelf;
mod registers;
mod roc_obj;
mod rocm;
mod rocr_tables;
mod wheel;

use std::panic;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use wavetap_testkit::{Profile, wavetap_binary};

/// A check returns a one-line summary of what it compared. It fails with an error or a panic.
type Check = fn(Depth) -> Result<String>;

/// Name, description and function of each check.
#[rustfmt::skip]
const CHECKS: &[(&str, &str, Check)] = &[
    ("files", "The objects and kernels of the real files, against known counts and clang-offload-bundler", files::check),
    ("readelf", "`readelf` against GNU's, or against the one that $READELF names", readelf::check),
    ("roc-obj", "wavetap's roc-obj-ls and roc-obj-extract, against ROCm's", roc_obj::check),
    ("demangle", "The names in the real files, against llvm-cxxfilt", demangle::check),
    ("occupancy", "Occupancy on every target, against what clang prints", occupancy::check),
    ("lint", "lint and the rules of --strict raise no false alarm on compiled code", lint::check),
    ("random", "Random C kernels in every tier and under --strict and `check`, against the same C on the host", crate::random::check),
    ("tables", "The instruction tables match those generated from llvm-mc", crate::isa::check_tables),
    ("registers", "Registers read and written, against LLVM's MCInstrDesc", registers::check),
    ("disassembly", "disasm on shipped code, against llvm-objdump", disassembly::check),
    ("opcodes", "Every opcode, with random operands, against llvm-mc", opcodes::check),
    ("coverage", "Every operation in the real files is emulated", crate::coverage::check),
    ("probes", "Random and shipped kernels with a probe at every instruction", probes::everywhere::check),
    ("inserted", "llc's hazard passes find nothing to add to rewritten code", inserted::check),
    ("probes-libraries", "rocRAND and rocSPARSE can be instrumented with a probe at each memory access", probes::libraries::check),
    ("probes-handwritten", "The share of amd-aiter's handwritten kernels that can be instrumented", probes::libraries::check_handwritten),
    ("probes-rocm", "Instrumented files under AMD's loader and runtime", probes::runtime::check),
    ("launches", "Shipped kernels run alike in every tier of the emulator", launches::check),
    ("handwritten", "A matrix product in assembly, against plain arithmetic", launches::check_handwritten),
    ("rocm", "HIP and HSA programs under AMD's runtime, on the virtual GPU", rocm::programs::check),
    ("rocm7", "The same HIP programs under ROCm 7, the driver's files, and PM4", rocm::programs::check_rocm7),
    ("rocr-tests", "ROCr's own tests", rocm::rocr_tests::check),
    ("frameworks", "CuPy, JAX, Triton, tinygrad, llama.cpp, and ROCm's libraries and tools", rocm::frameworks::check),
    ("rocm-suites", "Debian's tests of rocRAND and rocPRIM, on the virtual GPU", crate::suites::check),
    ("rocblas", "The solutions of rocBLAS 7 for matrix products, against plain arithmetic", rocm::gemm::check),
    ("profile-libraries", "Every kernel of rocRAND and rocSPARSE is rewritten for the profile", probes::libraries::check_profile),
    ("profile-suites", "Debian's tests of rocRAND under `run --tool profile`", crate::suites::check_profiled),
    ("debug", "Scripted sessions of `wavetap debug`, through amd-dbgapi and on the emulator", debug::check),
    ("live", "Tools and probes in running HIP programs", rocm::live::check),
    ("live-reports", "What `run` says of kernels that no tool covers, and of names with control characters", rocm::reports::check),
    ("rocr-tables", "The layout of ROCr's API tables, against the headers of each supported release", rocr_tables::check),
    ("hsa", "Each way of loading code, what is kept of it, systems with no PCIe atomics, and nested runs, under ROCr alone", hsa::check),
    ("findings", "The same fault under `launch`, `run` and `debug`", findings::check),
    ("check", "`check` finds the bugs that are planted in HIP programs, and nothing in their correct twins", rocm::planted::check),
    ("check-suites", "`check` reports no false error in Debian's tests of rocRAND and rocPRIM", crate::suites::check_checked),
    ("outputs", "Pipes, descriptors and lost results in running HIP programs", rocm::outputs::check),
    ("driver-process", "Programs that stress the virtual driver's second process", gdb::driver_process::check),
    ("gdb", "Unmodified GDB debugs waves on the virtual GPU", gdb::check),
    ("gdb-suite", "GDB's own gdb.rocm tests, on the virtual GPU", gdb::suite::check),
    ("dap", "`dap` under Emacs, and each of its requests, on both backends", dap::check),
    ("docs", "The commands of the pages that need ROCm print what the pages show", crate::docs::check),
    ("install", "`run` after `cargo install` from git and from packages", rocm::install::check),
    ("wheel", "The command, the Python package and Triton after `pip install` of the wheel and from git", wheel::check),
];

/// The checks that need 16 GB of downloads. They run with `--full`, or when they are named.
const NOT_BY_DEFAULT: [&str; 2] = ["rocr-tests", "frameworks"];

/// How much a check covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// A fixed sample, short enough for CI.
    Sample,
    /// Everything.
    Full,
}

impl Depth {
    /// The `wavetap` command. A full run takes so long that a release build pays off.
    pub fn wavetap(self) -> Command {
        Command::new(wavetap_binary(if self == Self::Full { Profile::Release } else { Profile::Dev }))
    }
}

/// Compare wavetap with LLVM, ROCm, GDB and other independent tools, on real files
#[derive(clap::Args)]
pub struct Options {
    /// Check everything instead of a sample
    #[arg(long)]
    full: bool,
    /// The checks to run [default: all]
    #[arg(value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(CHECKS.iter().map(|(name, about, _)| PossibleValue::new(name).help(about))))]
    names: Vec<String>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let depth = if self.full { Depth::Full } else { Depth::Sample };
        let (mut passed, mut failed) = (0, Vec::new());
        for &(name, _, check) in CHECKS {
            let is_default = self.names.is_empty() && (self.full || !NOT_BY_DEFAULT.contains(&name));
            if !is_default && !self.names.iter().any(|wanted| wanted == name) {
                continue;
            }
            let start = Instant::now();
            let outcome = panic::catch_unwind(|| check(depth)).unwrap_or_else(|_| Err(anyhow!("see the panic above")));
            let seconds = start.elapsed().as_secs_f32();
            match outcome {
                Ok(summary) => {
                    println!("ok     {name} ({seconds:.1} s): {summary}");
                    passed += 1;
                }
                Err(error) => {
                    println!("FAILED {name} ({seconds:.1} s): {error:#}");
                    failed.push(name);
                }
            }
        }
        println!("conformance: {passed} passed, {} failed", failed.len());
        ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
        Ok(())
    }
}
