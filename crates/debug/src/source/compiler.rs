//! Identifies the clang that compiled the code, because the meaning of some of its output differs between versions.

/// A clang's major version, and whether it is AMD's fork.
#[derive(Clone, Copy)]
pub(crate) struct Compiler {
    pub(crate) version: u32,
    pub(crate) is_amds: bool,
}

impl Compiler {
    /// Parses text such as `Debian clang version 22.1.8`, from `DW_AT_producer` or the `.comment` section.
    pub(super) fn named_in(text: &str) -> Option<Self> {
        let (vendor, version) = text.split_once("clang version ")?;
        Some(Self { version: version.split('.').next()?.parse().ok()?, is_amds: vendor.ends_with("AMD ") })
    }
}
