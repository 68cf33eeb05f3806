//! A crate uses only the crates on lower rows.

use std::fs;

/// The folders of `crates/`, from the top row down.
const ROWS: &[&[&str]] = &[
    &["python"],
    &["wavetap"],
    &["preload", "debug"],
    &["kfd", "launch", "live"],
    &["runtime"],
    &["check", "disasm", "tools"],
    &["emu", "rewrite"],
    &["analysis", "findings"],
    &["object"],
    &["isa", "output"],
    &["isa-spec", "testkit"],
];

/// This crate downloads files and runs compilers, so it must never be part of what users install.
const ONLY_FOR_TESTS: &str = "testkit";

fn row_of(name: &str) -> Option<usize> {
    ROWS.iter().rev().position(|row| row.contains(&name))
}

/// A message for each line of the crate's `Cargo.toml` that breaks the rules.
fn violations(name: &str, manifest: &str) -> Vec<String> {
    let Some(row) = row_of(name) else { return vec![format!("crates/{name} is on no row: add it to ROWS")] };
    let (mut section, mut found) = ("", Vec::new());
    for (line, number) in manifest.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if line.starts_with('[') {
            section = line;
        }
        if !section.contains("dependencies") {
            continue;
        }
        // The package can be named by a key, by a section's header or by `package = "..."`.
        let mut words = line.split(|it: char| !it.is_ascii_alphanumeric() && it != '-');
        let used = words.find_map(|word| if word == "wavetap" { Some(word) } else { word.strip_prefix("wavetap-") });
        let problem = match used {
            Some(ONLY_FOR_TESTS) if !section.contains("dev-dependencies") => "may only be a dev-dependency",
            Some(used) if row_of(used).is_none_or(|used_row| used_row >= row) => "is not on a lower row",
            _ => continue,
        };
        found.push(format!("crates/{name}/Cargo.toml:{number}: {line}: this crate {problem}"));
    }
    found
}

#[test]
fn a_crate_uses_only_crates_on_lower_rows() {
    let mut found = Vec::new();
    for (name, folder) in crate::crate_folders() {
        found.extend(violations(&name, &fs::read_to_string(folder.join("Cargo.toml")).unwrap()));
    }
    assert!(found.is_empty(), "\n{}\n", found.join("\n"));
}

#[test]
fn the_rows_list_only_crates_that_exist() {
    let folders = crate::crate_folders();
    for name in ROWS.concat() {
        assert!(folders.iter().any(|(folder, _)| folder == name), "crates/{name} does not exist: remove it from ROWS");
    }
}

#[test]
fn each_way_of_breaking_the_rows_is_found() {
    for (manifest, expected) in [
        ("[dependencies]\nwavetap-object.workspace = true # not wavetap-debug", 0),
        ("[dev-dependencies]\nwavetap-testkit.workspace = true", 0),
        ("[dependencies]\nwavetap-testkit.workspace = true", 1),
        ("[dependencies]\nwavetap-rewrite.workspace = true", 1),
        ("[dependencies]\ndriver = { package = \"wavetap-kfd\", path = \"../kfd\" }", 1),
        ("[target.'cfg(unix)'.build-dependencies.wavetap-debug]\nworkspace = true", 1),
    ] {
        assert_eq!(violations("emu", manifest).len(), expected, "{manifest}");
    }
    assert_eq!(violations("unlisted", "").len(), 1);
}
