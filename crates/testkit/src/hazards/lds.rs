//! Loads that write straight into LDS.

use super::{Pair, is_among};

/// Eight lanes are active, each with four times its number in `v4`, and `s[4:7]` is a buffer resource.
pub const SET_UP: &str = "s_mov_b32 exec_lo, 0xff; s_mov_b32 exec_hi, 0; v_and_b32 v4, 7, v0; v_lshlrev_b32 v4, 2, v4
    s_mov_b32 s4, s0; s_and_b32 s5, s1, 0xffff; s_mov_b32 s6, 64; s_mov_b32 s7, 0x31027000";

/// The chips, and a way in which they load into LDS.
pub const LOADS: [(&str, &str); 5] = [
    ("900-1030", "buffer_load_dword off, s[4:7], 0 lds"),
    ("900-1030", "buffer_load_ubyte off, s[4:7], 0 lds"),
    ("900-90a 1030", "buffer_load_format_x off, s[4:7], 0 lds"),
    ("900-90a 1030", "global_load_dword v[2:3], off lds"),
    ("942-950", "global_load_lds_dword v[2:3], off"),
];

/// Fills the 32 bytes of LDS from `start` on.
pub fn fill(load: &str, start: u32) -> String {
    format!("s_mov_b32 m0, {start}; s_nop 0; {load}")
}

/// Each way of using LDS after each of the chip's loads into it.
pub fn uses(chip: &str) -> Vec<Pair> {
    let uses = [
        "ds_read_b32 v5, v4 offset:32",
        "ds_read_u8 v5, v1 offset:63",
        "ds_read2_b32 v[6:7], v1 offset1:9",
        "ds_write_b32 v4, v0 offset:32",
        "ds_add_u32 v1, v0 offset:40",
        "s_mov_b64 s[8:9], src_shared_base; v_mov_b32 v6, 36; v_mov_b32 v7, s9; flat_load_dword v5, v[6:7]",
    ];
    let pair = |load, usage| {
        ["vmcnt(0)", "lgkmcnt(0)"].map(|wait| format!("{SET_UP}; {}; s_waitcnt {wait}; {usage}", fill(load, 32)))
    };
    LOADS.iter().filter(|load| is_among(chip, load.0)).flat_map(|load| uses.map(|usage| pair(load.1, usage))).collect()
}
