//! Some libraries ship one file for each target, such as `Kernels-gfx90a.hsaco` and `Kernels-gfx942.hsaco`. Files whose
//! paths differ only in the target are called siblings here.

use crate::Uri;

/// The path of the file or member at `uri`. The archives between a package and its member are left out, since siblings
/// can lie in different layers of an image.
pub(super) fn path_of(uri: &Uri) -> String {
    match (uri.path(), uri.member_path()) {
        (Some(package), Some(member)) => format!("{}#member={}", package.display(), member.display()),
        _ => uri.label(),
    }
}

/// Puts `*` in the place of each target in a path, as in `Kernels-gfx90a-xnack+.hsaco` or `gfx11-generic/a.co`.
pub(super) fn sibling_pattern(path: &str) -> String {
    let mut pieces = path.split("gfx");
    let mut pattern = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if !piece.starts_with(|first: char| first.is_ascii_digit()) {
            pattern.extend(["gfx", piece]);
            continue;
        }
        let mut rest = piece.trim_start_matches(|it: char| it.is_ascii_digit() || it.is_ascii_lowercase());
        let family = rest.strip_prefix(['-', '_']).filter(|it| it.starts_with(|first: char| first.is_ascii_digit()));
        let generic = |text: &'_ str| text.strip_prefix(['-', '_'])?.strip_prefix("generic").map(str::len);
        if let Some(left) = generic(family.map_or(rest, |it| &it[1..])) {
            rest = &rest[rest.len() - left..];
        }
        while let Some(after) = without_feature(rest) {
            rest = after;
        }
        pattern.extend(["*", rest]);
    }
    pattern
}

fn without_feature(text: &str) -> Option<&str> {
    let text = text.strip_prefix([':', '-', '_']).unwrap_or(text);
    let rest = text.strip_prefix("xnack").or(text.strip_prefix("sramecc"))?;
    Some(["+", "-", "_on", "_off"].iter().find_map(|sign| rest.strip_prefix(sign)).unwrap_or(rest))
}

#[cfg(test)]
mod tests {
    use super::sibling_pattern;

    #[test]
    fn paths_that_differ_only_in_the_target_share_a_pattern() {
        for name in
            ["gfx90a", "gfx90a-xnack+", "gfx90a-xnack-", "gfx942:sramecc+:xnack-", "gfx10-3-generic", "gfx11-generic"]
        {
            assert_eq!(sibling_pattern(&format!("/lib/Kernels.so-000-{name}.hsaco")), "/lib/Kernels.so-000-*.hsaco");
        }
        assert_eq!(sibling_pattern("/gfxlib/gfx942/a_gfx942_2.co"), "/gfxlib/*/a_*_2.co");
    }
}
