//! A kernel's arguments and descriptor, as plain values that outlive its code object.

use serde::{Serialize, Serializer};

use super::KernelSummary;
use crate::{Argument, Error, Kernel, KernelDescriptor};

/// A line of `wavetap kernels --json`.
#[derive(Clone, Debug, Serialize)]
pub struct KernelRow {
    /// What every kernel has.
    #[serde(flatten)]
    pub kernel: KernelSummary,
    /// What one has that was asked for by name.
    #[serde(flatten)]
    pub detail: Option<Box<KernelDetail>>,
}

impl KernelRow {
    /// `version` is that of the kernel's code object.
    pub fn new(
        (kernel, summary): (Kernel<'_>, KernelSummary),
        version: Option<u32>,
        is_detailed: bool,
    ) -> Result<Self, Error> {
        let detail = is_detailed.then(|| KernelDetail::of(&kernel, version).map(Box::new)).transpose()?;
        Ok(Self { kernel: summary, detail })
    }
}

/// What `wavetap kernels` adds for a single kernel. The names of the fields are the keys of its JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelDetail {
    /// The address of its first instruction.
    pub entry: u64,
    /// The address of its descriptor.
    pub descriptor_address: u64,
    /// The bytes of its arguments.
    pub kernarg_size: u32,
    /// The most work-items that a workgroup may have.
    pub max_workgroup_size: Option<u32>,
    /// The only shape that a workgroup may have.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// `None` without metadata.
    pub arguments: Option<Vec<ArgumentSummary>>,
    /// Its descriptor, which is serialised field by field.
    #[serde(serialize_with = "serialize_fields")]
    pub descriptor: KernelDescriptor,
    /// Anything unusual in the descriptor.
    pub notes: Vec<String>,
}

/// An [`Argument`] that outlives its code object.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of `Argument`")]
pub struct ArgumentSummary {
    pub offset: u32,
    pub size: u32,
    pub kind: &'static str,
    pub name: Option<String>,
    pub type_name: Option<String>,
    pub address_space: Option<&'static str>,
    pub access: Option<&'static str>,
}

fn serialize_fields<S: Serializer>(descriptor: &KernelDescriptor, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(descriptor.fields().map(|(field, value)| (field.name(), value)))
}

impl KernelDetail {
    fn of(kernel: &Kernel<'_>, version: Option<u32>) -> Result<Self, Error> {
        let row = |argument: Argument<'_>| ArgumentSummary {
            offset: argument.offset,
            size: argument.size,
            kind: argument.kind.name(),
            name: argument.name.map(Into::into),
            type_name: argument.type_name.map(Into::into),
            address_space: argument.address_space.map(|space| space.name()),
            access: argument.access.map(|access| access.name()),
        };
        let arguments = kernel.arguments()?.into_iter().map(row).collect();
        Ok(Self {
            entry: kernel.entry,
            descriptor_address: kernel.descriptor_address,
            kernarg_size: kernel.metadata.kernarg_size,
            max_workgroup_size: kernel.metadata.max_flat_workgroup_size,
            required_workgroup_size: kernel.metadata.required_workgroup_size,
            arguments: kernel.metadata.is_recorded().then_some(arguments),
            descriptor: kernel.descriptor,
            notes: notes(kernel, version),
        })
    }
}

/// Notes on anything unusual in the descriptor, such as a value that disagrees with the metadata in the table.
fn notes(kernel: &Kernel<'_>, version: Option<u32>) -> Vec<String> {
    let (metadata, descriptor) = (&kernel.metadata, &kernel.descriptor);
    let reserved = descriptor.reserved_bits().into_iter();
    let mut notes: Vec<_> =
        reserved.map(|(byte, bits)| format!("reserved bits are set: {bits:#x} at byte {byte}")).collect();
    let granule = descriptor.chip().vgpr_encoding_granule(descriptor.wave_size());
    let fewer = metadata.vgprs.filter(|count| count.max(&1).next_multiple_of(granule) < descriptor.vgprs());
    let allocated = descriptor.vgprs();
    notes.extend(
        fewer.map(|count| format!("the metadata says {count} VGPRs, but the descriptor allocates {allocated}")),
    );
    notes.extend(kernel.contradictions(version));
    notes.extend(kernel.legacy_header.map(|_| "these fields come from an amd_kernel_code_t header".to_owned()));
    notes
}
