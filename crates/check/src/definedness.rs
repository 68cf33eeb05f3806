//! Which bytes of LDS or of scratch are initialised.
//!
//! Compilers spill registers to scratch, and kernels pass partial tiles through LDS, with whatever those hold. So a
//! value that is stored here keeps what is known of it, as it would in a register.

use foldhash::HashMap;
use wavetap_emu::Undefined;

use crate::lines::LineBytes;

#[derive(Default)]
pub(crate) struct LocalShadow {
    /// For each line, its bytes that are initialised. Lines beyond the end have none.
    defined: Vec<u64>,
    /// By the address of a dword, where its undefined bytes come from, if a store has put them there.
    stored: HashMap<u64, Undefined>,
}

impl LocalShadow {
    /// No LDS and no wave's scratch is larger. Accesses beyond this are reported for their bounds.
    const MAX_LINES: u64 = 1 << 18;

    pub(crate) fn clear(&mut self) {
        self.defined.clear();
        self.stored.clear();
    }

    #[inline(always)]
    pub(crate) fn undefined(&self, LineBytes { line, bytes }: LineBytes) -> u64 {
        bytes & !self.defined.get(line as usize).unwrap_or(&0)
    }

    #[inline(always)]
    pub(crate) fn define(&mut self, LineBytes { line, bytes }: LineBytes) {
        if line < Self::MAX_LINES {
            if self.defined.len() <= line as usize {
                self.defined.resize(line as usize + 1, 0);
            }
            self.defined[line as usize] |= bytes;
        }
    }

    /// Marks some bytes of one dword as ones that hold a part of `value`.
    pub(crate) fn undefine(&mut self, part: LineBytes, value: Undefined) {
        if let Some(defined) = self.defined.get_mut(part.line as usize) {
            *defined &= !part.bytes;
            self.stored.insert(part.address() & !3, value);
        }
    }

    /// The value that has made the byte at `address` undefined. `None` if nothing has written it.
    pub(crate) fn stored_at(&self, address: u64) -> Option<Undefined> {
        self.stored.get(&(address & !3)).copied()
    }
}
