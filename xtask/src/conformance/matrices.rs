//! Kernels that crowd matrix instructions among others, since the shipped compiler output has few.
//! They are compiled to see how clang pads them, and never run.

use std::path::PathBuf;

use fastrand::Rng;
use wavetap_testkit::Compile;

const PRELUDE: &str = "
#define VECTOR(name, type, length) typedef type name __attribute__((ext_vector_type(length)));
VECTOR(f4, float, 4) VECTOR(f16, float, 16) VECTOR(d4, double, 4) VECTOR(i8, int, 8) VECTOR(f2, float, 2)
VECTOR(h2, _Float16, 2) VECTOR(h4, _Float16, 4) VECTOR(h8, _Float16, 8) VECTOR(h16, _Float16, 16)
#define B(name) __builtin_amdgcn_##name
#define AS __builtin_bit_cast
#define H4(x) AS(h4, ((f2){x, y}))
#define KERNEL(name, items) \\
  __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(64, items))) \\
  void name(float *p, __attribute__((address_space(3))) volatile float *lds, int n) { \\
    int t = B(workitem_id_x)(); \\
    float x = p[t], y = p[t + 1]; f4 a = ((f4 *)p)[t], b = ((f4 *)p)[t + 1]; f16 c = ((f16 *)p)[t + 9]; \\
    double d = ((double *)p)[t]; d4 e = ((d4 *)p)[t];
#define END p[t] = x + y + d; ((f4 *)p)[t + 99] = a + b; ((f16 *)p)[t + 999] = c; ((d4 *)p)[t + 9999] = e; }
";

/// `$` and a letter stand for one of these.
const PLACEHOLDERS: &[(&str, &[&str])] = &[
    ("$s", &["x", "y"]),
    ("$v", &["a", "b"]),
    ("$f", &["x", "y", "a[0]", "a[3]", "b[1]", "c[2]", "c[15]", "(float)d", "(float)e[1]"]),
    ("$q", &["a", "b", "c.s0123", "c.s4567", "(f4){x, a[1], a[2], a[3]}", "(f4)0"]),
    ("$d", &["d", "e[0]", "e[3]"]),
    ("$h", &["c.lo", "c.hi"]),
];

const COMMON_STATEMENTS: &[&str] = &[
    "$s = $f * $f + $f",
    "$s = B(rcpf)($f)",
    "d = d * $d + $d",
    "$v[2] = $f",
    "p[t + 7] = $f",
    "((f4 *)p)[t + 100] = $q",
    "$v = ((f4 *)p)[t + 5]",
    "lds[t] = $f",
    "$s = lds[t ^ 1]",
    "$s = B(fdot2)(AS(h2, x), AS(h2, y), $f, 0)",
    "$s = B(update_dpp)(0.f, $f, 0x111, 15, 15, 0)",
    "$s += AS(float, B(readlane)(AS(int, (float)$f), B(readfirstlane)(AS(int, x))))",
];

/// The chips of each statement.
const CHIP_STATEMENTS: &[(&str, &str)] = &[
    ("gfx908 gfx90a gfx942 gfx950", "$v = B(mfma_f32_4x4x1f32)($f, $f, $q, 0, 0, 0)"),
    ("gfx908 gfx90a gfx942 gfx950", "$v = B(mfma_f32_16x16x4f32)($f, $f, $q, 0, 0, 0)"),
    ("gfx908 gfx90a gfx942 gfx950", "$v = B(mfma_f32_4x4x4f16)(H4(x), H4($f), $q, 0, 0, 0)"),
    ("gfx908 gfx90a gfx942 gfx950", "$v = B(mfma_f32_16x16x16f16)(H4($f), H4(x), $q, 0, 0, 0)"),
    ("gfx908 gfx90a gfx942 gfx950", "c = B(mfma_f32_32x32x8f16)(H4($f), H4(x), c, 0, 0, 0)"),
    ("gfx908 gfx90a gfx942 gfx950", "c = B(mfma_f32_32x32x2f32)($f, y, c, 0, 0, 0)"),
    ("gfx908 gfx90a gfx942 gfx950", "c = B(mfma_f32_16x16x1f32)($f, y, c, 0, 0, 0)"),
    ("gfx90a gfx942 gfx950", "d = B(mfma_f64_4x4x4f64)($d, $d, $d, 0, 0, 0)"),
    ("gfx90a gfx942 gfx950", "e = B(mfma_f64_16x16x4f64)($d, $d, e, 0, 0, 0)"),
    ("gfx942 gfx950", "$v = B(smfmac_f32_16x16x32_f16)(H4(x), AS(h8, (f4)$q), $q, AS(int, (float)$f), 0, 0)"),
    ("gfx942 gfx950", "$s = AS(float, B(cvt_pk_fp8_f32)($f, y, AS(int, x), 1))"),
    ("gfx950", "$v = B(mfma_f32_16x16x32_f16)(AS(h8, a), AS(h8, b), $q, 0, 0, 0)"),
    ("gfx950", "$v = B(mfma_scale_f32_16x16x128_f8f6f4)(AS(i8, $h), AS(i8, $h), $q, 0, 4, 0, AS(int, x), 0, t)"),
    ("gfx950", "$v = B(mfma_scale_f32_16x16x128_f8f6f4)(AS(i8, $h), AS(i8, $h), $q, 2, 4, 0, 0, 0, 0)"),
    ("gfx950", "$s = B(permlane32_swap)(AS(int, x), AS(int, (float)$f), 0, 0)[1]"),
    ("gfx1100", "$h = B(wmma_f32_16x16x16_f16_w32)(AS(h16, $h), AS(h16, $h), $h)"),
    ("gfx1201", "$h = B(wmma_f32_16x16x16_f16_w32_gfx12)(AS(h8, $h.lo), AS(h8, $h.hi), $h)"),
    ("gfx1100 gfx1201", "$s = AS(float, B(permlane16)(0, AS(int, x), 1, 2, 0, 0))"),
];

const CONTROL: &[&str] = &["if (n & 4)", "if (n > 9)", "if (t & 2)", "for (int k = 0; k < n; k++)"];

/// One code object with `kernels` kernels for each family of chips that has matrix instructions.
pub fn compile(kernels: u32) -> Vec<PathBuf> {
    let compile = |chip| {
        let mut rng = Rng::with_seed(0);
        let special: Vec<_> =
            CHIP_STATEMENTS.iter().filter(|(chips, _)| chips.contains(chip)).map(|row| row.1).collect();
        let mut source = PRELUDE.to_owned();
        for index in 0..kernels {
            // The size of the workgroup decides whether results go to VGPRs or AGPRs.
            source += &format!("KERNEL(k{index}, {})\n", [64, 256, 1024][rng.usize(..3)]);
            source.extend((0..24).map(|_| statement(&mut rng, &special) + "\n"));
            source += "END\n";
        }
        Compile::c(source).gpu(chip).flags(["-O2"]).path()
    };
    ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"].map(compile).into()
}

fn statement(rng: &mut Rng, special: &[&'static str]) -> String {
    let pick = |rng: &mut Rng, choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let mut text = match rng.u32(..12) {
        0 => return format!("{} {{ {} {} }}", pick(rng, CONTROL), statement(rng, special), statement(rng, special)),
        1 => return format!("if (n & 8) {{ {} }} else {{ {} }}", statement(rng, special), statement(rng, special)),
        2..7 => pick(rng, COMMON_STATEMENTS).to_owned(),
        _ => pick(rng, special).to_owned(),
    };
    for (placeholder, choices) in PLACEHOLDERS {
        while text.contains(placeholder) {
            text = text.replacen(placeholder, pick(rng, choices), 1);
        }
    }
    text + ";"
}
