//! Wait states, and the other padding that the manuals ask for.

use std::collections::BTreeSet;

use wavetap_isa::{Chip, hazard};
use wavetap_testkit::hazards::{CHIPS, SGPR_WRITES, alu_waits, permlane_after_cmpx, wait_states};

use super::{earlier, faults_of_broken, run_all, starts_piece};

#[test]
fn each_rule_fires_one_wait_state_short() {
    for chip in CHIPS {
        let pairs = wait_states(chip);
        // `s_rfe` is not emulated, so `wavetap-isa` tests its rule.
        let rules = hazard::rule_names(Chip::from_name(chip).unwrap()).filter(|rule| !rule.starts_with("s_rfe"));
        let mut silent: BTreeSet<_> = rules.collect();
        for fault in if pairs.is_empty() { Vec::new() } else { faults_of_broken(chip, &pairs) } {
            assert!(starts_piece(earlier(&fault)), "{chip}: {fault}");
            silent.retain(|rule| !fault.to_string().starts_with(rule));
        }
        assert!(silent.is_empty(), "no case on {chip} for {silent:#?}");
    }
}

#[test]
fn v_nop_does_not_separate_v_cmpx_from_v_permlane() {
    for chip in ["gfx1010", "gfx1100", "gfx1151", "gfx1201"] {
        let message = faults_of_broken(chip, &[permlane_after_cmpx()])[0].to_string();
        assert!(message.contains("other than v_nop") && message.contains("needs `v_mov_b32"), "{chip}: {message}");
    }
}

#[test]
fn gfx12_waits_for_an_sgpr_that_the_valu_has_read() {
    for fault in faults_of_broken("gfx1201", &alu_waits()) {
        assert!(starts_piece(earlier(&fault) - 8), "{fault}");
    }
    let unread = SGPR_WRITES.map(|(write, _, read)| format!("{write}; {read}"));
    assert!(run_all("gfx1201", &unread).iter().all(Option::is_none));
}

#[test]
fn a_hazard_is_followed_through_branches_unless_llvm_would_lose_it() {
    let (long, short) =
        ("v_mfma_f32_32x32x8f16 v[16:31], v[2:3], v[2:3], 0", "v_mfma_f32_4x4x4f16 v[16:19], v[2:3], v[2:3], 0");
    let read = "v_mov_b32 v4, v16";
    let after_a_loop = format!("s_cmp_eq_u32 0, 1; s_cbranch_scc1 2f; 1: {long}; s_cbranch_scc1 1b; 2: {read}");
    let after_a_jump = format!("{long}; s_branch 1f; s_nop 7; 1: {read}");
    let past_a_detour = format!("{long}; s_cbranch_execnz 1f; s_nop 7; s_nop 7; s_nop 1; 1: {read}");
    let beside_a_rival = format!("s_cbranch_execz 1f; {long}; s_branch 2f; 1: {short}; 2: s_nop 4; {read}");
    let before_a_jump = format!("{short}; s_cbranch_execnz 1f; s_branch 2f; 1: s_nop 2; {read}; 2:");
    let faults = run_all("gfx90a", &[after_a_loop, after_a_jump, past_a_detour, beside_a_rival, before_a_jump]);
    assert_eq!(faults.iter().map(Option::is_some).collect::<Vec<_>>(), [true, true, false, false, false]);
}
