//! Finds the kernels of a code object, by pairing each metadata record with its descriptor and its code.

use std::borrow::Cow;
use std::collections::HashMap;

use super::CodeObject;
use crate::elf::{FileKind, SectionKind, Symbol, SymbolKind};
use crate::kernel::LEGACY_HEADER_SIZE;
use crate::{Error, Field, Kernel, KernelDescriptor, KernelMetadata, Result, metadata};

pub(super) fn find_all<'a>(object: &CodeObject<'a>) -> Result<Vec<Kernel<'a>>> {
    let records = metadata::kernels(&object.notes()?)?;
    let symbols = object.symbols()?;
    if symbols.is_empty() && !records.is_empty() {
        return Err(Error::malformed(0, "the object has no symbol table, so its kernels cannot be found"));
    }
    let mut unpaired: Vec<Option<&Symbol<'a>>> =
        symbols.iter().filter(|symbol| kernel_name_of(object, symbol).is_some()).map(Some).collect();
    let by_kernel_name: HashMap<&str, usize, foldhash::fast::RandomState> =
        unpaired.iter().flatten().filter_map(|symbol| kernel_name_of(object, symbol)).zip(0..).collect();
    let finder = CodeFinder::new(object, &symbols);

    // Handwritten metadata often keeps the names of the kernel that it was copied from. A lone record therefore belongs
    // to a lone descriptor, whatever their names.
    let only_pair = records.len() == 1 && unpaired.len() == 1;
    let mut kernels = Vec::with_capacity(unpaired.len());
    for (offset, record) in records {
        let stem = record.symbol.strip_suffix(".kd").or(record.symbol.strip_suffix("@kd"));
        let index =
            [stem.unwrap_or(&record.symbol), &record.name].iter().find_map(|it| by_kernel_name.get(it).copied());
        let index = index.or(only_pair.then_some(0));
        let missing = || Error::malformed(offset, format!("kernel {} has metadata but no descriptor", record.name));
        // A record is repeated when several linked objects each held a copy of one template kernel. The first one
        // counts.
        if let Some(symbol) = unpaired[index.ok_or_else(missing)?].take() {
            kernels.push(finder.kernel(symbol, Some(record))?);
        }
    }
    for symbol in unpaired.into_iter().flatten() {
        kernels.push(finder.kernel(symbol, None)?);
    }
    Ok(kernels)
}

pub(super) fn count(object: &CodeObject<'_>) -> Result<usize> {
    Ok(object.symbols()?.iter().filter(|symbol| kernel_name_of(object, symbol).is_some()).count())
}

/// The kernel's name, if `symbol` marks a kernel descriptor or a legacy `amd_kernel_code_t` header.
fn kernel_name_of<'s>(object: &CodeObject<'_>, symbol: &'s Symbol<'_>) -> Option<&'s str> {
    object.elf().section_of(symbol).filter(|section| section.kind != SectionKind::NOBITS)?;
    match symbol.kind {
        SymbolKind::AMDGPU_HSA_KERNEL => Some(&symbol.name),
        SymbolKind::OBJECT => symbol.name.strip_suffix(".kd"),
        _ => None,
    }
}

/// Builds a [`Kernel`] from the symbol of its descriptor, by finding the code that the descriptor points to.
struct CodeFinder<'s, 'a> {
    object: &'s CodeObject<'a>,
    /// The symbols of a relocatable file. Its descriptors do not hold the offset to their code until it is linked, so
    /// the code is found by name.
    by_name: Option<HashMap<&'s str, &'s Symbol<'a>>>,
    /// The size of each function that has one, by its section and address.
    code_sizes: HashMap<(usize, u64), u64, foldhash::fast::RandomState>,
}

impl<'s, 'a> CodeFinder<'s, 'a> {
    fn new(object: &'s CodeObject<'a>, symbols: &'s [Symbol<'a>]) -> Self {
        let relocatable = object.elf().header().kind == FileKind::REL;
        let by_name = relocatable.then(|| symbols.iter().map(|symbol| (&*symbol.name, symbol)).collect());
        let (elf, sized) = (object.elf(), symbols.iter().filter(|it| it.kind == SymbolKind::FUNC && it.size != 0));
        let code_sizes =
            sized.filter_map(|it| Some(((elf.section_of(it)?.index, elf.address_of(it)), it.size))).collect();
        Self { object, by_name, code_sizes }
    }

    fn kernel(&self, symbol: &Symbol<'a>, record: Option<KernelMetadata<'a>>) -> Result<Kernel<'a>> {
        let (elf, chip) = (self.object.elf(), self.object.chip());
        let (section_index, section_offset) =
            elf.section_of(symbol).map_or((0, 0), |section| (section.index, section.offset));
        let damaged = |what: &str| Error::malformed(section_offset, format!("the descriptor {} {what}", symbol.name));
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
        let stem_length = kernel_name_of(self.object, symbol).map_or(0, str::len);
        let stem = match &symbol.name {
            Cow::Borrowed(name) => Cow::Borrowed(&name[..stem_length]),
            Cow::Owned(name) => Cow::Owned(name[..stem_length].to_owned()),
        };

        let descriptor_address = elf.address_of(symbol);
        let entry = descriptor_address.wrapping_add_signed(descriptor.entry_offset());
        let code = match &self.by_name {
            _ if legacy_header.is_some() => Some((section_index, entry)),
            Some(by_name) => by_name.get(&*stem).and_then(|it| Some((elf.section_of(it)?.index, elf.address_of(it)))),
            None => (elf.sections().iter())
                .find(|section| section.is_allocated() && entry.wrapping_sub(section.address) < section.size)
                .map(|section| (section.index, entry)),
        };
        let (section, entry) = code.ok_or_else(|| damaged("does not point to any code"))?;
        let metadata = record.unwrap_or_else(|| metadata_from_descriptor(stem, symbol, &descriptor, legacy_header));
        let (name, code_size) = (metadata.name.clone(), self.code_sizes.get(&(section, entry)).copied());
        Ok(Kernel { name, metadata, descriptor, descriptor_address, entry, code_size, section, legacy_header })
    }
}

/// For a kernel that has no metadata record, fills in the values that its descriptor also holds.
fn metadata_from_descriptor<'a>(
    name: Cow<'a, str>,
    symbol: &Symbol<'a>,
    descriptor: &KernelDescriptor,
    legacy_header: Option<&[u8; LEGACY_HEADER_SIZE]>,
) -> KernelMetadata<'a> {
    let mut metadata = KernelMetadata::unrecorded(name, symbol.name.clone());
    metadata.kernarg_size = descriptor.get(Field::KernargSize);
    metadata.lds_size = descriptor.lds_size();
    metadata.scratch_size = descriptor.scratch_size();
    metadata.uses_dynamic_stack = descriptor.is_set(Field::UsesDynamicStack);
    // Only `amd_kernel_code_t` has exact register counts: `wavefront_sgpr_count` and `workitem_vgpr_count`.
    let count = |at: usize| legacy_header.map(|header| u16::from_le_bytes([header[at], header[at + 1]]).into());
    (metadata.sgprs, metadata.vgprs) = (count(84), count(86));
    metadata
}
