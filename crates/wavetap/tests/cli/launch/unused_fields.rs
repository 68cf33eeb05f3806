//! Instructions with something in a field that they do not use, which hardware ignores and LLVM refuses.

use wavetap_testkit::{Compile, Run, llvm};

use super::Bench;

/// Chip, an instruction that leaves 7 in `v6`, and the bits to flip in it. `v5` holds 3, and `v7` holds 4.
const CASES: [(&str, &str, u64); 8] = [
    // The second source of a dual move, on either side.
    ("gfx1100", "v_dual_mov_b32 v6, 7 :: v_dual_add_nc_u32 v3, v4, v5", 9 << 9),
    ("gfx1201", "v_dual_add_f32 v3, v4, v5 :: v_dual_mov_b32 v6, 7", 9 << 41),
    // A third source, and its negation.
    ("gfx1100", "v_add_nc_u32_e64 v6, v5, v7", 0x109 << 50 | 1 << 63),
    // Output modifiers on bits.
    ("gfx90a", "v_or_b32_e64 v6, v5, v7", 1 << 59 | 1 << 15),
    // The selector of a second source, as other assemblers write it.
    ("gfx90a", "v_mov_b32_sdwa v6, 7 dst_sel:DWORD src0_sel:DWORD", 6 << 56 | 1 << 63),
    // A second data register.
    ("gfx1030", "ds_swizzle_b32 v6, v8 offset:0", 9 << 48),
    // The constant of an instruction that has none.
    ("gfx90a", "s_barrier\n v_mov_b32 v6, 7", 5),
    // The address modes of a cache invalidation.
    ("gfx1030", "buffer_gl0_inv\n v_mov_b32 v6, 7", 3 << 12),
];

/// The assembler's words for `text`, with `flipped` applied to its first 64 bits.
fn words(chip: &str, text: &str, flipped: u64) -> Vec<u8> {
    let listing = llvm("llvm-mc").args(["-triple=amdgcn", "-show-encoding", "-mcpu", chip]).feed(text).text();
    let bytes = listing.split("encoding: [").skip(1).flat_map(|rest| rest.split(']').next().unwrap().split(','));
    let flips = flipped.to_le_bytes().into_iter().chain(std::iter::repeat(0));
    bytes.zip(flips).map(|(byte, flip)| u8::from_str_radix(&byte[2..], 16).unwrap() ^ flip).collect()
}

#[test]
fn they_run_and_can_be_profiled() {
    for (chip, text, flipped) in CASES {
        let bytes = words(chip, text, flipped).iter().map(u8::to_string).collect::<Vec<_>>().join(",");
        let source = format!(
            r#"__attribute__((amdgpu_kernel, visibility("protected"))) void k(int *out) {{
              __asm__ volatile("v_mov_b32 v5, 3\n v_mov_b32 v7, 4\n v_mov_b32 v8, 7\n .byte {bytes}\n s_waitcnt 0\n v_mov_b32 %0, v6"
                               : "=v"(*out) : : "v3", "v4", "v5", "v6", "v7", "v8", "v9");
            }}"#
        );
        let bench = Bench::of(Compile::c(source).gpu(chip).flags(["-O2"]));
        let listing = llvm("llvm-objdump").arg("-d").arg(&bench.object).text();
        assert!(listing.contains(".long"), "LLVM accepts this {text}, so it shows nothing");
        assert_eq!(bench.prints("k out:-:i32x1"), "7", "{text}");
        let profiled = bench.command("k out:result:4 --tool profile --report report.json").outcome();
        let report: serde_json::Value = serde_json::from_slice(&bench.read("report.json")).unwrap();
        assert!(profiled.status.success() && report["not_covered"] == serde_json::json!([]), "{text}: {report}");
        assert_eq!(bench.read("result"), 7i32.to_le_bytes(), "{text}");
    }
}
