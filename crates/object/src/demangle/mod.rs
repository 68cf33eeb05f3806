//! C++ names, spelled as llvm-cxxfilt spells them.

use std::borrow::Cow;

/// The demangled form of `name`, or `name` itself if it is not a mangled C++ name.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).map_or(Cow::Borrowed(name), Cow::Owned)
}
