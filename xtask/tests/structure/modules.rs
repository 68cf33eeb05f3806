//! The top-level modules of a crate do not import each other in a cycle, and the debugger's form layers.
//!
//! A file counts as the top-level module that it lies in. A name that `lib.rs` re-exports counts as the module that it
//! comes from. What `lib.rs` defines itself belongs to no module.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use crate::imports::{Import, scan};
use crate::tokens::tokenize;

/// The modules of `crates/debug`, from the top layer down. A module may import only those in lower layers.
const DEBUGGER_LAYERS: &[&[&str]] =
    &[&["dap"], &["console"], &["session"], &["expression"], &["value", "stack"], &["source"], &["target"]];

/// The text of each source file, by its path in `src/`.
type Sources = BTreeMap<String, String>;

/// For each module, the modules that it imports, each with the source lines that do so.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, BTreeSet<String>>>;

fn read_sources(folder: &Path, root: &Path, sources: &mut Sources) {
    for path in crate::children(folder) {
        if path.is_dir() {
            read_sources(&path, root, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(path.strip_prefix(root).unwrap().display().to_string(), fs::read_to_string(&path).unwrap());
        }
    }
}

/// The path of the module in a file: `a/b.rs` and `a/b/mod.rs` both hold `a::b`.
fn module_of(file: &str) -> Vec<&str> {
    let path = file.trim_end_matches(".rs").trim_end_matches("/mod");
    if matches!(path, "lib" | "main") { Vec::new() } else { path.split('/').collect() }
}

/// For each name at the crate's root, the top-level module that it is or comes from.
fn root_names(sources: &Sources) -> BTreeMap<&str, &str> {
    let modules: BTreeSet<&str> = sources.keys().filter_map(|file| module_of(file).first().copied()).collect();
    let mut names = BTreeMap::new();
    let root = sources.get("lib.rs").or(sources.get("main.rs")).expect("a crate has src/lib.rs or src/main.rs");
    for Import { path, name, .. } in scan(root, &[]).imports {
        let Some(&module) = path.first().filter(|first| modules.contains(*first)) else { continue };
        if name != "*" {
            names.insert(name, module);
            continue;
        }
        for (_, text) in sources.iter().filter(|(file, _)| module_of(file).starts_with(&path[..path.len() - 1])) {
            for [keyword, item] in tokenize(text).array_windows() {
                if matches!(keyword.text, "const" | "enum" | "fn" | "static" | "struct" | "trait" | "type") {
                    names.entry(item.text).or_insert(module);
                }
            }
        }
    }
    names.extend(modules.into_iter().map(|module| (module, module)));
    names
}

fn import_graph(sources: &Sources) -> Graph<'_> {
    let (names, mut graph) = (root_names(sources), Graph::new());
    let scans: Vec<_> = sources.iter().map(|(file, text)| (file, text, scan(text, &module_of(file)))).collect();
    let test_modules: Vec<_> = scans.iter().flat_map(|(.., scan)| &scan.test_modules).collect();
    for (file, text, scan) in &scans {
        let module = module_of(file);
        if module.is_empty() || test_modules.iter().any(|test_module| module.starts_with(test_module)) {
            continue;
        }
        for Import { path, line, .. } in &scan.imports {
            // A glob of the root imports whichever of the root's names the file goes on to use.
            let used = match path[..] {
                ["*"] => tokenize(text).iter().map(|token| token.text).collect(),
                _ => Vec::from_iter(path.first().copied()),
            };
            for &target in used.iter().filter_map(|name| names.get(name)).filter(|&&target| target != module[0]) {
                let quoted = format!("{file}:{line}: {}", text.lines().nth(line - 1).unwrap().trim());
                graph.entry(module[0]).or_default().entry(target).or_default().insert(quoted);
            }
        }
    }
    graph
}

/// The shortest chain of imports that leads from `start` back to it. It ends with `start` again.
fn shortest_cycle<'a>(graph: &Graph<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut chains, mut visited) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(chain) = chains.pop_front() {
        for &next in graph.get(chain[chain.len() - 1]).into_iter().flat_map(BTreeMap::keys) {
            let longer = [&chain[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if visited.insert(next) {
                chains.push_back(longer);
            }
        }
    }
    None
}

/// Describes the shortest cycle through each module, with the lines that form it.
fn cycles(sources: &Sources) -> Vec<String> {
    let graph = import_graph(sources);
    let mut descriptions = BTreeMap::new();
    for cycle in graph.keys().filter_map(|module| shortest_cycle(&graph, module)) {
        let mut text = cycle.join(" -> ");
        for [from, to] in cycle.array_windows() {
            text += &format!("\n  {from} imports {to}:");
            text.extend(graph[from][to].iter().map(|line| format!("\n    {line}")));
        }
        descriptions.entry(BTreeSet::from_iter(cycle)).or_insert(text);
    }
    descriptions.into_values().collect()
}

#[test]
fn the_top_level_modules_of_a_crate_form_no_cycle() {
    let mut found = Vec::new();
    for (name, folder) in crate::crate_folders() {
        let (root, mut sources) = (folder.join("src"), Sources::new());
        read_sources(&root, &root, &mut sources);
        found.extend(cycles(&sources).iter().map(|cycle| format!("in crates/{name}/src: {cycle}")));
    }
    assert!(found.is_empty(), "\n{}\n", found.join("\n\n"));
}

#[test]
fn each_module_of_the_debugger_imports_only_lower_layers() {
    let (_, folder) = crate::crate_folders().into_iter().find(|(name, _)| name == "debug").unwrap();
    let (root, mut sources) = (folder.join("src"), Sources::new());
    read_sources(&root, &root, &mut sources);
    let graph = import_graph(&sources);
    for (depth, layer) in DEBUGGER_LAYERS.iter().enumerate() {
        for module in *layer {
            assert!(root.join(module).is_dir(), "crates/debug has no module `{module}`");
            let Some(imports) = graph.get(module) else { continue };
            for not_lower in DEBUGGER_LAYERS[..=depth].concat() {
                assert_eq!(imports.get(not_lower), None, "`{module}` must not import `{not_lower}`");
            }
        }
    }
}

/// The cycles of a crate in which `high` imports `low`, and `low/inner.rs` has this text.
fn cycles_with(inner: &str) -> Vec<String> {
    let files = [
        ("lib.rs", "mod high; mod low; pub use high::{Named as Renamed}; pub use self::high::*; pub use low::Low;"),
        ("high.rs", "use crate::Low;\npub struct Named; pub struct Globbed;"),
        ("low/mod.rs", "mod inner; #[cfg(test)] mod tests; pub struct Low;"),
        ("low/tests.rs", "use crate::high::Named;"),
        ("low/inner.rs", inner),
    ];
    cycles(&files.into_iter().map(|(file, text)| (file.to_owned(), text.to_owned())).collect())
}

#[test]
fn a_cycle_is_reported_with_the_lines_that_form_it() {
    let expected = "high -> low -> high
  high imports low:
    high.rs:1: use crate::Low;
  low imports high:
    low/inner.rs:2: use crate::{Low, Renamed};";
    assert_eq!(cycles_with("//! Inner.\nuse crate::{Low, Renamed};"), [expected]);
}

#[test]
fn every_spelling_of_an_import_counts() {
    for inner in [
        "use crate::high;",
        "use crate::{low::{self, Low as Other}, high::*,};",
        "use super::super::Globbed;",
        "use crate::*; fn f(_: Renamed) {}",
        "fn f<'a>(_: &'a u8) { let _ = ('\"', '\\'', crate::high::f::<u8>()); }",
        "macro_rules! m { () => { $crate::Renamed } }",
        "mod deeper { fn f() {} use super::super::super::high; }",
        "#[cfg(test)] mod tests { fn f() {} } use crate::high;",
    ] {
        assert_eq!(cycles_with(inner).len(), 1, "{inner}");
    }
}

#[test]
fn comments_literals_and_unit_tests_import_nothing() {
    for inner in [
        "/// See [`crate::high`].\n/* /* nested */ crate::high */",
        r##"const TEXTS: [&str; 2] = ["\" crate::high", r#"" crate::high"#];"##,
        "use super::high; mod deeper { use super::super::high; }",
        "use crate::*; fn f(_: Low) {}",
        "#[cfg(test)] mod tests { fn f() {} use crate::high; }",
    ] {
        assert_eq!(cycles_with(inner), [""; 0], "{inner}");
    }
}
