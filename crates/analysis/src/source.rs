//! The interface through which the walker reads code.

use std::borrow::Cow;

/// Machine code, by address. Only [`CodeSource::bytes_at`] is required. The other methods supply what the symbols and
/// relocations of a file say, and let the walker resolve more jumps and calls.
pub trait CodeSource {
    /// The bytes from `address` on: empty at the very end of the code, and `None` outside it.
    ///
    /// A source that has to copy may return as few as 32 bytes at a time, which hold any instruction.
    fn bytes_at(&self, address: u64) -> Option<Cow<'_, [u8]>>;

    /// Whether a function's symbol is at `address`. A jump there is a tail call, and a call there is taken to follow
    /// the calling convention.
    fn starts_function(&self, _address: u64) -> bool {
        false
    }

    /// The pointer stored at `address`, if it never changes, as in the global offset table.
    fn pointer_at(&self, _address: u64) -> Option<u64> {
        None
    }

    /// The relocation that a linker has yet to apply to the word at `address`.
    fn relocation_at(&self, _address: u64) -> Option<Relocation> {
        None
    }
}

/// What a word of code will refer to once it is linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relocation {
    /// This address in the same code.
    Local(u64),
    /// Something in another section or file.
    External,
}

/// Contiguous code with no symbols.
#[derive(Clone, Copy, Debug)]
pub struct CodeSlice<'a> {
    /// The address of the first byte.
    pub address: u64,
    /// The code.
    pub bytes: &'a [u8],
}

impl CodeSource for CodeSlice<'_> {
    fn bytes_at(&self, address: u64) -> Option<Cow<'_, [u8]>> {
        let offset = usize::try_from(address.checked_sub(self.address)?).ok()?;
        self.bytes.get(offset..).map(Cow::Borrowed)
    }
}
