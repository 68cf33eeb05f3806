//! Hazards of rewritten code that LLVM's passes cannot judge. `cargo xtask conformance inserted` has all the others.

use std::path::Path;

use wavetap_testkit::{Run, llvm};

use crate::assembly::Handwritten;
use crate::support::Scratch;
use crate::{Gpu, compile};

/// The instructions of the copy of `kernel`, with an empty probe at `point`, each with its words in a comment.
fn copy(kernel: &Path, gpu: Gpu, point: &str) -> Vec<String> {
    let (scratch, probe) = (Scratch::new(), compile("void empty(void) {}", gpu, &[]));
    let mut command = scratch.wavetap("instrument -o out");
    command.arg(format!("--probe={}:empty", probe.display())).args(["--at", point]).arg(kernel).text();
    let listing = llvm("llvm-objdump").args(["-d", "--section=.text.wavetap"]).arg(scratch.path("out")).text();
    listing.lines().filter(|line| line.contains("//")).map(|line| line.trim().to_owned()).collect()
}

#[test]
fn no_branch_of_gfx101x_has_the_offset_0x3f() {
    // The probe lengthens each branch by some words, so one of these comes to have that offset.
    let skip = |words| format!("s_cbranch_vccz 1f\ns_sleep 0\n.rept {words}\ns_nop 0\n.endr\n1:\n");
    let body = (0..62).map(skip).collect::<String>() + "FINISH";
    for (gpu, is_faulty) in [(("gfx1010", 32), true), (("gfx1030", 32), false)] {
        let code = copy(&Handwritten::new(gpu).assemble(&body), gpu, "mnemonic:s_sleep");
        let has_offset = |offset| code.iter().any(|line| line.starts_with(&format!("s_cbranch_vccz {offset} ")));
        assert!(has_offset(62) && has_offset(64), "{gpu:?}");
        assert_eq!(has_offset(63), !is_faulty, "{gpu:?}");
    }
}

#[test]
fn a_probe_runs_outside_expert_scheduling_mode_and_the_kernel_gets_its_mode_back() {
    let gpu = ("gfx1201", 32);
    let body = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2\ns_sleep 0\nFINISH";
    let code = copy(&Handwritten::new(gpu).assemble(body), gpu, "mnemonic:s_sleep");
    let steps = code.iter().filter(|line| line.contains("SCHED_MODE") || line.starts_with("s_swappc"));
    let steps: Vec<_> = steps.filter_map(|line| line.split("//").next()).map(str::trim).collect();
    let (mode, holder) = ("hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2)", steps[1].split([' ', ',']).nth(1).unwrap());
    let expected = [
        format!("s_setreg_imm32_b32 {mode}, 2"),
        format!("s_getreg_b32 {holder}, {mode}"),
        format!("s_setreg_imm32_b32 {mode}, 0"),
        "s_swappc_b64 s[30:31], s[30:31]".into(),
        format!("s_setreg_b32 {mode}, {holder}"),
    ];
    assert_eq!(steps, expected);
}
