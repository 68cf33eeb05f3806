//! Comparisons. A `v_cmpx` differs from a `v_cmp` only in where its result goes.

use wavetap_isa::Predicate::{self, *};
use wavetap_isa::{NumberType, Op};

use crate::numeric::functions::class;
use crate::numeric::{F16, Float};
use crate::vector::{Env, Meaning, Value, lanes};

pub(super) fn meaning(op: Op, _: Env) -> Option<Meaning> {
    let comparison = op.comparison()?;
    match (comparison.predicate, comparison.ty) {
        (False, _) => Some(lanes(|_: u32| false)),
        (True, _) => Some(lanes(|_: u32| true)),
        (Class, NumberType::F16) => Some(lanes(|a: F16, mask: u16| class(a) & u32::from(mask) != 0).keep_denormals()),
        (Class, NumberType::F32) => Some(lanes(|a: f32, mask: u32| class(a) & mask != 0).keep_denormals()),
        (Class, NumberType::F64) => Some(lanes(|a: f64, mask: u32| class(a) & mask != 0).keep_denormals()),
        (predicate, NumberType::U16) => ordered::<u16>(predicate),
        (predicate, NumberType::I16) => ordered::<i16>(predicate),
        (predicate, NumberType::U32) => ordered::<u32>(predicate),
        (predicate, NumberType::I32) => ordered::<i32>(predicate),
        (predicate, NumberType::U64) => ordered::<u64>(predicate),
        (predicate, NumberType::I64) => ordered::<i64>(predicate),
        (predicate, NumberType::F16) => with_nans::<F16>(predicate),
        (predicate, NumberType::F32) => with_nans::<f32>(predicate),
        (predicate, NumberType::F64) => with_nans::<f64>(predicate),
        _ => None,
    }
}

fn ordered<T: Value + PartialOrd + 'static>(predicate: Predicate) -> Option<Meaning> {
    Some(match predicate {
        Less => lanes(|a: T, b: T| a < b),
        LessOrEqual => lanes(|a: T, b: T| a <= b),
        Greater => lanes(|a: T, b: T| a > b),
        GreaterOrEqual => lanes(|a: T, b: T| a >= b),
        Equal => lanes(|a: T, b: T| a == b),
        NotEqual => lanes(|a: T, b: T| a != b),
        _ => return None,
    })
}

#[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negated predicates are meant to hold for NaNs")]
fn with_nans<F: Value + Float + 'static>(predicate: Predicate) -> Option<Meaning> {
    Some(match predicate {
        NotLess => lanes(|a: F, b: F| !(a < b)),
        NotLessOrEqual => lanes(|a: F, b: F| !(a <= b)),
        NotGreater => lanes(|a: F, b: F| !(a > b)),
        NotGreaterOrEqual => lanes(|a: F, b: F| !(a >= b)),
        LessOrGreater => lanes(|a: F, b: F| (a < b) | (a > b)),
        NotLessOrGreater => lanes(|a: F, b: F| !((a < b) | (a > b))),
        Ordered => lanes(|a: F, b: F| !(a.is_nan() | b.is_nan())),
        Unordered => lanes(|a: F, b: F| a.is_nan() | b.is_nan()),
        _ => return ordered::<F>(predicate),
    })
}
