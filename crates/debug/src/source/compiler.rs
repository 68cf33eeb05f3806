//! Which clang made the code, for some of what it emits has changed in meaning.

#[derive(Clone, Copy)]
pub(crate) struct Compiler {
    pub(crate) version: u32,
    pub(crate) is_amds: bool,
}

impl Compiler {
    /// Reads `Debian clang version 22.1.8`, in DWARF's producer or in the `.comment` section.
    pub(super) fn named_in(text: &str) -> Option<Self> {
        let (vendor, version) = text.split_once("clang version ")?;
        Some(Self { version: version.split('.').next()?.parse().ok()?, is_amds: vendor.ends_with("AMD ") })
    }
}
