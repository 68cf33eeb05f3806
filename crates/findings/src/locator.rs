//! Turns the addresses of one code object into functions and source lines.

use wavetap_object::{CodeObject, DebugInfo, Function, Provenance, SourceLocation, demangle};

use crate::finding::{Original, StackFrame};

/// The endings that the rewriter gives to the names of a function's original and of its instrumented copy.
const REWRITER_SUFFIXES: [&str; 2] = [".original", ".wavetap"];

/// Looks up addresses as `disasm` shows them.
pub struct Locator<'a> {
    object: &'a CodeObject<'a>,
    functions: Vec<Function<'a>>,
    debug_info: Option<DebugInfo>,
}

impl<'a> Locator<'a> {
    /// Reads the object's tables. Damaged ones only make a location say less.
    pub fn new(object: &'a CodeObject<'a>) -> Self {
        Self { object, functions: object.functions().unwrap_or_default(), debug_info: object.debug_info().ok() }
    }

    /// The function that holds `address`, after the functions that were inlined there.
    pub fn frames(&self, address: u64) -> Vec<StackFrame> {
        let function = self.functions.iter().find(|function| function.range().contains(&address));
        let symbol = function.map(|Function { name, .. }| {
            REWRITER_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
        });
        let frames_at =
            |described| frames_of(described, symbol, self.debug_info.as_ref(), Original::at(self.object, address));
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
pub fn frames_of(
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

impl Original {
    /// Where the instruction at `address` comes from, if it is instrumented code.
    pub fn at(object: &CodeObject, address: u64) -> Option<Self> {
        let provenance = object.provenance(address).ok().flatten()?;
        Some(Self { address: provenance.address(), inserted: matches!(provenance, Provenance::Inserted(_)) })
    }
}
