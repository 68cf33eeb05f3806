//! Pieces of assembly that are correct with a wait, and wrong without it. They test both `--strict` and `lint`.

pub mod lds;

use std::fmt::Write;

use crate::Compile;

/// A correct piece, and the same with too little waiting. `;` separates instructions.
pub type Pair = [String; 2];

/// One chip of each family with rules of its own.
pub const CHIPS: [&str; 8] = ["gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

/// Whether `chip` is in a list such as `900 90a-950`, whose ranges follow [`CHIPS`].
pub fn is_among(chip: &str, list: &str) -> bool {
    // Other chips count as the one of the same generation.
    let place = |name: &str| {
        let own = CHIPS.iter().position(|chip| chip[3..] == *name);
        own.or_else(|| CHIPS.iter().position(|chip| chip[3..5] == name[..2])).expect("a chip of the list")
    };
    list.split_whitespace().any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (place(first)..=place(last)).contains(&place(&chip[3..]))
    })
}

/// The rows of a table whose first column lists `chip`, without that column.
pub fn rows<const N: usize>(table: &'static str, chip: &str) -> Vec<[&'static str; N]> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cells = lines.map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    cells.filter(|cells| is_among(chip, cells[0])).map(|cells| cells[1..].try_into().expect("N columns")).collect()
}

/// A code object with a kernel for each piece, named `k0`, `k1` and so on.
///
/// `s[0:1]` and `v[2:3]` point to a buffer, `v1` and M0 are zero, and there are 128 bytes of LDS and 16 of scratch.
pub fn kernels(chip: &str, pieces: &[String]) -> Compile {
    let mut descriptor = String::from(".amdhsa_next_free_vgpr 128\n");
    if is_among(chip, "90a-950") {
        descriptor += ".amdhsa_accum_offset 96\n";
    }
    if is_among(chip, "942-950 1100-1201") {
        descriptor += ".amdhsa_enable_private_segment 1\n";
    }
    if is_among(chip, "900-950") {
        descriptor += ".amdhsa_reserve_vcc 1\n";
    }
    let mut source = String::new();
    for (number, piece) in pieces.iter().enumerate() {
        let piece = piece.replace(';', "\n");
        writeln!(
            source,
            ".text
            .p2align 8
            k{number}:
            s_mov_b32 m0, 0
            v_mov_b32 v1, 0
            v_mov_b32 v2, s0
            v_mov_b32 v3, s1
            s_nop 7
            {piece}
            s_endpgm
            .rodata
            .p2align 6
            .amdhsa_kernel k{number}
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_next_free_sgpr 26
            .amdhsa_group_segment_fixed_size 128
            .amdhsa_private_segment_fixed_size 16
            {descriptor}
            .end_amdhsa_kernel"
        )
        .expect("a string takes any text");
    }
    Compile::assembly(source).gpu(chip)
}

/// Uses of a register that the piece's first instruction loads.
pub fn loads(chip: &str) -> Vec<Pair> {
    let pair = |[loads, enough, too_little, usage]: [&str; 4]| {
        [enough, too_little].map(|wait| format!("{loads}; {wait}; {usage}"))
    };
    rows(include_str!("loads.txt"), chip).into_iter().map(pair).collect()
}

/// A flat load from LDS, which needs the counter for LDS too. It is for gfx9 to gfx11.
pub fn flat_load_from_lds() -> Pair {
    let load = "s_mov_b64 s[8:9], src_shared_base; v_mov_b32 v2, 0; v_mov_b32 v3, s9; flat_load_dword v4, v[2:3]";
    ["vmcnt(0) lgkmcnt(0)", "vmcnt(0)"].map(|wait| format!("{load}; s_waitcnt {wait}; v_mov_b32 v5, v4"))
}

/// Instructions that must keep a distance from the piece's first. The wrong piece is one wait state short.
pub fn wait_states(chip: &str) -> Vec<Pair> {
    let pair = |[padding, first, second]: [&str; 3]| {
        let nops = |count: usize| "s_nop 0;".repeat(count);
        let both = padding.parse().map_or([format!("{padding};"), nops(8)], |count| [nops(count), nops(count - 1)]);
        both.map(|padding| format!("{first}; {padding} {second}"))
    };
    rows(include_str!("wait_states.txt"), chip).into_iter().map(pair).collect()
}

/// `v_nop` does not keep `v_permlane` away from `v_cmpx`. It is for gfx101x, gfx11 and gfx12.
pub fn permlane_after_cmpx() -> Pair {
    ["v_mov_b32 v6, v6", "v_nop; v_nop_e64"]
        .map(|between| format!("v_cmpx_eq_u32 v0, v0; {between}; v_permlane16_b32 v4, v5, 0, 0"))
}

/// A write of an SGPR, the `s_wait_alu` that gfx12 needs after it once the VALU has read that SGPR, and a read.
pub const SGPR_WRITES: [(&str, &str, &str); 4] = [
    ("s_mov_b32 s9, 1", "0xfffe", "s_mov_b32 s10, s9"),
    ("s_mov_b32 s9, 1", "0xfffe", "v_mov_b32 v4, s9"),
    ("v_readfirstlane_b32 s9, v0", "0xf1ff", "v_mov_b32 v4, s9"),
    ("v_cmp_eq_u32 vcc_lo, v0, v1", "0xfffd", "v_cndmask_b32 v4, v0, v1, vcc_lo"),
];

/// [`SGPR_WRITES`] after such a read, which is the piece's first instruction.
pub fn alu_waits() -> [Pair; 4] {
    SGPR_WRITES.map(|(write, mask, read)| {
        [&format!("s_wait_alu {mask}"), "s_nop 7"]
            .map(|wait| format!("v_add_nc_u32 v4, s8, vcc_lo; {write}; {wait}; {read}"))
    })
}
