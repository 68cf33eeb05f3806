//! What each vector ALU operation means, grouped by family.

mod bits;
mod compare;
mod convert;
mod division;
mod dot;
mod float;
mod graphics;
mod integer;
mod mixed;
mod small_float;
mod transcendental;

use wavetap_isa::Op;

pub(super) use self::bits::next_random;
pub(super) use self::integer::wide_sliding_distances;
use super::{Alu, Results};

/// The results of an operation in which each lane works alone.
pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let families = [
        bits::results,
        integer::results,
        compare::results,
        convert::results,
        float::results,
        transcendental::results,
        division::results,
        mixed::results,
        dot::results,
        small_float::results,
        graphics::results,
    ];
    families.iter().find_map(|family| family(alu, op))
}
