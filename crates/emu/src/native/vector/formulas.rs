//! The commonest vector operations in terms of host operations.
//!
//! [`crate::valu`] says what they mean. These only have to agree with it, which a test checks for each.

use wavetap_isa::Op::{self, *};
use wavetap_isa::{Comparison, NumberType, Predicate};

use crate::native::arithmetic::*;
use crate::native::graph::Opcode::{self, *};
use crate::native::graph::Value;

/// What an operation reads.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'g> {
    pub(super) sources: [Pair<'g>; 3],
    /// What the destination held.
    pub(super) old: Pair<'g>,
    /// The carry or condition: all ones or zero.
    pub(super) mask: Value<'g>,
}

/// What an operation gives: up to two dwords, and a lane mask.
#[derive(Default)]
pub(super) struct Results<'g> {
    pub(super) dwords: Vec<Value<'g>>,
    pub(super) mask: Option<Value<'g>>,
}

/// The results of `op`, if it has a formula. Floats round to nearest and keep their denormals. Like a GPU, the host
/// passes on the first NaN among the operands, so their order matters. [`super::nans`] deals with where the two differ.
pub(super) fn results(op: Op, inputs: Inputs<'_>) -> Option<Results<'_>> {
    let dwords = |dwords| Results { dwords, mask: None };
    (single(op, inputs).map(|value| dwords(vec![value])))
        .or_else(|| double(op, inputs).map(|pair| dwords(pair.into())))
        .or_else(|| with_carry(op, inputs))
        .or_else(|| comparison(op, inputs).map(|mask| Results { mask: Some(mask), ..Results::default() }))
}

fn single(op: Op, Inputs { sources, old: [old, _], mask }: Inputs<'_>) -> Option<Value<'_>> {
    let [a, b, c] = sources.map(|[low, _]| low);
    Some(match op {
        VMovB32 | VAccvgprReadB32 | VAccvgprWriteB32 | VAccvgprMovB32 => a,
        VCndmaskB32 => a.apply3(Select, b, mask),
        VNotB32 => !a,
        VAndB32 => a & b,
        VOrB32 => a | b,
        VXorB32 => a ^ b,
        VXnorB32 => !(a ^ b),
        VOr3B32 => a | b | c,
        VXor3B32 => a ^ b ^ c,
        VAndOrB32 => a & b | c,
        VBfiB32 => (b ^ c) & a ^ c,
        VLshlrevB32 => b << (a & 31),
        VLshrrevB32 => b >> (a & 31),
        VAshrrevI32 => b.apply(ShiftRightSigned, a & 31),
        VLshlOrB32 => a << (b & 31) | c,
        VAlignbitB32 => b >> (c & 31) | a << (a.splat(32) - (c & 31)),
        VBfeU32 => a >> (b & 31) & !(a.splat(u32::MAX) << (c & 31)),
        VBfeI32 => sign_extended(a.apply(ShiftRightSigned, b & 31), c & 31),
        VBfmB32 => !(a.splat(u32::MAX) << (a & 31)) << (b & 31),

        VAddNcU32 | VAddNcI32 => a + b,
        VSubNcU32 | VSubNcI32 => a - b,
        VSubrevNcU32 => b - a,
        VAdd3U32 => a + b + c,
        VXadU32 => (a ^ b) + c,
        VAddLshlU32 => (a + b) << (c & 31),
        VLshlAddU32 => (a << (b & 31)) + c,
        VMulLoU32 => a * b,
        VMulHiU32 => product(a, b, MultiplyEven)[1],
        VMulHiI32 => product(a, b, MultiplyEvenSigned)[1],
        VMulU32U24 => u24(a) * u24(b),
        VMulI32I24 => i24(a) * i24(b),
        VMadU32U24 => u24(a) * u24(b) + c,
        VMadI32I24 => i24(a) * i24(b) + c,
        VMinU32 => a.apply(Min, b),
        VMaxU32 => a.apply(Max, b),
        VMinI32 => a.apply(MinSigned, b),
        VMaxI32 => a.apply(MaxSigned, b),
        VMin3U32 => a.apply(Min, b).apply(Min, c),
        VMax3U32 => a.apply(Max, b).apply(Max, c),
        VMin3I32 => a.apply(MinSigned, b).apply(MinSigned, c),
        VMax3I32 => a.apply(MaxSigned, b).apply(MaxSigned, c),

        VAddF32 => a.apply(AddF32, b),
        VSubF32 => a.apply(AddF32, b ^ SIGN),
        VSubrevF32 => (a ^ SIGN).apply(AddF32, b),
        VMulF32 => a.apply(MultiplyF32, b),
        VFmaF32 | VFmaakF32 => a.apply3(FmaF32, b, c),
        VFmamkF32 => a.apply3(FmaF32, c, b),
        VFmacF32 => a.apply3(FmaF32, b, old),
        VCvtF32I32 => to_f32(a),
        // Both halves convert exactly, so there is one rounding.
        VCvtF32U32 => to_f32(a >> 16).apply3(FmaF32, a.splat(65536f32.to_bits()), to_f32(a & 0xffff)),
        _ => return None,
    })
}

fn double(op: Op, Inputs { sources: [a, b, c], old, .. }: Inputs<'_>) -> Option<Pair<'_>> {
    Some(match op {
        VMovB64 => a,
        VLshlrevB64 => shifted_left(b, a[0] & 63),
        VLshrrevB64 => shifted_right(b, a[0] & 63),
        VAshrrevI64 => shifted_right_signed(b, a[0] & 63),
        VLshlAddU64 if b[0].as_constant()? <= 4 => wide_sum(shifted_left(a, b[0]), c).0,
        VCvtF64U32 => to_f64(a[0], 0),
        VCvtF64I32 => to_f64(a[0], SIGN),
        VAddF64 => on_quadwords(AddF64, [a, b, b]),
        VMulF64 => on_quadwords(MultiplyF64, [a, b, b]),
        VFmaF64 => on_quadwords(FmaF64, [a, b, c]),
        VFmacF64 => on_quadwords(FmaF64, [a, b, old]),
        _ => return None,
    })
}

fn with_carry(op: Op, Inputs { sources: [[a, _], [b, _], c], mask, .. }: Inputs<'_>) -> Option<Results<'_>> {
    let none = a.splat(0);
    let (value, carry) = match op {
        VAddCoU32 => sum(a, b, none),
        VAddCoCiU32 => sum(a, b, mask),
        VSubCoU32 => difference(a, b, none),
        VSubCoCiU32 => difference(a, b, mask),
        VSubrevCoU32 => difference(b, a, none),
        VSubrevCoCiU32 => difference(b, a, mask),
        VMadU64U32 => {
            let (total, carry) = wide_sum(product(a, b, MultiplyEven), c);
            return Some(Results { dwords: total.into(), mask: Some(carry) });
        }
        VMadI64I32 => {
            let product = product(a, b, MultiplyEvenSigned);
            let (total, carry) = wide_sum(product, c);
            return Some(Results { dwords: total.into(), mask: Some(carry ^ sign_of(product[1] ^ c[1])) });
        }
        _ => return None,
    };
    Some(Results { dwords: vec![value], mask: Some(carry) })
}

fn comparison<'g>(op: Op, Inputs { sources: [a, b, _], .. }: Inputs<'g>) -> Option<Value<'g>> {
    let Comparison { predicate, ty, .. } = op.comparison()?;
    match ty {
        NumberType::F32 => Some(a[0].apply(CompareF32(host_predicate(predicate)?), b[0])),
        NumberType::F64 => Some(on_quadwords(CompareF64(host_predicate(predicate)?), [a, b, b])[0]),
        _ => compared(predicate, ty, a, b),
    }
}

/// The immediate of x86's `vcmpps` and `vcmppd`.
fn host_predicate(predicate: Predicate) -> Option<u8> {
    Some(match predicate {
        Predicate::Equal => 0,
        Predicate::Less => 1,
        Predicate::LessOrEqual => 2,
        Predicate::Unordered => 3,
        Predicate::NotEqual => 4,
        Predicate::NotLess => 5,
        Predicate::NotLessOrEqual => 6,
        Predicate::Ordered => 7,
        Predicate::NotLessOrGreater => 8,
        Predicate::NotGreaterOrEqual => 9,
        Predicate::NotGreater => 10,
        Predicate::False => 11,
        Predicate::LessOrGreater => 12,
        Predicate::GreaterOrEqual => 13,
        Predicate::Greater => 14,
        Predicate::True | Predicate::Class => return None,
    })
}

fn u24(value: Value) -> Value {
    value & 0xff_ffff
}

fn i24(value: Value) -> Value {
    (value << 8).apply(ShiftRightSigned, 8)
}

fn to_f32(value: Value) -> Value {
    value.apply(F32FromI32, value)
}

/// `value ^ bias` becomes the low bits of the mantissa of 2^52, from which 2^52 and the bias are then taken.
fn to_f64(value: Value, bias: u32) -> Pair {
    const TWO_TO_52: u32 = 0x4330_0000;
    let negated = [bias, TWO_TO_52 | SIGN].map(|dword| value.splat(dword));
    on_quadwords(AddF64, [[value ^ bias, value.splat(TWO_TO_52)], negated, negated])
}

fn product<'g>(a: Value<'g>, b: Value<'g>, opcode: Opcode) -> Pair<'g> {
    on_quadwords(opcode, [[a, a], [b, b], [b, b]])
}

/// A host register holds four 64-bit values, so eight lanes take two operations.
fn on_quadwords(opcode: Opcode, operands: [Pair<'_>; 3]) -> Pair<'_> {
    let [first, second] = [InterleaveLow, InterleaveHigh].map(|interleave| {
        let [a, b, c] = operands.map(|[low, high]| low.apply(interleave, high));
        a.apply3(opcode, b, c)
    });
    [0b10_00_10_00, 0b11_01_11_01].map(|dwords| first.apply(Shuffle(dwords), second))
}
