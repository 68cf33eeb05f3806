//! Integer formulas that scalar and vector instructions share.

use wavetap_isa::Predicate;

use crate::ir::Arithmetic::{CountOnes, LeadingZeros, PickBytes};
use crate::ir::{Type, Value};

/// The sum and the carry out of it.
pub(super) fn add_with_carry<'b>(a: Value<'b>, b: Value<'b>, carry: Option<Value<'b>>) -> (Value<'b>, Value<'b>) {
    let sum = carry.into_iter().fold(a + b, |sum, carry| sum + carry.to_dword());
    (sum, carry.into_iter().fold(sum.below(a), |out, carry| out | carry & sum.equals(a)))
}

/// The difference and the borrow out of it.
pub(super) fn subtract_with_borrow<'b>(
    a: Value<'b>,
    b: Value<'b>,
    borrow: Option<Value<'b>>,
) -> (Value<'b>, Value<'b>) {
    let difference = borrow.into_iter().fold(a - b, |difference, borrow| difference - borrow.to_dword());
    (difference, borrow.into_iter().fold(a.below(b), |out, borrow| out | borrow & a.equals(b)))
}

/// Whether `sum`, which is `a + b`, has overflowed as a signed number.
pub(super) fn overflows<'b>(a: Value<'b>, b: Value<'b>, sum: Value<'b>) -> Value<'b> {
    ((a ^ sum) & (b ^ sum)).less(0)
}

pub(super) fn compared<'b>(predicate: Predicate, signed: bool, a: Value<'b>, b: Value<'b>) -> Option<Value<'b>> {
    let less = |a: Value<'b>, b| if signed { a.less(b) } else { a.below(b) };
    Some(match predicate {
        Predicate::Equal => a.equals(b),
        Predicate::NotEqual | Predicate::LessOrGreater => a.differs(b),
        Predicate::Less => less(a, b),
        Predicate::Greater => less(b, a),
        Predicate::LessOrEqual => !less(b, a),
        Predicate::GreaterOrEqual => !less(a, b),
        _ => return None,
    })
}

/// The low `count` bits, with the count taken modulo the width.
pub(super) fn ones(count: Value) -> Value {
    !(count.like(u64::MAX) << count)
}

pub(super) fn count_ones(value: Value) -> Value {
    value.unary(CountOnes).low()
}

/// As many as the value has bits, if it is zero.
pub(super) fn trailing_zeros(value: Value) -> Value {
    count_ones(!value & (value - 1))
}

/// The number of zeros below the lowest set bit. A search that finds no bit gives -1.
pub(super) fn find_lowest(value: Value) -> Value {
    value.differs(0).select(trailing_zeros(value), u64::MAX)
}

/// The same from the top.
pub(super) fn find_highest(value: Value) -> Value {
    value.differs(0).select(value.unary(LeadingZeros).low(), u64::MAX)
}

/// The same for the highest bit that differs from the sign.
pub(super) fn find_highest_signed(value: Value) -> Value {
    find_highest(value ^ value.shift_right_signed(u64::from(value.ty().bits() - 1)))
}

pub(super) fn reversed_bits(value: Value) -> Value {
    if value.ty() == Type::B64 {
        return reversed_bits(value.high()).pack(reversed_bits(value.low()));
    }
    let swaps = [(4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)];
    swaps
        .into_iter()
        .fold(value.binary(PickBytes, 0x0001_0203), |bits, (by, mask)| bits >> by & mask | (bits & mask) << by)
}
