//! An array of the calling program, which a kernel uses in place.

use std::ops::Range;

use wavetap_emu::Protection;
use wavetap_object::NumberType;

/// Bytes of this process that are lent to a kernel. Nothing is copied.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HostArray {
    /// What findings call it, such as `argument 1 (float32[8])`.
    pub name: String,
    /// The type of its elements, if it is to be checked against the kernel's.
    pub element: Option<NumberType>,
    /// How far from the first byte the kernel's pointer starts, for a view into a larger array.
    pub pointer_offset: u64,
    /// Which addresses the kernel sees it at.
    pub placement: Placement,
    addresses: Range<u64>,
    protection: Protection,
}

/// Where an array appears in the GPU's address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Far from all arrays that it does not overlap, so that an overrun cannot end up in a neighbour.
    Apart,
    /// At its address on the host, so that pointers mean the same to the kernel and to the caller.
    AtHostAddress,
}

impl HostArray {
    /// The bytes at these host `addresses`, which kernels will see [apart](Placement::Apart).
    ///
    /// # Safety
    ///
    /// For as long as this value or a clone is in use by a launch, the bytes must be valid for the accesses that
    /// `protection` allows. No Rust reference may cover them in that time, and their owner must be able to cope with
    /// any values in them.
    pub unsafe fn new(name: String, addresses: Range<u64>, protection: Protection) -> Self {
        Self { name, element: None, pointer_offset: 0, placement: Placement::Apart, addresses, protection }
    }

    /// Its addresses on the host.
    pub fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    /// What kernels may do with it.
    pub fn protection(&self) -> Protection {
        self.protection
    }
}
