//! The operations that have no case, and why.

use wavetap_emu::FaultKind;
use wavetap_isa::{Isa, Op, WaveSize};

use crate::strict::run_all;

/// How the names of the operations that are not emulated start. docs/reference/instructions.md lists them.
const NOT_EMULATED: &[&str] = &[
    // Images and graphics
    "image_",
    "exp",
    "v_interp_",
    "lds_",
    "ds_param_load",
    "ds_direct_load",
    "ds_bvh_",
    "ds_add_gs_reg",
    "ds_sub_gs_reg",
    "v_screen_partition",
    // The global data share
    "ds_gws_",
    "ds_ordered_count",
    "global_atomic_ordered_add",
    // Named barriers, which the manual does not describe
    "s_barrier_init",
    "s_barrier_join",
    "s_barrier_leave",
    // Trap handlers
    "s_rfe_",
    // No compiler emits these
    "s_cbranch_g_fork",
    "s_cbranch_i_fork",
    "s_cbranch_join",
    "s_subvector_loop_",
    "buffer_store_lds_",
    // Only a prefix of the scaled MFMAs
    "v_mfma_ld_scale",
];

/// The wave does not come back from these, so [`some_operations_stop_the_wave`] runs them.
const STOPPING: &[&str] = &["s_endpgm", "s_trap", "s_code_end", "s_sendmsghalt", "v_illegal"];

pub fn is_excused(isa: Isa, op: Op) -> bool {
    let is_among = |starts: &[&str]| starts.iter().any(|start| op.name().starts_with(start));
    let needs_wave64 = op.name().ends_with("exec_b64") && isa.wave_size() == WaveSize::Wave32;
    is_among(NOT_EMULATED) || is_among(STOPPING) || needs_wave64
}

#[test]
fn some_operations_stop_the_wave() {
    let endings = ["s_endpgm", "s_endpgm_saved", "s_endpgm_ordered_ps_done"];
    let faults = ["s_trap 5", "s_code_end", "v_illegal", "s_sendmsghalt sendmsg(MSG_INTERRUPT)", "s_rfe_b64 s[0:1]"];
    let pieces: Vec<_> = endings.iter().chain(&faults).map(|op| format!("{op}; s_trap 2")).collect();
    let kinds: Vec<_> = run_all("gfx1030", &pieces).into_iter().map(|fault| fault.map(|fault| fault.kind)).collect();
    use FaultKind::{Deadlock, Illegal, Trap, Unsupported};
    assert!(
        matches!(
            kinds[..],
            [None, None, None, Some(Trap(5)), Some(Illegal(_)), Some(Illegal(_)), Some(Deadlock), Some(Unsupported(_))]
        ),
        "{kinds:?}"
    );
}
