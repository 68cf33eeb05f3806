//! The documentation is true: its commands print what it shows, its links lead somewhere, and it has every option.

use std::fs;
use std::path::Path;

use wavetap_testkit::manual::{OnDifference, Page, broken_links};
use wavetap_testkit::{Run, workspace_root};

use crate::support::{BINARY, wavetap};

/// `cargo xtask conformance docs` runs the other pages.
#[test]
fn the_commands_of_pages_that_need_no_rocm_print_what_the_pages_show() {
    let pages: Vec<_> = Page::all().into_iter().filter(|page| !page.needs_rocm()).collect();
    assert!(pages.iter().any(|page| page.name() == Path::new("README.md")));
    let problems: String = pages.iter().filter_map(|it| it.run(Path::new(BINARY), OnDifference::Fail).err()).collect();
    assert!(problems.is_empty(), "{problems}If the new output is right, run `cargo xtask docs --update`.");
}

#[test]
fn no_link_or_path_leads_to_a_missing_file_or_heading() {
    let broken = broken_links(&workspace_root());
    assert!(broken.is_empty(), "these lead nowhere:\n{}", broken.join("\n"));
}

/// The index of the reference has a row for each command, which links to the pages that describe it.
#[test]
fn the_reference_of_each_command_has_every_option_of_its_help() {
    let folder = workspace_root().join("docs/reference");
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let (index, overview) = (read("README.md"), wavetap("--help").text());
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());

    let (mut checked, mut missing) = (0, Vec::new());
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        let row = index.lines().find(|line| line.starts_with(&format!("| `{command}` |")));
        let links = row.unwrap_or_else(|| panic!("the index has no row for `{command}`")).split("](").skip(1);
        let pages: String = links.filter_map(|link| link.split([')', '#']).next()).map(read).collect();
        let words: Vec<_> = pages.split(|it: char| !it.is_alphanumeric() && it != '-').collect();
        for option in options(&wavetap("help").arg(command).text()) {
            checked += 1;
            if !words.contains(&option) {
                missing.push(format!("{command} {option}"));
            }
        }
    }
    assert!(checked > 100, "only {checked} options were found: has the layout of the help changed?");
    assert!(missing.is_empty(), "the reference lacks: {}", missing.join(", "));
}

/// The short and long names of the options that a help text lists, apart from those of `--help` itself.
fn options(help: &str) -> Vec<&str> {
    // Descriptions that wrap are indented further than the names.
    let rows = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let names = rows.filter(|row| !row.contains("--help")).flat_map(|row| {
        row.split_whitespace().take_while(|word| word.starts_with('-')).map(|word| word.trim_end_matches([',', '.']))
    });
    names.collect()
}
