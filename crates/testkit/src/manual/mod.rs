//! Checks on the project's Markdown pages: their commands print what they show, and their links lead somewhere.
//!
//! `docs/internals/testing.md` tells authors how to write a page that these checks can run.

mod links;
mod output;
mod shell;
mod steps;

use std::fs;
use std::path::{Path, PathBuf};

pub use links::broken_links;
use steps::Step;

use crate::workspace_root;

/// The pages whose commands are run. Those for contributors are left out, because their commands are the tests.
const USER_PAGES: [&str; 4] = ["README.md", "examples", "docs/guide", "docs/reference"];

/// What to do where a command prints something other than its page shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDifference {
    /// Report the difference.
    Fail,
    /// Write the new output into the page.
    Update,
}

/// A Markdown page with commands to run.
pub struct Page {
    path: PathBuf,
    text: String,
    steps: Vec<Step>,
}

impl Page {
    /// Every page for users that has a command.
    pub fn all() -> Vec<Page> {
        let files = USER_PAGES.iter().flat_map(|start| files_below(&workspace_root().join(start)));
        files.filter(|path| is_markdown(path)).map(Page::read).filter(|page| !page.steps.is_empty()).collect()
    }

    /// Reads the page at `path`.
    pub fn read(path: PathBuf) -> Page {
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
        Page { steps: steps::parse(&text), path, text }
    }

    /// The page's path from the top of the checkout.
    pub fn name(&self) -> &Path {
        self.path.strip_prefix(workspace_root()).unwrap_or(&self.path)
    }

    /// Whether the page builds a HIP program, and so needs the ROCm of `scripts/rocm-stack`.
    pub fn needs_rocm(&self) -> bool {
        self.steps.iter().any(|step| step.command.contains("hipcc"))
    }

    /// Runs the page's commands with this `wavetap` executable, and returns how many there were.
    ///
    /// The error describes each command that failed or printed something else.
    pub fn run(&self, wavetap: &Path, on_difference: OnDifference) -> Result<usize, String> {
        let outcomes = shell::run(&self.steps, wavetap, self.needs_rocm());
        let (mut problems, mut updated, mut copied) = (String::new(), String::new(), 0);
        for (index, (step, outcome)) in self.steps.iter().zip(outcomes).enumerate() {
            let place = format!("{}:{}: `{}`", self.name().display(), step.line, step.command);
            let shows_status = self.steps.get(index + 1).is_some_and(|next| next.command == "echo $?");
            let shown = &self.text[step.output.clone()];
            let printed = output::abridge(&outcome.printed, shown);
            if outcome.status != 0 && !shows_status {
                problems += &format!("{place} ended with status {}:\n{}\n", outcome.status, outcome.printed);
            } else if printed != shown && on_difference == OnDifference::Update && step.has_room_for_output {
                updated.extend([&self.text[copied..step.output.start], &printed]);
                copied = step.output.end;
            } else if printed != shown {
                problems += &format!("{place} printed\n{printed}but the page shows\n{shown}\n");
            }
        }
        if copied > 0 {
            fs::write(&self.path, updated + &self.text[copied..]).expect("the page is writable");
        }
        if problems.is_empty() { Ok(self.steps.len()) } else { Err(problems) }
    }
}

/// Renders Markdown with GitHub's tables.
pub fn to_html(markdown: &str) -> String {
    let mut html = String::new();
    let events = pulldown_cmark::Parser::new_ext(markdown, pulldown_cmark::Options::ENABLE_TABLES);
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// The files at or below `path`, in order, without Git's and Cargo's own folders.
fn files_below(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    if path.ends_with(".git") || path.join("CACHEDIR.TAG").exists() {
        return Vec::new();
    }
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.sort();
    paths.iter().flat_map(|path| files_below(path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The result of running a page with this text, and its text afterwards.
    fn run(text: &str, on_difference: OnDifference) -> (Result<usize, String>, String) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let result = Page::read(file.path().to_owned()).run(Path::new("/bin/cat"), on_difference);
        (result, fs::read_to_string(&file).unwrap())
    }

    #[test]
    fn the_commands_of_a_page_share_one_shell() {
        let page = "```console\n$ a=1\n```\n\n```sh\necho $a \\\n  2\n```\n\nIt prints:\n\n```text\n1 2\n```\n";
        assert_eq!(run(page, OnDifference::Fail).0, Ok(2));
    }

    #[test]
    fn other_output_fails_the_page_unless_it_is_to_be_updated() {
        let page = "```console\n$ seq 5\n0\n...\n5\n$ echo a >&2\n```\nText\n";
        let (result, text) = run(page, OnDifference::Fail);
        assert!(result.unwrap_err().contains(":2: `seq 5` printed\n1\n...\n5\n") && text == page);
        assert_eq!(run(page, OnDifference::Update).1, "```console\n$ seq 5\n1\n...\n5\n$ echo a >&2\na\n```\nText\n");
    }

    #[test]
    fn a_command_may_fail_only_if_the_page_shows_its_status() {
        assert!(run("```console\n$ (exit 3)\n```\n", OnDifference::Update).0.unwrap_err().contains("status 3"));
        assert_eq!(run("```console\n$ (exit 3)\n$ echo $?\n3\n```\n", OnDifference::Fail).0, Ok(2));
    }

    #[test]
    fn a_listing_must_match_its_file() {
        let page = "<!-- file: examples/normalize.c -->\n```c\nint main;\n```\n";
        assert!(run(page, OnDifference::Fail).0.unwrap_err().contains("amdgpu_kernel"));
    }
}
