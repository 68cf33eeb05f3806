//! Tells whether two kernels of the same name are copies of each other.

use super::CodeObject;
use crate::Result;

impl CodeObject<'_> {
    /// The descriptor and code of the kernel `name`. The descriptor's offset to the code is cleared, so that two copies
    /// compare equal wherever the linker has placed them.
    pub(crate) fn fingerprint(&self, name: &str) -> Result<Vec<u8>> {
        let mut kernel = self.kernel(name)?;
        kernel.descriptor.set_entry_offset(0);
        let mut bytes = kernel.descriptor.to_bytes().to_vec();
        bytes.extend(self.functions()?.iter().filter(|it| it.address == kernel.entry).flat_map(|it| it.code));
        Ok(bytes)
    }
}
