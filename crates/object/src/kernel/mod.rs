//! A kernel: its descriptor, which the hardware reads, together with its metadata, which the runtime reads.

mod contradictions;
mod descriptor;
mod field;
mod occupancy;

use std::borrow::Cow;

pub use descriptor::{KernelDescriptor, UserSgpr};
pub use field::Field;
pub use occupancy::{Limiter, Occupancy};

use crate::{Argument, KernelMetadata, Result};

/// The size of `amd_kernel_code_t`.
pub(crate) const LEGACY_HEADER_SIZE: usize = 256;

/// A kernel of a code object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel<'a> {
    /// Its mangled name: that of the metadata, or else that of its symbol.
    pub name: Cow<'a, str>,
    /// What the metadata says. Without metadata, this holds only what the descriptor tells.
    pub metadata: KernelMetadata<'a>,
    /// Its descriptor. For a kernel with a [`legacy_header`](Self::legacy_header), the fields that both forms share.
    pub descriptor: KernelDescriptor,
    /// The address of its descriptor, which a dispatch packet gives as its `kernel_object`.
    pub descriptor_address: u64,
    /// The address of its first instruction.
    pub entry: u64,
    /// The bytes of its instructions, if a symbol gives that. Those of handwritten assembly often do not.
    pub code_size: Option<u64>,
    /// The index of the section that holds its code.
    pub section: usize,
    /// The `amd_kernel_code_t` that precedes the code in Mesa's kernels and before version 3.
    pub legacy_header: Option<&'a [u8; LEGACY_HEADER_SIZE]>,
}

impl<'a> Kernel<'a> {
    /// Its explicit and hidden arguments, in the order of the metadata.
    pub fn arguments(&self) -> Result<Vec<Argument<'a>>> {
        self.metadata.arguments()
    }

    /// Whether its stack has no size that the compiler could know, as with recursion or calls through pointers.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.metadata.uses_dynamic_stack || self.descriptor.is_set(Field::UsesDynamicStack)
    }
}
