//! C++ names, spelled as llvm-cxxfilt spells them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

/// The demangled form of `name`, or `name` itself if it is not a mangled C++ name.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).map_or(Cow::Borrowed(name), Cow::Owned)
}

/// Remembers demangled names, for libraries that repeat each kernel for every target. Threads can share it.
#[derive(Debug, Default)]
pub struct DemangleCache(RwLock<HashMap<Box<str>, Arc<str>>>);

impl DemangleCache {
    /// Repeats lie close together, so forgetting everything at this count costs little and bounds the memory.
    const CAPACITY: usize = 1 << 15;

    /// The same as [`demangle`].
    pub fn get(&self, name: &str) -> Arc<str> {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return Arc::clone(known);
        }
        let demangled = Arc::from(demangle(name));
        let mut names = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if names.len() >= Self::CAPACITY {
            names.clear();
        }
        names.insert(name.into(), Arc::clone(&demangled));
        demangled
    }
}
