//! Reads what the metadata notes say about each kernel: MessagePack from code object version 3 on, and YAML before.

mod argument;
mod msgpack;
mod value;
mod yaml;

use std::borrow::Cow;

pub use argument::{Access, AddressSpace, Argument, ArgumentKind};
pub use value::Value;

use crate::Result;
use crate::elf::{Note, NoteKind};

/// A kernel's record in the metadata. Handwritten kernels omit many keys, and the hardware obeys the descriptor
/// where the two disagree.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelMetadata<'a> {
    /// The kernel's mangled name.
    pub name: Cow<'a, str>,
    /// The symbol of its descriptor.
    pub symbol: Cow<'a, str>,
    /// Whether the program launches it, or the runtime does.
    pub kind: KernelKind,
    /// Its source language.
    pub language: Option<Cow<'a, str>>,
    /// The bytes of its explicit and hidden arguments.
    pub kernarg_size: u32,
    /// Their alignment; 0 if it is not stated.
    pub kernarg_align: u32,
    /// The bytes of LDS that each workgroup needs, without dynamic LDS.
    pub lds_size: u32,
    /// The bytes of scratch that each lane needs, without a dynamic stack.
    pub scratch_size: u32,
    /// Whether it needs more stack than `scratch_size`, as recursion does.
    pub uses_dynamic_stack: bool,
    /// The SGPRs in use.
    pub sgprs: Option<u32>,
    /// The VGPRs in use. With a unified register file this includes the AGPRs.
    pub vgprs: Option<u32>,
    /// The AGPRs in use.
    pub agprs: Option<u32>,
    /// SGPRs spilled by the kernel itself, not by its callees.
    pub sgpr_spills: u32,
    /// VGPRs spilled by the kernel itself, not by its callees.
    pub vgpr_spills: u32,
    /// The lanes of a wave.
    pub wave_size: Option<u32>,
    /// The most work-items in a workgroup.
    pub max_flat_workgroup_size: Option<u32>,
    /// The only workgroup shape that it may be launched with.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// Whether the grid must hold only whole workgroups.
    pub uniform_workgroup_size: bool,
    arguments: Arguments<'a>,
}

/// Who launches a kernel, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelKind {
    /// An ordinary kernel, which the program launches.
    #[default]
    Normal,
    /// The runtime launches it after loading the object. It calls the constructors of device variables.
    Constructors,
    /// The runtime launches it before unloading the object. It calls their destructors.
    Destructors,
}

#[derive(Clone, Debug)]
enum Arguments<'a> {
    /// The kernel has no record.
    Unknown,
    /// The undecoded MessagePack, and its offset in the file. Arguments make up most of the metadata, and most callers
    /// never look at them, so they are decoded on demand.
    Encoded(&'a [u8], u64),
    Decoded(Vec<Argument<'a>>),
}

impl Default for Arguments<'_> {
    fn default() -> Self {
        Self::Decoded(Vec::new())
    }
}

impl<'a> KernelMetadata<'a> {
    /// The explicit and hidden arguments; none if the kernel has no record.
    pub fn arguments(&self) -> Result<Vec<Argument<'a>>> {
        match &self.arguments {
            Arguments::Unknown => Ok(Vec::new()),
            Arguments::Encoded(bytes, offset) => msgpack::arguments(bytes, *offset),
            Arguments::Decoded(arguments) => Ok(arguments.clone()),
        }
    }

    /// Whether a note describes the kernel. If not, the values come from its descriptor.
    pub fn is_recorded(&self) -> bool {
        !matches!(self.arguments, Arguments::Unknown)
    }

    /// Empty metadata for a kernel that no note describes.
    pub(crate) fn unrecorded(name: Cow<'a, str>, symbol: Cow<'a, str>) -> Self {
        Self { name, symbol, arguments: Arguments::Unknown, ..Self::default() }
    }
}

impl Note<'_> {
    /// Decodes the note's data as MessagePack.
    pub fn msgpack(&self) -> Result<Value> {
        Value::from_msgpack_at(self.data, self.offset)
    }
}

/// The kernel records of all notes, each with the offset of its note.
pub(crate) fn kernels<'a>(notes: &[Note<'a>]) -> Result<Vec<(u64, KernelMetadata<'a>)>> {
    let mut all = Vec::new();
    for note in notes {
        let kernels = if note.is(NoteKind::AMDGPU_METADATA) {
            msgpack::kernels(note.data, note.offset)?
        } else if note.is(NoteKind::AMD_HSA_METADATA) {
            yaml::kernels(&Value::from_yaml(&note.text(), note.offset)?)
        } else {
            continue;
        };
        all.extend(kernels.into_iter().map(|kernel| (note.offset, kernel)));
    }
    Ok(all)
}
