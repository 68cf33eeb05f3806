//! What the instructions that compilers make of fences mean, by the memory model in LLVM's `AMDGPUUsage`.

use wavetap_isa::{Cache, CacheAction, Direction, Generation, Inst, Scope};

/// An operation on the caches of vector memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CacheFence {
    /// Later plain loads see what others have released. Otherwise it writes earlier stores back.
    pub(crate) invalidates: bool,
    /// It reaches other workgroups.
    pub(crate) is_device_wide: bool,
}

impl CacheFence {
    pub(crate) fn of(inst: &Inst) -> Option<Self> {
        let operation = inst.cache_operation().filter(|it| it.action.orders_memory())?;
        let is_device_wide = match operation.cache {
            // A workgroup of gfx9 shares this cache, so only a wider fence needs to invalidate it.
            Cache::Vector => inst.isa().chip().generation() == Generation::Gfx9,
            Cache::ShaderArray | Cache::L2 | Cache::ByScope => inst.scope().is_none_or(|scope| scope >= Scope::Device),
            _ => return None,
        };
        Some(Self { invalidates: operation.action != CacheAction::WriteBack, is_device_wide })
    }
}

/// On gfx12, a volatile store has the widest scope, and a wait for it follows at once.
pub(crate) fn may_be_volatile_store(inst: &Inst) -> bool {
    inst.isa().chip().generation() >= Generation::Gfx12
        && inst.scope() == Some(Scope::System)
        && inst.memory().is_some_and(|access| access.direction == Direction::Store)
}
