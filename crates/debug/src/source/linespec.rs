//! Resolves a linespec, which is GDB's term for a function or a source line as the user names it, to breakpoint
//! addresses.

use std::collections::BTreeMap;
use std::rc::Rc;

use wavetap_object::demangle;

use super::{Entry, Image, Program};

/// A function or a source line, as the user names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Linespec {
    /// A function, written as `k`, `ns::k`, `k<int>`, `k(int*)` or its mangled name.
    Function(String),
    /// `FILE:FUNCTION`. `file` matches any path that ends with it.
    FunctionIn { file: String, name: String },
    /// `FILE:LINE`. `file` matches any path that ends with it.
    Line { file: String, line: u32 },
}

/// The addresses of a linespec in one code object.
pub(super) struct Matches {
    /// For `FILE:LINE`, the first line at or after it that has code in this object.
    line: Option<u32>,
    addresses: Vec<u64>,
}

impl Matches {
    fn of(image: &Image, spec: &Linespec) -> Rc<Self> {
        let known = image.matches.borrow().get(spec).cloned();
        known.unwrap_or_else(|| {
            let matches = Rc::new(Self::search(image, spec));
            image.matches.borrow_mut().insert(spec.clone(), matches.clone());
            matches
        })
    }

    fn search(image: &Image, spec: &Linespec) -> Self {
        #[cfg(test)]
        SEARCHES.set(SEARCHES.get() + 1);
        match spec {
            Linespec::Function(name) => Self { line: None, addresses: function_addresses(image, name) },
            Linespec::FunctionIn { file, name } => {
                let mut addresses = function_addresses(image, name);
                let is_in_file = |source: &super::SourceLocation| {
                    source.line.as_ref().is_some_and(|it| super::is_file_named(&it.path, file))
                };
                addresses.retain(|&breakpoint| super::source_locations_in(image, breakpoint).iter().any(is_in_file));
                Self { line: None, addresses }
            }
            Linespec::Line { file, line } => {
                let line = statements(image, file).map(|(number, _)| number).filter(|number| number >= line).min();
                Self { line, addresses: line.map_or(Vec::new(), |line| line_addresses(image, file, line)) }
            }
        }
    }
}

#[cfg(test)]
thread_local! {
    /// The number of searches that this thread has made, with which a test checks the cache.
    pub(crate) static SEARCHES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Program {
    /// The sorted addresses at which a breakpoint on `spec` goes. Empty if no loaded code matches.
    pub(crate) fn resolve(&self, spec: &Linespec) -> Vec<u64> {
        let found: Vec<_> = self.images().map(|image| Matches::of(image, spec)).collect();
        let nearest_line = found.iter().filter_map(|matches| matches.line).min();
        let nearest = found.iter().filter(|matches| matches.line == nearest_line);
        let mut addresses: Vec<u64> = nearest.flat_map(|matches| &matches.addresses).copied().collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    /// The start address and the DWARF entry of each function with this name. Inlined copies are left out.
    pub(crate) fn functions_named(&self, name: &str) -> Vec<(u64, Option<Entry>)> {
        let described = |image: &Image, start| (start, image.blocks_at(start).into_iter().next());
        self.images().flat_map(|image| starts(image, name).map(move |start| described(image, start))).collect()
    }
}

fn starts<'a>(image: &'a Image, name: &'a str) -> impl Iterator<Item = u64> + 'a {
    let pattern = Pattern::new(name);
    let matching = image.functions().iter().filter(move |function| pattern.matches_symbol(&function.name));
    matching.map(|function| function.range.start)
}

/// The address after the prologue of each function of this name, and the start of each inlined copy.
fn function_addresses(image: &Image, name: &str) -> Vec<u64> {
    let past_prologue = |start| image.after_prologue(start).unwrap_or(start);
    let (pattern, mut matches) = (Pattern::new(name), starts(image, name).map(past_prologue).collect::<Vec<_>>());
    for function in image.index().iter().flat_map(|index| &index.functions) {
        if let Some(start) = pattern.matches_entry(function).then(|| function.entry_pc()).flatten() {
            let start = start.wrapping_add(image.base());
            matches.push(if function.tag() == gimli::DW_TAG_subprogram { past_prologue(start) } else { start });
        }
    }
    matches
}

/// The line and the address of each statement in `file`.
fn statements<'a>(image: &'a Image, file: &'a str) -> impl Iterator<Item = (u32, u64)> + 'a {
    let rows = image.lines().into_iter().flat_map(move |lines| lines.rows_of(file)).filter(|row| row.is_statement);
    let calls = image.index().into_iter().flat_map(|index| &index.functions).filter_map(move |call| {
        let caller = image.lines()?.file(call.unit_number(), call.number(gimli::DW_AT_call_file)?)?;
        caller.is_named(file).then_some(())?;
        Some((u32::try_from(call.number(gimli::DW_AT_call_line)?).ok()?, call.entry_pc()?))
    });
    rows.map(|row| (row.line, row.range.start)).chain(calls).map(|(line, at)| (line, at.wrapping_add(image.base())))
}

/// The address of the line's first statement in each function and each inlined copy.
fn line_addresses(image: &Image, file: &str, line: u32) -> Vec<u64> {
    let mut first = BTreeMap::new();
    for (_, address) in statements(image, file).filter(|&(number, _)| number == line) {
        let sources = super::source_locations_in(image, address);
        let is_on_line = |source: &&super::SourceLocation| source.line.as_ref().is_some_and(|it| it.number == line);
        // Take the outermost, so that a line gets one breakpoint even if it calls a function that is defined on that
        // line.
        let source = sources.iter().rev().find(is_on_line).unwrap_or(&sources[0]);
        let start = source.symbol.as_ref().map(|symbol| symbol.range.start);
        let body = start.and_then(|start| image.after_prologue(start)).filter(|_| start == Some(address));
        let (owner, breakpoint) = ((start, source.inlined.last().map(|call| call.0)), body.unwrap_or(address));
        first.entry(owner).and_modify(|known: &mut u64| *known = breakpoint.min(*known)).or_insert(breakpoint);
    }
    first.into_values().collect()
}

/// A function's name as a user writes it.
struct Pattern<'a> {
    text: &'a str,
    name: String,
    parameters: Option<String>,
    /// The unqualified name. A matching mangled name must contain it, which saves demangling the others.
    stem: &'a str,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str) -> Self {
        let text = text.trim().trim_matches('\'');
        let (name, parameters) = split_signature(text);
        let last = outside_brackets(name).filter(|&(_, character)| character == ':').last().map_or(0, |(at, _)| at + 1);
        let stem = name[last..].trim_start_matches('~').split('<').next().filter(|it| !it.starts_with("operator"));
        Self {
            text,
            name: without_whitespace(name),
            parameters: parameters.map(canonical_parameters),
            stem: stem.unwrap_or(""),
        }
    }

    fn matches_symbol(&self, mangled: &str) -> bool {
        mangled == self.text
            || mangled.contains(self.stem) && {
                let demangled = demangle(mangled);
                let (name, parameters) = split_signature(&demangled);
                self.matches_name(name)
                    && (self.parameters.is_none() || self.parameters == parameters.map(canonical_parameters))
            }
    }

    fn matches_entry(&self, function: &Entry) -> bool {
        let by_name = || {
            function.name().is_some_and(|name| name.contains(self.stem))
                && function.qualified_name().is_some_and(|name| self.matches_name(&name))
        };
        self.parameters.is_none() && by_name()
            || function.text(gimli::DW_AT_linkage_name).is_some_and(|mangled| self.matches_symbol(&mangled))
    }

    /// As in GDB, the user may leave out leading scopes and template arguments. A leading `::` means the global scope.
    fn matches_name(&self, name: &str) -> bool {
        let bare: String = outside_brackets(name).map(|(_, character)| character).collect();
        [without_whitespace(name), without_whitespace(&bare)].iter().any(|name| match self.name.strip_prefix("::") {
            Some(whole) => name == whole,
            None => name.strip_suffix(&self.name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::")),
        })
    }
}

/// Splits a signature such as `void ns::k<int>(int*) const` into its name and its parameters.
pub(crate) fn split_signature(signature: &str) -> (&str, Option<&str>) {
    let mut depth = 0;
    let close = signature.rfind(')').filter(|&at| !signature[at..].contains(['>', ':']));
    let open = close.and_then(|close| {
        signature[..=close].rfind(|character| {
            depth += i32::from(character == ')') - i32::from(character == '(');
            depth == 0
        })
    });
    let (name, parameters) = match open.zip(close) {
        Some((open, close)) if !signature[..open].ends_with("operator") => {
            (signature[..open].trim_end(), Some(&signature[open + 1..close]))
        }
        _ => (signature, None),
    };
    let head = &name[..name.find("operator").unwrap_or(name.len())];
    let result_end = outside_brackets(head).filter(|&(_, character)| character == ' ').last();
    (result_end.map_or(name, |(at, _)| &name[at + 1..]), parameters)
}

/// The characters outside any `<>` or `()`, with their positions.
fn outside_brackets(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    text.char_indices().filter(move |&(_, character)| {
        let was_outside = depth == 0;
        depth += i32::from(matches!(character, '<' | '(')) - i32::from(matches!(character, '>' | ')'));
        was_outside && depth == 0
    })
}

fn without_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Normalises a parameter list, so that `const int *` equals `int const*`, and `void` equals an empty list.
fn canonical_parameters(parameters: &str) -> String {
    let plain = |parameter: &str| match parameter.trim().strip_prefix("const ") {
        Some(rest) => {
            let (base, declarator) = rest.split_at(rest.find(['*', '&']).unwrap_or(rest.len()));
            without_whitespace(&format!("{base}const{declarator}"))
        }
        None => without_whitespace(parameter),
    };
    if parameters.trim() == "void" {
        String::new()
    } else {
        parameters.split(',').map(plain).collect::<Vec<_>>().join(",")
    }
}
