//! `--tool memtrace`, against the counts that follow from the strides.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;
use wavetap_testkit::{Compile, KnownLaunch};

use crate::profile::report_of;
use crate::support::{Expect, Scratch, wavetap};

const SOURCE: &str = include_str!("memtrace.c");

/// Target, lanes of a wave, bytes of a cache line, and LDS banks.
const GPUS: [(&str, u64, u64, u64); 8] = [
    ("gfx900", 64, 64, 32),
    ("gfx90a", 64, 64, 32),
    ("gfx942", 64, 128, 32),
    ("gfx950", 64, 128, 64),
    ("gfx1030", 32, 128, 32),
    ("gfx1100", 32, 128, 32),
    ("gfx1100", 64, 128, 32),
    ("gfx1201", 32, 128, 32),
];

/// Runs three workgroups of one wave, and gives the bytes, cache lines and bank conflicts of each at the marked line.
fn traffic(target: &str, lanes: u64, kernel: &str, [stride, last]: [u64; 2]) -> [u64; 3] {
    let object = Compile::c(SOURCE).gpu(target).wave_size(lanes as u32).flags(["-O2", "-g"]).path();
    let launch = format!("--kernel {kernel} --grid 3 --block {lanes} out:/dev/null:65536 u32:{stride} u32:{last}");
    let report = report_of(wavetap("launch --strict --tool memtrace").arg(object).args(launch.split(' ')));
    let line = 1 + SOURCE.lines().position(|line| line.ends_with(&format!("// {kernel}"))).unwrap();
    let function = &report["functions"][0];
    let is_marked = |access: &&Value| {
        let frames = access["source"].as_u64().map(|source| &function["sources"][source as usize]);
        access["space"] != "constant" && frames.is_some_and(|frames| frames[0]["line"] == line)
    };
    let accesses: Vec<_> = function["accesses"].as_array().unwrap().iter().filter(is_marked).collect();
    assert!(matches!(accesses[..], [only] if only["waves"] == 3), "{kernel} on {target}: {function:#}");
    ["bytes", "cache_lines", "bank_conflicts"].map(|key| accesses[0][key].as_u64().unwrap_or(0) / 3)
}

#[test]
fn cache_lines_follow_from_the_stride() {
    for (target, lanes, line, _) in GPUS {
        let expect = |kernel, arguments, bytes, lines| {
            assert_eq!(
                traffic(target, lanes, kernel, arguments),
                [bytes, lines, 0],
                "{kernel}{arguments:?} on {target}"
            );
        };
        expect("strided", [0, lanes], 4 * lanes, 1);
        expect("strided", [1, lanes], 4 * lanes, 4 * lanes / line);
        expect("strided", [4, lanes], 4 * lanes, 16 * lanes / line);
        expect("strided", [33, 7], 4 * 7, 7);
        // Every lane's 16 bytes cross into another line; then only the last lane's reach a further one.
        expect("straddling", [64, 31], 16 * lanes, 2 * lanes);
        expect("straddling", [4, 1], 16 * lanes, 16 * lanes / line + 1);
        // Scratch keeps the lanes' copies of one word together, and different words a row apart.
        expect("private", [0, 5], 4 * lanes, 4 * lanes / line);
        expect("private", [1, 0], 4 * lanes, lanes);
    }
}

#[test]
fn bank_conflicts_follow_from_the_stride() {
    for (target, lanes, line, banks) in GPUS {
        let expect = |kernel, arguments, expected| {
            assert_eq!(traffic(target, lanes, kernel, arguments), expected, "{kernel}{arguments:?} on {target}");
        };
        // With a stride of 2^k words, 2^k of the lanes that go at once meet in each bank that is used.
        for (stride, ways) in [(0, 1), (1, 1), (2, 2), (8, 8), (33, 1), (64, banks)] {
            expect("banked", [stride, lanes], [4 * lanes, 0, lanes / banks * (ways - 1)]);
        }
        expect("banked", [64, 5], [4 * 5, 0, 4]);
        let at_once = banks / 4;
        for (stride, ways) in [(1, 1), (2, 2), (16, at_once)] {
            expect("banked_wide", [stride, lanes], [16 * lanes, 0, lanes / at_once * (ways - 1)]);
        }
        expect("flat", [64, 10], [4 * lanes, lanes - 10, 9]);
        expect("flat", [1, 0], [4 * lanes, 4 * lanes / line, 0]);
    }
}

/// For each lane an element, or a number too large to be one. Most patterns are tiles, or nearly so.
fn random_pattern(rng: &mut Rng, lanes: usize) -> Vec<u32> {
    let width = 1 << rng.u32(..7);
    let [across, down] = [(); 2].map(|()| [0, 0, 1, 1, 2, 3, 4, 8, 16, 17, 32, 33, 64, 2047][rng.usize(..14)]);
    let start = rng.u32(..100);
    let mut pattern: Vec<_> =
        (0..lanes as u32).map(|lane| (start + lane % width * across + lane / width * down) % 2048).collect();
    for _ in 0..[0, 0, 0, 1, 2, 40][rng.usize(..6)] {
        pattern[rng.usize(..lanes)] = if rng.bool() { rng.u32(..2048) } else { u32::MAX };
    }
    pattern
}

/// The model as the manual states it, for groups of lanes that are as large as a row of banks.
fn conflicts_by_the_model(pattern: &[u32], group_size: usize) -> usize {
    let passes = |group: &[u32]| {
        let elements: BTreeSet<_> = group.iter().filter(|&&it| it < 2048).collect();
        (0..group_size).map(|bank| elements.iter().filter(|it| ***it as usize % group_size == bank).count()).max()
    };
    pattern.chunks(group_size).map(|group| passes(group).unwrap().saturating_sub(1)).sum()
}

#[test]
fn bank_conflicts_of_random_tiles_follow_the_model() {
    let (scratch, rng) = (Scratch::new(), &mut Rng::with_seed(1));
    for (target, lanes, _, banks) in GPUS {
        let object = Compile::c(SOURCE).gpu(target).wave_size(lanes as u32).flags(["-O2"]).path();
        for bytes in [4, 8, 16] {
            let patterns: Vec<_> = (0..2000).map(|_| random_pattern(rng, lanes as usize)).collect();
            let table =
                scratch.write("table", patterns.concat().into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>());
            let launch =
                format!("--kernel tabled_{bytes} --grid 2000 --block {lanes} in:{} u32:{lanes}", table.display());
            let report = report_of(wavetap("launch --strict --tool memtrace").arg(&object).args(launch.split(' ')));
            let expected: usize =
                patterns.iter().map(|it| conflicts_by_the_model(it, banks as usize * 4 / bytes)).sum();
            assert_eq!(report["traffic"]["bank_conflicts"], expected, "{bytes} bytes on {target}");
        }
    }
}

#[test]
fn library_kernels_compute_the_same_results_under_memtrace() {
    for launch in ["gfx908", "gfx90a:xnack-", "gfx1030"].into_iter().flat_map(KnownLaunch::shipped) {
        let mut command = wavetap("launch --strict --tool memtrace");
        let report = report_of(command.arg(&launch.input).args(launch.arguments()));
        launch.assert_result();
        assert!(report["traffic"]["cache_lines"].as_u64() > Some(0), "{}", launch.name);
    }
}

#[test]
fn the_summary_ranks_source_lines() {
    let scratch = Scratch::new();
    let object = Compile::c(SOURCE).gpu("gfx90a").flags(["-O2", "-g"]).path();
    let launch = "--tool memtrace --kernel strided --grid 1 --block 64 out:x:65536 u32:16 u32:64";
    let (text, _) = scratch.wavetap("launch").arg(object).args(launch.split(' ')).ends_with(0);
    let first_row = text.lines().skip_while(|line| !line.ends_with("source")).nth(1).unwrap_or_default();
    assert!(first_row.contains("source.c:11") && first_row.ends_with("// strided"), "{text}");
}
