//! The commonest scalar operations in terms of host operations.
//!
//! [`crate::scalar`] says what they mean. These only have to agree with it, which a test checks for each.

use wavetap_isa::Op::{self, *};
use wavetap_isa::{LogicOp, NumberType, Predicate};

use crate::native::arithmetic::*;
use crate::native::graph::Opcode::*;
use crate::native::graph::Value;

/// What an operation reads. The high dword of a 32-bit register is zero.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'g> {
    pub(super) sources: [Pair<'g>; 2],
    /// What the destination held.
    pub(super) old: Pair<'g>,
    /// All ones or zero.
    pub(super) scc: Value<'g>,
}

/// The value, if an operation has one, and SCC as all ones or zero, if it sets that.
pub(super) type Results<'g> = (Option<Pair<'g>>, Option<Value<'g>>);

pub(super) fn results(op: Op, inputs: Inputs<'_>) -> Option<Results<'_>> {
    (plain(op, inputs).map(|value| (Some(value), None)))
        .or_else(|| tested(op, inputs).map(|value| (Some(value), Some(nonzero(value)))))
        .or_else(|| flagged(op, inputs).map(|(value, scc)| (Some(narrow(value)), Some(scc))))
        .or_else(|| comparison(op, inputs).map(|scc| (None, Some(scc))))
}

pub(super) fn logic<'g>(op: LogicOp, a: Value<'g>, b: Value<'g>) -> Option<Value<'g>> {
    Some(match op {
        LogicOp::And => a & b,
        LogicOp::Or => a | b,
        LogicOp::Xor => a ^ b,
        LogicOp::AndNot1 => a & !b,
        LogicOp::OrNot1 => a | !b,
        LogicOp::Not => !a,
        _ => return None,
    })
}

pub(super) fn nonzero([low, high]: Pair<'_>) -> Value<'_> {
    !(low | high).apply(Equal, 0)
}

pub(super) fn count_ones(dwords: Pair<'_>) -> Value<'_> {
    let [low, high] = dwords.map(|dword| match dword.as_constant() {
        Some(bits) => dword.splat(bits.count_ones()),
        None => dword.apply(CountOnes, dword),
    });
    low + high
}

fn narrow(value: Value) -> Pair {
    [value, value.splat(0)]
}

/// Operations that leave SCC alone.
fn plain(op: Op, Inputs { sources: [wide_a, wide_b], old, scc }: Inputs<'_>) -> Option<Pair<'_>> {
    let (a, b) = (wide_a[0], wide_b[0]);
    Some(match op {
        SMovB32 | SMovB64 | SMovkI32 => wide_a,
        SCselectB32 | SCselectB64 => [0, 1].map(|dword| wide_b[dword].apply3(Select, wide_a[dword], scc)),
        SAddNcU64 => wide_sum(wide_a, wide_b).0,
        SMulI32 => narrow(a * b),
        SMulkI32 => narrow(old[0] * a),
        SMulHiU32 => narrow(a.apply(MultiplyHigh, b)),
        SMulHiI32 => narrow(a.apply(MultiplyHigh, b) - (sign_of(a) & b) - (sign_of(b) & a)),
        SSextI32I8 => narrow(sign_extended(a, a.splat(8))),
        SSextI32I16 => narrow(sign_extended(a, a.splat(16))),
        _ => return None,
    })
}

/// Operations that set SCC if their result is not zero.
fn tested(op: Op, Inputs { sources: [wide_a, [b, _]], .. }: Inputs<'_>) -> Option<Pair<'_>> {
    let a = wide_a[0];
    Some(match op {
        SLshlB32 => narrow(a << (b & 31)),
        SLshrB32 => narrow(a >> (b & 31)),
        SAshrI32 => narrow(a.apply(ShiftRightSigned, b & 31)),
        SLshlB64 => shifted_left(wide_a, b & 63),
        SLshrB64 => shifted_right(wide_a, b & 63),
        SAshrI64 => shifted_right_signed(wide_a, b & 63),
        SBfeU32 => narrow(a >> (b & 31) & !u32::MAX.unbounded_shl(b.as_constant()? >> 16 & 0x7f)),
        SBcnt1I32B32 => narrow(count_ones(narrow(a))),
        SBcnt1I32B64 => narrow(count_ones(wide_a)),
        _ => return None,
    })
}

/// Operations of 32 bits with a rule of their own for SCC.
fn flagged(
    op: Op,
    Inputs { sources: [[a, _], [b, _]], old: [old, _], scc }: Inputs<'_>,
) -> Option<(Value<'_>, Value<'_>)> {
    Some(match op {
        SAddU32 => sum(a, b, a.splat(0)),
        SAddcU32 => sum(a, b, scc),
        SSubU32 => difference(a, b, a.splat(0)),
        SSubbU32 => difference(a, b, scc),
        SAddI32 => signed_sum(a, b),
        SAddkI32 => signed_sum(old, a),
        SSubI32 => (a - b, sign_of((a ^ b) & (a ^ (a - b)))),
        SMinI32 => (a.apply(MinSigned, b), compared(Predicate::Less, NumberType::I32, narrow(a), narrow(b))?),
        SMinU32 => (a.apply(Min, b), compared(Predicate::Less, NumberType::U32, narrow(a), narrow(b))?),
        _ => return None,
    })
}

/// With whether it overflows.
fn signed_sum<'g>(a: Value<'g>, b: Value<'g>) -> (Value<'g>, Value<'g>) {
    (a + b, sign_of((a ^ (a + b)) & (b ^ (a + b))))
}

fn comparison(op: Op, Inputs { sources: [a, b], .. }: Inputs<'_>) -> Option<Value<'_>> {
    match op {
        SBitcmp0B32 => Some((a[0] >> (b[0] & 31) & 1) - 1),
        SBitcmp1B32 => Some(a[0].splat(0) - (a[0] >> (b[0] & 31) & 1)),
        _ => op.comparison().and_then(|it| compared(it.predicate, it.ty, a, b)),
    }
}
