//! Refuses functions that cannot be copied safely.

use wavetap_analysis::{Function, Program};
use wavetap_isa::Flow;
use wavetap_object::CodeObject;

use crate::error::{Error, Result};

/// Fails if a copy of `function` might not do what the original does.
///
/// `relocated` are the addresses that the loader writes to, ascending.
pub(super) fn check_copyable(
    object: &CodeObject<'_>,
    program: &Program,
    function: &Function,
    relocated: &[u64],
) -> Result<()> {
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

    let Some(unknown) = function.calls().iter().find(|call| call.callee.is_none()) else { return Ok(()) };
    if let Some(jump) = function.calls().iter().find(|it| function.is_kernel() && it.is_tail && it.callee.is_none()) {
        return refuse(format!("the target of {} is not known", instructions[jump.instruction]));
    }
    // A call through a pointer is redirected to the copy of the function that it points to. A pointer to a label
    // within a function would not be, and the wave would continue in the original code.
    let section = &object.sections()[function.section()];
    let is_jumped_to = |address| {
        let blocks = function.blocks().iter().enumerate();
        let jumps = blocks.filter(|&(index, _)| function.last_of(index).inst.flow() == Flow::IndirectJump);
        jumps.filter_map(|(_, block)| block.taken?.block()).any(|target| function.first_of(target).address == address)
    };
    let is_label = |&address: &u64| {
        address.wrapping_sub(section.address) < section.size
            && program.function_at(section.index, address).is_none()
            && !is_jumped_to(address)
    };
    match (0..instructions.len()).filter_map(|index| function.reference(index)).find(is_label) {
        Some(label) => refuse(format!("{} may lead to the label at {label:#x}", instructions[unknown.instruction])),
        None => Ok(()),
    }
}
