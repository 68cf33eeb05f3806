//! Puts the copies into the code object, and updates its descriptors, metadata, symbols and line tables to match.

use std::collections::HashMap;
use std::fmt;

use wavetap_analysis::{Function, Program};
use wavetap_isa::{Generation, Inst, Isa, Op, Operand, Role};
use wavetap_object::elf::{Binding, Symbol, SymbolKind, SymbolSection};
use wavetap_object::write::{Contents, Draft, MovedCode, Protection};
use wavetap_object::{DebugInfo, KernelDescriptor, Provenance, Value, demangle};

use crate::callee::Linker;
use crate::data::LARGEST_IMAGE;
use crate::emit::{KernelCopy, PlacedFunction};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::note::Note;

/// The section that holds the copies.
pub(crate) const TEXT: &str = ".text.wavetap";
const KERNEL_ALIGNMENT: usize = 256;
/// The hardware may fetch this far past the last instruction.
const PREFETCH: usize = 1024;

/// A chosen kernel that could not be rewritten, and stays as it was.
#[derive(Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// Its mangled name.
    pub kernel: String,
    /// Why it was not rewritten.
    pub reason: Error,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", demangle(&self.kernel), self.reason)
    }
}

/// A rewritten code object that can still take notes.
pub struct Rewritten<'a> {
    draft: Draft<'a>,
    refusals: Vec<Refusal>,
    changed: usize,
    linker: Linker,
}

impl<'a> Rewritten<'a> {
    pub(crate) fn new(
        mut draft: Draft<'a>,
        program: &Program,
        kernels: &[Kernel],
        results: Vec<Result<Option<KernelCopy>>>,
        lines: &DebugInfo,
        linker: Linker,
    ) -> Result<Self> {
        let (mut copies, mut refusals) = (Vec::new(), Vec::new());
        for (kernel, result) in kernels.iter().zip(results) {
            match result {
                Ok(copy) => copies.extend(copy.map(|copy| (kernel, copy))),
                Err(reason) => refusals.push(Refusal { kernel: kernel.name().to_owned(), reason }),
            }
        }
        let mut moved = Vec::new();
        if !copies.is_empty() {
            let (section, placed) = add_text(&mut draft, &mut copies)?;
            write_descriptors(&mut draft, &copies, &placed)?;
            let functions = copies.iter().flat_map(|(kernel, _)| kernel.functions()).map(|&id| program.function(id));
            let functions: Vec<_> = functions.zip(placed.into_iter().flatten()).collect();
            move_symbols(draft.symbols_mut(), section, &functions);
            draft.add_provenance(functions.iter().flat_map(|(_, PlacedFunction { range, provenance_runs })| {
                provenance_runs.iter().map(|&(start, provenance)| (start, Some(provenance))).chain([(range.end, None)])
            }));
            moved.extend(functions.iter().filter(|_| lines.has_lines()).map(|(function, placed)| MovedCode {
                source: lines,
                name: function.name(),
                range: placed.range.clone(),
                origins: origins(function, placed),
            }));
        }
        moved.extend(linker.merged_code()?);
        draft.add_debug_info(&moved)?;
        Ok(Self { draft, refusals, changed: copies.len(), linker })
    }

    /// The kernels that could not be rewritten. They run as before.
    pub fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    /// Moves the [`refusals`](Self::refusals) out, so that they can outlive the object.
    pub fn take_refusals(&mut self) -> Vec<Refusal> {
        std::mem::take(&mut self.refusals)
    }

    /// How many kernels have had code inserted.
    pub fn changed_kernels(&self) -> usize {
        self.changed
    }

    /// Adds a note, which [`Note::find`] reads back.
    pub fn add_note(&mut self, note: Note<'_>) {
        note.add_to(&mut self.draft);
    }

    /// The code object that defines the probes that are linked externally, if there are any. It must be loaded into
    /// the same executable first.
    pub fn provider(&self) -> Result<Option<Vec<u8>>> {
        self.linker.provider()
    }

    /// Writes the code object.
    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.draft.finish()?)
    }
}

/// Adds the section of all copies while their metadata is updated. Returns its index and the place of each kernel's
/// functions.
fn add_text(draft: &mut Draft<'_>, copies: &mut [(&Kernel, KernelCopy)]) -> Result<(usize, Vec<Vec<PlacedFunction>>)> {
    let size = copies.iter().map(|(_, copy)| copy.size().next_multiple_of(KERNEL_ALIGNMENT)).sum::<usize>() + PREFETCH;
    let (base, filler) = (draft.reserve(size as u64, KERNEL_ALIGNMENT as u64), filler(copies[0].0.isa())?);
    if base + size as u64 > LARGEST_IMAGE {
        return Err(Error::Invalid(format!(
            "the new code takes {size} bytes, too many for one object; choose fewer kernels"
        )));
    }
    let by_name: HashMap<_, _> = copies.iter().map(|(kernel, copy)| (kernel.name(), copy.resources.clone())).collect();
    let describe = |record: &mut Value| {
        if let Some(resources) = record.get(".name").and_then(Value::as_str).and_then(|name| by_name.get(name)) {
            resources.describe(record);
        }
    };
    let (described, (text, placed)) =
        rayon::join(|| draft.edit_kernel_metadata(describe), || write_text(copies, base, size, filler));
    described?;
    let contents = Contents::Bytes(text.into());
    Ok((draft.add_section_at(base, TEXT, Protection::Executable, KERNEL_ALIGNMENT as u64, contents), placed))
}

/// The `size` bytes of the section at `base`.
fn write_text(
    copies: &mut [(&Kernel, KernelCopy)],
    base: u64,
    size: usize,
    filler: Inst,
) -> (Vec<u8>, Vec<Vec<PlacedFunction>>) {
    let mut text = Vec::with_capacity(size);
    let fill = |text: &mut Vec<u8>, end: usize| (text.len()..end).step_by(4).for_each(|_| text.extend(filler.bytes()));
    let mut placed = Vec::new();
    for (_, copy) in copies {
        placed.push(copy.write(&mut text, base));
        let end = text.len().next_multiple_of(KERNEL_ALIGNMENT);
        fill(&mut text, end);
    }
    fill(&mut text, size);
    (text, placed)
}

/// The new address of each instruction and each piece of inserted code, with the old one whose source line it gets.
fn origins(function: &Function, PlacedFunction { range, provenance_runs }: &PlacedFunction) -> Vec<(u64, u64)> {
    let ends = provenance_runs.iter().skip(1).map(|run| run.0).chain([range.end]);
    let mut origins = Vec::new();
    for (&(start, provenance), end) in provenance_runs.iter().zip(ends) {
        origins.push((start, provenance.address()));
        if let Provenance::Copied(old) = provenance {
            let later = function.index_of(old).map_or(&[][..], |index| &function.instructions()[index + 1..]);
            origins.extend(later.iter().map(|it| (start + (it.address - old), it.address)).take_while(|it| it.0 < end));
        }
    }
    origins
}

/// The instruction that fills the gaps between kernels.
fn filler(isa: Isa) -> Result<Inst> {
    Ok(match isa.chip().generation() {
        Generation::Gfx9 => isa.build(Op::SNop).operand(Role::Imm, Operand::Imm(0)).finish(),
        _ => isa.build(Op::SCodeEnd).finish(),
    }?)
}

fn write_descriptors(
    draft: &mut Draft<'_>,
    copies: &[(&Kernel, KernelCopy)],
    placed: &[Vec<PlacedFunction>],
) -> Result<()> {
    for ((kernel, copy), functions) in copies.iter().zip(placed) {
        let mut descriptor = copy.resources.descriptor;
        descriptor.set_entry_offset(functions[0].range.start.wrapping_sub(kernel.descriptor_address) as i64);
        draft.bytes_mut(kernel.descriptor_address, KernelDescriptor::SIZE)?.copy_from_slice(&descriptor.to_bytes());
    }
    Ok(())
}

/// Moves each kernel's symbol to its copy. Adds `NAME.original` for the kernel's old code, and `NAME.wavetap` for the
/// copy of each function.
fn move_symbols(symbols: &mut Vec<Symbol<'_>>, section: usize, functions: &[(&Function, PlacedFunction)]) {
    let is_function = |(_, symbol): &(usize, &Symbol<'_>)| symbol.kind == SymbolKind::FUNC && symbol.is_defined();
    let mut by_address: HashMap<_, _> =
        symbols.iter().enumerate().filter(is_function).map(|(at, it)| (it.value, at)).collect();
    for (function, PlacedFunction { range, .. }) in functions {
        let copy = |name| Symbol::new(name, SymbolKind::FUNC, Binding::LOCAL, section, range.clone());
        if !function.is_kernel() {
            symbols.push(copy(format!("{}.wavetap", function.name())));
        } else if let Some(index) = by_address.remove(&function.address()) {
            let (mut old, new) = (symbols[index].clone(), &mut symbols[index]);
            (new.value, new.size, new.section) = (range.start, range.end - range.start, SymbolSection::Index(section));
            (old.name, old.binding, old.other) = (format!("{}.original", old.name).into(), Binding::LOCAL, 0);
            symbols.push(old);
        } else {
            symbols.push(copy(function.name().to_owned()));
        }
    }
}
