//! Checks `run` and `debug` on `xtask/rocm/loader.c`, a program that uses ROCr without HIP. Expected values follow from
//! its source and from that of its kernels, `loaded.c`.

mod loading;
mod memory;
mod nesting;
mod retention;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use wavetap_testkit::Run;

use super::Depth;
use crate::rocm::{dbgapi, install_loader};

const CHIP: &str = "gfx90a";

pub fn check(depth: Depth) -> Result<String> {
    type Case = fn(&Fixture) -> Result<()>;
    let cases: &[(&str, Case)] = &[
        ("every way of loading is instrumented", loading::every_load_method_is_instrumented),
        ("code that the tools miss is named", loading::code_that_the_tools_miss_is_named),
        ("a fault names its kernel", loading::a_fault_names_its_kernel),
        ("listed URIs open what was loaded", loading::listed_uris_open_what_was_loaded),
        ("a breakpoint is hit in every module", loading::a_breakpoint_is_hit_in_every_module),
        ("objects are kept without a temporary directory", loading::objects_are_kept_without_a_temporary_directory),
        ("loaded objects take no memory and leave nothing", retention::loaded_objects_take_no_memory_and_leave_nothing),
        ("the tools store an object once", retention::the_tools_store_an_object_once),
        ("no atomic needs PCIe", memory::no_atomic_needs_pcie),
        ("what needs PCIe atomics is refused", memory::what_needs_pcie_atomics_is_refused),
        ("finished kernels are written back", memory::finished_kernels_are_written_back),
        ("unfinished kernels make results partial", memory::unfinished_kernels_make_results_partial),
        ("an LDS overrun gets the note of launch", memory::an_lds_overrun_gets_the_note_of_launch),
        ("an outer run keeps --strict", nesting::an_outer_run_keeps_strict),
        ("an outer run counts and sees faults", nesting::an_outer_run_counts_and_sees_faults),
        ("an outer run keeps its tools", nesting::an_outer_run_keeps_its_tools),
    ];
    let mut failures = Vec::new();
    for (name, case) in cases {
        failures.extend(case(&Fixture::new(depth)?).err().map(|error| format!("{name}: {error:#}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(format!(
        "{} ways of loading code, and what is kept; PCIe atomics, caches and LDS; runs inside runs",
        loading::LOAD_METHODS.len()
    ))
}

/// A temporary directory with the loader program, its code objects and a link to `wavetap`.
struct Fixture {
    depth: Depth,
    directory: TempDir,
}

impl Fixture {
    fn new(depth: Depth) -> Result<Self> {
        let fixture = Self { depth, directory: tempfile::tempdir()? };
        std::os::unix::fs::symlink(depth.wavetap().get_program(), fixture.path("wavetap"))?;
        install_loader(fixture.directory.path(), CHIP, &fixture.wavetap("header").text())?;
        Ok(fixture)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The arguments are split at spaces, and a `+` in one stands for a space.
    fn wavetap(&self, arguments: &str) -> Command {
        let mut command = self.depth.wavetap();
        command.args(arguments.split_whitespace().map(|argument| argument.replace('+', " ")));
        command.current_dir(self.directory.path()).env("ROCM_PATH", dbgapi());
        command
    }

    /// A `wavetap run` command. Its time limit turns a hang into a failure.
    fn run(&self, arguments: &str) -> Command {
        self.wavetap(&format!("run --gpu {CHIP} --timeout 300 {arguments}"))
    }

    /// Parses the first line of a file as JSON.
    fn json(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_str(fs::read_to_string(self.path(name))?.lines().next().context("the file is empty")?)?)
    }

    /// What the emulator counts for one launch of `fill`.
    fn instructions_of_fill(&self) -> Result<u64> {
        let stats = self.wavetap("launch module -k fill --grid 1 --block 64 out:values:256 --stats -").bytes();
        serde_json::from_slice::<Value>(&stats)?["wave_instructions"].as_u64().context("no count")
    }
}

/// Runs the command, and checks its exit status (`None` for death by a signal) and that it prints each of `parts`.
/// Returns standard output followed by standard error.
fn expect_exit(command: &mut Command, status: Option<i32>, parts: &[&str]) -> Result<String> {
    let output = command.outcome();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.code() == status && parts.iter().all(|part| text.contains(part)),
        "{command:?} should end with {status:?} and say {parts:?}, but ended with {} and said\n{text}",
        output.status
    );
    Ok(text)
}
