//! Caches the kernels of a code object. Finding them means parsing all the metadata, and many queries start from them.

use std::fmt;
use std::mem::transmute;
use std::sync::{Arc, OnceLock};

use super::{CodeObject, kernels};
use crate::{Kernel, Result};

/// The kernels of one code object, shared by its clones.
///
/// The kernels really borrow from the object's bytes. They are stored as `'static` because a cell is invariant in its
/// lifetime, so naming the real one would keep a `CodeObject<'long>` from being used as a `CodeObject<'short>`.
#[derive(Clone, Default)]
pub(super) struct KernelCache(Arc<OnceLock<Vec<Kernel<'static>>>>);

impl<'a> CodeObject<'a> {
    pub(crate) fn cached_kernels(&self) -> Result<&[Kernel<'a>]> {
        if let Some(kernels) = self.kernels.0.get() {
            return Ok(kernels);
        }
        // SAFETY: the kernels borrow only from the object's bytes. Every clone that shares the cell has the same bytes,
        // and gets the kernels back for no longer than it has borrowed those.
        let found = unsafe { transmute::<Vec<Kernel<'a>>, Vec<Kernel<'static>>>(kernels::find_all(self)?) };
        Ok(self.kernels.0.get_or_init(|| found))
    }
}

impl fmt::Debug for KernelCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeptKernels").finish_non_exhaustive()
    }
}
