//! Matches kernel names against what the user gave as `--kernel`.

use wildmatch::WildMatch;

use crate::DemangleCache;

/// How well a name matches, from worst to best. Only the best matches in the whole input count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MatchQuality {
    /// A glob that matches a part of the demangled name, or a part of the mangled one.
    Loose,
    /// A part of the demangled name, or a glob that matches either name whole.
    Partial,
    Exact,
}

/// Keeps the mangled `names` that match `pattern` best, by the rules of [`Search::kernel`](crate::Search::kernel).
pub fn closest_names(pattern: &str, names: Vec<String>) -> Vec<String> {
    let pattern = Pattern::new(pattern);
    let matches: Vec<_> = names.into_iter().filter_map(|name| Some((pattern.match_quality(&name)?, name))).collect();
    let best = matches.iter().map(|&(match_quality, _)| match_quality).max();
    matches.into_iter().filter(|&(match_quality, _)| Some(match_quality) == best).map(|(_, name)| name).collect()
}

/// Whether a mangled name matches `pattern` in any of the ways of [`closest_names`].
pub fn is_close_name(pattern: &str, name: &str) -> bool {
    Pattern::new(pattern).match_quality(name).is_some()
}

pub(super) struct Pattern<'a> {
    text: &'a str,
    /// If the text has wildcards: a glob for the whole name, and one for any part of it. A `*` can also be that of a
    /// pointer type, so the text is tried literally too.
    globs: Option<[WildMatch; 2]>,
    names: DemangleCache,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        let globs = text.contains(['*', '?']).then(|| [WildMatch::new(text), WildMatch::new(&format!("*{text}*"))]);
        Self { text, globs, names: DemangleCache::default() }
    }

    pub fn match_quality(&self, name: &str) -> Option<MatchQuality> {
        let demangled = self.names.get(name);
        let glob = |index: usize, name: &str| self.globs.as_ref().is_some_and(|globs| globs[index].matches(name));
        if name == self.text || *demangled == *self.text {
            Some(MatchQuality::Exact)
        } else if demangled.contains(self.text) || glob(0, &demangled) || glob(0, name) {
            Some(MatchQuality::Partial)
        } else {
            (name.contains(self.text) || glob(1, &demangled)).then_some(MatchQuality::Loose)
        }
    }
}
