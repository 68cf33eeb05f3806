//! Finds the paths with which one source file reaches into the rest of its crate.

use crate::tokens::{Token, tokenize, word_length};

/// One path of a `use` declaration, or a path in the code that starts with `crate` or `super`.
pub struct Import<'a> {
    /// The path, relative to the crate's root. That of a glob ends in `*`.
    pub path: Vec<&'a str>,
    /// The name after `as`, or else the path's last segment.
    pub name: &'a str,
    pub line: usize,
}

#[derive(Default)]
pub struct Scan<'a> {
    pub imports: Vec<Import<'a>>,
    /// The modules that the file declares with `#[cfg(test)] mod NAME;`.
    pub test_modules: Vec<Vec<&'a str>>,
}

/// Scans the file of the module with the path `module`. Modules under `#[cfg(test)]` are left out, because a unit test
/// may set up its input with the layers above.
pub fn scan<'a>(source: &'a str, module: &[&'a str]) -> Scan<'a> {
    let (tokens, mut scan) = (tokenize(source), Scan::default());
    let texts: Vec<&str> = tokens.iter().map(|token| token.text).collect();
    // For each open brace, the name of the inline module that it starts, if any.
    let mut braces: Vec<Option<&str>> = Vec::new();
    let mut position = 0;
    while position < texts.len() {
        let current = || module.iter().chain(braces.iter().flatten()).copied().collect::<Vec<_>>();
        position += match texts[position..] {
            ["#", "[", "cfg", "(", "test", ")", "]", "mod", name, ";", ..] => {
                scan.test_modules.push([current(), vec![name]].concat());
                10
            }
            ["#", "[", "cfg", "(", "test", ")", "]", "mod", _, "{", ..] => 9 + block_length(&texts[position + 9..]),
            // `pub(in crate::a)` grants access, and imports nothing.
            ["pub", "(", "in", ..] => texts[position..].iter().position(|&text| text == ")").unwrap(),
            ["mod", name, "{", ..] => {
                braces.push(Some(name));
                3
            }
            ["use", next, ..] if next != "<" => 1 + read_tree(&tokens[position + 1..], current(), &mut scan.imports),
            ["crate" | "super", "::", ..] => read_tree(&tokens[position..], current(), &mut scan.imports),
            ["{", ..] => {
                braces.push(None);
                1
            }
            ["}", ..] => {
                braces.pop();
                1
            }
            _ => 1,
        };
    }
    scan
}

/// The number of tokens from an opening brace to its closing one.
fn block_length(texts: &[&str]) -> usize {
    let mut depth = 0;
    let closes = |&text: &&str| {
        depth += i32::from(text == "{") - i32::from(text == "}");
        depth == 0
    };
    1 + texts.iter().position(closes).expect("braces are balanced")
}

/// Reads a tree such as `super::{a::B as C, d::*}`, which continues `path`. Returns the number of its tokens.
fn read_tree<'a>(tokens: &[Token<'a>], mut path: Vec<&'a str>, imports: &mut Vec<Import<'a>>) -> usize {
    let text = |position: usize| tokens.get(position).map_or("", |token| token.text);
    let mut position = 0;
    loop {
        match text(position) {
            "{" => {
                while !matches!(text(position), "}" | "") {
                    position += 1;
                    position += read_tree(&tokens[position..], path.clone(), imports);
                }
                return position + 1;
            }
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            segment if segment == "*" || word_length(segment) > 0 => path.push(segment),
            _ => return position,
        }
        if text(position + 1) != "::" || text(position + 2) == "<" {
            break;
        }
        position += 2;
    }
    let alias = (text(position + 1) == "as").then(|| text(position + 2));
    let name = alias.or(path.last().copied()).unwrap_or_default();
    imports.push(Import { path, name, line: tokens[position].line });
    position + if alias.is_some() { 3 } else { 1 }
}
