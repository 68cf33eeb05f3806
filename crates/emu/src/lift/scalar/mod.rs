//! Scalar instructions, apart from those that reach memory.

mod arithmetic;
mod control;
mod hardware;

pub(super) use hardware::Clock;

use super::{Lifted, Lifter, NOT_EMULATED};

/// Lifts scalar arithmetic, a branch or a control instruction.
pub(super) fn lift(lifter: &Lifter) -> Lifted {
    let families = [control::lift, hardware::lift, arithmetic::lift];
    families.iter().find_map(|family| family(lifter)).unwrap_or(Err(NOT_EMULATED))
}
