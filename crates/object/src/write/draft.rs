//! A code object that is being extended.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::records::{self, PAGE};
use crate::code_object::provenance;
use crate::elf::{
    Binding, FileKind, Note, NoteKind, RelocationKind, Section, SectionKind, SegmentKind, Symbol, SymbolKind,
    SymbolSection,
};
use crate::{CodeObject, Error, Provenance, Result, Value};

pub(super) const WRITE: u64 = 1;
pub(super) const ALLOC: u64 = 2;
pub(super) const EXECUTE: u64 = 4;

/// Code reaches its data with 32-bit offsets in practice, so a larger image is a damaged one.
const MAX_IMAGE_SIZE: u64 = 1 << 40;

/// What loaded code may do with a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Only read it.
    ReadOnly,
    /// Read and write it.
    Writable,
    /// Run it.
    Executable,
}

impl Protection {
    /// The protection of a loaded section.
    pub fn of(section: &Section<'_>) -> Self {
        match (section.is_executable(), section.is_writable()) {
            (true, _) => Self::Executable,
            (false, true) => Self::Writable,
            (false, false) => Self::ReadOnly,
        }
    }

    fn flags(self) -> u64 {
        match self {
            Self::ReadOnly => ALLOC,
            Self::Writable => ALLOC | WRITE,
            Self::Executable => ALLOC | EXECUTE,
        }
    }
}

/// What a new section holds.
#[derive(Debug)]
pub enum Contents<'a> {
    /// These bytes.
    Bytes(Cow<'a, [u8]>),
    /// This many zeros, which take no room in the file.
    Zeros(u64),
}

/// A relocation for the loader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DynamicRelocation {
    /// The address that the loader patches.
    pub address: u64,
    /// How the loader computes the value.
    pub kind: RelocationKind,
    /// The name of a symbol that is not local.
    pub symbol: Option<String>,
    /// What it adds to the symbol's value.
    pub addend: i64,
}

impl DynamicRelocation {
    /// The dynamic relocations of `object`.
    pub fn all_of(object: &CodeObject<'_>) -> Result<Vec<Self>> {
        let symbols = object.dynamic_symbols()?;
        let relocations = object.dynamic_relocations()?.into_iter().map(|relocation| {
            let symbol = match (relocation.symbol, symbols.get(relocation.symbol)) {
                (0, _) => None,
                (_, Some(symbol)) => Some(symbol.name.to_string()),
                (index, None) => {
                    return Err(Error::malformed(0, format!("a relocation names the missing symbol {index}")));
                }
            };
            Ok(Self { address: relocation.offset, kind: relocation.kind, symbol, addend: relocation.addend })
        });
        relocations.collect()
    }
}

impl Symbol<'_> {
    /// A symbol of default visibility for `addresses` in the section with this index, to be added to a [`Draft`].
    pub fn new(name: String, kind: SymbolKind, binding: Binding, section: usize, addresses: Range<u64>) -> Self {
        let (value, size, section) = (addresses.start, addresses.end - addresses.start, SymbolSection::Index(section));
        Self { name: name.into(), value, size, kind, binding, other: 0, section }
    }
}

pub(super) struct DraftSection<'a> {
    /// The section's header. Its `data` is not kept up to date: `bytes` has the current contents.
    pub header: Section<'a>,
    pub bytes: Cow<'a, [u8]>,
    /// Whether it is still at its original address, in one of the original's segments.
    pub in_place: bool,
}

/// A linked code object with sections, symbols and relocations added.
///
/// Code and data keep their addresses, so every reference within the original stays right. Only the tables that
/// describe them move, to the end of the image.
pub struct Draft<'a> {
    pub(super) object: CodeObject<'a>,
    pub(super) sections: Vec<DraftSection<'a>>,
    pub(super) symbols: Vec<Symbol<'a>>,
    pub(super) relocations: Vec<DynamicRelocation>,
    /// The first free address, and the flags of the section that ends there. A new section with the same flags can
    /// share its segment. The flags are `None` after a gap or a section of zeros.
    end: (u64, Option<u64>),
}

impl<'a> Draft<'a> {
    /// Starts from `object`, which must be linked.
    pub fn new(object: &CodeObject<'a>) -> Result<Self> {
        if object.elf().header().kind != FileKind::DYN || !object.elf().header().is_64() {
            return Err(Error::Invalid(
                "the code object is not linked: make it a shared object, as `ld.lld -shared` does".into(),
            ));
        }
        let loads = object.segments().iter().filter(|segment| segment.kind == SegmentKind::LOAD);
        let end = loads.clone().map(|it| it.address.saturating_add(it.memory_size)).max();
        let end = end
            .filter(|&end| end < MAX_IMAGE_SIZE)
            .ok_or_else(|| Error::malformed(0, "the program headers are damaged"))?;
        let stored_end = loads.map(|it| it.offset.saturating_add(it.data.len() as u64)).max().unwrap_or(0);
        let is_damaged = |section: &&Section<'_>| {
            let outside = section.offset.saturating_add(section.data.len() as u64) > stored_end;
            section.align > PAGE << 8 || section.is_allocated() && !section.data.is_empty() && outside
        };
        if let Some(section) = object.sections().iter().find(is_damaged) {
            return Err(Error::malformed(section.offset, format!("the header of section {} is damaged", section.name)));
        }
        let mut symbols = object.symbols()?;
        let exported: HashSet<_> =
            symbols.iter().filter(|it| it.binding != Binding::LOCAL).map(|it| it.name.clone()).collect();
        let only_dynamic = object.dynamic_symbols()?.into_iter().filter(|it| it.binding != Binding::LOCAL);
        symbols.extend(only_dynamic.filter(|symbol| !exported.contains(&symbol.name)));
        if symbols.is_empty() || object.sections().is_empty() {
            return Err(Error::Unsupported("the code object has no symbol table".into()));
        }
        let draft_section = |section: &Section<'a>| DraftSection {
            header: section.clone(),
            bytes: section.data.into(),
            in_place: section.is_allocated(),
        };
        Ok(Self {
            object: object.clone(),
            sections: object.sections().iter().map(draft_section).collect(),
            symbols,
            relocations: DynamicRelocation::all_of(object)?,
            end: (end, None),
        })
    }

    /// Leaves a gap of `size` bytes that starts on a page of its own, for [`Self::add_section_at`], and returns its
    /// address.
    pub fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let address = self.end.0.next_multiple_of(align.max(PAGE));
        self.end = (address + size, None);
        address
    }

    /// Adds a loaded section after all others, and returns its index and address.
    pub fn add_section(
        &mut self,
        name: &str,
        protection: Protection,
        align: u64,
        contents: Contents<'a>,
    ) -> (usize, u64) {
        let index = self.add_section_at(0, name, protection, align, contents);
        (index, self.move_to_end(index))
    }

    /// Adds a loaded section within a gap that [`Self::reserve`] has left, and returns its index.
    pub fn add_section_at(
        &mut self,
        address: u64,
        name: &str,
        protection: Protection,
        align: u64,
        contents: Contents<'a>,
    ) -> usize {
        let (kind, size, bytes) = match contents {
            Contents::Bytes(bytes) => (SectionKind::PROGBITS, bytes.len() as u64, bytes),
            Contents::Zeros(size) => (SectionKind::NOBITS, size, Cow::default()),
        };
        let index = self.push_section(name, kind, protection.flags(), align);
        let section = &mut self.sections[index];
        (section.header.address, section.header.size, section.bytes) = (address, size, bytes);
        index
    }

    /// Adds a section that holds one note and is not loaded.
    pub fn add_note(&mut self, section: &str, owner: &str, kind: u32, data: &[u8]) {
        let (index, mut bytes) = (self.push_section(section, SectionKind::NOTE, 0, 4), Vec::new());
        records::note(&mut bytes, owner, kind, data);
        self.set_bytes(index, bytes);
    }

    /// Adds the note that [`CodeObject::provenance`] reads. Each range of new code starts at the given address and ends
    /// where the next starts, so the addresses must ascend and the last must have `None`.
    pub fn add_provenance(&mut self, ranges: impl IntoIterator<Item = (u64, Option<Provenance>)>) {
        self.add_note(provenance::SECTION, provenance::OWNER, provenance::KIND, &provenance::encode(ranges));
    }

    /// The `size` bytes at `address`, to be changed.
    pub fn bytes_mut(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        let holds = |section: &&mut DraftSection<'_>| {
            section.header.is_allocated() && address.wrapping_sub(section.header.address) < section.bytes.len() as u64
        };
        let bytes =
            self.sections.iter_mut().find(holds).and_then(|section| {
                section.bytes.to_mut()[(address - section.header.address) as usize..].get_mut(..size)
            });
        bytes.ok_or_else(|| Error::Invalid(format!("no section holds {size} bytes at {address:#x}")))
    }

    /// All symbols, with the null symbol first. Those that other objects can see also go into `.dynsym`.
    pub fn symbols_mut(&mut self) -> &mut Vec<Symbol<'a>> {
        &mut self.symbols
    }

    /// Adds a relocation.
    pub fn add_relocation(&mut self, relocation: DynamicRelocation) {
        self.relocations.push(relocation);
    }

    /// Lets `edit` change the metadata record of each kernel.
    pub fn edit_kernel_metadata(&mut self, mut edit: impl FnMut(&mut Value)) -> Result<()> {
        for index in 0..self.sections.len() {
            let DraftSection { header, bytes, .. } = &self.sections[index];
            if header.kind != SectionKind::NOTE {
                continue;
            }
            let mut rewritten = Vec::with_capacity(bytes.len());
            for note in Note::parse_all(bytes, header.offset, header.align)? {
                let mut data = Cow::Borrowed(note.data);
                if note.is(NoteKind::AMDGPU_METADATA) {
                    data = Value::edit_kernels(note.data, note.offset, &mut edit)?.into();
                }
                records::note(&mut rewritten, &note.owner, note.kind.0, &data);
            }
            self.sections[index].header.align = 4;
            self.set_bytes(index, rewritten);
        }
        Ok(())
    }

    pub(super) fn push_section(&mut self, name: &str, kind: SectionKind, flags: u64, align: u64) -> usize {
        let index = self.sections.len();
        let (name, align) = (name.to_owned().into(), align.max(1));
        let header = Section {
            index,
            name,
            kind,
            flags,
            address: 0,
            offset: 0,
            size: 0,
            link: 0,
            info: 0,
            align,
            entry_size: 0,
            data: &[],
        };
        self.sections.push(DraftSection { header, bytes: Cow::default(), in_place: false });
        index
    }

    /// Replaces a section's contents. The size may change, so a loaded section must be moved afterwards.
    pub(super) fn set_bytes(&mut self, index: usize, bytes: Vec<u8>) {
        let section = &mut self.sections[index];
        (section.header.size, section.bytes, section.in_place) = (bytes.len() as u64, bytes.into(), false);
    }

    /// Moves a section to the end of the image.
    pub(super) fn move_to_end(&mut self, index: usize) -> u64 {
        let header = &mut self.sections[index].header;
        let align = if self.end.1 == Some(header.flags) { header.align.max(1) } else { header.align.max(PAGE) };
        header.address = self.end.0.next_multiple_of(align);
        self.end = (header.address + header.size, (header.kind != SectionKind::NOBITS).then_some(header.flags));
        header.address
    }
}
