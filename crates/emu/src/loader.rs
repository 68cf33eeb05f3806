//! Loads and links code objects by the rules of ROCr's loader.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use wavetap_object::CodeObject;
use wavetap_object::elf::{Binding, FileKind, Relocation, RelocationKind, SegmentKind, Symbol, SymbolKind};
use wavetap_object::text::escape;

use crate::state::{Memory, MemoryError, Protection};

/// Why a code object cannot be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum LoadError {
    #[error("the code object is not linked: make it a shared object, as `ld.lld -shared` does")]
    NotLinked,
    #[error("symbol {} is undefined: load the code object that defines it first", escape(.0))]
    Undefined(String),
    #[error("symbol {} is undefined and has a type, so the ROCm loader would not look for it in other objects", escape(.0))]
    TypedImport(String),
    #[error("symbol {} is already defined by an object that was loaded before", escape(.0))]
    AlreadyDefined(String),
    #[error("the ROCm loader does not apply relocations of type {}", .0.name().map_or(.0.0.to_string(), |name| format!("R_AMDGPU_{name}")))]
    Relocation(RelocationKind),
    #[error("the code object is damaged: {0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    #[error("cannot place the code object in memory")]
    Memory(#[from] MemoryError),
}

/// A code object in guest memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// What was added to the object's own addresses.
    pub base: u64,
    /// From the start of its first segment to the end of its last.
    pub range: Range<u64>,
}

/// Code objects that can use one another's symbols, like an `hsa_executable_t`.
pub struct Executable {
    memory: Arc<Memory>,
    exports: HashMap<String, u64>,
}

impl Executable {
    /// An executable with nothing loaded.
    pub fn new(memory: Arc<Memory>) -> Self {
        Self { memory, exports: HashMap::new() }
    }

    /// Copies an object's segments to guest memory and relocates them.
    ///
    /// An undefined symbol of no type is looked for among the global data symbols in `.symtab` of the objects loaded
    /// so far. Functions are not exported, and `DT_NEEDED` is not followed.
    pub fn load(&mut self, object: &CodeObject) -> Result<Loaded, LoadError> {
        if object.elf().header().kind != FileKind::DYN {
            return Err(LoadError::NotLinked);
        }
        let mut exports = object.symbols()?;
        exports.retain(|it| it.kind == SymbolKind::OBJECT && it.binding != Binding::LOCAL && it.is_defined());
        // Every object with constructors or destructors has kernels of these names, and nothing imports them.
        exports.retain(|it| !["amdgcn.device.init.kd", "amdgcn.device.fini.kd"].contains(&&*it.name));
        if let Some(twice) = exports.iter().find(|symbol| self.exports.contains_key(&*symbol.name)) {
            return Err(LoadError::AlreadyDefined(twice.name.to_string()));
        }
        let loaded = self.place(object)?;
        let symbols = object.dynamic_symbols()?;
        for relocation in object.dynamic_relocations()? {
            self.relocate(&loaded, &relocation, symbols.get(relocation.symbol))?;
        }
        self.exports.extend(exports.into_iter().map(|it| (it.name.into_owned(), loaded.base.wrapping_add(it.value))));
        Ok(loaded)
    }

    fn place(&self, object: &CodeObject) -> Result<Loaded, LoadError> {
        let segments = || object.segments().iter().filter(|it| it.kind == SegmentKind::LOAD && it.memory_size > 0);
        let start = segments().map(|segment| segment.address).min().ok_or(LoadError::Damaged("it has no segments"))?;
        let end = segments().map(|segment| segment.address.saturating_add(segment.memory_size)).fold(start, u64::max);
        if end > 1 << 40 {
            return Err(LoadError::Damaged("a segment lies beyond any GPU's memory"));
        }
        let base = self.memory.reserve(end);
        for segment in segments() {
            let protection = if segment.is_writable() { Protection::ReadWrite } else { Protection::ReadOnly };
            self.memory.allocate_at(base + segment.address, segment.memory_size, protection)?;
            self.memory.write(base + segment.address, segment.data)?;
        }
        Ok(Loaded { base, range: base + start..base + end })
    }

    fn relocate(&self, loaded: &Loaded, relocation: &Relocation, symbol: Option<&Symbol>) -> Result<(), LoadError> {
        let value = || Ok::<_, LoadError>(self.resolve(loaded, symbol)?.wrapping_add_signed(relocation.addend));
        let (value, size) = match relocation.kind {
            RelocationKind::ABS64 => (value()?, 8),
            RelocationKind::ABS32 | RelocationKind::ABS32_LO => (value()?, 4),
            RelocationKind::ABS32_HI => (value()? >> 32, 4),
            RelocationKind::RELATIVE64 => (loaded.base.wrapping_add_signed(relocation.addend), 8),
            other => return Err(LoadError::Relocation(other)),
        };
        let place = loaded.base.checked_add(relocation.offset).filter(|place| loaded.range.contains(place));
        let written = place.and_then(|place| self.memory.write(place, &value.to_le_bytes()[..size]).ok());
        written.ok_or(LoadError::Damaged("a relocation lies outside its segments"))
    }

    fn resolve(&self, loaded: &Loaded, symbol: Option<&Symbol>) -> Result<u64, LoadError> {
        let symbol = symbol.ok_or(LoadError::Damaged("a relocation names no symbol"))?;
        let name = || symbol.name.to_string();
        match symbol.kind {
            SymbolKind::NOTYPE => self.exports.get(&*symbol.name).copied().ok_or_else(|| LoadError::Undefined(name())),
            _ if symbol.is_defined() => Ok(loaded.base.wrapping_add(symbol.value)),
            _ => Err(LoadError::TypedImport(name())),
        }
    }
}
