//! Cache control and the scope of accesses, from which compilers build fences and atomics.

/// An operation on a cache that moves no data to or from registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CacheOperation {
    /// What it does.
    pub action: CacheAction,
    /// Which cache it acts on.
    pub cache: Cache,
}

/// What an operation does to a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CacheAction {
    /// Makes later loads fetch again. An acquire uses this.
    Invalidate,
    /// Passes earlier stores on to the next level. A release uses this.
    WriteBack,
    /// Does both.
    WriteBackAndInvalidate,
    /// Drops some lines without writing them back.
    Discard,
    /// Fetches some lines before they are needed.
    Prefetch,
    /// Translates an address without accessing it.
    Probe,
}

impl CacheAction {
    /// Whether it takes part in ordering memory between waves, and is not only a hint.
    pub fn orders_memory(self) -> bool {
        matches!(self, Self::Invalidate | Self::WriteBack | Self::WriteBackAndInvalidate)
    }
}

/// A cache of the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cache {
    /// The first level for instructions.
    Instruction,
    /// The first level for scalar loads.
    Scalar,
    /// The first level for vector accesses, which GCN and CDNA call L1 and RDNA calls GL0.
    Vector,
    /// RDNA's GL1, which the compute units of a shader array share.
    ShaderArray,
    /// The last level that the device's compute units share.
    L2,
    /// The cache of address translations.
    Translation,
    /// The levels that the instruction's [`Scope`] calls for.
    ByScope,
}

/// The waves for which an access or a cache operation is coherent, narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// The wave alone. Plain accesses have this on CDNA 3 and later.
    Wave,
    /// The waves of a compute unit, which in RDNA's WGP mode can be only a part of a workgroup. Plain accesses have
    /// this on gfx12.
    ComputeUnit,
    /// The waves of a workgroup.
    Workgroup,
    /// The waves of a shader engine, which include a whole workgroup.
    ShaderEngine,
    /// All waves of the GPU. LLVM and HSA call this the agent.
    Device,
    /// All GPUs and the host.
    System,
}
