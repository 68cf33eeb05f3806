//! What holds for one kernel as a whole: its registers, its scratch, and how its waves start.

mod budget;
mod descriptor;
mod frame;
mod implicit;
mod prologue;
mod survey;

use wavetap_isa::hazard::Traits;
use wavetap_isa::{Isa, RegSet};
use wavetap_object::{ArgumentKind, KernelDescriptor};

use crate::Result;
use crate::analysis::{FunctionId, Program};
use crate::registers::Extent;

pub(crate) use descriptor::{Resources, Usage};
pub(crate) use frame::{Frame, STACK_POINTER, Slot};
pub(crate) use implicit::{Implicit, Implicits};
pub(crate) use survey::{Survey, check};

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
    pub(crate) largest_launch: u32,
    /// The registers that its own code may use, and those reserved above them.
    pub(crate) own: Extent,
    /// The registers that inserted code may use without making a launch fail.
    pub(crate) room: RegSet,
    /// The numbered registers above its own.
    foreign: RegSet,
    /// The VGPR that stands for `a0`, if the AGPRs have to become VGPRs.
    agprs_at: Option<u8>,
    /// The registers that a tool keeps for itself throughout the kernel.
    pub(crate) reserved: RegSet,
    pub(crate) frame: Frame,
    pub(crate) writes_mode: bool,
    pub(crate) traits: Traits,
    pub(crate) uses_lds: bool,
}

impl Kernel {
    pub(crate) fn new(kernel: &wavetap_object::Kernel<'_>, id: FunctionId, program: &Program) -> Result<Self> {
        let (functions, metadata) = (program.reachable(id), &kernel.metadata);
        let survey = Survey::of(program, &functions);
        let hidden = kernel.arguments()?.into_iter().filter(|argument| argument.kind.is_hidden());
        let required = metadata.required_workgroup_size.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        let sizes = [required, metadata.max_flat_workgroup_size].into_iter().flatten();
        let mut this = Self {
            name: kernel.name.to_string(),
            isa: program.function(id).isa(),
            descriptor: kernel.descriptor,
            descriptor_address: kernel.descriptor_address,
            hidden: hidden.map(|argument| (argument.kind, argument.offset)).collect(),
            largest_launch: sizes.filter(|&size| size > 0).fold(1024, u32::min),
            own: budget::own_registers(&kernel.descriptor, &survey),
            room: RegSet::EMPTY,
            foreign: RegSet::EMPTY,
            agprs_at: None,
            reserved: RegSet::EMPTY,
            frame: Frame::new(kernel, program.function(id), &survey),
            writes_mode: survey.writes_mode,
            traits: survey.traits,
            uses_lds: survey.uses_lds,
            functions,
        };
        this.make_room(Extent::default());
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
