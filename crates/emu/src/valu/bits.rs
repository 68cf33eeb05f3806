//! Moves, logic, shifts and bit fields.

use wavetap_isa::Op::{self, *};

use crate::vector::{Env, Lane, Meaning, lanes};

pub(super) fn meaning(op: Op, _: Env) -> Option<Meaning> {
    Some(match op {
        VMovB16 => lanes(|a: u16| a),
        VMovB32 | VAccvgprReadB32 | VAccvgprWriteB32 | VAccvgprMovB32 => lanes(|a: u32| a),
        VMovB64 => lanes(|a: u64| a),
        VCndmaskB16 => lanes(|a: u16, b: u16, second: bool| if second { b } else { a }),
        VCndmaskB32 => lanes(|a: u32, b: u32, second: bool| if second { b } else { a }),

        VNotB16 => lanes(|a: u16| !a),
        VNotB32 => lanes(|a: u32| !a),
        VAndB16 => lanes(|a: u16, b: u16| a & b),
        VAndB32 => lanes(|a: u32, b: u32| a & b),
        VOrB16 => lanes(|a: u16, b: u16| a | b),
        VOrB32 => lanes(|a: u32, b: u32| a | b),
        VXorB16 => lanes(|a: u16, b: u16| a ^ b),
        VXorB32 => lanes(|a: u32, b: u32| a ^ b),
        VXnorB32 => lanes(|a: u32, b: u32| !(a ^ b)),
        VOr3B32 => lanes(|a: u32, b: u32, c: u32| a | b | c),
        VXor3B32 => lanes(|a: u32, b: u32, c: u32| a ^ b ^ c),
        VAndOrB32 => lanes(|a: u32, b: u32, c: u32| a & b | c),
        VBfiB32 => lanes(select),
        VBitop3B16 => lanes(|a: u16, b: u16, c: u16, env| truth_table(a.into(), b.into(), c.into(), env) as u16),
        VBitop3B32 => lanes(truth_table),

        VLshlrevB16 => lanes(|shift: u16, a: u16| a.wrapping_shl(shift.into())),
        VLshrrevB16 => lanes(|shift: u16, a: u16| a.wrapping_shr(shift.into())),
        VAshrrevI16 => lanes(|shift: u16, a: i16| a.wrapping_shr(shift.into())),
        VLshlrevB32 => lanes(|shift: u32, a: u32| a.wrapping_shl(shift)),
        VLshrrevB32 => lanes(|shift: u32, a: u32| a.wrapping_shr(shift)),
        VAshrrevI32 => lanes(|shift: u32, a: i32| a.wrapping_shr(shift)),
        VLshlrevB64 => lanes(|shift: u32, a: u64| a.wrapping_shl(shift)),
        VLshrrevB64 => lanes(|shift: u32, a: u64| a.wrapping_shr(shift)),
        VAshrrevI64 => lanes(|shift: u32, a: i64| a.wrapping_shr(shift)),
        VLshlOrB32 => lanes(|a: u32, shift: u32, c: u32| a.wrapping_shl(shift) | c),
        VAlignbitB32 => lanes(|high, low, shift: u16| funnel(high, low, shift.into())),
        VAlignbyteB32 => lanes(|high, low, bytes: u16| funnel(high, low, u32::from(bytes) * 8)),
        VPermB32 => lanes(permute_bytes),

        VBfmB32 => lanes(|width: u32, first: u32| ones(width).wrapping_shl(first)),
        VBfeU32 => lanes(|a: u32, first: u32, width: u32| a.wrapping_shr(first) & ones(width)),
        VBfeI32 => lanes(|a: i32, first: u32, width: u32| {
            let unused = width.wrapping_neg();
            if width & 31 == 0 { 0 } else { a.wrapping_shr(first).wrapping_shl(unused).wrapping_shr(unused) }
        }),
        VBfrevB32 => lanes(u32::reverse_bits),
        VBcntU32B32 => lanes(|a: u32, sum: u32| sum.wrapping_add(a.count_ones())),
        VMbcntLoU32B32 => lanes(|mask: u32, sum: u32, Lane(lane)| {
            sum.wrapping_add(if lane < 32 { mask & ones(lane) } else { mask }.count_ones())
        }),
        VMbcntHiU32B32 => lanes(|mask: u32, sum: u32, Lane(lane)| {
            sum.wrapping_add(if lane < 32 { 0 } else { mask & ones(lane) }.count_ones())
        }),
        VClzI32U32 => lanes(|a: u32| position(a.leading_zeros())),
        VCtzI32B32 => lanes(|a: u32| position(a.trailing_zeros())),
        VClsI32 => lanes(|a: i32| position((a ^ a >> 31).leading_zeros())),
        VPrngB32 => lanes(next_random),
        _ => return None,
    })
}

/// The low `count % 32` bits.
#[inline(always)]
fn ones(count: u32) -> u32 {
    !u32::MAX.wrapping_shl(count)
}

/// A search that finds no bit gives -1.
#[inline(always)]
fn position(skipped: u32) -> u32 {
    if skipped == 32 { u32::MAX } else { skipped }
}

#[inline(always)]
fn select(mask: u32, set: u32, clear: u32) -> u32 {
    mask & set | !mask & clear
}

/// Each bit of the result is the table's entry for the bits of `a`, `b` and `c`, with `a` as the highest.
#[inline(always)]
fn truth_table(a: u32, b: u32, c: u32, env: Env) -> u32 {
    let entry = |index: u32| (u32::from(env.bitop3) >> index & 1).wrapping_neg();
    let pair = |first| select(c, entry(first + 1), entry(first));
    select(a, select(b, pair(6), pair(4)), select(b, pair(2), pair(0)))
}

#[inline(always)]
fn funnel(high: u32, low: u32, shift: u32) -> u32 {
    low.wrapping_shr(shift) | (high << 1).wrapping_shl(!shift)
}

/// Selectors 0 to 7 pick a byte, 8 to 11 spread the sign of a 16-bit part, 12 gives zeros and the rest give ones.
#[inline(always)]
fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let byte = |first: u32| {
        let selector = selectors >> first & 0xff;
        let picked = (if selector & 4 == 0 { low } else { high }) >> (selector % 4 * 8) & 0xff;
        let sign = (if selector & 2 == 0 { low } else { high }) >> (selector % 2 * 16 + 15) & 1;
        let filled = if selector < 12 { sign } else { u32::from(selector > 12) } * 0xff;
        (if selector < 8 { picked } else { filled }) << first
    };
    byte(0) | byte(8) | byte(16) | byte(24)
}

/// One step of the shift register that stochastic rounding draws from.
#[inline(always)]
pub(super) fn next_random(state: u32) -> u32 {
    (state << 1) ^ ((state >> 31) * 197)
}
