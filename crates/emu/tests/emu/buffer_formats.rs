//! What buffer loads and stores make of a format and of a resource's selectors.
//!
//! AMD captured the results on gfx1100 and gfx1201, or on gfx1201 alone for stores of halves and with unusual
//! selectors: ROCm/rocm-systems, emulation/rocjitsu/tests/buffer_format_test.cpp.

use crate::gpu::{Gpu, compile, threads};

const CARDS: [&str; 2] = ["gfx1100", "gfx1201"];

// Formats, as gfx11 and gfx12 number them.
const UINT_8: u32 = 5;
const FLOAT_16: u32 = 13;
const UINT_8_8: u32 = 18;
const UINT_32: u32 = 20;
const SNORM_10_10_10_2: u32 = 33;
const UNORM_2_10_10_10: u32 = 36;
const USCALED_8_8_8_8: u32 = 44;
const SSCALED_8_8_8_8: u32 = 45;
const UINT_8_8_8_8: u32 = 46;
const SINT_8_8_8_8: u32 = 47;
const UINT_32_32: u32 = 48;
const UINT_32_32_32: u32 = 58;
const SINT_32_32_32: u32 = 59;
const UINT_32_32_32_32: u32 = 61;

/// A kernel that runs one instruction, in one lane, with its data in `v[4:7]`.
struct Access {
    gpu: Gpu,
    loads: bool,
}

impl Access {
    fn new(card: &str, instruction: &str) -> Self {
        let source = format!(
            r#"typedef u32 Four __attribute__((ext_vector_type(4)));
            KERNEL k(Four *registers, u64 base, u64 flags) {{
              Four resource = {{base, base >> 32, 16, flags}};
              __asm__ volatile("{instruction}, off, %1, %2\n s_waitcnt 0"
                               : "+{{v[4:7]}}"(*registers) : "s"(resource), "s"(0) : "memory");
            }}"#
        );
        Self { gpu: Gpu::new(&compile(&source, (card, 32)), threads(1)), loads: instruction.contains("load") }
    }

    /// Moves `data` from memory to zeroed registers, or the other way. `selectors` is a text such as "zyx1".
    fn run(&self, format: u32, selectors: &str, data: [u32; 4]) -> Vec<u32> {
        let codes = selectors.chars().rev().map(|letter| "01..xyzw".find(letter).unwrap() as u32);
        let flags = 3 << 28 | format << 12 | codes.fold(0, |fields, code| fields << 3 | code);
        let (registers, memory) = (self.gpu.buffer(4), self.gpu.buffer(4));
        let (from, to) = if self.loads { (memory, registers) } else { (registers, memory) };
        self.gpu.memory.write(from, bytemuck::cast_slice(&data)).unwrap();
        self.gpu.memory.write(to, &[0; 16]).unwrap();
        self.gpu.run(&self.gpu.dispatch("k", 1, 1, &[registers, memory, flags.into()])).unwrap();
        self.gpu.read(to, 4)
    }
}

fn store(card: &str) -> Access {
    Access::new(card, "buffer_store_format_xyzw v[4:7]")
}

#[test]
fn a_stored_half_is_rounded_toward_zero() {
    let store = store("gfx1201");
    for (single, half) in [
        (0x3f80_1fff, 0x3c00),
        (0x3f80_3000, 0x3c01),
        (0xbf80_1fff, 0xbc00),
        (0x387f_ffff, 0x03ff),
        (0x337f_ffff, 0x0000),
        (0x477f_f000, 0x7bff),
        (0xff7f_ffff, 0xfbff),
        (0x7f80_0000, 0x7c00),
        (0x7fc0_0000, 0x7e00),
        (0x7f80_0001, 0x7c01),
    ] {
        assert_eq!(store.run(FLOAT_16, "xyzw", [single, 0, 0, 0])[0], half, "{single:x}");
    }
}

#[test]
fn stores_saturate_round_ties_away_from_zero_and_normalise_scaled_formats() {
    let floats = |values: [f32; 4]| values.map(f32::to_bits);
    for card in CARDS {
        let store = store(card);
        for (format, selectors, data, stored) in [
            (SINT_8_8_8_8, "xyzw", [0xffff_ffff, 0x8000_0000, 0x1_0000, 0x100], 0x7f7f_80ff),
            (SNORM_10_10_10_2, "xyzw", floats([0.5; 4]), 0x4010_0401),
            (SNORM_10_10_10_2, "xyzw", floats([-0.5; 4]), 0xc030_0c03),
            (SNORM_10_10_10_2, "xyzw", floats([0.499; 4]), 0x3fcf_f3fc),
            (USCALED_8_8_8_8, "xyzw", floats([0.5, 1.0, -1.0, -2.0]), 0x0000_ff80),
            (SSCALED_8_8_8_8, "xyzw", floats([0.5, 1.0, -1.0, -2.0]), 0x8181_7f40),
            (UNORM_2_10_10_10, "zyxw", floats([0.0, 0.25, 0.5, 1.0]), 0xc004_0200),
        ] {
            assert_eq!(store.run(format, selectors, data)[0], stored, "{card}, format {format}, {data:x?}");
        }
    }
}

#[test]
fn selectors_decide_which_register_each_stored_component_comes_from() {
    let (store, [x, y, z, w]) = (store("gfx1201"), [0x11, 0x22, 0x33, 0x44]);
    for (format, selectors, stored) in [
        (UINT_32_32_32_32, "xyzw", [x, y, z, w]),
        (UINT_32_32_32_32, "xxxx", [w, w, w, w]),
        (UINT_32_32_32_32, "yyyy", [y, y, y, y]),
        (UINT_32_32_32_32, "zzzz", [y, y, y, y]),
        (UINT_32_32_32_32, "wwww", [x, x, x, x]),
        (UINT_32_32_32_32, "01xy", [z, w, 1, 0]),
        (UINT_32_32_32_32, "x0y1", [1, z, 0, w]),
        (UINT_32_32_32_32, "xy01", [x, y, 0, 1]),
        (UINT_32_32_32_32, "yzwx", [w, x, y, z]),
        (UINT_32_32_32, "zyx0", [z, y, x, 0]),
        (UINT_32_32_32, "wzyx", [w, z, y, 0]),
        (UINT_32_32_32, "xxx0", [x, x, x, 0]),
        (UINT_32_32, "xy00", [x, y, 0, 0]),
        (UINT_32_32, "yx00", [y, x, 0, 0]),
        (UINT_32_32, "xyzw", [x, w, 0, 0]),
        (UINT_32_32, "00xy", [w, x, 0, 0]),
        (UINT_32, "x000", [x, 0, 0, 0]),
        (UINT_32, "0000", [w, 0, 0, 0]),
    ] {
        assert_eq!(store.run(format, selectors, [x, y, z, w]), stored, "format {format}, {selectors}");
    }
}

#[test]
fn a_component_that_a_store_lacks_is_zero_on_gfx11_and_x_on_gfx12() {
    for (card, in_order, reversed) in [("gfx1100", 0x0000_2211, 0x1122_0000), ("gfx1201", 0x1111_2211, 0x1122_1111)] {
        let store = Access::new(card, "buffer_store_format_xy v[4:5]");
        assert_eq!(store.run(UINT_8_8_8_8, "xyzw", [0x11, 0x22, 0x33, 0x44])[0], in_order, "{card}");
        assert_eq!(store.run(UINT_8_8_8_8, "wzyx", [0x11, 0x22, 0x33, 0x44])[0], reversed, "{card}");
    }
}

const MEMORY: [u32; 4] = [0x4433_2211, 0x8473_6251, 0xc4b3_a291, 0];

#[test]
fn a_load_repeats_the_components_of_a_short_format() {
    for card in CARDS {
        let load = Access::new(card, "buffer_load_format_xyzw v[4:7]");
        assert_eq!(load.run(UINT_8, "xyzw", MEMORY), [0x11; 4], "{card}");
        assert_eq!(load.run(UINT_8_8, "wzyx", MEMORY), [0x22, 0x11, 0x22, 0x11], "{card}");
        assert_eq!(load.run(UINT_8_8, "zy01", MEMORY), [0x11, 0x22, 0, 1], "{card}");
        assert_eq!(load.run(UINT_32_32_32, "xyzw", MEMORY), [MEMORY[0], MEMORY[1], MEMORY[2], MEMORY[0]], "{card}");
    }
}

#[test]
fn integers_saturate_when_they_are_loaded_into_halves() {
    for card in CARDS {
        let load = Access::new(card, "buffer_load_d16_format_xyzw v[4:5]");
        assert_eq!(load.run(UINT_32_32_32, "xyzw", MEMORY)[..2], [0xffff_ffff; 2], "{card}");
        assert_eq!(load.run(SINT_32_32_32, "xyzw", MEMORY)[..2], [0x8000_7fff, 0x7fff_8000], "{card}");
    }
}
