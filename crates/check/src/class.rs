//! The sorts of accesses that the memory model tells apart.

/// What an access is to the memory model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    /// A plain load.
    Load,
    /// An atomic load for its own workgroup only.
    WorkgroupLoad,
    /// An atomic load.
    DeviceLoad,
    /// A plain store.
    Store,
    /// A store that can be a plain one or a relaxed atomic one. Before gfx942 and on gfx10 and gfx11, both are the same
    /// instruction. A volatile store of gfx12 counts as one too.
    AmbiguousStore,
    /// An atomic store or update for its own workgroup only.
    WorkgroupWrite,
    /// An atomic store or update.
    DeviceWrite,
}

impl Class {
    /// By their numbers.
    pub(crate) const ALL: [Self; 7] = {
        use Class::*;
        [Load, WorkgroupLoad, DeviceLoad, Store, AmbiguousStore, WorkgroupWrite, DeviceWrite]
    };

    /// Whether it can change memory.
    pub const fn writes(self) -> bool {
        self as u8 >= Self::Store as u8
    }

    /// Whether it is a store that is not known to be atomic.
    pub const fn is_plain_store(self) -> bool {
        matches!(self, Self::Store | Self::AmbiguousStore)
    }

    /// Whether it is known to be atomic, at any scope.
    pub const fn is_atomic(self) -> bool {
        !self.is_plain_store() && !matches!(self, Self::Load)
    }

    /// Whether it is atomic for its own workgroup only.
    pub const fn is_narrow(self) -> bool {
        matches!(self, Self::WorkgroupLoad | Self::WorkgroupWrite)
    }
}
