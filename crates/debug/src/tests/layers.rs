//! Checks that the crate's modules form the layers that `lib.rs` describes.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. A module may use only those in earlier rows.
const LAYERS: [&[&str]; 7] =
    [&["target"], &["source"], &["value", "stack"], &["expression"], &["session"], &["console"], &["dap"]];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect()
}

/// The first name of each path from the crate's root: `a` in `crate::a::b`, and each name in `crate::{a, b}`.
fn names_from_root(source: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    source.split("crate::").skip(1).flat_map(move |path| {
        let end = if path.starts_with('{') { path.find(';') } else { path.find(is_separator) };
        path[..end.unwrap_or(path.len())].split(is_separator)
    })
}

#[test]
fn each_module_uses_only_lower_layers() {
    let root = wavetap_testkit::workspace_root().join("crates/debug/src");
    for module in LAYERS.concat() {
        for file in files_under(&root.join(module)) {
            let source = fs::read_to_string(&file).unwrap();
            for used in names_from_root(&source).filter(|&name| name != module && layer_of(name).is_some()) {
                assert!(layer_of(used) < layer_of(module), "{} must not use `{used}`", file.display());
            }
        }
    }
}
