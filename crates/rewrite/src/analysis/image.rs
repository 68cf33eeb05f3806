//! What the analysis needs to know about the file around a function.

use std::collections::{HashMap, HashSet};

use wavetap_isa::WaveSize;
use wavetap_object::elf::{FileKind, RelocationKind, SymbolKind, SymbolSection};
use wavetap_object::{CodeObject, Field};

use super::Function;
use crate::Result;

/// Firmware that preloads arguments skips this much of a kernel.
const PRELOAD_HEADER: u64 = 256;

/// A function that is yet to be analysed.
#[derive(Clone)]
pub(super) struct Start {
    pub name: String,
    pub section: usize,
    pub address: u64,
    pub entry: u64,
    /// Where its symbol says that it ends.
    pub end: Option<u64>,
    pub is_kernel: bool,
    pub wave_size: WaveSize,
}

pub(super) struct Image<'a> {
    pub object: &'a CodeObject<'a>,
    named: &'a [wavetap_object::Function<'a>],
    relocatable: bool,
    sized: HashSet<(usize, u64)>,
    preloading: HashSet<(usize, u64)>,
    /// The address that the loader stores in each entry of the global offset table.
    got: HashMap<u64, u64>,
    /// The places in a relocatable file that the linker will change, with their targets in the same section.
    unlinked: HashMap<(usize, u64), Option<u64>>,
}

impl<'a> Image<'a> {
    pub fn new(object: &'a CodeObject<'a>, named: &'a [wavetap_object::Function<'a>]) -> Result<Self> {
        let elf = object.elf();
        let sized = object.symbols()?.into_iter().filter(|it| it.kind == SymbolKind::FUNC && it.size != 0);
        let kernels = if object.chip().has_kernarg_preload() { object.kernels()? } else { Vec::new() };
        let preloading = kernels.iter().filter(|it| it.descriptor.is_set(Field::KernargPreloadLength));
        let mut image = Self {
            object,
            named,
            relocatable: elf.header().kind == FileKind::REL,
            sized: sized.filter_map(|it| Some((elf.section_of(&it)?.index, elf.address_of(&it)))).collect(),
            preloading: preloading.map(|it| (it.section, it.entry)).collect(),
            got: HashMap::new(),
            unlinked: HashMap::new(),
        };
        if image.relocatable { image.read_unlinked() } else { image.read_got() }?;
        Ok(image)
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

    fn read_unlinked(&mut self) -> Result<()> {
        let (elf, symbols) = (self.object.elf(), self.object.symbols()?);
        for table in elf.relocation_sections() {
            let Some(code) = elf.sections().get(table.info as usize).filter(|it| it.is_executable()) else { continue };
            for relocation in elf.relocations_in(table)? {
                let symbol = symbols.get(relocation.symbol).filter(|it| it.section == SymbolSection::Index(code.index));
                let target = symbol.map(|symbol| elf.address_of(symbol).wrapping_add_signed(relocation.addend));
                self.unlinked.insert((code.index, code.address.wrapping_add(relocation.offset)), target);
            }
        }
        Ok(())
    }

    pub fn start_of(&self, function: &wavetap_object::Function<'_>) -> Start {
        let place = (function.section, function.address);
        Start {
            name: function.name.to_string(),
            section: function.section,
            address: function.address,
            entry: function.address.wrapping_add(if self.preloading.contains(&place) { PRELOAD_HEADER } else { 0 }),
            end: self.sized.contains(&place).then(|| function.range().end),
            is_kernel: function.is_kernel,
            wave_size: function.wave_size,
        }
    }

    /// The code section that holds `address`, as seen from code in section `from`.
    pub fn section_at(&self, from: usize, address: u64) -> Option<usize> {
        let mut sections = self.object.sections().iter().filter(|it| !self.relocatable || it.index == from);
        let found = sections.find(|it| it.is_executable() && address.wrapping_sub(it.address) < it.data.len() as u64);
        found.map(|section| section.index)
    }

    /// The function whose symbol stands at `address`.
    pub fn named_at(&self, from: usize, address: u64) -> Option<&wavetap_object::Function<'a>> {
        let place = (self.section_at(from, address)?, address);
        self.named.binary_search_by_key(&place, |it| (it.section, it.address)).ok().map(|index| &self.named[index])
    }

    pub fn callee(&self, caller: &Function, address: u64) -> Option<Start> {
        if let Some(function) = self.named_at(caller.section, address) {
            return Some(self.start_of(function));
        }
        Some(Start {
            name: format!("sub_{address:x}"),
            section: self.section_at(caller.section, address)?,
            address,
            entry: address,
            end: None,
            is_kernel: false,
            wave_size: caller.isa.wave_size(),
        })
    }

    pub fn got_entry(&self, address: u64) -> Option<u64> {
        self.got.get(&address).copied()
    }

    /// `Some` if the linker will change the bytes at `address`; inside, its target if that is in the same section.
    pub fn unlinked(&self, section: usize, address: u64) -> Option<Option<u64>> {
        self.unlinked.get(&(section, address)).copied()
    }
}
