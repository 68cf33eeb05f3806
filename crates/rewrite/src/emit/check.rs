//! Refuses functions that cannot be copied safely.

use wavetap_analysis::Function;

use crate::error::{Error, Result};

/// Fails if a copy of `function` might not do what the original does.
///
/// `relocated` are the addresses that the loader writes to, ascending.
pub(super) fn check_copyable(function: &Function, relocated: &[u64]) -> Result<()> {
    let refuse = |reason: String| Err(Error::Unsupported(reason));
    if let Some(defect) = function.defect() {
        return refuse(defect.into());
    }
    let instructions = function.instructions();
    if function.summary().has_hidden_edges
        && let Some(index) = function.effects().position(|effect| effect.has_hidden_edges)
    {
        return refuse(format!("{} cannot be moved", instructions[index]));
    }
    let (start, end) = (instructions.first().map_or(0, |it| it.address), instructions.last().map_or(0, |it| it.end()));
    if let Some(address) = relocated.get(relocated.partition_point(|&it| it < start)).filter(|&&it| it < end) {
        return refuse(format!("the loader changes its code at {address:#x}"));
    }

    match function.calls().iter().find(|it| function.is_kernel() && it.is_tail && it.callee.is_none()) {
        Some(jump) => refuse(format!("the target of {} is not known", instructions[jump.instruction])),
        None => Ok(()),
    }
}
