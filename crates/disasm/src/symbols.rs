//! Names for addresses, and the relocations that patch code.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use wavetap_object::elf::{FileKind, Relocation, RelocationKind, Symbol, SymbolKind};
use wavetap_object::text::escape;
use wavetap_object::{CodeObject, demangle};

use crate::error::Result;

/// An address, after the index of its section if the file is relocatable: there every section starts at zero.
type SectionAddress = (usize, u64);

pub(crate) struct Symbols<'a> {
    object: CodeObject<'a>,
    /// Functions and variables, with their sizes.
    named: BTreeMap<SectionAddress, (Cow<'a, str>, u64)>,
    /// The variables that lie in a code section.
    pub variables_in_code: Vec<Symbol<'a>>,
    /// The labels of handwritten assembly.
    labels: BTreeMap<SectionAddress, Cow<'a, str>>,
    /// What the linker will put into code.
    relocations: BTreeMap<SectionAddress, String>,
    /// What the loader will put into data.
    loader_targets: HashMap<u64, String>,
}

impl<'a> Symbols<'a> {
    pub fn new(object: &CodeObject<'a>) -> Result<Self> {
        let (elf, symbols) = (object.elf(), object.symbols()?);
        let is_variable_in_code =
            |it: &&Symbol<'_>| it.kind == SymbolKind::OBJECT && elf.section_of(it).is_some_and(|it| it.is_executable());
        let mut this = Symbols {
            object: object.clone(),
            named: BTreeMap::new(),
            variables_in_code: symbols.iter().filter(is_variable_in_code).cloned().collect(),
            labels: BTreeMap::new(),
            relocations: BTreeMap::new(),
            loader_targets: HashMap::new(),
        };
        for symbol in symbols.iter().filter(|symbol| !symbol.name.is_empty()) {
            let Some(key) = elf.section_of(symbol).map(|section| this.key(section.index, elf.address_of(symbol)))
            else {
                continue;
            };
            match symbol.kind {
                // Of several labels, llvm-objdump takes the first in the alphabet.
                SymbolKind::NOTYPE => {
                    let label = this.labels.entry(key).or_insert_with(|| symbol.name.clone());
                    *label = label.clone().min(symbol.name.clone());
                }
                SymbolKind::SECTION | SymbolKind::FILE => {}
                _ => _ = this.named.entry(key).or_insert_with(|| (symbol.name.clone(), symbol.size)),
            }
        }
        for table in elf.relocation_sections().filter(|table| !table.is_allocated()) {
            let Some(code) = elf.sections().get(table.info as usize).filter(|section| section.is_executable()) else {
                continue;
            };
            let base = if elf.header().kind == FileKind::REL { code.address } else { 0 };
            for relocation in elf.relocations_in(table)? {
                let kind = relocation.kind.name().map_or_else(|| relocation.kind.0.to_string(), String::from);
                let text = format!("R_AMDGPU_{kind} {}", this.target(&relocation, &symbols));
                this.relocations.insert(this.key(code.index, base.wrapping_add(relocation.offset)), text);
            }
        }
        let relocations = object.dynamic_relocations()?;
        let dynamic = if relocations.is_empty() { Vec::new() } else { object.dynamic_symbols()? };
        for relocation in relocations {
            let target = match relocation.kind {
                RelocationKind::RELATIVE64 => this.describe(0, relocation.addend as u64),
                _ => this.target(&relocation, &dynamic),
            };
            this.loader_targets.insert(relocation.offset, target);
        }
        Ok(this)
    }

    fn key(&self, section: usize, address: u64) -> SectionAddress {
        (if self.object.elf().header().kind == FileKind::REL { section } else { 0 }, address)
    }

    fn target(&self, relocation: &Relocation, symbols: &[Symbol<'_>]) -> String {
        let name = symbols.get(relocation.symbol).map_or("?", |symbol| match self.object.elf().section_of(symbol) {
            Some(section) if symbol.name.is_empty() => &section.name,
            _ => &symbol.name,
        });
        with_offset(name, relocation.addend)
    }

    pub fn labels(&self, section: usize, addresses: Range<u64>) -> impl Iterator<Item = (u64, &str)> {
        let range = self.key(section, addresses.start)..self.key(section, addresses.end.max(addresses.start));
        self.labels.range(range).map(|(key, name)| (key.1, &**name))
    }

    pub fn label(&self, section: usize, address: u64) -> Option<&str> {
        self.labels.get(&self.key(section, address)).map(|name| &**name)
    }

    pub fn relocations(&self, section: usize, addresses: Range<u64>) -> impl Iterator<Item = (u64, &str)> {
        let range = self.key(section, addresses.start)..self.key(section, addresses.end.max(addresses.start));
        self.relocations.range(range).map(|(key, text)| (key.1, text.as_str()))
    }

    /// The symbol that covers an address, or else its section, as seen from code in `section`.
    pub fn describe(&self, section: usize, address: u64) -> String {
        let key = self.key(section, address);
        let before = self
            .named
            .range((key.0, 0)..=key)
            .next_back()
            .map(|(start, (name, size))| (name, address - start.1, *size));
        if let Some((name, offset, _)) = before.filter(|&(_, offset, size)| offset < size.max(1)) {
            return with_offset(name, offset as i64);
        }
        if let Some(target) = self.loader_targets.get(&address) {
            return format!("the address of {target}");
        }
        let mut sections =
            self.object.sections().iter().filter(|it| it.is_allocated() && self.key(it.index, address) == key);
        match sections.find(|section| address.wrapping_sub(section.address) < section.size) {
            Some(section) => with_offset(&section.name, (address - section.address) as i64),
            None => format!("{address:#x}"),
        }
    }
}

fn with_offset(name: &str, offset: i64) -> String {
    let name = escape(&demangle(name)).into_owned();
    match offset {
        0 => name,
        _ => format!("{name}{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
    }
}
