//! Variables that a tool adds to a code object, and the limit on the object's size.

use wavetap_object::elf::{Binding, Symbol, SymbolKind};
use wavetap_object::write::{Contents, Draft, Protection};

use crate::error::{Error, Result};

/// The most bytes that a rewritten object can take once it is loaded. A call through a pointer finds its callee's copy
/// by comparing 32-bit offsets.
pub(crate) const LARGEST_IMAGE: u64 = 1 << 31;
const CACHE_LINE: u64 = 64;

/// Zeroed memory that was added to the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data(u64);

impl Data {
    pub(crate) fn add(draft: &mut Draft<'_>, name: &str, size: u64) -> Result<Self> {
        if draft.symbols_mut().iter().any(|symbol| symbol.name == name) {
            return Err(Error::Invalid(format!("the object has a symbol {name} already")));
        } else if size > LARGEST_IMAGE {
            return Err(Error::Invalid(format!("{size} bytes for {name} are more than a code object can hold")));
        }
        let (section, address) =
            draft.add_section(".bss.wavetap", Protection::Writable, CACHE_LINE, Contents::Zeros(size.max(1)));
        let range = address..address + size;
        draft.symbols_mut().push(Symbol::new(name.into(), SymbolKind::OBJECT, Binding::GLOBAL, section, range));
        Ok(Self(address))
    }

    /// Its address in the new file.
    pub fn address(self) -> u64 {
        self.0
    }
}
