//! How the globs of filters and suppressions match the names of kernels and functions.

use wavetap_object::demangle;
use wildmatch::WildMatch;

/// Whether a glob matches a kernel's mangled name, its demangled one, or that without its parameters.
pub(crate) fn names_kernel(glob: &str, mangled: &str) -> bool {
    WildMatch::new(glob).matches(mangled) || names_function(glob, &demangle(mangled))
}

/// Whether a glob matches a demangled name, with or without its parameters and a template's result of `void`.
pub(crate) fn names_function(glob: &str, name: &str) -> bool {
    let globs = [glob, &format!("{glob}(*")].map(WildMatch::new);
    [name, name.trim_start_matches("void ")].into_iter().any(|name| globs.iter().any(|glob| glob.matches(name)))
}
