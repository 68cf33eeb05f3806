//! Compiled kernels that use MFMA, WMMA, DPP, 8-bit floats and their kin, against plain loops built for the host.

use std::process::Command;

use wavetap_testkit::{Compile, Run};

use crate::gpu::{Gpu, threads};

const SOURCE: &str = include_str!("kernels.c");

/// Each chip and wave size, with how many of the kernels it can build.
const TARGETS: [(&str, u32, usize); 11] = [
    ("gfx900", 64, 3),
    ("gfx906", 64, 4),
    ("gfx908", 64, 6),
    ("gfx90a", 64, 7),
    ("gfx942", 64, 11),
    ("gfx950", 64, 12),
    ("gfx1030", 32, 5),
    ("gfx1100", 32, 7),
    ("gfx1151", 64, 6),
    ("gfx1200", 32, 8),
    ("gfx1201", 64, 7),
];

#[test]
fn kernels_agree_with_the_host() {
    let host = Compile::c(SOURCE).flags(["-O1", "-ffp-contract=off", "-lm"]).path();
    let mut options = threads(1);
    options.strict = true;
    let mut failures = Vec::new();
    for (chip, lanes, count) in TARGETS {
        let ask = |what: &str| Command::new(&host).args([chip, &lanes.to_string(), what]).bytes();
        let flags = ["-O2", "-ffp-contract=off", &format!("-DLANES={lanes}")];
        let gpu = Gpu::new(&Compile::c(SOURCE).gpu(chip).wave_size(lanes).flags(flags), options);
        let bytes = ask("inputs");
        let inputs = gpu.buffer(bytes.len() as u32 / 4);
        gpu.memory.write(inputs, &bytes).unwrap();
        let kernels = gpu.object().kernels().unwrap();
        assert_eq!(kernels.len(), count, "{chip}");
        for name in kernels.iter().map(|kernel| &kernel.name) {
            let expected: Vec<_> = ask(name).as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
            assert!(expected.iter().any(|&value| value != 0.0), "the host does not know {name}");
            let output = gpu.buffer(expected.len() as u32);
            if let Err(fault) = gpu.run(&gpu.dispatch(name, 1, lanes as u16, &[inputs, output])) {
                failures.push(format!("{chip} {name}: {fault}"));
                continue;
            }
            let actual = gpu.read(output, expected.len() as u32).into_iter().map(f32::from_bits);
            // gfx11 misses even a float dot product that is exact. The captured results pin by how much.
            let is_inexact = |at: usize| chip.starts_with("gfx11") && name == "dot_products" && at < 256;
            let differs = |&(at, (a, b)): &(usize, (f32, f32))| {
                !(a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan() || is_inexact(at) && (a - b).abs() < 1e-5)
            };
            if let Some((at, (actual, expected))) = actual.zip(expected).enumerate().find(differs) {
                failures.push(format!("{chip} {name}: [{}][{}] is {actual:?}, not {expected:?}", at / 64, at % 64));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
