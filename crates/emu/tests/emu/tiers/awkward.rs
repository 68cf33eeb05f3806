//! Code that is valid, and that random programs are unlikely to hit upon.

use wavetap_emu::{FaultKind, Stats, Tier};

use crate::gpu::{Gpu, compile, on_tier};

/// Runs assembly in 256 waves. `v[2:3]` points to each lane's own dword of a buffer, which ends after the last.
fn run(tier: Tier, assembly: &str) -> (Option<FaultKind>, Stats) {
    let source = format!(
        r#"KERNEL k(u32 *words) {{
          __asm__ volatile({assembly:?} : : "{{v[2:3]}}"(words + GROUP * 64 + ITEM), "{{v1}}"(ITEM)
                           : "v4", "v5", "s10", "s11", "s12", "s13", "s14", "s15", "memory");
        }}"#
    );
    let gpu = Gpu::new(&compile(&source, ("gfx942", 64)), on_tier(tier, 64));
    let mut execution = gpu.device.start(&gpu.dispatch("k", 256, 64, &[gpu.buffer(256 * 64)])).unwrap();
    (execution.run(&()).err().map(|fault| fault.kind), execution.stats())
}

#[test]
fn a_flat_access_does_not_share_the_range_check_of_a_global_one() {
    // With this, both have the same operands in the IR.
    let assembly =
        "s_mov_b64 flat_scratch, 0\n global_load_dword v4, v[2:3], off\n flat_load_dword v5, v[2:3] offset:4092";
    for tier in Tier::available() {
        let (fault, stats) = run(tier, assembly);
        assert!(matches!(fault, Some(FaultKind::Memory { .. })) && stats.waves == 241, "{tier}: {fault:?}, {stats:?}");
    }
}

#[test]
fn a_deep_chain_of_masks_is_compiled_in_linear_time() {
    let assembly = "v_cmp_lt_u32 s[10:11], 3, v1\n .set bound, 0\n .rept 50\n .set bound, bound + 1
        v_cmp_lt_u32 s[12:13], bound, v1\n v_cmp_gt_u32 s[14:15], bound + 9, v1
        s_and_b64 s[12:13], s[12:13], s[10:11]\n s_or_b64 s[14:15], s[14:15], s[10:11]
        s_xor_b64 s[10:11], s[12:13], s[14:15]\n .endr
        v_cndmask_b32 v4, 0, 1, s[10:11]\n global_store_dword v[2:3], v4, off";
    let (fault, stats) = run(Tier::fastest(), assembly);
    assert!(fault.is_none() && stats.instructions_in(Tier::fastest()) > 0, "{fault:?}, {stats:?}");
}

#[test]
fn many_blocks_that_meet_nans_all_stop_falling_back() {
    let assembly = "v_mov_b32 v4, 0x7fc00000\n s_mov_b32 s10, 100\n 1:
        .rept 100\n v_fma_f32 v4, v4, v1, v4\n s_branch 0\n .endr
        s_sub_u32 s10, s10, 1\n s_cbranch_scc0 1b\n global_store_dword v[2:3], v4, off";
    let (fault, stats) = run(Tier::fastest(), assembly);
    assert!(fault.is_none() && stats.fallbacks < stats.wave_instructions / 20, "{fault:?}, {stats:?}");
}
