//! Makes a kernel's descriptor and metadata say what its copy needs.

use wavetap_isa::{Generation, RegSet};
use wavetap_object::{Field, KernelDescriptor, UserSgpr, Value};

use super::{ImplicitArgument, ImplicitArguments, Kernel};
use crate::error::Result;
use crate::registers::RegisterCounts;

/// VCC, XNACK_MASK and FLAT_SCRATCH, which gfx9 takes from the end of a wave's SGPRs.
const SPECIAL_SGPRS: u32 = 6;

/// What the code that was inserted into a kernel uses, probes included.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ResourceUsage {
    pub registers: RegSet,
    pub frame_bytes: u32,
    pub implicit_arguments: ImplicitArguments,
    pub lds: u32,
}

/// The descriptor of a copy, with the exact counts that the metadata gives.
#[derive(Clone, Debug)]
pub(crate) struct Resources {
    pub descriptor: KernelDescriptor,
    sgprs: u32,
    vgprs: u32,
    agprs: u32,
}

impl Kernel {
    /// The descriptor with all that the prologue needs to be given. Its register counts are yet to be set.
    ///
    /// Nothing is preloaded any more, since that could leave too few user SGPRs. The prologue loads those arguments.
    pub(crate) fn initial_state(&self, usage: &ResourceUsage) -> Result<KernelDescriptor> {
        let (mut descriptor, chip) = (self.descriptor, self.isa.chip());
        let mut wanted = Vec::new();
        if descriptor.is_set(Field::KernargPreloadLength) {
            descriptor.set(Field::KernargPreloadLength, 0)?;
            descriptor.set(Field::KernargPreloadOffset, 0)?;
            wanted.push(Field::EnableSgprKernargSegmentPtr);
        }
        if usage.frame_bytes > 0 {
            wanted.push(Field::EnablePrivateSegment);
            wanted.extend((!chip.has_architected_flat_scratch()).then_some(Field::EnableSgprPrivateSegmentBuffer));
        }
        for implicit in usage.implicit_arguments.iter() {
            wanted.push(match implicit {
                ImplicitArgument::ScratchResource => Field::EnableSgprPrivateSegmentBuffer,
                ImplicitArgument::HiddenArguments if self.hidden_offset().is_some() => {
                    Field::EnableSgprKernargSegmentPtr
                }
                ImplicitArgument::Dispatch | ImplicitArgument::HiddenArguments => Field::EnableSgprDispatchPtr,
                ImplicitArgument::Queue => Field::EnableSgprQueuePtr,
                ImplicitArgument::DispatchId => Field::EnableSgprDispatchId,
                ImplicitArgument::WorkgroupX => Field::EnableSgprWorkgroupIdX,
                ImplicitArgument::WorkgroupY => Field::EnableSgprWorkgroupIdY,
                // A kernel that asks for y alone takes all of gfx12's register for it.
                ImplicitArgument::WorkgroupZ
                    if !self.stores(implicit) && self.descriptor.is_set(Field::EnableSgprWorkgroupIdY) =>
                {
                    continue;
                }
                ImplicitArgument::WorkgroupZ => Field::EnableSgprWorkgroupIdZ,
                ImplicitArgument::WorkItem => {
                    descriptor.set(Field::EnableVgprWorkitemId, 2)?;
                    continue;
                }
            });
        }
        wanted.into_iter().try_for_each(|field| descriptor.set(field, 1))?;
        let count = descriptor.user_sgprs().map(|(value, _)| value).map(UserSgpr::dwords).sum();
        descriptor.set_user_sgpr_count(descriptor.user_sgpr_count().max(count))?;
        Ok(descriptor)
    }

    /// Completes the result of [`Kernel::initial_state`].
    pub(crate) fn resources(&self, mut descriptor: KernelDescriptor, usage: &ResourceUsage) -> Result<Resources> {
        self.check_fits(RegisterCounts::of(usage.registers), || "the inserted code".into())?;
        let mut counts = RegisterCounts::of(self.own_registers() | usage.registers);
        if self.isa.chip().has_unified_vgprs() {
            descriptor.set_accum_offset(counts.vgprs)?;
        }
        let vgprs = self.vector_count(counts);
        descriptor.set_vgprs(vgprs.max(descriptor.vgprs()))?;
        counts.sgprs += if self.isa.chip().generation() == Generation::Gfx9 { SPECIAL_SGPRS } else { 2 };
        descriptor.set_sgprs(counts.sgprs.max(descriptor.sgprs()))?;
        let (scratch, _) = self.frame.grown(descriptor.scratch_size(), usage.frame_bytes)?;
        descriptor.set(Field::PrivateSegmentFixedSize, scratch)?;
        descriptor.set(Field::GroupSegmentFixedSize, descriptor.lds_size().max(usage.lds))?;
        Ok(Resources { descriptor, sgprs: counts.sgprs, vgprs, agprs: counts.agprs })
    }
}

impl Resources {
    /// Updates the kernel's record in the metadata.
    pub fn describe(&self, record: &mut Value) {
        let at_least = [
            (".sgpr_count", self.sgprs),
            (".vgpr_count", self.vgprs),
            (".private_segment_fixed_size", self.descriptor.scratch_size()),
            (".group_segment_fixed_size", self.descriptor.lds_size()),
        ];
        for (key, value) in at_least {
            record.insert(key, value.max(record.get(key).and_then(Value::as_u32).unwrap_or(0)));
        }
        if self.agprs > 0 || record.get(".agpr_count").is_some() {
            record.insert(".agpr_count", self.agprs);
        }
    }
}
