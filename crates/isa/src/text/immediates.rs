//! Immediate fields, most of which pack several values.

use super::{Sink, names};
use crate::isa::Revision;
use crate::tables::Immediate;
use crate::{Counter, Inst, Operand};

/// The fields of `s_waitcnt_depctr`: name, lowest bit and width. All ones means no wait.
const DEPENDENCIES: [(&str, u32, u32); 7] = [
    ("hold_cnt", 7, 1),
    ("sa_sdst", 0, 1),
    ("va_vdst", 12, 4),
    ("va_sdst", 9, 3),
    ("va_ssrc", 8, 1),
    ("va_vcc", 1, 1),
    ("vm_vsrc", 2, 3),
];

const DELAYS: [&str; 12] = [
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];
const SKIPS: [&str; 6] = ["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];

pub(super) fn is_hidden(style: Immediate, operand: Operand) -> bool {
    style == Immediate::Optional && operand == Operand::Imm(0)
}

impl Inst {
    pub(super) fn write_immediate(&self, out: &mut Sink, style: Immediate, value: u32) {
        match style {
            Immediate::Decimal | Immediate::Optional => _ = out.decimal(value),
            Immediate::Number if value <= 64 => _ = out.decimal(value),
            Immediate::Number | Immediate::Hex => _ = out.hex(value),
            Immediate::Waitcnt => {
                let counters = [("vmcnt", Counter::Load), ("expcnt", Counter::Export), ("lgkmcnt", Counter::Lds)];
                let count = |bits, counter| u32::from(self.isa.waitcnt_count(bits, counter));
                counts(out, "", &counters.map(|(name, counter)| (name, count(value, counter), count(!0, counter))));
            }
            Immediate::Depctr => {
                let fields = &DEPENDENCIES[usize::from(self.isa.revision == Revision::Gfx101x)..];
                let known: u32 = fields.iter().map(|&(_, from, width)| ((1 << width) - 1) << from).sum();
                let all = DEPENDENCIES
                    .map(|(name, from, width)| (name, value >> from & ((1 << width) - 1), (1 << width) - 1));
                if value & !known == 0 {
                    counts(out, "depctr_", &all[all.len() - fields.len()..])
                } else {
                    _ = out.hex(value)
                }
            }
            Immediate::Delay => delay(out, value),
            Immediate::Hwreg => names::hardware_register(out, self.isa, value),
            Immediate::Sendmsg => names::message(out, self.isa, value),
            Immediate::Version => names::version(out, value),
            Immediate::GprIdx if value > 15 => _ = out.hex(value),
            Immediate::GprIdx => {
                let modes =
                    ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate().filter(|(bit, _)| value >> bit & 1 != 0);
                out.text("gpr_idx(").text(&modes.map(|(_, mode)| mode).collect::<Vec<_>>().join(",")).byte(b')');
            }
            Immediate::Attr => _ = out.text("attr").decimal(value / 4).byte(b'.').byte(b"xyzw"[value as usize % 4]),
            Immediate::Slot => match ["p10", "p20", "p0"].get(value as usize) {
                Some(name) => _ = out.text(name),
                None => _ = out.text("invalid_param_").decimal(value),
            },
        }
    }
}

/// Prints the counts that are below their limit, or all if none is.
fn counts(out: &mut Sink, prefix: &str, counts: &[(&str, u32, u32)]) {
    let all = counts.iter().all(|(_, count, limit)| count == limit);
    for (index, &(name, count, _)) in counts.iter().filter(|(_, count, limit)| all || count != limit).enumerate() {
        out.text(if index == 0 { "" } else { " " }).text(prefix).text(name).byte(b'(').decimal(count).byte(b')');
    }
}

fn delay(out: &mut Sink, value: u32) {
    let fields: [(&str, u32, &[&str], &str); 3] = [
        ("instid0", value & 15, &DELAYS, "instid"),
        ("instskip", value >> 4 & 7, &SKIPS, "instskip"),
        ("instid1", value >> 7 & 15, &DELAYS, "instid"),
    ];
    let mut separator = "";
    for (name, value, names, kind) in fields.into_iter().filter(|field| field.1 != 0) {
        out.text(std::mem::replace(&mut separator, " | ")).text(name).byte(b'(');
        match names.get(value as usize) {
            Some(name) => out.text(name),
            None => out.text("/* invalid ").text(kind).text(" value */"),
        }
        .byte(b')');
    }
    if separator.is_empty() {
        out.byte(b'0');
    }
}
