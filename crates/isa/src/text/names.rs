//! The names of hardware registers, messages, formats and other enumerations.

use std::ops::RangeInclusive;

use super::Sink;
use crate::isa::Revision::{self, *};
use crate::{BufferFormat, HardwareField, Isa};

type Names = [(u32, &'static str, RangeInclusive<Revision>)];

#[rustfmt::skip]
const HARDWARE_REGISTERS: &Names = &[
    (1, "MODE", Gfx8..=Gfx11), (2, "STATUS", Gfx8..=Gfx11), (3, "TRAPSTS", Gfx8..=Gfx11), (4, "HW_ID", Gfx8..=Gfx94x),
    (5, "GPR_ALLOC", Gfx8..=Gfx11), (6, "LDS_ALLOC", Gfx8..=Gfx11), (7, "IB_STS", Gfx8..=Gfx125x),
    (15, "SH_MEM_BASES", Gfx9..=Gfx11), (16, "TBA_LO", Gfx9..=Gfx103x), (17, "TBA_HI", Gfx9..=Gfx103x),
    (18, "TMA_LO", Gfx9..=Gfx103x), (19, "TMA_HI", Gfx9..=Gfx103x),

    (20, "XCC_ID", Gfx94x..=Gfx94x), (21, "SQ_PERF_SNAPSHOT_DATA", Gfx94x..=Gfx94x),
    (22, "SQ_PERF_SNAPSHOT_DATA1", Gfx94x..=Gfx94x), (23, "SQ_PERF_SNAPSHOT_PC_LO", Gfx94x..=Gfx94x),
    (24, "SQ_PERF_SNAPSHOT_PC_HI", Gfx94x..=Gfx94x),

    (18, "PERF_SNAPSHOT_PC_LO", Gfx11..=Gfx11), (19, "PERF_SNAPSHOT_PC_HI", Gfx11..=Gfx11),
    (20, "FLAT_SCR_LO", Gfx101x..=Gfx11), (21, "FLAT_SCR_HI", Gfx101x..=Gfx11), (22, "XNACK_MASK", Gfx101x..=Gfx101x),
    (23, "HW_ID1", Gfx101x..=Gfx11), (24, "HW_ID2", Gfx101x..=Gfx11), (25, "POPS_PACKER", Gfx101x..=Gfx103x),
    (27, "PERF_SNAPSHOT_DATA", Gfx11..=Gfx11), (29, "SHADER_CYCLES", Gfx103x..=Gfx11),

    (1, "WAVE_MODE", GFX12), (2, "WAVE_STATUS", GFX12), (4, "WAVE_STATE_PRIV", GFX12), (5, "WAVE_GPR_ALLOC", GFX12),
    (6, "WAVE_LDS_ALLOC", GFX12), (10, "PERF_SNAPSHOT_DATA", GFX12), (11, "PERF_SNAPSHOT_PC_LO", GFX12),
    (12, "PERF_SNAPSHOT_PC_HI", GFX12), (15, "PERF_SNAPSHOT_DATA1", GFX12), (16, "PERF_SNAPSHOT_DATA2", GFX12),
    (17, "WAVE_EXCP_FLAG_PRIV", GFX12), (18, "WAVE_EXCP_FLAG_USER", GFX12), (19, "WAVE_TRAP_CTRL", GFX12),
    (20, "WAVE_SCRATCH_BASE_LO", GFX12), (21, "WAVE_SCRATCH_BASE_HI", GFX12), (23, "WAVE_HW_ID1", GFX12),
    (24, "WAVE_HW_ID2", GFX12), (26, "WAVE_SCHED_MODE", GFX12), (29, "SHADER_CYCLES_LO", GFX12),
    (30, "SHADER_CYCLES_HI", GFX12), (31, "WAVE_DVGPR_ALLOC_LO", GFX12), (32, "WAVE_DVGPR_ALLOC_HI", GFX12),
    (28, "IB_STS2", Gfx125x..=Gfx125x), (33, "XNACK_STATE_PRIV", Gfx125x..=Gfx125x), (34, "XNACK_MASK", Gfx125x..=Gfx125x),
];

#[rustfmt::skip]
const MESSAGES: &Names = &[
    (1, "INTERRUPT", Gfx8..=Gfx125x), (2, "GS", Gfx8..=Gfx103x), (3, "GS_DONE", Gfx8..=Gfx103x),
    (4, "SAVEWAVE", Gfx8..=Gfx103x), (5, "STALL_WAVE_GEN", Gfx9..=Gfx11), (6, "HALT_WAVES", Gfx9..=Gfx11),
    (7, "ORDERED_PS_DONE", Gfx9..=Gfx103x), (8, "EARLY_PRIM_DEALLOC", Gfx9..=Gfx103x), (9, "GS_ALLOC_REQ", Gfx9..=Gfx125x),
    (10, "GET_DOORBELL", Gfx9..=Gfx103x), (11, "GET_DDID", Gfx101x..=Gfx103x), (15, "SYSMSG", Gfx8..=Gfx103x),

    (2, "HS_TESSFACTOR", Gfx11..=Gfx125x), (3, "DEALLOC_VGPRS", Gfx11..=Gfx125x), (10, "SAVEWAVE_HAS_TDM", Gfx125x..=Gfx125x),
    (128, "RTN_GET_DOORBELL", Gfx11..=Gfx125x), (129, "RTN_GET_DDID", Gfx11..=Gfx125x), (130, "RTN_GET_TMA", Gfx11..=Gfx125x),
    (131, "RTN_GET_REALTIME", Gfx11..=Gfx125x), (132, "RTN_SAVE_WAVE", Gfx11..=Gfx125x), (133, "RTN_GET_TBA", Gfx11..=Gfx125x),
    (134, "RTN_GET_TBA_TO_PC", Gfx11..=Gfx125x), (135, "RTN_GET_SE_AID_ID", GFX12),
    (136, "RTN_GET_CLUSTER_BARRIER_STATE", Gfx125x..=Gfx125x),
];

#[rustfmt::skip]
const SYSTEM_MESSAGES: &Names = &[
    (1, "ECC_ERR_INTERRUPT", Gfx8..=Gfx103x), (2, "REG_RD", Gfx8..=Gfx103x), (3, "HOST_TRAP_ACK", Gfx8..=Gfx8),
    (4, "TTRACE_PC", Gfx8..=Gfx103x),
];

const GFX12: RangeInclusive<Revision> = Gfx12..=Gfx125x;

const DATA_FORMATS: [&str; 16] = [
    "INVALID",
    "8",
    "16",
    "8_8",
    "32",
    "16_16",
    "10_11_11",
    "11_11_10",
    "10_10_10_2",
    "2_10_10_10",
    "8_8_8_8",
    "32_32",
    "16_16_16_16",
    "32_32_32",
    "32_32_32_32",
    "RESERVED_15",
];
const NUMBER_FORMATS: [&str; 8] = ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];

fn name(names: &Names, isa: Isa, number: u32) -> Option<&'static str> {
    names.iter().find(|(own, _, revisions)| *own == number && revisions.contains(&isa.revision)).map(|name| name.1)
}

pub(super) fn hardware_register(out: &mut Sink, isa: Isa, value: u32) {
    let HardwareField { register, offset, width } = HardwareField::from_immediate(value);
    match name(HARDWARE_REGISTERS, isa, register.0) {
        Some(name) => out.text("hwreg(HW_REG_").text(name),
        None => out.text("hwreg(").decimal(register.0),
    };
    if (offset, width) != (0, 32) {
        out.text(", ").decimal(offset).text(", ").decimal(width);
    }
    out.byte(b')');
}

pub(super) fn message(out: &mut Sink, isa: Isa, value: u32) {
    let (id, operation, stream) =
        if isa.revision >= Gfx11 { (value & 255, 0, 0) } else { (value & 15, value >> 4 & 7, value >> 8 & 3) };
    let arguments = |name| match (name, operation, stream) {
        ("GS" | "GS_DONE", 1..=3, _) => {
            Some(format!(", GS_OP_{}, {stream}", ["CUT", "EMIT", "EMIT_CUT"][operation as usize - 1]))
        }
        ("GS_DONE", 0, 0) => Some(", GS_OP_NOP".into()),
        ("SYSMSG", _, 0) => self::name(SYSTEM_MESSAGES, isa, operation).map(|name| format!(", SYSMSG_OP_{name}")),
        ("GS", ..) => None,
        _ => (operation == 0 && stream == 0).then(String::new),
    };
    match name(MESSAGES, isa, id).and_then(|name| Some((name, arguments(name)?))) {
        Some((name, arguments)) => out.text("sendmsg(MSG_").text(name).text(&arguments).byte(b')'),
        None if value == id | operation << 4 | stream << 8 => {
            out.text(&format!("sendmsg({id}, {operation}, {stream})"))
        }
        None => out.decimal(value),
    };
}

pub(super) fn version(out: &mut Sink, value: u32) {
    if value & 0x1f00 != 0 {
        out.hex(value);
        return;
    }
    let generation =
        [(0, "GFX7"), (4, "GFX10"), (6, "GFX11"), (9, "GFX12")].into_iter().find(|known| known.0 == value & 255);
    let mut text = generation.map_or_else(|| (value & 255).to_string(), |(_, name)| format!("UC_VERSION_{name}"));
    for (_, flag) in [(13, "W64"), (14, "W32"), (15, "MDP")].into_iter().filter(|(bit, _)| value >> bit & 1 != 0) {
        text = if text.contains('|') { format!("({text})") } else { text } + &format!("|UC_VERSION_{flag}_BIT");
    }
    out.text(&text);
}

pub(super) fn export_target(out: &mut Sink, isa: Isa, target: u32) {
    match target {
        0..=7 => out.text("mrt").decimal(target),
        8 => out.text("mrtz"),
        9 if isa.revision < Gfx11 => out.text("null"),
        12..=16 if target < 16 || isa.revision >= Gfx101x => out.text("pos").decimal(target - 12),
        20 if isa.revision >= Gfx101x => out.text("prim"),
        21 | 22 if isa.revision >= Gfx11 => out.text("dual_src_blend").decimal(target - 21),
        32.. if isa.revision < Gfx11 => out.text("param").decimal(target - 32),
        _ => out.text("invalid_target_").decimal(target),
    };
}

pub(super) fn buffer_format(out: &mut Sink, isa: Isa, format: u32) {
    const DEFAULT: u32 = 1;
    if format == DEFAULT {
        return;
    }
    out.text(" format:");
    if isa.revision < Gfx101x {
        let data = (format % 16 != DEFAULT).then(|| format!("BUF_DATA_FORMAT_{}", DATA_FORMATS[format as usize % 16]));
        let number = (format / 16 != 0).then(|| format!("BUF_NUM_FORMAT_{}", NUMBER_FORMATS[format as usize / 16 % 8]));
        out.byte(b'[').text(&data.into_iter().chain(number).collect::<Vec<_>>().join(",")).byte(b']');
        return;
    }
    match BufferFormat::decode(format, isa.chip().generation()) {
        Some(it) => out.text(&format!("[BUF_FMT_{}_{}]", DATA_FORMATS[it.data], NUMBER_FORMATS[it.number])),
        None if format == 0 => out.text("[BUF_FMT_INVALID]"),
        None => out.decimal(format),
    };
}

/// The pattern of `ds_swizzle_b32`. Without bit 15, a lane reads lane `(own & and | or) ^ xor`.
pub(super) fn swizzle(out: &mut Sink, isa: Isa, value: u32) {
    let (and, or, xor) = (value & 31, value >> 5 & 31, value >> 10 & 31);
    let has_modes = isa.revision > Gfx8 && !isa.follows_llvm_19();
    let pattern = match value {
        0xe000.. if has_modes => format!("FFT,{and}"),
        0xc000..0xe000 if has_modes => format!("ROTATE,{},{or}", xor & 1),
        0x8000..=0x80ff => format!("QUAD_PERM,{},{},{},{}", value & 3, value >> 2 & 3, value >> 4 & 3, value >> 6 & 3),
        _ if value >= 0x8000 => {
            out.decimal(value);
            return;
        }
        _ if and == 31 && or == 0 && xor.is_power_of_two() => format!("SWAP,{xor}"),
        _ if and == 31 && or == 0 && xor > 0 && (xor + 1).is_power_of_two() => format!("REVERSE,{}", xor + 1),
        _ if and < 31 && (32 - and).is_power_of_two() && or < 32 - and && xor == 0 => {
            format!("BROADCAST,{},{or}", 32 - and)
        }
        _ => {
            // What each bit of the lane number becomes: 0, 1, preserved or inverted.
            let becomes = |bit: u32| {
                ['0', 'p', 'i', '1'][((or ^ xor) >> bit & 1) as usize * 2 + (((and | or) ^ xor) >> bit & 1) as usize]
            };
            format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(becomes).collect::<String>())
        }
    };
    out.text("swizzle(").text(&pattern).byte(b')');
}
