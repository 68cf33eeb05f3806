//! [`Kernel`]: the resources of one kernel as a whole, such as its register budget, scratch frame and descriptor.

mod budget;
mod descriptor;
mod frame;
mod implicit;
mod renaming;

use wavetap_analysis::{FunctionId, Program};
use wavetap_isa::hazard::Traits;
use wavetap_isa::{Isa, RegSet};
use wavetap_object::{ArgumentKind, KernelDescriptor};

use crate::error::Result;
use crate::registers::RegisterCounts;

pub(crate) use descriptor::{ResourceUsage, Resources};
pub(crate) use frame::{Frame, Slot};
pub(crate) use implicit::{ImplicitArgument, ImplicitArguments};

/// A kernel that is being rewritten.
#[derive(Debug)]
pub struct Kernel {
    name: String,
    isa: Isa,
    functions: Vec<FunctionId>,
    pub(crate) descriptor: KernelDescriptor,
    pub(crate) descriptor_address: u64,
    /// Its hidden arguments, each with its offset.
    pub(crate) hidden: Vec<(ArgumentKind, u32)>,
    /// The work-items of its largest workgroup.
    largest_workgroup: u32,
    /// The registers that its own code may use, and those reserved above them.
    own: RegisterCounts,
    /// The registers that inserted code may use without making a launch fail.
    pub(crate) usable: RegSet,
    /// The SGPRs, VGPRs and AGPRs above its own.
    unused: RegSet,
    /// The VGPR that stands for `a0`, if the AGPRs have to become VGPRs.
    agprs_at: Option<u8>,
    /// The registers that a tool keeps for itself throughout the kernel.
    pub(crate) reserved: RegSet,
    pub(crate) frame: Frame,
    /// Whether its own code may change the register MODE.
    pub(crate) writes_mode: bool,
    /// The hazards that its own code brings into play.
    pub(crate) traits: Traits,
    pub(crate) uses_lds: bool,
}

impl Kernel {
    pub(crate) fn new(kernel: &wavetap_object::Kernel<'_>, id: FunctionId, program: &Program) -> Result<Self> {
        let (functions, metadata) = (program.reachable(id), &kernel.metadata);
        let summary = program.summary(&functions);
        let mut calls = functions.iter().flat_map(|&id| program.function(id).calls());
        let calls_pointers = calls.any(|call| call.callee.is_none() && !call.is_tail);
        let hidden = kernel.arguments()?.into_iter().filter(|argument| argument.kind.is_hidden());
        let required = metadata.required_workgroup_size.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        let sizes = [required, metadata.max_flat_workgroup_size].into_iter().flatten();
        let mut this = Self {
            name: kernel.name.to_string(),
            isa: program.function(id).isa(),
            descriptor: kernel.descriptor,
            descriptor_address: kernel.descriptor_address,
            hidden: hidden.map(|argument| (argument.kind, argument.offset)).collect(),
            largest_workgroup: sizes.filter(|&size| size > 0).fold(1024, u32::min),
            own: budget::own_registers(&kernel.descriptor, &summary, calls_pointers),
            usable: RegSet::EMPTY,
            unused: RegSet::EMPTY,
            agprs_at: None,
            reserved: RegSet::EMPTY,
            frame: Frame::new(kernel, program.function(id), &summary),
            writes_mode: summary.writes_mode,
            traits: summary.traits,
            uses_lds: summary.uses_lds,
            functions,
        };
        this.allocate_registers(RegisterCounts::default());
        Ok(this)
    }

    /// Its mangled name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its instruction set.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// Its own code, followed by every function that it can call. It gets a copy of each.
    pub fn functions(&self) -> &[FunctionId] {
        &self.functions
    }
}
