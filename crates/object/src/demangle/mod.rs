//! Demangles C++ names, and spells them as llvm-cxxfilt does.
//!
//! Users paste names from LLVM's tools into `--kernel`, so the spelling must match to the character. The demangling
//! crates follow GNU's spelling instead, and are too slow for a library of 100,000 kernels. The grammar is that of
//! the Itanium C++ ABI: the parser builds a [`tree`], which [`print`](mod@print) turns into text.

mod expressions;
mod names;
mod operators;
mod parser;
mod print;
mod templates;
mod tree;
mod types;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

// Mangled names are often hundreds of bytes long, which makes the standard library's hash a large part of a look-up.
use foldhash::fast::RandomState;
use parser::Parser;

use crate::limits::MAX_DEMANGLED_LENGTH;

/// The demangled form of `name`, or `name` itself if it is not a mangled C++ name.
///
/// ```
/// let name = wavetap_object::demangle("_Z5saxpyILj512EfEvT0_PKS0_");
/// assert_eq!(name, "void saxpy<512u, float>(float, float const*)");
/// ```
pub fn demangle(name: &str) -> Cow<'_, str> {
    let mut parser = Parser::new(name);
    let demangled = parser.symbol().and_then(|root| print::print(&parser.tree, root, MAX_DEMANGLED_LENGTH));
    demangled.map_or(Cow::Borrowed(name), Cow::Owned)
}

/// Remembers demangled names, for libraries that repeat each kernel for every target. Threads can share it.
#[derive(Debug, Default)]
pub struct DemangleCache(RwLock<HashMap<Arc<str>, Arc<str>, RandomState>>);

impl DemangleCache {
    /// The cache is emptied when it has this many names. That bounds its memory and costs little, because the copies of
    /// a name lie close together in a library.
    const CAPACITY: usize = 1 << 15;

    /// The same as [`demangle`].
    pub fn get(&self, name: &str) -> Arc<str> {
        self.both(name).1
    }

    /// The name and its demangled form, each shared with its other uses.
    pub fn both(&self, name: &str) -> (Arc<str>, Arc<str>) {
        if let Some((name, demangled)) = self.0.read().unwrap_or_else(PoisonError::into_inner).get_key_value(name) {
            return (Arc::clone(name), Arc::clone(demangled));
        }
        let name = Arc::<str>::from(name);
        let demangled = match demangle(&name) {
            Cow::Borrowed(_) => Arc::clone(&name),
            Cow::Owned(text) => text.into(),
        };
        let mut names = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if names.len() >= Self::CAPACITY {
            names.clear();
        }
        names.insert(Arc::clone(&name), Arc::clone(&demangled));
        (name, demangled)
    }
}
