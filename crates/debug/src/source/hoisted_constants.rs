//! Corrects the line table where clang has hoisted a constant out of its statement.
//!
//! Even at `-O0`, clang materialises a constant, such as the address of a `__shared__` variable, once for several
//! statements, and gives that code the line of just one of them. A breakpoint on that line could then stop before the
//! lines above it have run, and stepping would jump back and forth. So such code is given the line of the code that
//! follows it.

use std::collections::HashMap;
use std::ops::Range;

use wavetap_isa::{Class, Direction, Flow, Isa};
use wavetap_object::CodeObject;

use super::index::Index;
use super::lines::{Lines, Row};

/// How many rows of inlined code may lie between a hoisted constant and the neighbouring rows of its own file.
const MAX_GAP: usize = 64;

/// The strongest effect that a piece of code has. Only code with a weak effect can be a hoisted constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Computes,
    /// The code stores to memory, which may be only the spill of a constant.
    Stores,
    /// The code loads a variable, calls or branches, so it is a real statement.
    Other,
}

pub(super) fn correct_lines(lines: &mut Lines, index: &Index, object: &CodeObject<'_>) {
    for function in object.functions().unwrap_or_default() {
        let start = function.range().start;
        let is_unoptimised = index.body_at(start).is_some_and(|body| !body.is_optimised());
        let (Ok(isa), true) = (Isa::new(object.chip(), function.wave_size), is_unoptimised) else { continue };
        let effect_of = |range: Range<u64>| {
            let [from, to] = [range.start, range.end].map(|address| address.saturating_sub(start) as usize);
            function.code.get(from..to).map_or(Effect::Other, |code| effect(isa, code))
        };
        correct_function(lines.rows_in_mut(function.range()), index, effect_of);
    }
}

fn effect(isa: Isa, code: &[u8]) -> Effect {
    let each = isa.instructions(code).map(|(_, inst)| match inst {
        Ok(inst) if inst.flow() == Flow::Next => match inst.memory().filter(|_| inst.class() != Class::ScalarMemory) {
            None => Effect::Computes,
            Some(access) if access.direction == Direction::Store => Effect::Stores,
            Some(_) => Effect::Other,
        },
        _ => Effect::Other,
    });
    each.max().unwrap_or(Effect::Computes)
}

/// Corrects the rows of one function. It goes backwards, so that the row after a hoisted constant already has the right
/// line.
fn correct_function(rows: &mut [Row], index: &Index, effect_of: impl Fn(Range<u64>) -> Effect) {
    let frame = |row: &Row| {
        index.blocks_at(row.range.start).into_iter().rfind(|block| block.tag() != gimli::DW_TAG_lexical_block)
    };
    let mut spans = HashMap::new();
    for (at, row) in rows.iter().enumerate() {
        spans.entry((row.file, row.line)).or_insert(at..at).end = at + 1;
    }
    let mut end = rows.len();
    while let Some(&Row { file, line, ref range, .. }) = rows[..end].last() {
        let start = rows[..end].iter().rposition(|row| (row.file, row.line) != (file, line)).map_or(0, |at| at + 1);
        let (span, code) = (&spans[&(file, line)], rows[start].range.start..range.end);
        let mut after = rows[end..].iter().take(MAX_GAP).filter(|row| row.file == file).peekable();
        let before = rows[..start].iter().rev().take(MAX_GAP).filter(|row| row.file == file);
        let line_has_finished =
            span.start < start && before.take_while(|row| row.line != line).any(|row| row.line > line);
        let is_early = |next: &Row| span.end > end && next.line < line;
        let is_late = |next: &Row| line_has_finished && next.line > line;
        let is_hoisted = |next: &&Row| {
            is_early(next) && effect_of(code.clone()) <= Effect::Stores
                || is_late(next) && effect_of(code.clone()) == Effect::Computes
        };
        if after.peek().is_some_and(is_hoisted) {
            let own = frame(&rows[start]);
            if let Some(line) = after.find(|row| frame(row) == own).filter(is_hoisted).map(|next| next.line) {
                rows[start..end].iter_mut().for_each(|row| row.line = line);
            }
        }
        end = start;
    }
}
