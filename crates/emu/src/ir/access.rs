//! Memory accesses.

use wavetap_isa::{Direction, Generation};

use crate::state::Site;

/// How an access finds its bytes. Each variant lists the operands that follow the first, which enables the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AddressSpace {
    /// `[offset]`.
    Lds,
    /// `[uniform base, low dword, high dword]`, which are added.
    Global,
    /// `[FLAT_SCRATCH, low dword, high dword]`. The address can lie in the aperture of LDS or of scratch.
    Flat,
    /// `[FLAT_SCRATCH, offset]`, into the lane's own memory.
    Scratch,
    /// `[low half of the resource, high half, scalar offset, index, offset, size]`. Only an access that is `formatted`
    /// has a size other than its own, and then the resource decides that.
    Buffer { generation: Generation, indexed: bool, formatted: bool },
    /// `[address]`: one access to global memory for the whole wave, even if no lane is active.
    Scalar,
}

/// A load, store or atomic. Its first operand says which of the active lanes take part; the others load zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub(crate) space: AddressSpace,
    pub(crate) direction: Direction,
    /// The bytes of each lane.
    pub(crate) size: u8,
    /// A constant that is added to the address.
    pub(crate) offset: i32,
    /// It is a load that bypasses the GPU's caches, as an atomic one does. Each lane must then get its bytes from one load
    /// of the host, or it could see half of another thread's store.
    pub(crate) is_coherent: bool,
    pub(crate) site: Site,
    /// The address of its instruction.
    pub(crate) pc: u64,
}

impl Access {
    /// How many of its node's operands make up the address, with the one that enables it.
    pub(crate) fn address_operands(&self) -> usize {
        match self.space {
            AddressSpace::Lds | AddressSpace::Scalar => 2,
            AddressSpace::Scratch => 3,
            AddressSpace::Global | AddressSpace::Flat => 4,
            AddressSpace::Buffer { .. } => 7,
        }
    }

    pub(crate) fn dwords(&self) -> usize {
        usize::from(self.size).div_ceil(4)
    }

    pub(crate) fn may_reach_lds(&self) -> bool {
        matches!(self.space, AddressSpace::Lds | AddressSpace::Flat)
    }

    pub(crate) fn may_reach_memory(&self) -> bool {
        self.space != AddressSpace::Lds
    }
}

/// What an atomic makes of the value in memory.
pub(crate) enum Update {
    /// An integer sum, which is common enough to deserve the host's own instruction.
    Add,
    /// A function of the old value, the data and the other data.
    With(Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>),
}

impl Update {
    #[inline(always)]
    pub(crate) fn apply(&self, old: u64, data: u64, other: u64) -> u64 {
        match self {
            Self::Add => old.wrapping_add(data),
            Self::With(function) => function(old, data, other),
        }
    }
}
