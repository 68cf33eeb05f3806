//! Moves, logic, shifts and bit fields.
//!
//! Compilers pack partly initialised values with these, and `check` follows undefined bits through the formulas here. So
//! no formula may mix a bit in only to cancel it later, as `(a ^ b) & mask ^ b` would.

use wavetap_isa::Modifier;
use wavetap_isa::Op::{self, *};

use crate::ir::Arithmetic::PickBytes;
use crate::ir::{Type, Value};
use crate::lift::helper::OperandType::{B32, B64, I16, U16};
use crate::lift::integers::*;
use crate::lift::vector::{Alu, Results};

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let wide_shift = |shift: fn(Value<'b>, Value<'b>) -> Value<'b>| {
        alu.convert([B32, B64], B64, |[by, a]| shift(a, by.resized(Type::B64)))
    };
    let table = || alu.lifter.inst.modifier(Modifier::Bitop3) as u8;
    let lane = || alu.lifter.ir.lane_id();
    Some(match op {
        VMovB16 => alu.map(U16, |[a]| a),
        VMovB32 | VAccvgprReadB32 | VAccvgprWriteB32 | VAccvgprMovB32 => alu.map(B32, |[a]| a),
        VMovB64 => alu.map(B64, |[a]| a),
        VPkMovB32 => alu.raw().map(B64, |pairs: [_; 2]| {
            let dword = |source: usize| {
                if alu.env.op_sel >> source & 1 == 0 { pairs[source].low() } else { pairs[source].high() }
            };
            dword(0).pack(dword(1))
        }),
        VCndmaskB16 => alu.map(U16, |[a, b]| alu.condition().select(b, a)),
        VCndmaskB32 => alu.map(B32, |[a, b]| alu.condition().select(b, a)),

        VNotB16 => alu.map(U16, |[a]| !a),
        VNotB32 => alu.map(B32, |[a]| !a),
        VAndB16 => alu.map(U16, |[a, b]| a & b),
        VAndB32 => alu.map(B32, |[a, b]| a & b),
        VOrB16 => alu.map(U16, |[a, b]| a | b),
        VOrB32 => alu.map(B32, |[a, b]| a | b),
        VXorB16 => alu.map(U16, |[a, b]| a ^ b),
        VXorB32 => alu.map(B32, |[a, b]| a ^ b),
        VXnorB32 => alu.map(B32, |[a, b]| !(a ^ b)),
        VOr3B32 => alu.map(B32, |[a, b, c]| a | b | c),
        VXor3B32 => alu.map(B32, |[a, b, c]| a ^ b ^ c),
        VAndOrB32 => alu.map(B32, |[a, b, c]| a & b | c),
        VBfiB32 => alu.map(B32, |[mask, set, clear]| mask & set | !mask & clear),
        VBitop3B16 => alu.map(U16, |sources: [_; 3]| truth_table(&sources, table())),
        VBitop3B32 => alu.map(B32, |sources: [_; 3]| truth_table(&sources, table())),

        VLshlrevB16 => alu.map(U16, |[by, a]| a << (by & 15)),
        VLshrrevB16 => alu.map(U16, |[by, a]| a >> (by & 15)),
        VAshrrevI16 => alu.convert([U16, I16], I16, |[by, a]| a.shift_right_signed(by & 15)),
        VLshlrevB32 => alu.map(B32, |[by, a]| a << by),
        VLshrrevB32 => alu.map(B32, |[by, a]| a >> by),
        VAshrrevI32 => alu.map(B32, |[by, a]| a.shift_right_signed(by)),
        VLshlrevB64 => wide_shift(|a, by| a << by),
        VLshrrevB64 => wide_shift(|a, by| a >> by),
        VAshrrevI64 => wide_shift(Value::shift_right_signed),
        VLshlOrB32 => alu.map(B32, |[a, by, c]| a << by | c),
        VAlignbitB32 => alu.convert([B32, B32, U16], B32, |[high, low, bits]| funnel(high, low, bits)),
        VAlignbyteB32 => alu.convert([B32, B32, U16], B32, |[high, low, bytes]| funnel(high, low, bytes << 3)),
        VPermB32 => alu.map(B32, permute_bytes),

        VBfmB32 => alu.map(B32, |[width, first]| ones(width) << first),
        VBfeU32 => alu.map(B32, |[a, first, width]| a >> first & ones(width)),
        VBfeI32 => alu.map(B32, |[a, first, width]| {
            let above = width.like(0) - width;
            (width & 31).differs(0).select((a.shift_right_signed(first) << above).shift_right_signed(above), 0)
        }),
        VBfrevB32 => alu.map(B32, |[a]| reversed_bits(a)),
        VBcntU32B32 => alu.map(B32, |[a, sum]| sum + count_ones(a)),
        VMbcntLoU32B32 => {
            alu.map(B32, |[mask, sum]| sum + count_ones(mask & lane().below(32).select(ones(lane()), u64::MAX)))
        }
        VMbcntHiU32B32 => alu.map(B32, |[mask, sum]| sum + count_ones(mask & ones(lane().max(32)))),
        VClzI32U32 => alu.map(B32, |[a]| find_highest(a)),
        VCtzI32B32 => alu.map(B32, |[a]| find_lowest(a)),
        VClsI32 => alu.map(B32, |[a]| find_highest_signed(a)),
        VPrngB32 => alu.map(B32, |[a]| next_random(a)),
        _ => return None,
    })
}

/// Each bit of the result is the table's entry for the bits of the sources, with the first as the highest.
fn truth_table<'b>(sources: &[Value<'b>], table: u8) -> Value<'b> {
    let (first, half) = (sources[0], 1 << (sources.len() - 1));
    let all = (1 << half) - 1;
    let (if_set, if_clear) = (table >> half & all, table & all);
    let of_rest = |table: u8| match table {
        0 => first.like(0),
        _ if table == all => first.like(u64::MAX),
        _ => truth_table(&sources[1..], table),
    };
    if if_set ^ if_clear == all {
        return first ^ of_rest(if_clear);
    }
    // With a term for the entries that do not depend on `first`, no undefined bit of it spreads further than it must.
    let only = |own: u8, other: u8| of_rest(if own & !other == 0 { 0 } else { own });
    of_rest(if_set & if_clear) | first & only(if_set, if_clear) | !first & only(if_clear, if_set)
}

fn funnel<'b>(high: Value<'b>, low: Value<'b>, shift: Value<'b>) -> Value<'b> {
    low >> shift | (shift & 31).differs(0).select(high << (shift.like(0) - shift), 0)
}

/// Selectors 0 to 7 pick a byte, 8 to 11 spread the sign of a 16-bit part, 12 gives zeros and the rest give ones.
fn permute_bytes<'b>([high, low, selectors]: [Value<'b>; 3]) -> Value<'b> {
    const EACH_BYTE: u64 = 0x0101_0101;
    const TOPS: u64 = 0x80 * EACH_BYTE;
    // The top bit of each byte whose selector has at least this value.
    let from = |least: u64| (((selectors & !TOPS) + (0x80 - least) * EACH_BYTE) | selectors) & TOPS;
    let pick = |word: Value<'b>, first: u64| word.binary(PickBytes, selectors | from(first) ^ TOPS | from(first + 4));
    let spread = |tops: Value<'b>| (tops >> 7 & EACH_BYTE) * 0xff;
    let signs = spread(low.binary(PickBytes, 0x8080_0301) | high.binary(PickBytes, 0x0301_8080));
    pick(low, 0) | pick(high, 4) | pick(signs, 8) | spread(from(13))
}

/// One step of the shift register that stochastic rounding draws from.
pub(in crate::lift::vector) fn next_random(state: Value) -> Value {
    state << 1 ^ state.shift_right_signed(31) & 197
}
