//! One loaded code object. Each of its tables is read on first use, because most objects are never looked at.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use wavetap_isa::{Inst, Isa, Operand, Space, Special};
use wavetap_object::elf::{SymbolKind, SymbolSection};
use wavetap_object::text::escape;
use wavetap_object::{CodeObject, OsAbi, demangle};

use super::compiler::Compiler;
use super::dwarf::{Entry, Tree};
use super::flow::Flow;
use super::index::Index;
use super::lines::Lines;
use super::linespec::{Linespec, Matches};
use super::{Line, Symbol, hoisted_constants};
use crate::target::Object;

/// A loaded code object that can be debugged.
pub(crate) struct Image {
    uri: String,
    base: u64,
    bytes: Arc<[u8]>,
    code: Range<u64>,
    /// The addresses of all loaded sections, both code and data.
    extent: Range<u64>,
    has_debug_info: bool,
    functions: OnceCell<Vec<Function>>,
    variables: OnceCell<Vec<(String, Range<u64>)>>,
    tree: OnceCell<Result<Rc<Tree>, String>>,
    lines: OnceCell<Lines>,
    index: OnceCell<Index>,
    /// A cache of the addresses of each linespec. Every load resolves all breakpoints again, and must not search the
    /// older objects again.
    pub(super) matches: RefCell<BTreeMap<Linespec, Rc<Matches>>>,
}

/// A function symbol, with what has been computed about the function.
pub(crate) struct Function {
    /// The mangled name.
    pub(super) name: String,
    pub(crate) range: Range<u64>,
    pub(crate) is_kernel: bool,
    /// For a kernel, the `__shared__` variables whose LDS offsets could be inferred.
    pub(crate) shared: OnceCell<Vec<(Entry, u64)>>,
    argument_slots: OnceCell<Vec<Range<u32>>>,
    pub(super) flow: OnceCell<Option<Rc<Flow>>>,
}

impl Function {
    pub(super) fn symbol(&self) -> Symbol {
        Symbol { name: escape(&demangle(&self.name)).into_owned(), range: self.range.clone() }
    }
}

impl Image {
    /// Parses a loaded object. The error says why it cannot be debugged.
    pub(super) fn open(loaded: &Object) -> Result<Self, String> {
        let bytes = loaded.bytes.clone()?;
        let object = CodeObject::parse(&bytes).map_err(|error| error.to_string())?;
        match (object.os_abi(), object.version()) {
            (OsAbi::Hsa, Some(version @ ..3)) => return Err(format!("its version is {version}, and 3 is the oldest")),
            (OsAbi::Hsa, _) => {}
            (other, _) => return Err(format!("its OS ABI is {other}, not HSA")),
        }
        let span = |code_only: bool| {
            let sections =
                object.sections().iter().filter(|it| it.is_allocated() && (it.is_executable() || !code_only));
            let start = sections.clone().map(|section| section.address).min().unwrap_or(0);
            let end = sections.map(|section| section.address.saturating_add(section.size)).max().unwrap_or(0);
            start.wrapping_add(loaded.base)..end.wrapping_add(loaded.base)
        };
        Ok(Self {
            uri: loaded.uri.clone(),
            base: loaded.base,
            code: span(true),
            extent: span(false),
            has_debug_info: object.elf().section_by_name(".debug_info").is_some(),
            functions: OnceCell::new(),
            variables: OnceCell::new(),
            tree: OnceCell::new(),
            lines: OnceCell::new(),
            index: OnceCell::new(),
            matches: RefCell::default(),
            bytes: Arc::clone(&bytes),
        })
    }

    pub(crate) fn uri(&self) -> &str {
        &self.uri
    }

    /// The load bias: a run-time address is the address in the file plus this.
    pub(crate) fn base(&self) -> u64 {
        self.base
    }

    pub(crate) fn code(&self) -> Range<u64> {
        self.code.clone()
    }

    pub(crate) fn has_debug_info(&self) -> bool {
        self.has_debug_info
    }

    /// What is wrong with the debug information, if some of it cannot be read.
    pub(crate) fn debug_info_error(&self) -> Option<String> {
        self.tree();
        match self.tree.get()? {
            Ok(tree) => tree.error.map(|error| error.to_string()),
            Err(reason) => Some(reason.clone()),
        }
    }

    pub(crate) fn object(&self) -> Option<CodeObject<'_>> {
        CodeObject::parse(&self.bytes).ok()
    }

    pub(super) fn compiler(&self) -> Option<Compiler> {
        let comment = String::from_utf8_lossy(self.object()?.elf().section_by_name(".comment")?.data);
        // Bitcode that was linked in, such as ROCm's device libraries, adds the name of an older compiler.
        comment.split('\0').filter_map(Compiler::named_in).max_by_key(|compiler| compiler.version)
    }

    pub(super) fn relocate(&self, range: Range<u64>) -> Range<u64> {
        range.start.wrapping_add(self.base)..range.end.wrapping_add(self.base)
    }

    /// The function symbols, sorted by address.
    pub(crate) fn functions(&self) -> &[Function] {
        self.functions.get_or_init(|| {
            let all = self.object().and_then(|object| object.functions().ok()).unwrap_or_default();
            let mut all: Vec<_> = (all.into_iter())
                .map(|it| Function {
                    range: self.relocate(it.range()),
                    name: it.name.into_owned(),
                    is_kernel: it.is_kernel,
                    shared: OnceCell::new(),
                    argument_slots: OnceCell::new(),
                    flow: OnceCell::new(),
                })
                .collect();
            all.sort_by_key(|function| function.range.start);
            all
        })
    }

    pub(crate) fn function_at(&self, pc: u64) -> Option<&Function> {
        let all = self.functions();
        all[..all.partition_point(|function| function.range.start <= pc)].last().filter(|it| it.range.contains(&pc))
    }

    /// The function whose code an entry describes.
    pub(crate) fn function_of(&self, entry: &Entry) -> Option<&Function> {
        self.function_at(entry.entry_pc()?.wrapping_add(self.base))
    }

    /// The number of bytes of LDS that a kernel's static variables take.
    pub(crate) fn lds_size(&self, kernel: &Function) -> Option<u32> {
        Some(self.object()?.kernel(&kernel.name).ok()?.descriptor.lds_size())
    }

    /// Where a kernel's explicit arguments are in its kernarg segment.
    pub(crate) fn argument_slots<'a>(&self, kernel: &'a Function) -> &'a [Range<u32>] {
        kernel.argument_slots.get_or_init(|| {
            let all = self.object().and_then(|object| object.kernel(&kernel.name).ok()?.arguments().ok());
            let explicit = all.into_iter().flatten().filter(|argument| !argument.kind.is_hidden());
            explicit.map(|argument| argument.offset..argument.offset.saturating_add(argument.size)).collect()
        })
    }

    /// Whether any function other than a kernel accesses LDS or makes a pointer into it.
    pub(crate) fn has_functions_that_use_lds(&self) -> bool {
        let uses_lds = |inst: Inst| {
            inst.memory().is_some_and(|access| access.space == Space::Lds)
                || inst.operands().any(|(_, operand)| operand == Operand::Special(Special::SharedBase))
        };
        let Some(object) = self.object() else { return true };
        object.functions().unwrap_or_default().iter().filter(|function| !function.is_kernel).any(|function| {
            let Ok(isa) = Isa::new(object.chip(), function.wave_size) else { return true };
            isa.instructions(function.code).any(|(_, inst)| inst.is_ok_and(uses_lds))
        })
    }

    /// The symbol table's variables, with their mangled names.
    fn variables(&self) -> &[(String, Range<u64>)] {
        self.variables.get_or_init(|| {
            let symbols = self.object().and_then(|object| object.symbols().ok()).unwrap_or_default();
            (symbols.into_iter())
                .filter(|it| it.kind == SymbolKind::OBJECT && matches!(it.section, SymbolSection::Index(_)))
                .map(|it| (it.name.into_owned(), self.relocate(it.value..it.value.saturating_add(it.size))))
                .collect()
        })
    }

    /// The address of the variable symbol with this name, which may be mangled or demangled.
    pub(crate) fn variable_named(&self, name: &str) -> Option<u64> {
        let found = self.variables().iter().find(|(mangled, _)| mangled == name || escape(&demangle(mangled)) == name);
        found.map(|(_, range)| range.start)
    }

    /// For the address of the symbol `NAME.managed`, returns that of `NAME`, which holds the pointer to the variable.
    pub(crate) fn pointer_to_managed(&self, address: u64) -> Option<u64> {
        let mut here = self.variables().iter().filter(|(_, range)| range.start == address);
        self.variable_named(here.find_map(|(name, _)| name.strip_suffix(".managed"))?)
    }

    pub(super) fn symbol_at(&self, address: u64) -> Option<Symbol> {
        if !self.extent.contains(&address) {
            return None;
        }
        self.function_at(address).map(Function::symbol).or_else(|| {
            let (name, range) = self.variables().iter().find(|(_, range)| range.contains(&address))?;
            Some(Symbol { name: escape(&demangle(name)).into_owned(), range: range.clone() })
        })
    }

    fn tree(&self) -> Option<&Rc<Tree>> {
        let load = || CodeObject::parse(&self.bytes).and_then(|object| Tree::load(&object)).map(Rc::new);
        self.has_debug_info.then(|| self.tree.get_or_init(|| load().map_err(|it| it.to_string())))?.as_ref().ok()
    }

    pub(super) fn lines(&self) -> Option<&Lines> {
        let (tree, index) = (self.tree()?, self.index()?);
        Some(self.lines.get_or_init(|| {
            let mut lines = Lines::read(tree);
            self.object().inspect(|object| hoisted_constants::correct_lines(&mut lines, index, object));
            lines
        }))
    }

    pub(crate) fn index(&self) -> Option<&Index> {
        self.tree().map(|tree| self.index.get_or_init(|| Index::build(tree)))
    }

    /// The function, lexical blocks and inlined calls that contain `pc`, outermost first.
    pub(crate) fn blocks_at(&self, pc: u64) -> Vec<Entry> {
        self.index().map_or_else(Vec::new, |index| index.blocks_at(pc.wrapping_sub(self.base)))
    }

    pub(super) fn line_at(&self, pc: u64) -> Option<Line> {
        let end = self.function_at(pc).map_or(u64::MAX, |function| function.range.end.wrapping_sub(self.base));
        let lines = self.lines()?;
        let row = lines.row_at(pc.wrapping_sub(self.base), end)?;
        let file = lines.file_of(&row);
        let (number, is_statement) = (row.line, row.is_statement);
        Some(Line {
            file: file.name.clone(),
            path: file.path.clone(),
            checksum: file.checksum,
            number,
            range: self.relocate(row.range),
            is_statement,
        })
    }

    /// The address at which the line table ends the prologue of the function that starts at `entry`.
    pub(crate) fn after_prologue(&self, entry: u64) -> Option<u64> {
        let end = self.function_at(entry)?.range.end;
        let mut rows = self.lines()?.rows_in(entry.wrapping_sub(self.base)..end.wrapping_sub(self.base));
        // Assembly code has lines but marks no end of a prologue, so fall back to the first row.
        let row = rows.clone().find(|row| row.ends_prologue).or_else(|| rows.next())?;
        Some(row.range.start.wrapping_add(self.base))
    }
}
