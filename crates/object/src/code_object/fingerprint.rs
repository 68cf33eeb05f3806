//! Tells copies of a kernel from different kernels of one name.

use super::CodeObject;
use crate::Result;

impl CodeObject<'_> {
    /// Bytes that are equal for two copies of the kernel `name`, wherever each was placed.
    pub(crate) fn fingerprint(&self, name: &str) -> Result<Vec<u8>> {
        let mut kernel = self.kernel(name)?;
        kernel.descriptor.set_entry_offset(0);
        let mut print = kernel.descriptor.to_bytes().to_vec();
        print.extend(self.functions()?.iter().filter(|it| it.address == kernel.entry).flat_map(|it| it.code));
        Ok(print)
    }
}
