//! Random C kernels, whose right results come from running the same C on the host.
//!
//! They have divergent and uniform control flow, direct, indirect and recursive calls, private arrays, LDS, barriers,
//! atomics, and arithmetic on every integer and floating-point type. None has a race or undefined behaviour.

mod patterns;
mod types;
mod writer;

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use crate::{Compile, Run};

/// Entries in each table of the input.
const TABLE: usize = 128;

/// A batch of kernels in one source file, since starting clang costs more than compiling a kernel.
///
/// A kernel depends only on its seed, so a batch of one reproduces what went wrong in a larger batch.
#[derive(Clone, Debug)]
pub struct RandomKernels {
    seeds: Range<u64>,
    source: String,
}

impl RandomKernels {
    /// Workgroups in a launch.
    pub const GROUPS: usize = 2;
    /// Work-items in a workgroup. The last wave is partly filled, whatever the wave size.
    pub const ITEMS: usize = 100;
    /// Scratch bytes that cover the recursive and indirect calls.
    pub const STACK: usize = 8192;
    /// The kernels' third argument, a `u32`. The input and the zeroed result buffer come before it.
    const ARGUMENT: u32 = 77;
    /// The size of the result buffer.
    const RESULT_BYTES: usize = Self::GROUPS * GROUP_BYTES + CELLS_BYTES;

    /// Writes one kernel for each seed.
    pub fn new(seeds: Range<u64>) -> Self {
        let sizes = format!("enum {{ GROUPS = {}, ITEMS = {}, TABLE = {TABLE} }};\n", Self::GROUPS, Self::ITEMS);
        let kernels: String = seeds.clone().map(|seed| writer::kernel(&kernel_name(seed), seed)).collect();
        Self { seeds, source: sizes + include_str!("prelude.h") + &kernels }
    }

    /// The kernels' names.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.seeds.clone().map(kernel_name)
    }

    /// The compiler command for the kernels. The caller adds a target and an optimisation level.
    pub fn compile(&self) -> Compile {
        compile(&self.source)
    }

    /// What each kernel must leave in its result buffer. Undefined behaviour would stop the host program.
    pub fn expected(&self) -> Vec<Vec<u8>> {
        let names = self.names().collect::<Vec<_>>().join(", ");
        let program = compile(&format!("{}{}", self.source, include_str!("host.h")))
            .flags([format!("-DKERNELS={names}"), format!("-DARGUMENT={}", Self::ARGUMENT)])
            .flags([format!("-DRESULT_BYTES={}", Self::RESULT_BYTES)])
            .flags([
                "-fsanitize=undefined",
                "-fsanitize-trap=undefined",
                "-Xclang",
                "-ffloat16-excess-precision=none",
                "-lm",
            ]);
        let results = Command::new(program.path()).feed(Self::input()).bytes();
        results.chunks(Self::RESULT_BYTES).map(<[u8]>::to_vec).collect()
    }

    /// The contents of the input buffer: edge cases among ordinary values.
    fn input() -> Vec<u8> {
        const INTEGERS: [u64; 8] =
            [0, 1, u64::MAX, 1 << 63, u64::MAX >> 1, 0x8000_0000, 0x7fff_ffff_8000_8080, 0xffff_ffff];
        const FLOATS: [f64; 12] =
            [0.0, -0.0, 1.0, -2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1e-40, -3e-310, 3e38, -1e308, 3e-6];
        let mut rng = Rng::with_seed(0);
        let mut input = Vec::new();
        for _ in 0..TABLE {
            let integer =
                [INTEGERS[rng.usize(..8)], rng.u64(..) >> rng.u32(..64), rng.u64(..), rng.u64(..)][rng.usize(..4)];
            input.extend(integer.to_le_bytes());
        }
        let mut floats: Vec<_> = FLOATS.into();
        floats.resize_with(TABLE, || (rng.f64() - 0.5) * 2f64.powi(rng.i32(-4..14)));
        rng.shuffle(&mut floats);
        input.extend(floats.iter().flat_map(|float| float.to_le_bytes()));
        rng.shuffle(&mut floats);
        input.extend(floats.iter().flat_map(|&float| (float as f32).to_le_bytes()));
        input
    }

    /// The arguments of `wavetap launch`, after the code object, that run one kernel and save its result in `result`.
    /// The input is written beside that file.
    pub fn launch_arguments(name: &str, result: &Path) -> Vec<String> {
        let input = result.with_added_extension("input");
        fs::write(&input, Self::input()).expect("the result's directory is writable");
        vec![
            format!("--kernel={name}"),
            format!("--grid={}", Self::GROUPS),
            format!("--block={}", Self::ITEMS),
            format!("--stack={}", Self::STACK),
            format!("in:{}", input.display()),
            format!("out:{}:{}", result.display(), Self::RESULT_BYTES),
            format!("u32:{}", Self::ARGUMENT),
        ]
    }

    /// Describes the first difference between two result buffers, if there is one.
    pub fn difference(expected: &[u8], actual: &[u8]) -> Option<String> {
        assert_eq!(expected.len(), actual.len(), "the sizes of two result buffers");
        let [expected, actual] = [expected, actual].map(|bytes| bytes.as_chunks::<8>().0);
        let mut wrong = (0..expected.len()).filter(|&word| expected[word] != actual[word]);
        let word = wrong.next()?;
        let (group, offset) = (word * 8 / GROUP_BYTES, word * 8 % GROUP_BYTES);
        let place = match offset / ITEM_BYTES {
            _ if group == Self::GROUPS => format!("the global cells, byte {offset}"),
            item if item < Self::ITEMS => format!("group {group}, item {item}, byte {}", offset % ITEM_BYTES),
            _ => format!("the cells of group {group}, byte {}", offset - Self::ITEMS * ITEM_BYTES),
        };
        let [expected, actual] = [expected, actual].map(|words| u64::from_le_bytes(words[word]));
        Some(format!("{place}: {actual:#x} instead of {expected:#x}, and {} more words", wrong.count()))
    }
}

// The sizes of the prelude's structs. The host program asserts their total.
const ITEM_BYTES: usize = 48;
const CELLS_BYTES: usize = 208;
const GROUP_BYTES: usize = RandomKernels::ITEMS * ITEM_BYTES + CELLS_BYTES;

fn kernel_name(seed: u64) -> String {
    format!("random{seed}")
}

fn compile(source: &str) -> Compile {
    Compile::c(source).flags(["-w", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=off"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_depends_on_its_seed_alone() {
        let batch = RandomKernels::new(0..8).expected();
        assert_eq!(RandomKernels::new(5..6).expected(), [batch[5].clone()]);
        assert!(batch.windows(2).all(|pair| RandomKernels::difference(&pair[0], &pair[1]).is_some()));
    }
}
