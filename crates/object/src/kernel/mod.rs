//! Kernels: the descriptor that the hardware obeys, joined with the metadata that the runtime reads.

mod descriptor;
mod field;
mod occupancy;

use std::borrow::Cow;
use std::collections::HashMap;

pub use descriptor::{KernelDescriptor, UserSgpr};
pub use field::Field;
pub use occupancy::{Limiter, Occupancy};

use crate::elf::{FileKind, SectionKind, Symbol, SymbolKind};
use crate::{Argument, CodeObject, Error, KernelMetadata, Result, metadata};

/// The size of `amd_kernel_code_t`.
const LEGACY_HEADER_SIZE: usize = 256;

/// A kernel of a code object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel<'a> {
    /// Its mangled name: that of the metadata, or else that of its symbol.
    pub name: Cow<'a, str>,
    /// What the metadata says. Without metadata, this holds only what the descriptor tells.
    pub metadata: KernelMetadata<'a>,
    /// Its descriptor. For a kernel with a [`legacy_header`](Self::legacy_header), the fields that both forms share.
    pub descriptor: KernelDescriptor,
    /// The address that a dispatch packet names.
    pub descriptor_address: u64,
    /// The address of its first instruction.
    pub entry: u64,
    /// The index of the section that holds its code.
    pub section: usize,
    /// The `amd_kernel_code_t` that precedes the code in Mesa's kernels and before version 3.
    pub legacy_header: Option<&'a [u8; LEGACY_HEADER_SIZE]>,
}

impl<'a> Kernel<'a> {
    /// Its explicit and hidden arguments, in the order of the metadata.
    pub fn arguments(&self) -> Result<Vec<Argument<'a>>> {
        self.metadata.arguments()
    }

    /// Whether its stack has no size that the compiler could know, as with recursion or calls through pointers.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.metadata.uses_dynamic_stack || self.descriptor.is_set(Field::UsesDynamicStack)
    }
}

pub(crate) fn find_all<'a>(object: &CodeObject<'a>) -> Result<Vec<Kernel<'a>>> {
    let records = metadata::kernels(&object.notes()?)?;
    let symbols = object.symbols()?;
    if symbols.is_empty() && !records.is_empty() {
        return Err(Error::malformed(0, "the object has no symbol table, so its kernels cannot be found"));
    }
    let mut unclaimed: Vec<Option<&Symbol<'a>>> =
        symbols.iter().filter(|symbol| symbol_stem(object, symbol).is_some()).map(Some).collect();
    let by_stem: HashMap<&str, usize> =
        unclaimed.iter().flatten().filter_map(|symbol| symbol_stem(object, symbol)).zip(0..).collect();
    let finder = CodeFinder::new(object, &symbols);

    // Handwritten metadata often keeps the names of the kernel that it was copied from.
    let only_pair = records.len() == 1 && unclaimed.len() == 1;
    let mut kernels = Vec::with_capacity(unclaimed.len());
    for (offset, record) in records {
        let stem = record.symbol.strip_suffix(".kd").or(record.symbol.strip_suffix("@kd"));
        let index = [stem.unwrap_or(&record.symbol), &record.name].iter().find_map(|it| by_stem.get(it).copied());
        let index = index.or(only_pair.then_some(0));
        let missing = || Error::malformed(offset, format!("kernel {} has metadata but no descriptor", record.name));
        // Linking objects that each hold a copy of one template kernel repeats its record.
        if let Some(symbol) = unclaimed[index.ok_or_else(missing)?].take() {
            kernels.push(finder.kernel(symbol, Some(record))?);
        }
    }
    for symbol in unclaimed.into_iter().flatten() {
        kernels.push(finder.kernel(symbol, None)?);
    }
    Ok(kernels)
}

/// The kernel's name, if `symbol` marks a descriptor of either form.
fn symbol_stem<'s>(object: &CodeObject<'_>, symbol: &'s Symbol<'_>) -> Option<&'s str> {
    object.elf().section_of(symbol).filter(|section| section.kind != SectionKind::NOBITS)?;
    match symbol.kind {
        SymbolKind::AMDGPU_HSA_KERNEL => Some(&symbol.name),
        SymbolKind::OBJECT => symbol.name.strip_suffix(".kd"),
        _ => None,
    }
}

/// Leads from a descriptor to its code.
struct CodeFinder<'s, 'a> {
    object: &'s CodeObject<'a>,
    /// Only for a relocatable file, whose descriptors do not yet hold the distance to the code.
    by_name: Option<HashMap<&'s str, &'s Symbol<'a>>>,
}

impl<'s, 'a> CodeFinder<'s, 'a> {
    fn new(object: &'s CodeObject<'a>, symbols: &'s [Symbol<'a>]) -> Self {
        let relocatable = object.elf().header().kind == FileKind::REL;
        Self { object, by_name: relocatable.then(|| symbols.iter().map(|symbol| (&*symbol.name, symbol)).collect()) }
    }

    fn kernel(&self, symbol: &Symbol<'a>, record: Option<KernelMetadata<'a>>) -> Result<Kernel<'a>> {
        let (elf, chip) = (self.object.elf(), self.object.chip());
        let home = elf.section_of(symbol).map_or((0, 0), |section| (section.index, section.offset));
        let damaged = |what: &str| Error::malformed(home.1, format!("the descriptor {} {what}", symbol.name));
        let outside = || damaged("lies outside its section");
        let bytes = elf.bytes_from(symbol).ok_or_else(outside)?;
        let legacy_header = match symbol.kind {
            SymbolKind::AMDGPU_HSA_KERNEL => Some(bytes.first_chunk().ok_or_else(outside)?),
            _ => None,
        };
        let descriptor = match legacy_header {
            Some(header) => KernelDescriptor::from_legacy_header(header, chip),
            None => KernelDescriptor::new(*bytes.first_chunk().ok_or_else(outside)?, chip),
        };
        let stem_length = symbol_stem(self.object, symbol).map_or(0, str::len);
        let stem = match &symbol.name {
            Cow::Borrowed(name) => Cow::Borrowed(&name[..stem_length]),
            Cow::Owned(name) => Cow::Owned(name[..stem_length].to_owned()),
        };

        let descriptor_address = elf.address_of(symbol);
        let entry = descriptor_address.wrapping_add_signed(descriptor.entry_offset());
        let place = match &self.by_name {
            _ if legacy_header.is_some() => Some((home.0, entry)),
            Some(by_name) => by_name.get(&*stem).and_then(|it| Some((elf.section_of(it)?.index, elf.address_of(it)))),
            None => (elf.sections().iter())
                .find(|section| section.is_allocated() && entry.wrapping_sub(section.address) < section.size)
                .map(|section| (section.index, entry)),
        };
        let (section, entry) = place.ok_or_else(|| damaged("leads to no code"))?;
        let metadata = record.unwrap_or_else(|| {
            KernelMetadata::from_descriptor(stem, symbol.name.clone(), &descriptor, legacy_header.map(|it| &it[..]))
        });
        let name = metadata.name.clone();
        Ok(Kernel { name, metadata, descriptor, descriptor_address, entry, section, legacy_header })
    }
}
