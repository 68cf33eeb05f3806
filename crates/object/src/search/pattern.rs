//! Matching a kernel by name.

use wildmatch::WildMatch;

use crate::DemangleCache;

/// How closely a name matches. Only the closest matches in all the input count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Closeness {
    /// A glob that matches a part of the demangled name, or a part of the mangled one.
    Loose,
    /// A part of the demangled name, or a glob that matches either name whole.
    Partial,
    Exact,
}

/// Keeps those of some mangled names that match `pattern` best, by the rules of [`Search::kernel`](crate::Search::kernel).
pub fn closest_names(pattern: &str, names: Vec<String>) -> Vec<String> {
    let pattern = Pattern::new(pattern);
    let matches: Vec<_> = names.into_iter().filter_map(|name| Some((pattern.closeness(&name)?, name))).collect();
    let best = matches.iter().map(|&(closeness, _)| closeness).max();
    matches.into_iter().filter(|&(closeness, _)| Some(closeness) == best).map(|(_, name)| name).collect()
}

pub(super) struct Pattern<'a> {
    text: &'a str,
    /// Anchored and not. A `*` may as well be a pointer's, so the text is also tried as it stands.
    globs: Option<[WildMatch; 2]>,
    names: DemangleCache,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        let globs = text.contains(['*', '?']).then(|| [WildMatch::new(text), WildMatch::new(&format!("*{text}*"))]);
        Self { text, globs, names: DemangleCache::default() }
    }

    pub fn closeness(&self, name: &str) -> Option<Closeness> {
        let demangled = self.names.get(name);
        let glob = |index: usize, name: &str| self.globs.as_ref().is_some_and(|globs| globs[index].matches(name));
        if name == self.text || *demangled == *self.text {
            Some(Closeness::Exact)
        } else if demangled.contains(self.text) || glob(0, &demangled) || glob(0, name) {
            Some(Closeness::Partial)
        } else {
            (name.contains(self.text) || glob(1, &demangled)).then_some(Closeness::Loose)
        }
    }
}
