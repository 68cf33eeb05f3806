//! Checks the handwritten matrix products of rocBLAS 7 against a product computed on the host.
//! `xtask/rocm/gemm_solutions.cpp` runs and compares them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wavetap_emu::Device;
use wavetap_isa::Chip;
use wavetap_testkit::Run;

use crate::conformance::Depth;
use crate::rocm::{PinnedTree, rocblas_program};

/// The problem sizes, as MxNxK. The first is no multiple of any tile size, so kernels must handle partial tiles on
/// every edge. The second is aligned, because rocBLAS offers many solutions only for aligned sizes.
const SIZES: [&str; 2] = ["67x45x77", "80x48x96"];

/// What runs without `--full`: the chip, the data types, and N such that every Nth solution runs.
const SAMPLE: [(&str, &[&str], u32); 4] = [
    ("gfx908", &["f32"], 40),
    ("gfx90a", &["f16-f32-f16", "f64"], 60),
    ("gfx942", &["bf16", "i8"], 60),
    ("gfx1100", &["f16-f32-f16"], 20),
];

/// Solutions for gfx942 that give NaNs because of a bug in the kernel. Their last loop is unrolled, and only its first
/// step checks the index against K. The later steps multiply the padding after a column of B by the zero that the range
/// check gives for A. Their results must still be exact when that padding holds finite numbers.
const SOLUTIONS_THAT_READ_PADDING: [i32; 6] = [-621296739, -621296737, -621296736, -621292757, -621292755, -621292754];

pub fn check(depth: Depth) -> Result<String> {
    let (rocm, folder) = (PinnedTree::rocm7(), tempfile::tempdir()?);
    let program = rocblas_program("xtask/rocm/gemm_solutions.cpp", folder.path());

    let runs: Vec<_> = match depth {
        Depth::Sample => SAMPLE.map(|(chip, types, every)| (chip, SIZES[0], types, every)).into(),
        Depth::Full => {
            chips(&rocm)?.iter().flat_map(|chip| SIZES.map(|size| (chip.name(), size, &[][..], 1))).collect()
        }
    };
    let (mut products, mut failures) = (0, Vec::new());
    for &(chip, size, types, every) in &runs {
        match run(&rocm, depth, &program, chip, &[&[&*every.to_string(), size], types].concat()) {
            Ok(count) => {
                if depth == Depth::Full {
                    println!("       {chip} at {size}: {count} products");
                }
                products += count;
            }
            Err(error) => failures.push(format!("{chip} at {size}: {error:#}")),
        }
    }
    ensure!(failures.is_empty(), failures.join("\n"));
    let chips: BTreeSet<_> = runs.iter().map(|run| run.0).collect();
    Ok(format!("{products} products are exact, on {} chips", chips.len()))
}

/// The emulated chips that rocBLAS has kernels for.
fn chips(rocm: &PinnedTree) -> Result<BTreeSet<Chip>> {
    let versions = fs::read_dir(rocm.path("usr/lib/x86_64-linux-gnu/rocblas"))?;
    let library = versions.flatten().next().context("rocBLAS has no folder of kernels")?.path().join("library");
    let chip_of = |name: &str| Chip::from_name(name.strip_prefix("TensileLibrary_lazy_")?.strip_suffix(".dat")?);
    let files = fs::read_dir(library)?.flatten();
    let chips: BTreeSet<_> =
        files.filter_map(|file| chip_of(file.file_name().to_str()?)).filter(|&chip| Device::emulates(chip)).collect();
    ensure!(!chips.is_empty(), "rocBLAS has kernels for no emulated chip");
    Ok(chips)
}

/// Returns how many products were computed, if all were right.
fn run(rocm: &PinnedTree, depth: Depth, program: &Path, chip: &str, arguments: &[&str]) -> Result<u64> {
    let mut command = rocm.command(depth.wavetap().get_program());
    let output = command.args(["run", "--gpu", chip, "--timeout", "7200", "--"]).arg(program).args(arguments).outcome();
    let [printed, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (counts, complaints): (Vec<_>, Vec<_>) = printed.lines().partition(|line| line.starts_with("ran "));
    let known =
        SOLUTIONS_THAT_READ_PADDING.map(|solution| format!("multiplies the gaps by zero: f32 NN, solution {solution}"));
    let is_known = |line: &&str| chip == "gfx942" && known.iter().any(|known| known == line);
    let is_right = output.status.success() && complaints.iter().all(is_known);
    ensure!(is_right, "{} after {:?}\n{}\n{said}", output.status, counts.last(), complaints.join("\n"));
    let products = counts.iter().filter_map(|line| line.split(' ').nth(1)?.parse::<u64>().ok()).sum();
    ensure!(products > 0, "rocBLAS offers no solution");
    Ok(products)
}
