//! Source-level information about the loaded code objects: symbols, lines, functions and breakpoint addresses.
//!
//! This module takes and returns run-time addresses. The exception is [`Entry`], whose addresses are those in the file.

mod compiler;
mod dwarf;
pub(crate) mod flow;
mod hoisted_constants;
mod image;
mod index;
mod lines;
mod linespec;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

pub(crate) use dwarf::{Bytes, Entry};
use gimli::{DW_AT_call_file, DW_AT_call_line, DW_TAG_inlined_subroutine};
pub(crate) use image::{Function, Image};
pub(crate) use lines::is_file_named;
#[cfg(test)]
pub(crate) use linespec::SEARCHES;
pub(crate) use linespec::{Linespec, split_signature};
use wavetap_object::Checksum;
use wavetap_object::text::escape;

use crate::target::Object;

/// All loaded code objects.
#[derive(Default)]
pub(crate) struct Program {
    /// The objects in load order.
    images: Vec<Rc<Image>>,
    /// The same objects, sorted by the address of their code.
    by_address: Vec<Rc<Image>>,
    /// The URI and base of each object that cannot be debugged, so that the user is warned of it only once.
    skipped: HashSet<(String, u64)>,
}

/// The function and line of an address. An address in inlined code has one of these for each inlined call, and one for
/// the function that contains them.
#[derive(Clone, Debug, Default)]
pub(crate) struct SourceLocation {
    pub(crate) symbol: Option<Symbol>,
    /// The function's name, as GDB prints it in a frame.
    pub(crate) function: Option<String>,
    pub(crate) line: Option<Line>,
    /// The inlined calls that contain this location, outermost first.
    pub(crate) inlined: Vec<InlinedId>,
    /// The DWARF entries of the function and of its lexical blocks that contain the address, outermost first.
    pub(crate) blocks: Vec<Entry>,
}

/// A function or a variable of the ELF symbol table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Symbol {
    /// Demangled, and escaped for printing.
    pub(crate) name: String,
    pub(crate) range: Range<u64>,
}

/// The source line of an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Line {
    /// The file's name, as GDB prints it.
    pub(crate) file: String,
    /// The path at which to open the file.
    pub(crate) path: PathBuf,
    pub(crate) checksum: Option<Checksum>,
    pub(crate) number: u32,
    /// The addresses of the line table's row, extended over the following rows of the same line.
    pub(crate) range: Range<u64>,
    pub(crate) is_statement: bool,
}

/// Identifies an inlined call within its code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InlinedId(usize);

impl Program {
    /// Replaces the list of loaded objects. Returns a warning for each new object that cannot be debugged.
    pub(crate) fn update(&mut self, objects: Vec<Object>) -> Vec<String> {
        let (known, mut warnings) = (std::mem::take(&mut self.images), Vec::new());
        let known: HashMap<_, _> = known.iter().map(|image| (image.base(), image)).collect();
        for object in objects {
            if let Some(image) = known.get(&object.base).filter(|image| image.uri() == object.uri) {
                self.images.push(Rc::clone(image));
                continue;
            }
            match Image::open(&object) {
                Ok(image) => self.images.push(Rc::new(image)),
                Err(reason) => {
                    let warning = format!("skipping the code object {}: {reason}", object.uri);
                    warnings.extend(self.skipped.insert((object.uri, object.base)).then_some(warning));
                }
            }
        }
        self.by_address = self.images.iter().filter(|image| !image.code().is_empty()).cloned().collect();
        self.by_address.sort_by_key(|image| image.code().start);
        warnings
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.images.iter().map(Rc::as_ref)
    }

    pub(crate) fn image_at(&self, pc: u64) -> Option<&Image> {
        let below = &self.by_address[..self.by_address.partition_point(|image| image.code().start <= pc)];
        below.last().map(Rc::as_ref).filter(|image| image.code().contains(&pc))
    }

    /// The innermost of [`Self::source_locations`].
    pub(crate) fn source_location(&self, pc: u64) -> SourceLocation {
        self.source_locations(pc).swap_remove(0)
    }

    /// The source locations of `pc`, from the innermost inlined call out to the containing function. There is always at
    /// least one.
    pub(crate) fn source_locations(&self, pc: u64) -> Vec<SourceLocation> {
        self.image_at(pc).map_or_else(|| vec![SourceLocation::default()], |image| source_locations_in(image, pc))
    }

    /// The first address at which the arguments of the function that starts at `entry` can be read.
    pub(crate) fn after_prologue(&self, entry: u64) -> Option<u64> {
        self.image_at(entry)?.after_prologue(entry)
    }

    /// The function symbol that contains `pc`.
    pub(crate) fn function_symbol_at(&self, pc: u64) -> Option<Symbol> {
        self.image_at(pc)?.function_at(pc).map(Function::symbol)
    }

    /// The function or variable symbol that contains a global address.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<Symbol> {
        self.images().find_map(|image| image.symbol_at(address))
    }

    /// The text that follows a global address when it is printed, as in ` <table+8>`. Empty if no symbol contains it.
    pub(crate) fn symbol_suffix(&self, address: u64) -> String {
        match self.symbol_at(address) {
            Some(symbol) if symbol.range.start == address => format!(" <{}>", symbol.name),
            Some(symbol) => format!(" <{}+{}>", symbol.name, address - symbol.range.start),
            None => String::new(),
        }
    }

    /// The sorted names of all functions, for completion and suggestions.
    pub(crate) fn function_names(&self) -> Vec<String> {
        let described = self.images().filter_map(Image::index).flat_map(|index| &index.functions);
        let symbols = self.images().flat_map(Image::functions).map(|function| function.symbol().name);
        let symbols = symbols.map(|name| linespec::split_signature(&name).0.to_owned());
        sorted(described.filter_map(Entry::qualified_name).chain(symbols))
    }

    pub(crate) fn file_names(&self) -> Vec<String> {
        let files = self.images().filter_map(Image::lines).flat_map(lines::Lines::files_with_code);
        sorted(files.filter_map(|file| Some(escape(&file.path.file_name()?.to_string_lossy()).into_owned())))
    }
}

fn source_locations_in(image: &Image, pc: u64) -> Vec<SourceLocation> {
    let (symbol, line) = (image.function_at(pc).map(Function::symbol), image.line_at(pc));
    let function = symbol.as_ref().map(|symbol| symbol.name.clone());
    let mut locations = vec![SourceLocation { symbol, function, line, ..SourceLocation::default() }];
    for block in image.blocks_at(pc) {
        let mut location = locations.remove(0);
        if block.tag() == DW_TAG_inlined_subroutine {
            locations.insert(0, SourceLocation { line: call_line(image, &block, pc), ..location.clone() });
            location.inlined.push(InlinedId(block.id()));
            location.blocks.clear();
        }
        if location.blocks.is_empty() {
            location.function = block.qualified_name().or(location.function);
        }
        location.blocks.push(block);
        locations.insert(0, location);
    }
    locations
}

/// The source line of the inlined `call`. Its range is the part of the call's code that contains `pc`.
fn call_line(image: &Image, call: &Entry, pc: u64) -> Option<Line> {
    let file = image.lines()?.file(call.unit_number(), call.number(DW_AT_call_file)?)?;
    let number = u32::try_from(call.number(DW_AT_call_line)?).ok().filter(|&number| number != 0)?;
    let range = call.ranges().into_iter().map(|range| image.relocate(range)).find(|range| range.contains(&pc))?;
    Some(Line {
        file: file.name.clone(),
        path: file.path.clone(),
        checksum: file.checksum,
        number,
        range,
        is_statement: true,
    })
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
