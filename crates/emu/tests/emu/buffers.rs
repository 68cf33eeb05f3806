//! Where a buffer access goes, and whether it is in range.
//!
//! The rules are those that AMD measured on gfx90a, gfx950, gfx1030, gfx1100 and gfx1201 cards for its rocjitsu
//! simulator, and that of the long stride is the CDNA manuals'.

use crate::gpu::{Gpu, compile, threads};

const ADD_LANE: u32 = 1 << 23;
const RAW: u32 = 3 << 28;
const INDEX_ONLY: u32 = 1 << 28;
/// A valid data format in every generation.
const FORMAT: u32 = 0x2_0000;

/// The fields of a resource beyond its base, and the offsets of a load.
#[derive(Clone, Copy, Default)]
struct Load {
    /// The stride and the swizzle bits.
    high: u16,
    records: u32,
    flags: u32,
    scalar_offset: u32,
    indexed: bool,
}

/// What eight lanes load, with their number as index or four times that as offset. Dword `n` of memory holds `n + 1`.
fn loaded(chip: &str, load: Load) -> Vec<u32> {
    let (form, step) = if load.indexed { ("idxen", 1) } else { ("offen", 4) };
    loaded_by(chip, &format!("buffer_load_dword %0, %1, %2, %3 {form}"), step, load)
}

/// The same for any `assembly`. It gets the result, `step` times the lane's number, the resource and the scalar offset.
fn loaded_by(
    chip: &str,
    assembly: &str,
    step: u32,
    Load { high, records, flags, scalar_offset, .. }: Load,
) -> Vec<u32> {
    let source = format!(
        r#"typedef u32 Resource __attribute__((ext_vector_type(4)));
        KERNEL k(u32 *out, u64 base, u64 high, u64 records, u64 flags, u64 offset) {{
          Resource resource = {{base, base >> 32 | high << 16, records, flags}};
          __asm__("{assembly}\n s_waitcnt 0"
                  : "=v"(out[ITEM]) : "v"(ITEM * {step}), "s"(resource), "s"((u32)offset) : "s20");
        }}"#
    );
    let gpu = Gpu::new(&compile(&source, (chip, 32)), threads(1));
    let (out, data) = (gpu.buffer(8), gpu.buffer(1 << 16));
    gpu.memory.write(data, bytemuck::cast_slice(&Vec::from_iter(1..=1u32 << 16))).unwrap();
    let arguments = [out, data, high.into(), records.into(), flags.into(), scalar_offset.into()];
    gpu.run(&gpu.dispatch("k", 1, 8, &arguments)).unwrap();
    gpu.read(out, 8)
}

fn raw_flags(chip: &str) -> u32 {
    if chip.starts_with("gfx9") { 0 } else { RAW }
}

const CHIPS: [&str; 7] = ["gfx900", "gfx908", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

#[test]
fn the_scalar_offset_counts_in_the_range_check() {
    for chip in CHIPS {
        let load = Load { records: 64, flags: raw_flags(chip) | FORMAT, ..Load::default() };
        assert_eq!(loaded(chip, Load { scalar_offset: 32, ..load }), [9, 10, 11, 12, 13, 14, 15, 16], "{chip}");
        assert_eq!(loaded(chip, Load { scalar_offset: 48, ..load }), [13, 14, 15, 16, 0, 0, 0, 0], "{chip}");
        assert_eq!(loaded(chip, Load { scalar_offset: 68, ..load }), [0; 8], "{chip}");
    }
}

#[test]
fn a_resource_without_a_format_is_unbound() {
    for chip in CHIPS {
        assert_eq!(loaded(chip, Load { records: 64, flags: raw_flags(chip), ..Load::default() }), [0; 8], "{chip}");
    }
}

#[test]
fn on_gfx9_the_format_extends_the_stride_of_a_resource_that_adds_the_lane() {
    let expected = Vec::from_iter((0..8).map(|lane| lane * (1 << 14) / 4 + lane + 1));
    assert_eq!(loaded("gfx90a", Load { flags: ADD_LANE | 1 << 15, ..Load::default() }), expected);
}

#[test]
fn from_gfx11_on_an_index_replaces_the_lane_and_swizzling_needs_one() {
    for chip in ["gfx1100", "gfx1201"] {
        let indexed =
            Load { high: 8, records: 64, flags: INDEX_ONLY | ADD_LANE | FORMAT, indexed: true, ..Load::default() };
        assert_eq!(loaded(chip, indexed), [1, 3, 5, 7, 9, 11, 13, 15], "{chip}");
        let swizzled = Load { high: 1 << 14, records: 64, flags: RAW | FORMAT, ..Load::default() };
        assert_eq!(loaded(chip, swizzled), [1, 2, 3, 4, 5, 6, 7, 8], "{chip}");
    }
}

#[test]
fn swizzled_addresses_leave_the_scalar_offset_out() {
    const BY_4_BYTES: u16 = 1 << 14;
    const BY_16_BYTES: u16 = 3 << 14;
    for chip in ["gfx1100", "gfx1201"] {
        // The stride is 32 and both offsets are 4. Lane 1 has index 1.
        for (swizzle, add_lane, form, lane, address) in [
            (BY_4_BYTES, ADD_LANE, "%1, %2, %3 idxen", 1, 40),
            (BY_4_BYTES, ADD_LANE, "off, %2, %3", 5, 56),
            (BY_4_BYTES, 0, "off, %2, %3", 5, 8),
            (BY_16_BYTES, 0, "%1, %2, %3 idxen", 1, 24),
            (0, ADD_LANE, "%1, %2, %3 idxen", 1, 40),
            (0, ADD_LANE, "off, %2, %3", 5, 168),
        ] {
            let flags = INDEX_ONLY | add_lane | FORMAT;
            let load = Load { high: swizzle | 32, records: 64, flags, scalar_offset: 4, ..Load::default() };
            let found = loaded_by(chip, &format!("buffer_load_dword %0, {form} offset:4"), 1, load);
            assert_eq!(found[lane], address / 4 + 1, "{chip}, address {address}");
        }
    }
}

#[test]
fn a_scalar_load_gives_zero_for_a_dword_that_ends_beyond_the_buffer() {
    let assembly = r"s_buffer_load_dword s20, %2, %3\n s_waitcnt 0\n v_mov_b32 %0, s20";
    for (scalar_offset, stride, records, expected) in
        [(12, 0, 12, 0), (12, 0, 13, 0), (12, 0, 15, 0), (12, 0, 16, 4), (4, 5, 3, 2), (12, 5, 3, 0)]
    {
        let load = Load { high: stride, records, scalar_offset, ..Load::default() };
        assert_eq!(loaded_by("gfx90a", assembly, 0, load)[0], expected, "{records} records of {stride} bytes");
    }
}
