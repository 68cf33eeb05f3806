//! Comparisons. Their names are `v_cmp_PREDICATE_TYPE`, and a `v_cmpx` differs only in where its result goes.

use wavetap_isa::Op;

use crate::numeric::functions::class;
use crate::numeric::{F16, Float};
use crate::vector::{Env, Meaning, Value, lanes};

pub(super) fn meaning(op: Op, _: Env) -> Option<Meaning> {
    let name = op.name().strip_prefix("v_cmp_").or_else(|| op.name().strip_prefix("v_cmpx_"))?;
    match name.split_once('_')? {
        ("f", _) => Some(lanes(|_: u32| false)),
        ("t", _) => Some(lanes(|_: u32| true)),
        ("class", "f16") => Some(lanes(|a: F16, mask: u16| class(a) & u32::from(mask) != 0).keep_denormals()),
        ("class", "f32") => Some(lanes(|a: f32, mask: u32| class(a) & mask != 0).keep_denormals()),
        ("class", "f64") => Some(lanes(|a: f64, mask: u32| class(a) & mask != 0).keep_denormals()),
        (predicate, "u16") => ordered::<u16>(predicate),
        (predicate, "i16") => ordered::<i16>(predicate),
        (predicate, "u32") => ordered::<u32>(predicate),
        (predicate, "i32") => ordered::<i32>(predicate),
        (predicate, "u64") => ordered::<u64>(predicate),
        (predicate, "i64") => ordered::<i64>(predicate),
        (predicate, "f16") => with_nans::<F16>(predicate),
        (predicate, "f32") => with_nans::<f32>(predicate),
        (predicate, "f64") => with_nans::<f64>(predicate),
        _ => None,
    }
}

fn ordered<T: Value + PartialOrd + 'static>(predicate: &str) -> Option<Meaning> {
    Some(match predicate {
        "lt" => lanes(|a: T, b: T| a < b),
        "le" => lanes(|a: T, b: T| a <= b),
        "gt" => lanes(|a: T, b: T| a > b),
        "ge" => lanes(|a: T, b: T| a >= b),
        "eq" => lanes(|a: T, b: T| a == b),
        "ne" | "neq" => lanes(|a: T, b: T| a != b),
        _ => return None,
    })
}

#[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negated predicates are meant to hold for NaNs")]
fn with_nans<F: Value + Float + 'static>(predicate: &str) -> Option<Meaning> {
    Some(match predicate {
        "nlt" => lanes(|a: F, b: F| !(a < b)),
        "nle" => lanes(|a: F, b: F| !(a <= b)),
        "ngt" => lanes(|a: F, b: F| !(a > b)),
        "nge" => lanes(|a: F, b: F| !(a >= b)),
        "lg" => lanes(|a: F, b: F| (a < b) | (a > b)),
        "nlg" => lanes(|a: F, b: F| !((a < b) | (a > b))),
        "o" => lanes(|a: F, b: F| !(a.is_nan() | b.is_nan())),
        "u" => lanes(|a: F, b: F| a.is_nan() | b.is_nan()),
        _ => return ordered::<F>(predicate),
    })
}
