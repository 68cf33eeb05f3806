//! The modifiers that follow the operands.

use super::{Sink, names};
use crate::isa::Revision;
use crate::tables::agrees;
use crate::{Direction, Encoding, Extension, Inst, Modifier};

pub(super) const OP_SEL: [Modifier; 4] = [Modifier::OpSel0, Modifier::OpSel1, Modifier::OpSel2, Modifier::OpSelDst];
const OP_SEL_HI: [Modifier; 3] = [Modifier::OpSelHi0, Modifier::OpSelHi1, Modifier::OpSelHi2];
const NEG_LO: [Modifier; 3] = [Modifier::Neg0, Modifier::Neg1, Modifier::Neg2];
const NEG_HI: [Modifier; 3] = [Modifier::NegHi0, Modifier::NegHi1, Modifier::NegHi2];
const SELECTORS: [&str; 8] = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD", ""];
const DIMENSIONS: [&str; 8] = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];

const PRINT_WHEN_ZERO: u128 = {
    use Modifier::*;
    let all = [
        OpSelHi0, OpSelHi1, OpSelHi2, DppCtrl, Dpp8, RowMask, BankMask, DstSel, DstUnused, Src0Sel, Src1Sel, Dim,
        Format, WaitExp, WaitVdst, WaitVaVdst, WaitVmVsrc,
    ];
    let (mut bits, mut index) = (0, 0);
    while index < all.len() {
        bits |= 1 << all[index] as u8;
        index += 1;
    }
    bits
};

impl Inst {
    #[inline]
    pub(super) fn write_modifiers(&self, out: &mut Sink) {
        let shape = self.shape();
        if shape.present & PRINT_WHEN_ZERO == 0 && agrees(&self.words, &shape.modifier_bits, &[0; 4]) {
            return;
        }
        for field in shape.modifiers() {
            let value = field.1.get(&self.words);
            if value != 0 || PRINT_WHEN_ZERO >> field.0 as u8 & 1 != 0 {
                self.write_modifier(out, field.0, field.2, value);
            }
        }
    }

    fn write_modifier(&self, out: &mut Sink, modifier: Modifier, name: &str, value: u32) {
        use Modifier::*;
        let named = |out: &mut Sink| _ = out.byte(b' ').text(name).byte(b':');
        let choice = |out: &mut Sink, prefix: &str, choices: &[&str]| {
            named(out);
            match choices.get(value as usize) {
                Some(choice) => out.text(prefix).text(choice),
                None => out.decimal(value),
            };
        };
        match modifier {
            Neg0 | Neg1 | Neg2 if self.encoding() == Encoding::Vop3p && !self.has_modifier(Abs0) => {
                self.write_list(out, " neg_lo:", &NEG_LO, modifier, false);
            }
            NegHi0 | NegHi1 | NegHi2 => self.write_list(out, " neg_hi:", &NEG_HI, modifier, false),
            OpSelHi0 | OpSelHi1 | OpSelHi2 => {
                self.write_list(out, " op_sel_hi:", &OP_SEL_HI, modifier, self.usual_op_sel_hi())
            }
            OpSel0 | OpSel1 | OpSel2 | OpSelDst if self.prints_halves() || !self.lacks_op_sel_syntax() => {
                self.write_list(out, " op_sel:", &OP_SEL, modifier, false)
            }
            OpSel0 | OpSel1 | OpSel2 | OpSelDst | Neg0 | Neg1 | Neg2 | Abs0 | Abs1 | Abs2 | Sext0 | Sext1 | Sext2 => {}
            Sve | Nsa | Target | Enable => {}
            Offset if self.encoding() == Encoding::Smem => {}
            Offset => _ = out.text(" offset:").decimal(self.modifier(Offset)),
            Omod => _ = out.text([" mul:1", " mul:2", " mul:4", " div:2"][value as usize % 4]),
            Bitop3 if value > 10 => _ = out.text(" bitop3:").hex(value),
            RowMask | BankMask | Dmask => _ = (named(out), out.hex(value)),
            Offset0 | Offset1 | ByteSel | ScaleSel | Bitop3 | BoundCtrl | Fi | Cbsz | Abid | Blgp | IndexKey
            | WaitExp | WaitVdst | WaitVaVdst | WaitVmVsrc => _ = (named(out), out.decimal(value)),
            NegMatrices => _ = out.text(" neg:").list((0..3).map(|bit| value >> bit & 1)),
            Dpp8 => _ = out.text(" dpp8:").list((0..8).map(|lane| value >> (3 * lane) & 7)),
            DppCtrl => self.write_dpp_control(out, value),
            DstSel | Src0Sel | Src1Sel => choice(out, "", &SELECTORS),
            DstUnused => choice(out, "UNUSED_", &["PAD", "SEXT", "PRESERVE"]),
            MatrixAFmt | MatrixBFmt => choice(out, "MATRIX_FMT_", &["FP8", "BF8", "FP6", "BF6", "FP4"]),
            MatrixAScale | MatrixBScale => choice(out, "MATRIX_SCALE_", &["ROW0", "ROW1"]),
            MatrixAScaleFmt | MatrixBScaleFmt => choice(out, "MATRIX_SCALE_FMT_", &["E8", "E5M3", "E4M3"]),
            Dim => choice(out, "SQ_RSRC_IMG_", &DIMENSIONS),
            Scope => choice(out, "SCOPE_", &["CU", "SE", "DEV", "SYS"]),
            Th => self.write_temporal_hint(out, value),
            Format => names::buffer_format(out, self.isa, value),
            Swizzle => names::swizzle(out.text(" offset:"), self.isa, value),
            _ => _ = out.byte(b' ').text(name),
        }
    }

    /// The operations on pairs read the high halves for the high result, unless told otherwise.
    pub(crate) fn usual_op_sel_hi(&self) -> bool {
        !self.has_modifier(Modifier::Abs0)
    }

    /// Prints a list such as `op_sel:[0,1]` if any of its bits is not `usual`. This is called once for each bit, as
    /// `current`, so it prints only in the first of those calls.
    fn write_list(&self, out: &mut Sink, name: &str, bits: &[Modifier], current: Modifier, usual: bool) {
        let length = usize::from(self.shape().list);
        let ends_with_result = bits.len() == 4 && self.has_modifier(Modifier::OpSelDst);
        let entries =
            (0..length).map(|index| bits[if ends_with_result && index + 1 == length { 3 } else { index % bits.len() }]);
        let value = |modifier| {
            self.shape().field(modifier).map_or(usual && self.shape().words < 4, |field| field.get(&self.words) != 0)
        };
        let first = entries.clone().find(|&modifier| self.has_modifier(modifier) && (usual || value(modifier)));
        if first == Some(current) && entries.clone().any(|modifier| value(modifier) != usual) {
            out.text(name).list(entries.map(|modifier| value(modifier).into()));
        }
    }

    fn write_dpp_control(&self, out: &mut Sink, control: u32) {
        debug_assert_eq!(self.extension(), Some(Extension::Dpp16));
        let amount = control % 16;
        match control {
            0..=0xff => out.text(" quad_perm:").list((0..4).map(|lane| control >> (2 * lane) & 3)),
            0x100..=0x12f => {
                out.text([" row_shl:", " row_shr:", " row_ror:"][control as usize / 16 % 4]).decimal(amount)
            }
            0x130..=0x13f => {
                out.text([" wave_shl:1", " wave_rol:1", " wave_shr:1", " wave_ror:1"][amount as usize / 4])
            }
            0x140..=0x14f => {
                out.text([" row_mirror", " row_half_mirror", " row_bcast:15", " row_bcast:31"][amount as usize % 4])
            }
            0x150..=0x15f => out
                .text(if self.isa.revision < Revision::Gfx101x { " row_newbcast:" } else { " row_share:" })
                .decimal(amount),
            _ => out.text(" row_xmask:").decimal(amount),
        };
    }

    fn write_temporal_hint(&self, out: &mut Sink, hint: u32) {
        const SYSTEM: i32 = 3;
        let scope = self.modifier(Modifier::Scope);
        let stores = self.direction() == Some(Direction::Store) || self.effects().store_hints;
        out.text(" th:");
        if self.is_atomic() {
            match hint {
                1..=3 => out.text(["TH_ATOMIC_RETURN", "TH_ATOMIC_NT", "TH_ATOMIC_NT_RETURN"][hint as usize - 1]),
                _ if scope >= 2 => {
                    out.text(if hint & 2 != 0 { "TH_ATOMIC_CASCADE_NT" } else { "TH_ATOMIC_CASCADE_RT" })
                }
                _ => out.text("TH_ATOMIC_").hex(hint),
            };
        } else if hint == 7 && !stores {
            out.hex(hint);
        } else {
            let third = if scope == SYSTEM {
                "BYPASS"
            } else if stores {
                "WB"
            } else {
                "LU"
            };
            let name = ["RT", "NT", "HT", third, "NT_RT", "RT_NT", "NT_HT", "NT_WB"][hint as usize % 8];
            out.text(if stores { "TH_STORE_" } else { "TH_LOAD_" }).text(name);
        }
    }
}
