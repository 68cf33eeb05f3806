//! Scalar instructions, apart from those that reach memory.

mod arithmetic;
mod control;
mod hardware;

pub(crate) use arithmetic::sources;
pub(crate) use control::is_hint;
pub(crate) use hardware::Clock;

use crate::code::{Lowered, Lowering};
use crate::fault::FaultKind;

/// Lowers the current instruction, which is scalar arithmetic, a branch or a control instruction.
pub(crate) fn lower(code: &mut Lowering) -> Lowered {
    let families = [arithmetic::lower, control::lower, hardware::lower];
    families.iter().find_map(|family| family(code)).unwrap_or(Err(FaultKind::Unsupported("this instruction")))
}
