//! Finds links and paths that lead to a file or a heading that does not exist.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{files_below, is_markdown};

/// The folders whose files the pages name in code spans.
const SOURCE_FOLDERS: [&str; 6] = ["bench/", "crates/", "examples/", "fuzz/", "scripts/", "xtask/"];

/// Describes each broken reference in the files below `root`.
///
/// Those are the links of Markdown files, the paths of sources that they give as code, and the paths of pages under
/// `docs` that any text file mentions. Addresses on the web are not followed.
pub fn broken_links(root: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for file in files_below(root) {
        // Files that are not text hold no links.
        let Ok(text) = fs::read_to_string(&file) else { continue };
        let targets = if is_markdown(&file) { markdown_targets(root, &file, &text) } else { page_paths(root, &text) };
        for Target { written, path, anchor } in targets {
            let has_anchor = |anchor| fs::read_to_string(&path).is_ok_and(|page| anchors(&page).contains(anchor));
            if !path.exists() || !anchor.as_ref().is_none_or(has_anchor) {
                broken.push(format!("{}: {written}", file.strip_prefix(root).unwrap_or(&file).display()));
            }
        }
    }
    broken
}

/// Where a reference leads.
struct Target {
    written: String,
    path: PathBuf,
    anchor: Option<String>,
}

impl Target {
    fn new(folder: &Path, written: &str) -> Target {
        let (path, anchor) = written.split_once('#').map_or((written, None), |(path, anchor)| (path, Some(anchor)));
        Target { written: written.to_owned(), path: folder.join(path), anchor: anchor.map(Into::into) }
    }
}

fn is_path_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "/._-#".contains(character)
}

fn markdown_targets(root: &Path, file: &Path, text: &str) -> Vec<Target> {
    let is_source = |code: &str| {
        SOURCE_FOLDERS.iter().any(|folder| code.starts_with(folder)) && code.chars().all(is_path_character)
    };
    let targets = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) if !dest_url.contains("://") => {
            let target = Target::new(file.parent().unwrap_or(root), &dest_url);
            vec![if dest_url.starts_with('#') { Target { path: file.to_owned(), ..target } } else { target }]
        }
        Event::Code(code) if is_source(&code) => vec![Target::new(root, &code)],
        Event::Code(code) => page_paths(root, &code),
        _ => Vec::new(),
    };
    Parser::new_ext(text, Options::ENABLE_TABLES).flat_map(targets).collect()
}

/// The pages that `text` names by their path from the top of the checkout.
fn page_paths(root: &Path, text: &str) -> Vec<Target> {
    let words =
        text.split(|it| !is_path_character(it)).map(|word| word.trim_start_matches("../").trim_end_matches('.'));
    words.filter(|word| word.starts_with("docs/") && word.contains(".md")).map(|it| Target::new(root, it)).collect()
}

/// The anchors that GitHub gives to the headings of a page.
fn anchors(page: &str) -> HashSet<String> {
    let (mut anchors, mut heading) = (HashSet::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut slug = heading.to_lowercase().replace(' ', "-");
                slug.retain(|it| it.is_alphanumeric() || "-_".contains(it));
                // A repeated heading gets a number.
                let mut names = [slug.clone()].into_iter().chain((1..).map(|number| format!("{slug}-{number}")));
                let unused = names.find(|name| !anchors.contains(name));
                anchors.extend(unused);
            }
            _ => {}
        }
    }
    anchors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_files_and_headings_are_found_in_pages_and_in_sources() {
        let root = tempfile::tempdir().unwrap();
        // The name is kept apart from the paths below, or the check of this very file would find them.
        let docs = "docs";
        fs::create_dir(root.path().join(docs)).unwrap();
        let write = |name: &str, text: &str| fs::write(root.path().join(name), text).unwrap();
        let page = "# The `--x` flag, again\n[a](#the---x-flag-again) [b](#b) [c](../c.rs) [d](d.md) `crates/e`";
        write(&format!("{docs}/a.md"), page);
        write("c.rs", &format!("// See {docs}/a.md. Or `{docs}/a.md#f`, or {docs}/g.md."));
        let expected = ["c.rs: D/a.md#f", "c.rs: D/g.md", "D/a.md: #b", "D/a.md: d.md", "D/a.md: crates/e"];
        assert_eq!(broken_links(root.path()), expected.map(|line| line.replace('D', docs)));
    }
}
