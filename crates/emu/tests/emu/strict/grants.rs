//! Registers, LDS and scratch beyond what the descriptor grants.

use wavetap_testkit::hazards::{CHIPS, rows};

use super::faults_of_broken;

/// Chips | the last use that is granted | the first that is not | a part of the message
const CASES: &str = "
900-908 1030-1201 | v_mov_b32 v127, 0 | v_mov_b32 v128, 0 | v128 is beyond the 128 VGPRs
90a-950   | v_mov_b32 v4, v95 | v_mov_b32 v4, v96 | v96 is beyond the 96 VGPRs
908       | v_accvgpr_read_b32 v4, a127 | v_accvgpr_read_b32 v4, a128 | a128 is beyond the 128 AGPRs
90a-950   | v_accvgpr_write_b32 a31, 0 | v_accvgpr_write_b32 a32, 0 | a32 is beyond the 32 AGPRs
900-950   | s_mov_b32 s31, 0 | s_mov_b32 s32, 0 | s32 is beyond the 32 SGPRs
900-950   | s_mov_b32 s29, vcc_lo | s_mov_b32 s30, vcc_lo | s30 overlaps vcc
900       | s_set_gpr_idx_on 123, gpr_idx(DST); v_mov_b32 v4, 0 | s_set_gpr_idx_on 124, gpr_idx(DST); v_mov_b32 v4, 0 | v128
1030-1201 | s_mov_b32 m0, 123; v_movreld_b32 v4, 0 | s_mov_b32 m0, 300; v_movreld_b32 v4, 0 | an index of 300
1100-1201 | v_mov_b32 v4, 0; s_sendmsg 3 | s_sendmsg 3; v_mov_b32 v4, v1 | v1 is used after the wave has given
900-1201  | ds_write_b32 v1, v0 offset:124 | ds_write_b32 v1, v0 offset:128 | LDS store of 4 bytes at offset 128
900-1201  | ds_read_b32 v4, v1 offset:124 | ds_read_b32 v4, v1 offset:128 | LDS load of 4 bytes at offset 128
942-950 1100-1201 | scratch_store_dword v1, v0, off offset:12 | scratch_store_dword v1, v0, off offset:16 | at offset 16
";

#[test]
fn nothing_beyond_the_grant_is_touched() {
    for chip in CHIPS {
        let cases = rows(CASES, chip);
        let pairs: Vec<_> = cases.iter().map(|&[within, beyond, _]| [within, beyond].map(String::from)).collect();
        for (fault, [.., message]) in faults_of_broken(chip, &pairs).iter().zip(cases) {
            assert!(fault.to_string().contains(message), "{chip}: {fault}");
        }
    }
}
