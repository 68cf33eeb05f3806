//! Checks that kernels keep their results under `--strict` when a probe that overwrites every register it may is called
//! before each instruction.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use wavetap_isa::AtomicOp;
use wavetap_object::CodeObject;
use wavetap_rewrite::analysis::Program;
use wavetap_testkit::{KnownLaunch, RandomKernels, Run, TARGETS, assert_called_everywhere, clobbering_probe};

use crate::conformance::Depth;

/// Every combination of a probe function and a link mode.
const VARIANTS: [(&str, &str); 4] = [
    ("clobber", "--link=merge"),
    ("clobber_with_stack", "--link=external"),
    ("clobber", "--link=external"),
    ("clobber_with_stack", "--link=merge"),
];

pub fn check(depth: Depth) -> Result<String> {
    let (random, shipped) = (random(depth)?, shipped(depth));
    Ok(format!("{random} random and {shipped} shipped launches keep their results, and count every lane instruction"))
}

/// Runs a launch with the probe, and checks its results and the number of calls. `number` counts the launches, so that
/// successive ones cycle through [`VARIANTS`].
///
/// `retries` says that the kernel has a compare-and-swap loop. How often that repeats depends on how the waves are
/// scheduled, which a probe changes. So the calls of such a kernel are counted in a separate launch of one wave.
fn compare(launch: impl Fn() -> Command, probe: &Path, number: usize, retries: bool, mut check: impl FnMut()) {
    let (function, link) = VARIANTS[number % VARIANTS.len()];
    if !retries {
        return assert_called_everywhere(launch, (probe, function), &[link], check);
    }
    launch().arg(format!("--probe={}:{function}", probe.display())).args(["--at=instruction", link, "--strict"]).text();
    check();
    assert_called_everywhere(|| with_one_wave(&launch()), (probe, function), &[link], || ());
}

fn with_one_wave(launch: &Command) -> Command {
    let (mut command, mut arguments) = (Command::new(launch.get_program()), launch.get_args());
    while let Some(argument) = arguments.next() {
        match argument.to_str().unwrap_or_default() {
            "--grid" | "--block" => _ = arguments.next(),
            shape if shape.starts_with("--grid=") || shape.starts_with("--block=") => {}
            _ => _ = command.arg(argument),
        }
    }
    command.args(["--grid=1", "--block=32"]);
    command
}

/// Checks random kernels, with the same seeds as the `random` check. Returns the number of launches.
fn random(depth: Depth) -> Result<usize> {
    let (directory, mut launches) = (tempfile::tempdir()?, 0);
    let result = directory.path().join("result");
    for (index, (target, lanes)) in (0..).zip(TARGETS) {
        let kernels = RandomKernels::new(index * 1000..index * 1000 + if depth == Depth::Full { 4 } else { 1 });
        let (expected, probe) = (kernels.expected(), clobbering_probe(target, lanes).path());
        let levels = ["-O2", "-O0"].into_iter().take(if depth == Depth::Full || index % 5 == 3 { 2 } else { 1 });
        for level in levels {
            let object = kernels.compile().gpu(target).wave_size(lanes).flags([level]).path();
            let program = Program::with_roots(&CodeObject::parse(&fs::read(&object)?)?, |_| true)?;
            let instructions = program.functions().iter().flat_map(|function| function.instructions());
            let retries = instructions.filter_map(|it| it.inst.atomic()).any(|it| it.op == AtomicOp::CompareSwap);
            for (name, expected) in kernels.names().zip(&expected) {
                let launch = || {
                    let mut command = depth.wavetap();
                    command.arg("launch").arg(&object).args(RandomKernels::launch_arguments(&name, &result));
                    command
                };
                compare(launch, &probe, launches, retries, || {
                    let difference = RandomKernels::difference(expected, &fs::read(&result).expect("a result"));
                    assert_eq!(difference, None, "{name} in {}", object.display());
                });
                launches += 1;
            }
        }
    }
    Ok(launches)
}

fn shipped(depth: Depth) -> usize {
    let targets = [("gfx908", 64), ("gfx90a:xnack-", 64), ("gfx1030", 32), ("gfx900", 64), ("gfx906", 64)];
    let (count, variants) = if depth == Depth::Full { (targets.len(), 2) } else { (2, 1) };
    let mut launches = 0;
    for (target, lanes) in targets.into_iter().take(count) {
        let probe = clobbering_probe(target, lanes).path();
        for known in KnownLaunch::shipped(target) {
            let launch = || {
                let mut command = depth.wavetap();
                command.arg("launch").arg(&known.input).args(known.arguments());
                command
            };
            for _ in 0..variants {
                compare(launch, &probe, launches, known.name == "atomics", || known.assert_result());
                launches += 1;
            }
        }
    }
    launches
}
