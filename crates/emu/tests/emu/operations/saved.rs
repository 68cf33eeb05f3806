//! A wave as the judge writes it: `struct Wave` of `judge/case.h`, cut down to its window.

use wavetap_isa::Reg;

/// The size of the global memory that a case can use, and of its LDS.
pub const REGION_BYTES: usize = 2048;
/// The scratch of one lane.
pub const SCRATCH_BYTES: usize = 32;

/// The judge puts the case's number here, and the kernel wants its entry point.
pub const CASE: usize = 0;
const WINDOW: usize = 1;
const FORMAT: usize = 2;
const ULPS: usize = 3;
const EXEC: usize = 4;
pub const MODE: usize = 10;
/// The kernel wants the wave's size in bytes here.
pub const SIZE: usize = 11;
const HEADER_WORDS: usize = 32;

pub fn row_offset(row: usize) -> usize {
    4 * (HEADER_WORDS + 64 * row)
}

fn rows(wave: &[u32]) -> usize {
    if wave[WINDOW] == 1 { 192 } else { 16 }
}

/// How many words the wave at the start of `words` has.
pub fn length(words: &[u32]) -> usize {
    (row_offset(rows(words)) + if words[WINDOW] == 2 { 2 * REGION_BYTES + 64 * SCRATCH_BYTES } else { 0 }) / 4
}

pub fn exec(wave: &[u32]) -> u64 {
    u64::from(wave[EXEC]) | u64::from(wave[EXEC + 1]) << 32
}

/// Each register of the window, with its words.
pub fn registers(wave: &[u32]) -> impl Iterator<Item = (Reg, std::ops::Range<usize>)> + use<> {
    let named = [Reg::ExecLo, Reg::ExecHi, Reg::VccLo, Reg::VccHi, Reg::M0, Reg::Scc].into_iter().zip(EXEC..);
    let scalars = named.chain((0..20).map(Reg::Sgpr).zip(12..)).map(|(register, at)| (register, at..at + 1));
    let vectors = (0..128).map(Reg::Vgpr).chain((0..64).map(Reg::Agpr)).take(rows(wave)).enumerate();
    scalars.chain(vectors.map(|(row, register)| (register, row_offset(row) / 4..row_offset(row + 1) / 4)))
}

/// Says what word `at` is, with the operands of its lane in the wave `before`.
pub fn describe(before: &[u32], at: usize) -> String {
    let spacing = rows(before) / 24 + usize::from(rows(before) == 16);
    let pair = |low: usize, step: usize| u64::from(before[low]) | u64::from(before[low + step]) << 32;
    match registers(before).find(|(_, words)| words.contains(&at)) {
        Some((register, words)) if register.is_vector() => {
            let operands = [0, 4, 8, 12].map(|first| pair(row_offset(first * spacing) / 4 + at - words.start, 64));
            format!("{register} of lane {} (D, A, B, C were {operands:x?})", at - words.start)
        }
        Some((register, _)) => {
            format!("{register} (scalar D, A, B, C were {:x?})", [12, 16, 20, 24].map(|low| pair(low, 1)))
        }
        None => {
            let offset = 4 * at - row_offset(16);
            format!("{} byte {}", ["global", "LDS", "scratch"][offset / REGION_BYTES], offset % REGION_BYTES)
        }
    }
}

/// Whether the floats in word `at` of `actual` are as near to those of `expected` as the case asks.
/// Any two NaNs are near, if both are quiet or both signaling.
pub fn is_near(expected: &[u32], actual: &[u32], at: usize) -> bool {
    let near = |bits: u32, mantissa: u32, a: u64, b: u64| {
        let infinity = (1 << (bits - 1)) - (1 << mantissa);
        match [a, b].map(|value| value & ((1 << (bits - 1)) - 1) > infinity) {
            [true, true] => (a ^ b) >> (mantissa - 1) & 1 == 0,
            [false, false] => a.abs_diff(b) <= expected[ULPS].into(),
            _ => false,
        }
    };
    let [a, b] = [expected, actual].map(|wave| u64::from(wave[at]));
    let halves = |mantissa| near(16, mantissa, a & 0xffff, b & 0xffff) && near(16, mantissa, a >> 16, b >> 16);
    match expected[FORMAT] {
        1 => halves(10),
        2 => halves(7),
        3 => near(32, 23, a, b),
        4 if at >= HEADER_WORDS => {
            let low = at - (at - HEADER_WORDS) / 64 % 2 * 64;
            let [a, b] = [expected, actual].map(|wave| u64::from(wave[low]) | u64::from(wave[low + 64]) << 32);
            near(64, 52, a, b)
        }
        _ => false,
    }
}
