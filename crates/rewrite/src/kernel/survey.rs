//! Looks through the functions of a kernel or probe for what limits rewriting.

use wavetap_isa::hazard::Traits;
use wavetap_isa::{Flow, RegSet, Regs};
use wavetap_object::CodeObject;

use crate::analysis::{Edge, Function, FunctionId, Program};
use crate::registers::set;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Survey {
    pub read: RegSet,
    pub written: RegSet,
    /// Whether an index or a function pointer can lead to registers that no instruction here names.
    pub reaches_further: bool,
    pub writes_mode: bool,
    pub traits: Traits,
    pub uses_lds: bool,
}

impl Survey {
    pub fn of(program: &Program, functions: &[FunctionId]) -> Self {
        let mut survey = Self::default();
        for function in functions.iter().map(|&id| program.function(id)) {
            survey.reaches_further |= function.calls().iter().any(|call| call.callee.is_none() && !call.is_tail);
            let digest = &function.digest;
            survey.read |= digest.reads;
            survey.written |= digest.writes;
            survey.reaches_further |= digest.is_indexed;
            survey.writes_mode |= digest.writes_mode;
            survey.traits |= &digest.traits;
            survey.uses_lds |= digest.uses_lds;
        }
        survey
    }

    pub(super) fn writes_flat_scratch(&self) -> bool {
        self.written.intersects(&set(Regs::FLAT_SCRATCH))
    }
}

/// Fails if a copy of `function` might not do what the original does.
///
/// `relocated` are the addresses that the loader writes to, ascending.
pub(crate) fn check(object: &CodeObject<'_>, program: &Program, function: &Function, relocated: &[u64]) -> Result<()> {
    let refuse = |reason: String| Err(Error::Unsupported(reason));
    if let Some(defect) = function.defect() {
        return refuse(defect.into());
    }
    let instructions = function.instructions();
    if function.digest.is_immovable
        && let Some(index) = function.effects().position(|effect| effect.is_immovable)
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
    // A pointer to a function is led to its copy. One to a mere label would lead back into the original.
    let section = &object.sections()[function.section()];
    let is_jumped_to = |address| {
        let blocks = function
            .blocks()
            .iter()
            .filter(|it| instructions[it.instructions.end - 1].inst.flow() == Flow::IndirectJump);
        let mut targets = blocks.filter_map(|block| block.taken);
        targets.any(|edge| matches!(edge, Edge::Block(it) if instructions[function.blocks()[it].instructions.start].address == address))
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
