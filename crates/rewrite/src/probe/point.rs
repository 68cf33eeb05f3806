//! The places at which a probe can be asked for.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wavetap_analysis::{Block, Function};
use wavetap_isa::{Flow, Inst, Op};
use wavetap_object::{DebugInfo, parse_integer};
use wildmatch::WildMatch;

use crate::error::{Result, SyntaxError};
use crate::site::When;

/// A kind of location in the code at which a probe can be called. It parses from, and prints as, the value of `--at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Point {
    /// The start of a kernel.
    Entry,
    /// Each `s_endpgm`.
    Exit,
    /// The start of each kernel and function. With `--after`, each instruction at which it returns or ends.
    Function,
    /// The start of each basic block. With `--after`, its end.
    Block,
    /// Every instruction.
    Instruction,
    /// Each load, store and atomic.
    Memory,
    /// Each call.
    Call,
    /// Each instruction whose mnemonic matches this glob, with or without an encoding suffix such as `_e32`. Each half
    /// of a dual instruction also matches by the mnemonic that it would have on its own.
    Mnemonic(String),
    /// A source line, given as the end of a file's path and a line number. It matches the line's first instruction in
    /// each basic block, or with `--after` its last. Inlined code also belongs to the line that calls it.
    Line(String, u32),
    /// The instruction at this address.
    Address(u64),
}

const WORDS: [(&str, Point); 7] = [
    ("entry", Point::Entry),
    ("exit", Point::Exit),
    ("function", Point::Function),
    ("block", Point::Block),
    ("instruction", Point::Instruction),
    ("memory", Point::Memory),
    ("call", Point::Call),
];

impl FromStr for Point {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let word = WORDS.into_iter().find(|word| word.0 == text).map(|word| word.1);
        let point = word.or_else(|| match text.rsplit_once(':') {
            Some(("mnemonic", glob)) => Some(Self::Mnemonic(glob.into())),
            Some((file, line)) => Some(Self::Line(file.into(), parse_integer(line)?)),
            None => parse_integer(text).map(Self::Address),
        });
        let words = WORDS.map(|word| word.0).join(", ");
        point.ok_or_else(|| {
            SyntaxError(format!("expected {words}, mnemonic:GLOB, FILE:LINE or an address such as 0x1a00"))
        })
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mnemonic(glob) => write!(f, "mnemonic:{glob}"),
            Self::Line(file, line) => write!(f, "{file}:{line}"),
            Self::Address(address) => write!(f, "{address:#x}"),
            _ => WORDS.iter().filter(|word| word.1 == *self).try_for_each(|word| f.write_str(word.0)),
        }
    }
}

as_text!(Point);

/// An instruction that a point matches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Match {
    pub index: usize,
    pub when: When,
    /// For each half of a dual instruction, whether it matches.
    pub halves: [bool; 2],
}

impl Point {
    /// The instructions of `function` that it matches.
    pub(super) fn find(&self, function: &Function, after: bool, lines: &DebugInfo) -> Result<Vec<Match>> {
        let (instructions, blocks) = (function.instructions(), function.blocks());
        let when = if after { When::After } else { When::Before };
        let at = |index: usize| Match { index, when, halves: [true; 2] };
        let all = |wanted: &dyn Fn(usize, &Inst) -> bool| {
            (0..instructions.len()).filter(|&index| wanted(index, &instructions[index].inst)).map(at).collect()
        };
        let ends = |inst: &Inst| inst.flow() == Flow::End && inst.op() != Op::SCodeEnd;
        let entry = function.entry().map(|block| at(blocks[block].instructions.start));
        Ok(match self {
            Self::Entry if !function.is_kernel() => Vec::new(),
            Self::Entry if after => entry.into_iter().collect(),
            Self::Function if after => all(&|index, inst| {
                ends(inst) || inst.flow() == Flow::IndirectJump && blocks[function.block_of(index)].taken.is_none()
            }),
            Self::Entry | Self::Function => entry.map(|it| Match { when: When::Entry, ..it }).into_iter().collect(),
            Self::Exit => all(&|_, inst| ends(inst)),
            Self::Block => blocks.iter().filter_map(|block| first_or_last(block, after, |_| true)).map(at).collect(),
            Self::Instruction => all(&|_, _| true),
            Self::Memory => all(&|_, inst| inst.memory().is_some()),
            // Old compilers return through any registers, which looks like a tail call through a pointer.
            Self::Call => all(&|index, _| function.call_at(index).is_some_and(|it| !it.is_tail || it.callee.is_some())),
            Self::Address(address) => function.index_of(*address).map(at).into_iter().collect(),
            Self::Mnemonic(glob) => {
                let glob = WildMatch::new(glob);
                let halves = |inst: &Inst| inst.dual().unwrap_or([*inst; 2]).map(|half| mnemonic_matches(&half, &glob));
                let found =
                    instructions.iter().enumerate().map(|(index, it)| Match { halves: halves(&it.inst), ..at(index) });
                found.filter(|it| it.halves != [false; 2]).collect()
            }
            Self::Line(file, line) => {
                let addresses = addresses_of(function, file, *line, lines)?;
                let is_wanted = |&index: &usize| addresses.contains(&instructions[index].address);
                blocks.iter().filter_map(|block| first_or_last(block, after, is_wanted)).map(at).collect()
            }
        })
    }
}

/// The index of the first instruction in `block` that `is_wanted` accepts, or of the last one if `last` is set.
fn first_or_last(block: &Block, last: bool, is_wanted: impl FnMut(&usize) -> bool) -> Option<usize> {
    let mut indices = block.instructions.clone();
    if last { indices.rfind(is_wanted) } else { indices.find(is_wanted) }
}

#[expect(clippy::disallowed_methods, reason = "the user's pattern is about the spelling")]
fn mnemonic_matches(inst: &Inst, glob: &WildMatch) -> bool {
    let suffixes = ["_dpp", "_sdwa", "_e32", "_e64"];
    let bare = suffixes.iter().fold(inst.mnemonic(), |rest, suffix| rest.strip_suffix(suffix).unwrap_or(rest));
    let single = bare.strip_prefix("v_dual_").map(|operation| format!("v_{operation}"));
    glob.matches(inst.mnemonic()) || glob.matches(bare) || single.is_some_and(|single| glob.matches(&single))
}

fn addresses_of(function: &Function, file: &str, line: u32, lines: &DebugInfo) -> Result<HashSet<u64>> {
    let mut addresses = HashSet::new();
    for instruction in function.instructions().iter().filter(|_| lines.has_lines()) {
        let mut locations = lines.frames(instruction.address)?.into_iter().filter_map(|frame| frame.location);
        if locations.any(|it| it.line == line && Path::new(&it.file).ends_with(file.trim_start_matches("./"))) {
            addresses.insert(instruction.address);
        }
    }
    Ok(addresses)
}
