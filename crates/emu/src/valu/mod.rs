//! What each vector ALU operation means, written once for all generations and grouped by family.
//!
//! A meaning is chosen when an instruction is cached, so a test of `env` outside a lane function costs nothing
//! later. [`crate::vector`] fetches the operands and applies EXEC, the modifiers and the denormal modes. Rounding
//! modes, integer saturation and the rules for NaNs are here.

mod bits;
mod compare;
mod convert;
mod cross_lane;
mod dot;
mod elements;
mod float;
mod integer;
mod matrix;
mod packed;
mod rounding;
mod small_float;

use wavetap_isa::Op;

pub(crate) use rounding::LaneFloat;

use crate::vector::{Env, Meaning};

/// What `op` does, or `None` if it is not emulated.
pub(crate) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    let families: [fn(Op, Env) -> Option<Meaning>; 10] = [
        integer::meaning,
        bits::meaning,
        compare::meaning,
        convert::meaning,
        float::meaning,
        packed::meaning,
        dot::meaning,
        cross_lane::meaning,
        small_float::meaning,
        matrix::meaning,
    ];
    families.iter().find_map(|family| family(op, env))
}
