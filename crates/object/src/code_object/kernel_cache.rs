//! Keeps the kernels of a code object, since most of its other tables are found through them.

use std::fmt;
use std::mem::transmute;
use std::sync::{Arc, OnceLock};

use super::{CodeObject, kernels};
use crate::{Kernel, Result};

/// Shared by the clones of one object. The kernels really borrow from its bytes, but a cell that named that lifetime
/// would keep a `CodeObject<'long>` from being used as a `CodeObject<'short>`.
#[derive(Clone, Default)]
pub(super) struct KeptKernels(Arc<OnceLock<Vec<Kernel<'static>>>>);

impl<'a> CodeObject<'a> {
    pub(crate) fn kept_kernels(&self) -> Result<&[Kernel<'a>]> {
        if let Some(kernels) = self.kernels.0.get() {
            return Ok(kernels);
        }
        // SAFETY: the kernels borrow only from the object's bytes. Every clone that shares the cell has the same bytes,
        // and gets the kernels back for no longer than it has borrowed those.
        let found = unsafe { transmute::<Vec<Kernel<'a>>, Vec<Kernel<'static>>>(kernels::find_all(self)?) };
        Ok(self.kernels.0.get_or_init(|| found))
    }
}

impl fmt::Debug for KeptKernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeptKernels").finish_non_exhaustive()
    }
}
