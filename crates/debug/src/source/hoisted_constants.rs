//! Mends the line table where a constant carries a line that is not running.
//!
//! Even at `-O0`, clang makes a constant such as a `__shared__` variable's address once for a whole run of statements,
//! and gives it the line of just one of them. A breakpoint on that line could stop before the lines above it had run,
//! and a step would jump about. So such a stray gets the line that it stands before.

use std::collections::HashMap;
use std::ops::Range;

use wavetap_isa::{Class, Direction, Flow, Isa};
use wavetap_object::CodeObject;

use super::index::Index;
use super::lines::{Lines, Row};

/// How many rows of inlined code may lie between a stray and its neighbours.
const MAX_GAP: usize = 64;

/// The most that some code does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Computes,
    /// This may be a spill.
    Stores,
    /// It loads a variable, calls or branches, as a statement of its own would.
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

/// Goes backwards, so that a stray which stands before another one finds that mended.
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
