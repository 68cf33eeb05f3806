//! The code locations that breakpoints, `advance` and `list` take, and their addresses in the loaded code.

use std::fmt;

use crate::source::{Linespec, Program, SourceLocation, is_file_named};

/// A location in GPU code, as the user gave it. The code need not be loaded.
pub(crate) enum Location {
    Source(Linespec),
    /// `*FUNCTION+BYTES`: an offset from a function's first instruction.
    Offset(String, u64),
    Address(u64),
}

impl Location {
    /// The addresses that this names in the loaded code. Empty if there are none.
    pub(crate) fn resolve(&self, program: &Program) -> Vec<u64> {
        let mut addresses = match self {
            Self::Source(spec) => program.resolve(spec),
            Self::Offset(function, offset) => {
                let addresses = program.resolve(&Linespec::Function(function.clone())).into_iter();
                let symbols = addresses
                    .filter_map(|address| program.function_symbol_at(address))
                    .filter(|it| it.name.contains(function.as_str()));
                symbols.map(|symbol| symbol.range.start.wrapping_add(*offset)).collect()
            }
            Self::Address(address) => vec![*address],
        };
        addresses.retain(|&address| program.image_at(address).is_some());
        addresses.dedup();
        addresses
    }

    /// The source location that this names at `address`, which is one of its addresses. In inlined code an address has
    /// several.
    pub(crate) fn source_location(&self, program: &Program, address: u64) -> SourceLocation {
        let mut sources = program.source_locations(address);
        sources.swap_remove(self.frame_index(&sources))
    }

    /// The index of the source location that this names, among those of one address, innermost first.
    pub(super) fn frame_index(&self, sources: &[SourceLocation]) -> usize {
        match self {
            Self::Source(Linespec::Function(name) | Linespec::FunctionIn { name, .. }) => {
                let found =
                    sources.iter().position(|it| it.function.as_deref().is_some_and(|it| function_matches(it, name)));
                found.unwrap_or(sources.len() - 1)
            }
            Self::Source(Linespec::Line { file, line }) => {
                let lines =
                    sources.iter().enumerate().filter_map(|(index, source)| Some((index, source.line.as_ref()?)));
                let later = lines.filter(|(_, it)| is_file_named(&it.path, file) && it.number >= *line);
                later.min_by_key(|(_, it)| it.number).map_or(0, |(index, _)| index)
            }
            Self::Offset(..) | Self::Address(_) => 0,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(Linespec::Function(name)) => f.write_str(name),
            Self::Source(Linespec::FunctionIn { file, name }) => write!(f, "{file}:{name}"),
            Self::Source(Linespec::Line { file, line }) => write!(f, "{file}:{line}"),
            Self::Offset(name, 0) => write!(f, "*{name}"),
            Self::Offset(name, offset) => write!(f, "*{name}+{offset}"),
            Self::Address(address) => write!(f, "*{address:#x}"),
        }
    }
}

/// Whether `function` is the one that the user means by `name`, which may leave out scopes, template arguments and
/// parameters.
pub(crate) fn function_matches(function: &str, name: &str) -> bool {
    let [function, name] = [function, name].map(|it| it.split(['<', '(']).next().unwrap_or(it));
    function.strip_suffix(name).is_some_and(|before| before.is_empty() || before.ends_with([':', ' ']))
}
