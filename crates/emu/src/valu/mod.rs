//! What each vector ALU operation means.

use wavetap_isa::Op;

use crate::vector::{Env, Meaning, lanes};

pub(crate) fn meaning(op: Op, _: Env) -> Option<Meaning> {
    (op == Op::VMovB32).then(|| lanes(|a: u32| a))
}
