//! What the calling convention passes to every function besides its arguments.
//!
//! A kernel may never have asked for these values, or may overwrite them once it is done with them. So the prologue
//! stores those that a probe reads in the frame, and each call loads them from there.

use wavetap_isa::{Reg, RegSet, Regs};
use wavetap_object::ArgumentKind;

use super::{Kernel, Slot};
use crate::registers::set;

/// A value that the calling convention passes in fixed registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ImplicitArgument {
    ScratchResource,
    Dispatch,
    Queue,
    HiddenArguments,
    DispatchId,
    WorkgroupX,
    WorkgroupY,
    WorkgroupZ,
    WorkItem,
}

impl ImplicitArgument {
    const ALL: [Self; 9] = [
        Self::ScratchResource,
        Self::Dispatch,
        Self::Queue,
        Self::HiddenArguments,
        Self::DispatchId,
        Self::WorkgroupX,
        Self::WorkgroupY,
        Self::WorkgroupZ,
        Self::WorkItem,
    ];

    /// Where a callee expects it.
    pub fn registers(self) -> Regs {
        let (first, count) = match self {
            Self::ScratchResource => (0, 4),
            Self::Dispatch => (4, 2),
            Self::Queue => (6, 2),
            Self::HiddenArguments => (8, 2),
            Self::DispatchId => (10, 2),
            Self::WorkgroupX => (12, 1),
            Self::WorkgroupY => (13, 1),
            Self::WorkgroupZ => (14, 1),
            Self::WorkItem => return Reg::Vgpr(31).into(),
        };
        Regs::new(Reg::Sgpr(first), count)
    }

    fn is_workgroup_id(self) -> bool {
        matches!(self, Self::WorkgroupX | Self::WorkgroupY | Self::WorkgroupZ)
    }
}

/// A set of [`ImplicitArgument`] values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ImplicitArguments(u16);

impl ImplicitArguments {
    /// Those that a function with these inputs reads.
    pub fn read_by(inputs: RegSet, chip: wavetap_isa::Chip) -> Self {
        let is_read = |implicit: &ImplicitArgument| match implicit {
            ImplicitArgument::ScratchResource if chip.has_architected_flat_scratch() => false,
            ImplicitArgument::WorkgroupX if chip.has_architected_sgprs() => inputs.contains(Reg::Ttmp(9)),
            ImplicitArgument::WorkgroupY | ImplicitArgument::WorkgroupZ if chip.has_architected_sgprs() => {
                inputs.contains(Reg::Ttmp(7))
            }
            _ => inputs.intersects(&set(implicit.registers())),
        };
        Self(ImplicitArgument::ALL.into_iter().filter(is_read).fold(0, |bits, implicit| bits | 1 << implicit as u16))
    }

    pub fn contains(self, implicit: ImplicitArgument) -> bool {
        self.0 >> implicit as u16 & 1 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = ImplicitArgument> {
        ImplicitArgument::ALL.into_iter().filter(move |&implicit| self.contains(implicit))
    }

    /// The slot of each register of `implicit`, in a frame that has room for this set.
    pub fn slots(self, implicit: ImplicitArgument) -> impl Iterator<Item = (Reg, Slot)> {
        let before = self.iter().take_while(|&other| other != implicit);
        let first: u32 = before.map(|other| u32::from(other.registers().count)).sum();
        implicit.registers().iter().zip((first..).map(Slot))
    }

    /// The slot whose lanes hold the hidden arguments that the prologue computes. It follows those of the set.
    pub fn hidden_block(self) -> Slot {
        Slot(self.iter().map(|implicit| u32::from(implicit.registers().count)).sum())
    }

    /// The first slot above the set.
    pub fn end(self) -> Slot {
        Slot(self.hidden_block().0 + u32::from(self.contains(ImplicitArgument::HiddenArguments)))
    }
}

impl Kernel {
    /// Where its hidden arguments start among all, if they are laid out as from code object version 5 on.
    pub(crate) fn hidden_offset(&self) -> Option<u32> {
        self.hidden.iter().find(|argument| argument.0 == ArgumentKind::HiddenBlockCountX).map(|argument| argument.1)
    }

    /// Whether `implicit` has to pass through the frame. gfx12 keeps the workgroup's number in registers of its own.
    pub(crate) fn stores(&self, implicit: ImplicitArgument) -> bool {
        !(implicit.is_workgroup_id() && self.isa.chip().has_architected_sgprs())
    }
}
