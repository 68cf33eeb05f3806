//! Probes, as a user asks for them. The judge is the kernel without the probe, or the same change in its source.

mod arguments;
mod assembly;
mod bad_input;
mod files;
mod hazards;
mod library;
mod provenance;
#[allow(dead_code, reason = "the tests of the other commands use the rest")]
#[path = "../cli/support.rs"]
mod support;
mod transparency;

use std::path::PathBuf;

use wavetap_testkit::Compile;

/// A target and a wave size.
type Gpu = (&'static str, u32);

/// One of each way to reach scratch, to pass IDs and to hold accumulators.
const GPUS: [Gpu; 10] = [
    ("gfx900", 64),
    ("gfx908", 64),
    ("gfx90a", 64),
    ("gfx942", 64),
    ("gfx1010", 32),
    ("gfx1030", 32),
    ("gfx1030", 64),
    ("gfx1100", 32),
    ("gfx1100", 64),
    ("gfx1201", 32),
];

/// Compiles C with `-O2`, in which `KERNEL` marks a kernel and `ID` is the work-item's number.
fn compile(source: &str, (target, lanes): Gpu, flags: &[&str]) -> PathBuf {
    let macros = ["-DKERNEL=__attribute__((amdgpu_kernel))", "-DID=__builtin_amdgcn_workitem_id_x()"];
    Compile::c(source).gpu(target).wave_size(lanes).flags(["-O2", "-w"]).flags(macros).flags(flags).path()
}

/// The numbers in what a launch prints.
fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}
