//! Registers that a load has yet to fill.

use super::{CHIPS, earlier, faults_of_broken, rows, starts_piece};

#[test]
fn a_register_is_not_used_before_its_load_is_waited_for() {
    for chip in CHIPS {
        let pair = |[loads, enough, too_little, usage]: [&str; 4]| {
            [enough, too_little].map(|wait| format!("{loads}; {wait}; {usage}"))
        };
        let pairs: Vec<_> = rows(include_str!("loads.txt"), chip).into_iter().map(pair).collect();
        for fault in faults_of_broken(chip, &pairs) {
            assert!(starts_piece(earlier(&fault)) && fault.to_string().contains("its load"), "{chip}: {fault}");
        }
    }
}

#[test]
fn a_flat_load_from_lds_needs_the_lds_counter() {
    let load = "s_mov_b64 s[8:9], src_shared_base; v_mov_b32 v2, 0; v_mov_b32 v3, s9; flat_load_dword v4, v[2:3]";
    for chip in ["gfx942", "gfx1100"] {
        let pair =
            ["vmcnt(0) lgkmcnt(0)", "vmcnt(0)"].map(|wait| format!("{load}; s_waitcnt {wait}; v_mov_b32 v5, v4"));
        assert!(faults_of_broken(chip, &[pair])[0].to_string().contains("needs `s_waitcnt lgkmcnt(0)`"));
    }
}
