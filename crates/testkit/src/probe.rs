//! A probe that overwrites every register it may, to check that instrumentation preserves a kernel's state.

use std::path::Path;
use std::process::Command;

use crate::{Compile, Run};

/// A code object with the device functions `clobber` and `clobber_with_stack`. Each adds its lanes to the 64-bit
/// variable `calls` and overwrites all that the calling convention allows; with `-DAGPRS`, accumulators too.
pub fn clobbering_probe(target: &str, lanes: u32) -> Compile {
    Compile::c(include_str!("probe.c")).gpu(target).wave_size(lanes).flags(["-O2", "-w"])
}

/// Runs the launch that `launch` makes twice under `--strict`: as it is, and with `function` of `probe` called at
/// every instruction. `check` sees the result of each.
///
/// Panics unless the probe's count of lanes equals the `lane_instructions` of the first run.
#[track_caller]
pub fn assert_called_everywhere(
    launch: impl Fn() -> Command,
    (probe, function): (&Path, &str),
    options: &[&str],
    mut check: impl FnMut(),
) {
    let last_line = |command: &mut Command| command.text().lines().last().unwrap_or_default().to_owned();
    let stats = last_line(launch().args(["--strict", "--threads=1", "--stats=-"]));
    let digits = |text: &str| text.split(|it: char| !it.is_ascii_digit()).find(|it| !it.is_empty()).map(str::to_owned);
    let expected = stats.split_once("lane_instructions").and_then(|(_, rest)| digits(rest));
    check();
    let mut probed = launch();
    probed.args(["--strict", "--threads=1", "--dump=calls:-", &format!("--probe={}:{function}", probe.display())]);
    let calls = digits(&last_line(probed.arg("--at=instruction").args(options)));
    check();
    assert!(expected.is_some() && calls == expected, "{calls:?} calls for {stats} in {probed:?}");
}
