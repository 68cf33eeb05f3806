//! Handwritten kernels, for states that a compiler reaches only by chance.

use std::path::PathBuf;

use wavetap_testkit::Compile;

use crate::Gpu;

/// A kernel `k` whose one argument is its output. It starts with the address of the arguments in `s[0:1]`.
pub struct Handwritten {
    pub gpu: Gpu,
    pub vgprs: u32,
    pub agprs: u32,
    pub largest_workgroup: u32,
    /// Further lines of the descriptor.
    pub directives: &'static str,
}

impl Handwritten {
    pub fn new(gpu: Gpu) -> Self {
        Self { gpu, vgprs: 16, agprs: 0, largest_workgroup: 1024, directives: "" }
    }

    pub fn is_gfx9(&self) -> bool {
        self.gpu.0.starts_with("gfx9")
    }

    pub fn sgprs(&self) -> u32 {
        if self.is_gfx9() { 102 } else { 106 }
    }

    /// In `body`, `EXEC` and `BITS` follow the wave size, and `FINISH` stores `v1` for the work-item in `v0` and ends.
    pub fn assemble(&self, body: &str) -> PathBuf {
        let Self { gpu: (target, lanes), vgprs, agprs, largest_workgroup, directives } = *self;
        let is_unified = ["gfx90a", "gfx942"].contains(&target);
        let (total, sgprs) = (if is_unified { vgprs + agprs } else { vgprs.max(agprs) }, self.sgprs());
        let accumulators = if is_unified { format!(".amdhsa_accum_offset {vgprs}") } else { String::new() };
        let wave =
            if self.is_gfx9() { String::new() } else { format!(".amdhsa_wavefront_size32 {}", u8::from(lanes == 32)) };
        let (load, wait, store) = match &target[..5] {
            "gfx12" => ("s_load_b64", "s_wait_kmcnt 0", "global_store_b32"),
            "gfx11" => ("s_load_b64", "s_waitcnt lgkmcnt(0)", "global_store_b32"),
            _ => ("s_load_dwordx2", "s_waitcnt lgkmcnt(0)", "global_store_dword"),
        };
        let finish =
            format!("{load} s[2:3], s[0:1], 0\nv_lshlrev_b32 v0, 2, v0\n{wait}\n{store} v0, v1, s[2:3]\ns_endpgm");
        let body = body.replace("FINISH", &finish).replace("BITS", &format!("b{lanes}"));
        let body = body.replace("EXEC", if lanes == 32 { "exec_lo" } else { "exec" });
        let source = format!(
            ".text\n.globl k\n.p2align 8\n.type k,@function\nk:\n{body}
            .rodata\n.p2align 6\n.amdhsa_kernel k
            .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_kernarg_size 64
            .amdhsa_next_free_vgpr {total}\n.amdhsa_next_free_sgpr {sgprs}\n{accumulators}\n{wave}\n{directives}
            .end_amdhsa_kernel\n.amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:
  - {{ .name: k, .symbol: k.kd, .kernarg_segment_size: 64, .kernarg_segment_align: 8, .wavefront_size: {lanes},
      .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .sgpr_count: {sgprs}, .vgpr_count: {total},
      .max_flat_workgroup_size: {largest_workgroup},
      .args: [{{ .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }}] }}
...\n.end_amdgpu_metadata"
        );
        Compile::assembly(source).gpu(target).wave_size(lanes).path()
    }

    /// A body that has a value of its own in every register and lane at its `s_sleep`, with only some lanes active,
    /// and then folds all of them into its result.
    pub fn all_registers_live(&self, scc: bool) -> String {
        let each =
            |range: std::ops::Range<u32>, line: &dyn Fn(u32) -> String| range.map(line).collect::<Vec<_>>().join("\n");
        let settle = if self.gpu.0.starts_with("gfx12") { "s_wait_alu 0" } else { "s_nop 4" };
        let mix = |source: &str| format!("s_mul_i32 s2, s2, 31\ns_add_u32 s2, s2, {source}");
        [
            each(1..self.vgprs, &|n| format!("v_mad_u32_u24 v{n}, v0, {}, v{}", n % 60 + 2, n - 1)),
            each(0..self.agprs, &|n| format!("v_xor_b32 v1, {n}, v1\ns_nop 2\nv_accvgpr_write_b32 a{n}, v1")),
            each(2..self.sgprs(), &|n| format!("s_mov_b32 s{n}, {}", n * 7919)),
            "s_mov_b32 vcc_lo, 0x1234\ns_mov_b32 vcc_hi, 0x5678\ns_mov_b32 m0, 0x9abc\ns_mov_b32 exec_lo, 0x0ff00ff0"
                .into(),
            format!("s_cmp_eq_u32 1, {}\ns_sleep 0\ns_addc_u32 s2, s2, 0", u8::from(scc)),
            ["exec_lo", "vcc_lo", "vcc_hi", "m0"].map(mix).join("\n"),
            each(3..self.sgprs(), &|n| mix(&format!("s{n}"))),
            format!("s_mov_BITS EXEC, -1\n{settle}\nv_xor_b32 v1, s2, v1"),
            each(2..self.vgprs, &|n| format!("v_mul_lo_u32 v1, v1, 31\nv_xor_b32 v1, v{n}, v1")),
            each(0..self.agprs, &|n| {
                format!("v_accvgpr_read_b32 v2, a{n}\nv_mul_lo_u32 v1, v1, 31\nv_xor_b32 v1, v2, v1")
            }),
            "FINISH".into(),
        ]
        .join("\n")
    }
}
