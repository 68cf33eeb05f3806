//! Presents a code object to the walker: the bytes of its sections, and what its symbols and relocations say.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use wavetap_isa::{Flow, Isa, Operand, Role, WaveSize};
use wavetap_object::elf::{FileKind, RelocationKind, SymbolKind, SymbolSection};
use wavetap_object::{CodeObject, Field, Result};

use super::Error;
use super::function::Function;
use crate::convention::RETURN_ADDRESS;
use crate::graph::CallSite;
use crate::source::{CodeSlice, CodeSource, Relocation};
use crate::walker::Walker;

/// Firmware that preloads a kernel's arguments starts its waves this many bytes after its symbol.
const PRELOAD_HEADER: u64 = 256;

/// A function that is yet to be walked.
pub(super) struct FunctionStart {
    pub name: String,
    pub section: usize,
    pub address: u64,
    pub walker: Walker,
}

/// In a relocatable file every section starts at zero, so an address is kept together with its section's index.
type SectionAddress = (usize, u64);

pub(super) struct ObjectCode<'a> {
    object: &'a CodeObject<'a>,
    /// By section and address.
    symbols: &'a [wavetap_object::Function<'a>],
    wave32: Isa,
    wave64: Isa,
    is_relocatable: bool,
    follows_pointers: bool,
    /// The functions whose symbols have a size.
    sized: HashSet<SectionAddress>,
    /// The kernels that have preloaded arguments.
    preloading: HashSet<SectionAddress>,
    /// The address that the loader stores in each entry of the global offset table.
    got: HashMap<u64, u64>,
    /// The words of a relocatable file's code that the linker will change.
    relocations: HashMap<SectionAddress, Relocation>,
}

impl<'a> ObjectCode<'a> {
    pub fn new(object: &'a CodeObject<'a>, symbols: &'a [wavetap_object::Function<'a>]) -> Result<Self, Error> {
        let elf = object.elf();
        let sized = object.symbols()?.into_iter().filter(|it| it.kind == SymbolKind::FUNC && it.size != 0);
        let kernels = if object.chip().has_kernarg_preload() { object.kernels()? } else { Vec::new() };
        let preloading = kernels.iter().filter(|it| it.descriptor.is_set(Field::KernargPreloadLength));
        let mut code = Self {
            object,
            symbols,
            wave32: Isa::new(object.chip(), WaveSize::Wave32)?,
            wave64: Isa::new(object.chip(), WaveSize::Wave64)?,
            is_relocatable: elf.header().kind == FileKind::REL,
            sized: sized.filter_map(|it| Some((elf.section_of(&it)?.index, elf.address_of(&it)))).collect(),
            preloading: preloading.map(|it| (it.section, it.entry)).collect(),
            follows_pointers: true,
            got: HashMap::new(),
            relocations: HashMap::new(),
        };
        if code.is_relocatable { code.read_relocations() } else { code.read_got() }?;
        Ok(code)
    }

    /// See [`Program::part`](super::Program::part).
    pub fn for_part(self) -> Self {
        let sized = if self.object.is_from_compiler() { self.sized } else { HashSet::new() };
        Self { sized, follows_pointers: false, ..self }
    }

    fn read_got(&mut self) -> Result<()> {
        let Some(got) = self.object.elf().section_by_name(".got") else { return Ok(()) };
        let symbols = self.object.dynamic_symbols()?;
        for relocation in self.object.dynamic_relocations()? {
            let base = match relocation.kind {
                RelocationKind::RELATIVE64 => Some(0),
                RelocationKind::ABS64 => symbols.get(relocation.symbol).filter(|it| it.is_defined()).map(|it| it.value),
                _ => None,
            };
            if let Some(base) = base.filter(|_| relocation.offset.wrapping_sub(got.address) < got.size) {
                self.got.insert(relocation.offset, base.wrapping_add_signed(relocation.addend));
            }
        }
        Ok(())
    }

    fn read_relocations(&mut self) -> Result<()> {
        let (elf, symbols) = (self.object.elf(), self.object.symbols()?);
        for table in elf.relocation_sections() {
            let Some(code) = elf.sections().get(table.info as usize).filter(|it| it.is_executable()) else { continue };
            for relocation in elf.relocations_in(table)? {
                let symbol = symbols.get(relocation.symbol).filter(|it| it.section == SymbolSection::Index(code.index));
                let target = symbol.map(|symbol| elf.address_of(symbol).wrapping_add_signed(relocation.addend));
                let address = code.address.wrapping_add(relocation.offset);
                self.relocations.insert((code.index, address), target.map_or(Relocation::External, Relocation::Local));
            }
        }
        Ok(())
    }

    /// The functions with a symbol that an unknown pointer may lead to.
    pub fn device_functions(&self) -> impl Iterator<Item = &wavetap_object::Function<'a>> {
        self.symbols.iter().filter(|it| self.follows_pointers && !it.is_kernel)
    }

    pub fn start_of(&self, symbol: &wavetap_object::Function<'_>) -> FunctionStart {
        let (section, address) = (symbol.section, symbol.address);
        let isa = if symbol.wave_size == WaveSize::Wave32 { self.wave32 } else { self.wave64 };
        let header = if self.preloading.contains(&(section, address)) { PRELOAD_HEADER } else { 0 };
        let mut walker = Walker::new(isa, address.wrapping_add(header)).kernel(symbol.is_kernel);
        if self.sized.contains(&(section, address)) {
            walker = walker.ending_at(symbol.range().end);
        }
        FunctionStart { name: symbol.name.to_string(), section, address, walker }
    }

    /// The function that `call` enters if it leads to `address`, with or without a symbol. `None` if no code is there.
    pub fn callee(&self, caller: &Function, call: &CallSite, address: u64) -> Option<FunctionStart> {
        if let Some(symbol) = self.symbol_at(caller.section, address) {
            return Some(self.start_of(symbol));
        }
        let link = caller.instructions()[call.instruction].inst.operand(Role::Dst).and_then(Operand::regs);
        let walker = Walker::new(caller.isa(), address).returning_through(link.unwrap_or(RETURN_ADDRESS));
        let section = self.section_at(caller.section, address)?;
        Some(FunctionStart { name: format!("sub_{address:x}"), section, address, walker })
    }

    /// The places in the code, apart from functions with a symbol, whose addresses `function` computes and does not
    /// just jump to. Handwritten kernels pick a subroutine in this way, and call it later.
    pub fn labels_taken_by(&self, function: &Function) -> BTreeSet<u64> {
        let mut labels: BTreeSet<u64> = function.references.iter().map(|&(_, address)| address).collect();
        for &(index, address) in &function.references {
            if function.instructions()[index].inst.flow() == Flow::IndirectJump {
                labels.remove(&address);
            }
        }
        let section = function.section;
        labels.retain(|&it| self.section_at(section, it) == Some(section) && self.symbol_at(section, it).is_none());
        labels
    }

    /// The code section that holds `address`, as seen from code in section `from`.
    pub fn section_at(&self, from: usize, address: u64) -> Option<usize> {
        let mut sections = self.object.sections().iter().filter(|it| !self.is_relocatable || it.index == from);
        let found = sections.find(|it| it.is_executable() && address.wrapping_sub(it.address) < it.data.len() as u64);
        found.map(|section| section.index)
    }

    fn symbol_at(&self, from: usize, address: u64) -> Option<&wavetap_object::Function<'a>> {
        let key = (self.section_at(from, address)?, address);
        self.symbols.binary_search_by_key(&key, |it| (it.section, it.address)).ok().map(|index| &self.symbols[index])
    }

    /// The code of the section with this index.
    pub fn section(&self, index: usize) -> impl CodeSource {
        let section = &self.object.sections()[index];
        SectionCode { object: self, index, code: CodeSlice { address: section.address, bytes: section.data } }
    }
}

struct SectionCode<'a> {
    object: &'a ObjectCode<'a>,
    index: usize,
    code: CodeSlice<'a>,
}

impl CodeSource for SectionCode<'_> {
    fn bytes_at(&self, address: u64) -> Option<Cow<'_, [u8]>> {
        self.code.bytes_at(address)
    }

    fn starts_function(&self, address: u64) -> bool {
        self.object.symbol_at(self.index, address).is_some()
    }

    fn pointer_at(&self, address: u64) -> Option<u64> {
        self.object.got.get(&address).copied()
    }

    fn relocation_at(&self, address: u64) -> Option<Relocation> {
        self.object.relocations.get(&(self.index, address)).copied()
    }
}
