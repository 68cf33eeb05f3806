//! Turns addresses of loaded code into functions and source lines.

use std::collections::HashMap;

use wavetap_findings::{CodeLocation, Original, StackFrame};
use wavetap_isa::{Inst, Isa, WaveSize};
use wavetap_object::{CodeObject, DebugInfo, Function, Provenance, SourceLocation, demangle};

use super::{Module, Modules};

/// The endings that the rewriter gives to the names of a function's original and of its instrumented copy.
const REWRITER_SUFFIXES: [&str; 2] = [".original", ".wavetap"];

/// Looks up addresses, and reads the tables of each module only once. Damaged tables only make a location say less.
pub(crate) struct Symbolizer<'a> {
    modules: &'a Modules,
    /// By the module's base.
    tables: HashMap<u64, Tables<'a>>,
    /// By the address in memory. Deep recursion asks for the same few many times.
    frames: HashMap<u64, Vec<StackFrame>>,
}

struct Tables<'a> {
    functions: Vec<Function<'a>>,
    debug_info: Option<DebugInfo>,
}

impl<'a> Symbolizer<'a> {
    pub(crate) fn new(modules: &'a Modules) -> Self {
        Self { modules, tables: HashMap::new(), frames: HashMap::new() }
    }

    /// The location of the instruction at `pc`, which the calls at `callers` led to. It names no kernel.
    pub(crate) fn locate(&mut self, pc: u64, instruction: Option<Inst>, callers: &[u64]) -> CodeLocation {
        let mut location = CodeLocation::default();
        location.address = Some(pc);
        location.instruction = instruction.map(|instruction| instruction.to_string());
        if let Some(Module { base, code }) = self.modules.containing(pc) {
            location.uri = Some(code.uri().to_owned());
            location.address = Some(pc - base);
            location.original = original_of(code.object(), pc - base);
        }
        location.set_frames([pc].iter().chain(callers).flat_map(|&address| self.frames_at(address)).collect());
        location
    }

    /// The instruction at `pc`, as a wave of this size reads it.
    pub(crate) fn instruction_at(&self, pc: u64, size: WaveSize) -> Option<Inst> {
        let Module { base, code } = self.modules.containing(pc)?;
        Isa::new(code.object().chip(), size).ok()?.decode(code.object().bytes_at(pc - base)?).ok()
    }

    /// The function that holds `pc`, after the functions that were inlined there.
    fn frames_at(&mut self, pc: u64) -> Vec<StackFrame> {
        let look_up = || match self.modules.containing(pc) {
            Some(Module { base, code }) => {
                self.tables.entry(base).or_insert_with(|| Tables::of(code.object())).frames_at(code.object(), pc - base)
            }
            None => vec![StackFrame { address: pc, ..StackFrame::default() }],
        };
        self.frames.entry(pc).or_insert_with(look_up).clone()
    }
}

impl<'a> Tables<'a> {
    fn of(object: &CodeObject<'a>) -> Self {
        Self { functions: object.functions().unwrap_or_default(), debug_info: object.debug_info().ok() }
    }

    fn frames_at(&self, object: &CodeObject, address: u64) -> Vec<StackFrame> {
        let function = self.functions.iter().find(|function| function.range().contains(&address));
        let symbol = function.map(|Function { name, .. }| {
            REWRITER_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
        });
        let frames_at =
            |described| frames_of(described, symbol, self.debug_info.as_ref(), original_of(object, address));
        let frames = frames_at(address);
        let lacks_line = frames.iter().all(|frame| frame.line.is_none());
        match function.filter(|_| lacks_line).and_then(|it| self.last_with_line(it.range().start, address)) {
            Some(before) => frames_at(before).into_iter().map(|frame| StackFrame { address, ..frame }).collect(),
            None => frames,
        }
    }

    /// An instruction that the compiler has merged from several lines has none. As in GDB, the line before it goes on.
    fn last_with_line(&self, first: u64, last: u64) -> Option<u64> {
        let rows = self.debug_info.as_ref()?.rows(first..last + 1).ok()?;
        rows.into_iter().rfind(|(_, source)| source.is_some()).map(|(row, _)| last.min(row.end.saturating_sub(1)))
    }
}

/// The function that holds an address, after those that were inlined there.
pub(super) fn frames_of(
    address: u64,
    symbol: Option<&str>,
    debug_info: Option<&DebugInfo>,
    original: Option<Original>,
) -> Vec<StackFrame> {
    let frame = |function: Option<&str>, source: Option<SourceLocation>, inlined| {
        let (file, line) = source.map(|source| (source.file, source.line)).unzip();
        StackFrame {
            function: function.map(|name| demangle(name).into_owned()),
            file,
            line,
            address,
            original,
            inlined,
        }
    };
    let mut inlined = debug_info.and_then(|info| info.frames(address).ok()).unwrap_or_default();
    let (recorded_name, source) = inlined.pop().map_or((None, None), |it| (it.function, it.location));
    // With `-gline-tables-only`, only the symbol has the function's full name.
    let outermost = frame(symbol.or(recorded_name.as_deref()), source, false);
    inlined.into_iter().map(|it| frame(it.function.as_deref(), it.location, true)).chain([outermost]).collect()
}

fn original_of(object: &CodeObject, address: u64) -> Option<Original> {
    let provenance = object.provenance(address).ok().flatten()?;
    Some(Original { address: provenance.address(), inserted: matches!(provenance, Provenance::Inserted(_)) })
}
