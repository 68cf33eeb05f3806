//! Compares occupancy with the `; Occupancy:` comments that clang writes, for kernels with random resource use.

use std::fmt::Write;

use anyhow::{Result, ensure};
use fastrand::Rng;
use wavetap_isa::{Chip, Generation, WaveSize};
use wavetap_object::CodeObject;
use wavetap_testkit::{Compile, Run, llvm};

use super::Depth;

pub fn check(depth: Depth) -> Result<String> {
    let offered = llvm("clang").args(["--target=amdgcn-amd-amdhsa", "--print-supported-cpus"]).outcome().stderr;
    let offered = String::from_utf8(offered)?;
    let chips: Vec<Chip> =
        offered.split_whitespace().filter(|it| it.starts_with("gfx")).map(str::parse).collect::<Result<_, _>>()?;
    let count = if depth == Depth::Full { 240 } else { 24 };
    let (mut compared, mut failures) = (0, Vec::new());
    for &chip in &chips {
        let modes = modes(chip);
        for (index, flags) in modes.iter().enumerate() {
            let mut rng = Rng::with_seed(u64::from(chip.machine()) << 8 | index as u64);
            let source: String = (0..count / modes.len()).map(|number| kernel(number, chip, &mut rng)).collect();
            let compile = Compile::named("source.cl", source)
                .gpu(chip.name())
                .flags(["-O1", "-w", "-cl-no-stdinc"])
                .flags(*flags);
            let assembly = String::from_utf8(compile.clone().flags(["-S"]).bytes())?;
            let bytes = compile.bytes();
            let expected = stated_occupancy(&assembly);
            let kernels = CodeObject::parse(&bytes)?.kernels()?;
            ensure!(
                !kernels.is_empty() && kernels.len() == expected.len(),
                "clang's comments for {chip} are unreadable"
            );
            for (kernel, expected) in kernels.iter().zip(expected) {
                let ours = kernel.occupancy(None, 0);
                if ours.waves_per_simd != expected {
                    failures.push(format!(
                        "{chip} {flags:?} {} in {:?}: {ours:?}, not {expected}",
                        kernel.name,
                        compile.path()
                    ));
                }
                compared += 1;
            }
        }
    }
    ensure!(failures.is_empty(), "{} of {compared} differ:\n{}", failures.len(), failures.join("\n"));
    Ok(format!("{compared} kernels for {} targets have clang's occupancy", chips.len()))
}

/// The sets of compiler flags that change how a chip's resources are divided among waves.
fn modes(chip: Chip) -> &'static [&'static [&'static str]] {
    if chip.generation() >= Generation::Gfx10 && chip.supports_wave_size(WaveSize::Wave64) {
        &[&[], &["-mwavefrontsize64"], &["-mcumode"], &["-mwavefrontsize64", "-mcumode"]]
    } else {
        &[&[]]
    }
}

/// The occupancy that clang states for each kernel. The helper functions that OpenCL emits are skipped.
fn stated_occupancy(assembly: &str) -> Vec<u32> {
    assembly.lines().filter_map(|line| line.strip_prefix("; Occupancy: ")?.parse().ok()).collect()
}

/// The source of a random kernel. It usually needs little of each resource, so that any of them can be the limit.
fn kernel(number: usize, chip: Chip, rng: &mut Rng) -> String {
    let mut amount = |most: u32| if rng.u32(..3) == 0 { rng.u32(1..=most) } else { rng.u32(1..=most / 8) };
    let (vgprs, agprs, sgprs) = (amount(chip.max_vgprs().min(256)), amount(256), amount(chip.max_sgprs() - 8));
    let lds = amount(chip.max_lds());
    let size = if rng.bool() { 32 << rng.u32(..6) } else { rng.u32(1..=1024) };
    let attribute = match rng.u32(..5) {
        0 => String::new(),
        1 | 2 => format!("__attribute__((reqd_work_group_size({size}, 1, 1)))"),
        _ => format!("__attribute__((amdgpu_flat_work_group_size(1, {size})))"),
    };
    let mut body = format!("__asm volatile(\"\" ::: \"v{}\", \"s{}\");", vgprs - 1, sgprs - 1);
    if chip.has_agprs() && rng.bool() {
        _ = write!(body, " __asm volatile(\"\" ::: \"a{}\");", agprs - 1);
    }
    if rng.u32(..3) != 0 {
        _ = write!(body, " local char lds[{lds}]; __asm volatile(\"\" :: \"s\"(lds));");
    }
    format!("{attribute} kernel void k{number}(void) {{ {body} }}\n")
}
