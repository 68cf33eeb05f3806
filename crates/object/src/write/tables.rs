//! Rebuilds the tables that describe a draft: symbols, their hashes, relocations and the dynamic section.

use std::collections::HashMap;

use super::Draft;
use super::draft::{ALLOC, WRITE};
use super::records::{self, ENTRY_SIZE, StringTable, push_u32s, push_u64s};
use crate::elf::{Binding, RelocationKind, SectionKind, Symbol, SymbolSection, Visibility};
use crate::{Error, Result};

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_RELAENT: u64 = 9;
const DT_STRSZ: u64 = 10;
const DT_SYMENT: u64 = 11;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_RELACOUNT: u64 = 0x6fff_fff9;

impl Draft<'_> {
    /// Gives every table its final contents and address.
    pub(super) fn write_tables(&mut self) -> Result<()> {
        let other_relocations = |kind| matches!(kind, SectionKind::REL | SectionKind::RELR | SectionKind::VERSYM);
        let loaded = || self.sections.iter().map(|section| &section.header).filter(|header| header.is_allocated());
        if loaded().any(|it| other_relocations(it.kind))
            || loaded().filter(|it| it.kind == SectionKind::RELA).count() > 1
        {
            return Err(Error::Unsupported(
                "the code object has relocation or version tables that GPU linkers do not write".into(),
            ));
        }
        let dynstr = self.find_or_add_table(".dynstr", SectionKind::STRTAB, ALLOC, (0, 1), 0);
        let dynsym = self.find_or_add_table(".dynsym", SectionKind::DYNSYM, ALLOC, (ENTRY_SIZE, 8), dynstr);
        let gnu_hash = self.find_or_add_table(".gnu.hash", SectionKind::GNU_HASH, ALLOC, (0, 8), dynsym);
        let hash = self.find_or_add_table(".hash", SectionKind::HASH, ALLOC, (4, 4), dynsym);
        let dynamic = self.find_or_add_table(".dynamic", SectionKind::DYNAMIC, ALLOC | WRITE, (16, 8), dynstr);
        let rela = (!self.relocations.is_empty())
            .then(|| self.find_or_add_table(".rela.dyn", SectionKind::RELA, ALLOC, (ENTRY_SIZE, 8), dynsym));

        let is_visible = |symbol: &&Symbol<'_>| {
            symbol.binding != Binding::LOCAL
                && matches!(symbol.visibility(), Visibility::DEFAULT | Visibility::PROTECTED)
        };
        let mut exported: Vec<_> = self.symbols.iter().filter(is_visible).cloned().collect();
        let buckets = (exported.len() as u32 / 4).max(1);
        exported.sort_by_cached_key(|symbol| symbol.is_defined().then(|| gnu_hash_of(symbol) % buckets));
        exported.insert(0, self.symbols[0].clone());
        // The old strings stay, because entries of the dynamic section can point to them.
        let mut strings = StringTable(self.sections[dynstr].bytes.to_vec());
        self.set_bytes(dynsym, symbol_table(&exported, &mut strings));
        self.sections[dynsym].header.info = 1;
        self.set_bytes(dynstr, strings.0);
        self.set_bytes(gnu_hash, gnu_hash_table(&exported, buckets));
        self.set_bytes(hash, hash_table(&exported));
        self.relocations.sort_by_key(|relocation| relocation.kind != RelocationKind::RELATIVE64);
        if let Some(rela) = rela {
            self.set_bytes(rela, self.relocation_table(&exported)?);
        }
        let moved_notes = self.sections.iter().filter(|it| it.header.kind == SectionKind::NOTE && !it.in_place);
        let moved_notes: Vec<_> = moved_notes.filter(|it| it.header.is_allocated()).map(|it| it.header.index).collect();
        for index in moved_notes.into_iter().chain([dynsym, gnu_hash, hash, dynstr]).chain(rela) {
            self.move_to_end(index);
        }

        let at = |index: usize| self.sections[index].header.address;
        let mut entries = vec![
            (DT_SYMTAB, at(dynsym)),
            (DT_SYMENT, ENTRY_SIZE),
            (DT_STRTAB, at(dynstr)),
            (DT_STRSZ, self.sections[dynstr].header.size),
            (DT_GNU_HASH, at(gnu_hash)),
            (DT_HASH, at(hash)),
        ];
        if let Some(rela) = rela {
            let relative = self.relocations.partition_point(|it| it.kind == RelocationKind::RELATIVE64);
            entries.extend([
                (DT_RELA, at(rela)),
                (DT_RELASZ, self.sections[rela].header.size),
                (DT_RELAENT, ENTRY_SIZE),
            ]);
            entries.push((DT_RELACOUNT, relative as u64));
        }
        for entry in self.object.elf().dynamic_entries()? {
            if entry.tag != 0 && entries.iter().all(|new| new.0 != entry.tag) {
                entries.push((entry.tag, entry.value));
            }
        }
        let mut bytes = Vec::new();
        entries.into_iter().chain([(0, 0)]).for_each(|(tag, value)| push_u64s(&mut bytes, &[tag, value]));
        self.set_bytes(dynamic, bytes);
        let address = self.move_to_end(dynamic);
        let in_dynamic = self.symbols.iter_mut().filter(|symbol| symbol.section == SymbolSection::Index(dynamic));
        in_dynamic.for_each(|symbol| symbol.value = address);
        self.write_symtab()
    }

    fn write_symtab(&mut self) -> Result<()> {
        let strtab = self.find_or_add_table(".strtab", SectionKind::STRTAB, 0, (0, 1), 0);
        let symtab = self.find_or_add_table(".symtab", SectionKind::SYMTAB, 0, (ENTRY_SIZE, 8), strtab);
        if self.object.elf().relocation_sections().any(|section| !section.is_allocated()) {
            return Err(Error::Unsupported(
                "the code object keeps the linker's relocations; link it without --emit-relocs".into(),
            ));
        }
        self.symbols.sort_by_key(|symbol| symbol.binding != Binding::LOCAL);
        let mut strings = StringTable(Vec::new());
        self.set_bytes(symtab, symbol_table(&self.symbols, &mut strings));
        self.set_bytes(strtab, strings.0);
        self.sections[symtab].header.info = self.symbols.partition_point(|it| it.binding == Binding::LOCAL) as u32;
        Ok(())
    }

    /// The index of the section with this name and kind, which is added if it is missing.
    pub(super) fn find_or_add_table(
        &mut self,
        name: &str,
        kind: SectionKind,
        flags: u64,
        (entry_size, align): (u64, u64),
        link: usize,
    ) -> usize {
        let found = self.sections.iter().position(|section| section.header.name == name && section.header.kind == kind);
        let index = found.unwrap_or_else(|| self.push_section(name, kind, flags, align));
        let header = &mut self.sections[index].header;
        (header.flags, header.entry_size, header.link) = (flags, entry_size, link as u32);
        index
    }

    fn relocation_table(&self, exported: &[Symbol<'_>]) -> Result<Vec<u8>> {
        let indices: HashMap<&str, u64> = exported.iter().map(|symbol| &*symbol.name).zip(0..).collect();
        let mut bytes = Vec::new();
        for relocation in &self.relocations {
            let name = relocation.symbol.as_deref().unwrap_or_default();
            let hidden = || Error::Unsupported(format!("a relocation names `{name}`, which the loader cannot see"));
            let info = indices.get(name).ok_or_else(hidden)? << 32 | u64::from(relocation.kind.0);
            push_u64s(&mut bytes, &[relocation.address, info, relocation.addend as u64]);
        }
        Ok(bytes)
    }
}

fn symbol_table(symbols: &[Symbol<'_>], strings: &mut StringTable) -> Vec<u8> {
    let mut bytes = Vec::new();
    symbols.iter().for_each(|symbol| records::symbol(&mut bytes, strings.add(&symbol.name), symbol));
    bytes
}

fn gnu_hash_of(symbol: &Symbol<'_>) -> u32 {
    object::elf::gnu_hash(symbol.name.as_bytes())
}

fn hash_table(symbols: &[Symbol<'_>]) -> Vec<u8> {
    let count = symbols.len();
    let (mut buckets, mut chains) = (vec![0; count], vec![0; count]);
    for (index, symbol) in symbols.iter().enumerate().skip(1) {
        let bucket = object::elf::hash(symbol.name.as_bytes()) as usize % count;
        chains[index] = std::mem::replace(&mut buckets[bucket], index as u32);
    }
    let mut bytes = Vec::new();
    [&[count as u32; 2][..], &buckets, &chains].into_iter().for_each(|words| push_u32s(&mut bytes, words));
    bytes
}

/// `symbols` has the undefined ones first, and the others sorted by bucket.
fn gnu_hash_table(symbols: &[Symbol<'_>], bucket_count: u32) -> Vec<u8> {
    let first = symbols.partition_point(|symbol| !symbol.is_defined());
    let hashes: Vec<u32> = symbols[first..].iter().map(gnu_hash_of).collect();
    let (mut buckets, mut chains) = (vec![0; bucket_count as usize], Vec::new());
    for chain in hashes.chunk_by(|a, b| a % bucket_count == b % bucket_count) {
        buckets[(chain[0] % bucket_count) as usize] = (first + chains.len()) as u32;
        chains.extend(chain.iter().enumerate().map(|(index, hash)| hash & !1 | u32::from(index + 1 == chain.len())));
    }
    let mut bytes = Vec::new();
    push_u32s(&mut bytes, &[bucket_count, first as u32, 1, 0]);
    // A Bloom filter that lets every name through.
    push_u64s(&mut bytes, &[u64::MAX]);
    push_u32s(&mut bytes, &buckets);
    push_u32s(&mut bytes, &chains);
    bytes
}
