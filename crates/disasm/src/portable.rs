//! A kernel's instructions with nothing that depends on where the linker has put them, for `wavetap diff`.

use std::collections::{BTreeSet, HashMap};

use wavetap_analysis::{CodeSlice, Walker};
use wavetap_isa::{Inst, Isa, Op, Operand, RegSet, Role};
use wavetap_object::{CodeObject, Function};

use crate::error::{Error, Result};
use crate::symbols::Symbols;

/// The kernels of one code object, for comparing with those of another build.
pub struct PortableListings<'a> {
    object: CodeObject<'a>,
    kernels: HashMap<String, Function<'a>>,
    symbols: Symbols<'a>,
}

/// An instruction or a label.
pub struct Line {
    text: String,
    /// Where the number of a label starts. If there is none, this is the length of the text.
    label: usize,
}

impl Line {
    fn new(mut text: String, label: Option<String>) -> Self {
        let start = text.len();
        text.extend(label);
        Self { text, label: start }
    }

    /// All of the line.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the line is a label, and no instruction.
    pub fn is_label(&self) -> bool {
        !self.text.starts_with('\t')
    }

    /// The number of the label that it is or names, which is empty if there is none.
    pub fn label(&self) -> &str {
        self.text[self.label..].trim_end_matches(':')
    }

    /// The line up to that number.
    pub fn without_label(&self) -> &str {
        &self.text[..self.label]
    }
}

impl<'a> PortableListings<'a> {
    /// Reads the object's symbols.
    pub fn new(object: CodeObject<'a>) -> Result<Self> {
        let kernels =
            object.functions()?.into_iter().filter(|it| it.is_kernel).map(|it| (it.name.to_string(), it)).collect();
        Ok(Self { kernels, symbols: Symbols::new(&object)?, object })
    }

    /// The lines of the kernel with this mangled name.
    pub fn of_kernel(&self, name: &str) -> Result<Vec<Line>> {
        let function = self.kernels.get(name).ok_or_else(|| Error::NoCode(format!("the kernel {name}")))?;
        let (isa, range) = (Isa::new(self.object.chip(), function.wave_size)?, function.range());
        let walker = Walker::new(isa, range.start).kernel(true).ending_at(range.end).including_unreachable_code();
        let graph = walker.walk(&CodeSlice { address: range.start, bytes: function.code });
        let decoded = || {
            isa.instructions(function.code)
                .map(|(offset, inst)| (range.start.wrapping_add(offset as u64), offset, inst))
        };
        let target =
            |address, inst: &Inst| inst.branch_target(address).or_else(|| graph.reference(graph.index_of(address)?));
        let targets: BTreeSet<u64> = decoded().filter_map(|(address, _, inst)| target(address, &inst.ok()?)).collect();
        let labels: HashMap<u64, usize> = targets.range(range.start..range.end).copied().zip(1..).collect();

        let (mut lines, mut holds_pc) = (Vec::new(), RegSet::EMPTY);
        for (address, offset, inst) in decoded() {
            lines.extend(labels.get(&address).map(|number| Line::new(".L".into(), Some(format!("{number}:")))));
            let Ok(inst) = inst else {
                let word =
                    function.code[offset..].iter().take(4).rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
                lines.push(Line::new(format!("\t.long {word:#010x}"), None));
                continue;
            };
            let mut text = format!("\t{inst}");
            let is_offset = holds_pc.intersects(&inst.reads()) && adds_constant(&inst);
            if is_offset || inst.branch_target(address).is_some() {
                text.truncate(text.rfind(' ').unwrap_or(text.len()));
                text += if is_offset { " offset" } else { "" };
            }
            // Extending the sign of the PC is a step between reading it and adding to it.
            let keeps_pc =
                inst.op() == Op::SGetpcB64 || inst.op() == Op::SSextI32I16 && holds_pc.intersects(&inst.reads());
            holds_pc = if keeps_pc { holds_pc | inst.writes() } else { holds_pc - inst.writes() };

            let relocation = self.symbols.relocations(function.section, address..address + inst.size() as u64).next();
            let (target, mut label) = (target(address, &inst), None);
            match (relocation, target.map(|it| (it, labels.get(&it)))) {
                (Some((_, relocation)), _) => text += &format!(" <{}>", without_offset(relocation)),
                (None, Some((_, Some(number)))) => (text, label) = (text + " .L", Some(number.to_string())),
                (None, Some((target, None))) => {
                    text += &format!(" <{}>", without_offset(&self.symbols.describe(function.section, target)));
                }
                (None, None) => {}
            }
            lines.push(Line::new(text, label));
        }
        Ok(lines)
    }
}

fn adds_constant(inst: &Inst) -> bool {
    let is_addition =
        matches!(inst.op(), Op::SAddU32 | Op::SAddI32 | Op::SAddcU32 | Op::SSubU32 | Op::SSubbU32 | Op::SAddNcU64);
    is_addition && inst.operand(Role::Src1).is_some_and(|it| !matches!(it, Operand::Regs(_)))
}

/// Data without a symbol is described by its offset in a section, which is as changeable as its address.
fn without_offset(place: &str) -> &str {
    let is_in_section = place.starts_with('.') || place.contains(" .");
    if is_in_section || place.starts_with("0x") {
        place.rsplit_once("0x").map_or(place, |it| it.0.trim_end_matches('+'))
    } else {
        place
    }
}
