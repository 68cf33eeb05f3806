//! Checks sessions in which GDB starts `xtask/rocm/debugged.hip`. The expected values follow from that program's
//! source.

use anyhow::{Context, Result, ensure};

use super::{Gpu, wave_count};
use crate::rocm::in_order;

/// The work-items in a workgroup of the kernel `marked`.
const GROUP: u32 = 128;

/// The sum that `marked` computes, if each work-item has 3 times its number in v10 and 7 in s20.
fn marked_sum(groups: u32) -> u64 {
    (0..groups * GROUP).map(|item| u64::from(((3 * item) ^ 7) + (GROUP - 1 - item % GROUP) + 1000)).sum()
}

/// Lists waves, reads and changes registers, and steps over a breakpoint and then on.
pub(super) fn waves(gpu: &Gpu) -> Result<()> {
    let text = gpu.session(&[
        "break landmark",
        "run marked 2",
        "info threads",
        "set scheduler-locking on",
        "set $start = $pc",
        "print $v10",
        "print $s20",
        "stepi",
        "print $pc - $start",
        "print $v10",
        "stepi",
        "print $pc - $start",
        "print/x $s20",
        "set $v10[3] = $v10[3] + 500000",
        "set scheduler-locking off",
        "delete",
        "continue",
    ])?;
    let per_group = GROUP / gpu.lanes();
    ensure!(wave_count(&text) == 2 * per_group as usize, "GDB should list each wave:\n{text}");
    let name = |wave: u32| format!("({},0,0)/{}", wave / per_group, wave % per_group);
    ensure!((0..2 * per_group).all(|wave| text.contains(&name(wave))), "GDB should name each wave:\n{text}");

    // GDB reports any one of the waves that have hit the breakpoint.
    let reported = text.lines().find(|line| line.starts_with("[Switching to")).unwrap_or_default();
    let wave = (0..2 * per_group).find(|&wave| reported.contains(&name(wave))).with_context(|| text.clone())?;
    let lanes = |value: fn(u32) -> u32| {
        let values: Vec<_> = (0..gpu.lanes()).map(|lane| value(wave * gpu.lanes() + lane).to_string()).collect();
        format!("= {{{}}}\n", values.join(", "))
    };
    let (before, after) = (lanes(|item| 3 * item), lanes(|item| (3 * item) ^ 7));
    let sum = format!("sum {}\n", marked_sum(2) + 500_000);
    in_order(&text, &[&before, "= 7\n", "= 4\n", &after, "= 12\n", "= 0x12345\n", &sum, "exited normally"])
}

/// Checks each exception and trap of a wave, and what the runtime does when GDB passes the signal on.
pub(super) fn stops(gpu: &Gpu) -> Result<()> {
    let wave = "(AMDGPU Wave";
    let is_gfx12 = gpu.chip.starts_with("gfx12");
    // On gfx12, a kernel cannot enable an exception: only a trap handler can.
    let division: (&[&str], &[&str]) = if is_gfx12 {
        (&[], &[])
    } else {
        (&["run divide", "continue"], &["SIGFPE", wave, "HSA_STATUS_ERROR_EXCEPTION"])
    };
    let last_store = if is_gfx12 { "x/i $pc - 12" } else { "x/i $pc - 8" };
    let cases: [(&[&str], &[&str]); _] = [
        (&["run debugtrap", "continue"], &["SIGTRAP", wave, "sum 5\n", "exited normally"]),
        (
            &["run wild", "x/i $pc", "continue"],
            &["SIGSEGV", wave, "global_store", "wavetap: error: store", "Memory access fault", "0x1000", "SIGABRT"],
        ),
        (&["run far", "continue"], &["SIGBUS", wave, "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION"]),
        division,
        (&["run illegal", "continue"], &["SIGILL", wave, "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"]),
        (
            &["run assert", "continue"],
            &["assertion `out == nullptr' failed", "SIGABRT", wave, "HSA_STATUS_ERROR_EXCEPTION"],
        ),
        (
            &["tbreak ready", "run store", "watch -l results[0]", "watch -l results[1]", "continue", "continue"],
            &[wave, "watchpoint", "results[1]", "Old value = 0", "New value = 5", "sum 5\n", "exited normally"],
        ),
        (&["delete", "set amdgpu precise-memory on", "run wild", last_store], &["SIGSEGV", wave, "global_store"]),
    ];
    in_order(&gpu.session(&cases.map(|case| case.0).concat())?, &cases.map(|case| case.1).concat())
}

/// The GPU holds 2,048 waves. The others start as those end.
pub(super) fn full_gpu(gpu: &Gpu) -> Result<()> {
    let text = gpu.session(&["break landmark", "run marked 1100", "info threads", "delete", "continue"])?;
    ensure!(wave_count(&text) == 2048, "GDB should list a full GPU's waves, and lists {}", wave_count(&text));
    in_order(&text, &[&format!("sum {}\n", marked_sum(1100)), "exited normally"])
}

/// With no `--gpu`, the chip must be chosen before the program runs, because GDB asks about the GPU first.
pub(super) fn chosen_chip(gpu: &Gpu) -> Result<()> {
    let text = gpu.session_on(None, &["break landmark", "run marked 1", "show architecture"])?;
    in_order(&text, &[&format!("running on a virtual {}", gpu.chip), "hit Breakpoint 1", gpu.chip])
}

/// The driver must still serve GDB while a thread is stopped inside `fork`, where it holds every lock of `malloc`.
pub(super) fn stopped_in_fork(gpu: &Gpu) -> Result<()> {
    let text = gpu.session(&["catch fork", "run fork 3", "info threads", "continue"])?;
    ensure!(wave_count(&text) == 3, "GDB should list the waves that spin:\n{text}");
    in_order(&text, &["Catchpoint 1", "sum 15\n", "exited normally"])
}
