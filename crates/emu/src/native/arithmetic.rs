//! Carries, comparisons and 64-bit shifts in terms of host operations on dwords, for scalars and vectors alike.

use wavetap_isa::{NumberType, Predicate};

use super::graph::Opcode::{Equal, GreaterSigned, ShiftRightSigned};
use super::graph::Value;

/// The low and the high dword of a value.
pub(super) type Pair<'g> = [Value<'g>; 2];

pub(super) const SIGN: u32 = 1 << 31;

/// All ones if the top bit is set.
pub(super) fn sign_of(value: Value) -> Value {
    value.splat(0).apply(GreaterSigned, value)
}

/// A carry is all ones or zero, so subtracting it adds one.
pub(super) fn sum<'g>(a: Value<'g>, b: Value<'g>, carry: Value<'g>) -> (Value<'g>, Value<'g>) {
    let total = a + b - carry;
    (total, sign_of(a & b | (a | b) & !total))
}

pub(super) fn difference<'g>(a: Value<'g>, b: Value<'g>, borrow: Value<'g>) -> (Value<'g>, Value<'g>) {
    let rest = a - b + borrow;
    (rest, sign_of(!a & b | (!a | b) & rest))
}

pub(super) fn wide_sum<'g>(a: Pair<'g>, b: Pair<'g>) -> (Pair<'g>, Value<'g>) {
    let (low, carry) = sum(a[0], b[0], a[0].splat(0));
    let (high, carry) = sum(a[1], b[1], carry);
    ([low, high], carry)
}

/// Of the terms that cross between the dwords, one has a count that is out of range, and vanishes.
pub(super) fn shifted_left<'g>([low, high]: Pair<'g>, by: Value<'g>) -> Pair<'g> {
    [low << by, high << by | low >> (by.splat(32) - by) | low << (by - 32)]
}

pub(super) fn shifted_right<'g>([low, high]: Pair<'g>, by: Value<'g>) -> Pair<'g> {
    [low >> by | high << (by.splat(32) - by) | high >> (by - 32), high >> by]
}

pub(super) fn shifted_right_signed<'g>(value: Pair<'g>, by: Value<'g>) -> Pair<'g> {
    let sign = sign_of(value[1]);
    shifted_right(value.map(|dword| dword ^ sign), by).map(|dword| dword ^ sign)
}

/// The low `width` bits, fewer than 32, with the highest of them copied to the rest.
pub(super) fn sign_extended<'g>(value: Value<'g>, width: Value<'g>) -> Value<'g> {
    let above = width.splat(32) - width;
    (value << above).apply(ShiftRightSigned, above & 31)
}

/// All ones if the predicate holds for two integers of this type.
pub(super) fn compared<'g>(predicate: Predicate, ty: NumberType, a: Pair<'g>, b: Pair<'g>) -> Option<Value<'g>> {
    let (bias, wide) = match ty {
        NumberType::I32 => (0, false),
        NumberType::U32 => (SIGN, false),
        NumberType::I64 => (0, true),
        NumberType::U64 => (SIGN, true),
        _ => return None,
    };
    let equal = || a[0].apply(Equal, b[0]) & if wide { a[1].apply(Equal, b[1]) } else { a[0].splat(u32::MAX) };
    let exceeds = |a: Pair<'g>, b: Pair<'g>| {
        let above = |dword: usize, bias: u32| (a[dword] ^ bias).apply(GreaterSigned, b[dword] ^ bias);
        if wide { above(1, bias) | a[1].apply(Equal, b[1]) & above(0, SIGN) } else { above(0, bias) }
    };
    Some(match predicate {
        Predicate::Equal => equal(),
        Predicate::NotEqual => !equal(),
        Predicate::Greater => exceeds(a, b),
        Predicate::Less => exceeds(b, a),
        Predicate::LessOrEqual => !exceeds(a, b),
        Predicate::GreaterOrEqual => !exceeds(b, a),
        _ => return None,
    })
}
