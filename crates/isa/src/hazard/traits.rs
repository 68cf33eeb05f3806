//! What the padding of inserted code must know about the kernel around it.

use std::ops::BitOrAssign;

use super::registers;
use crate::{Class, Counter, Generation, HardwareRegister, Inst, Modifier, Op, RegSet, Role};

/// Which of the costly hazards some code can begin. Code that is inserted into a kernel is padded only for the hazards
/// that the kernel has. Combine the traits of its instructions with `|=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traits {
    /// Whether any multiplies matrices, which takes the most wait states.
    pub has_matrices: bool,
    /// Whether any sets [`HardwareRegister::SCHED_MODE`], and so may switch to expert mode.
    pub sets_scheduling_mode: bool,
    /// Whether any is an export, a GDS operation or a direct load from LDS. The export counter guards their registers.
    pub uses_export_counter: bool,
    /// The SGPRs that the vector ALU reads as a lane mask.
    pub lane_masks: RegSet,
}

impl Traits {
    /// The traits of one instruction.
    pub fn of(inst: &Inst) -> Self {
        Self {
            has_matrices: inst.class() == Class::Matrix,
            sets_scheduling_mode: matches!(inst.op(), Op::SSetregB32 | Op::SSetregImm32B32)
                && inst.isa().chip().generation() >= Generation::Gfx12
                && inst.hardware_field().is_some_and(|field| field.register == HardwareRegister::SCHED_MODE),
            uses_export_counter: inst.counters().contains(Counter::Export)
                || inst.class() == Class::Lds && inst.flag(Modifier::Gds),
            lane_masks: lane_mask(inst),
        }
    }
}

impl BitOrAssign<&Traits> for Traits {
    fn bitor_assign(&mut self, other: &Traits) {
        self.has_matrices |= other.has_matrices;
        self.sets_scheduling_mode |= other.sets_scheduling_mode;
        self.uses_export_counter |= other.uses_export_counter;
        self.lane_masks |= other.lane_masks;
    }
}

/// The registers from which each lane takes one bit, as a carry or to choose between two values.
pub(super) fn lane_mask(inst: &Inst) -> RegSet {
    match inst.op() {
        Op::VAddCoCiU32 | Op::VSubCoCiU32 | Op::VSubrevCoCiU32 | Op::VCndmaskB32 | Op::VCndmaskB16 => {
            registers(inst, Role::Src2)
        }
        Op::VDivFmasF32 | Op::VDivFmasF64 => inst.isa().vcc().into(),
        _ => RegSet::EMPTY,
    }
}
