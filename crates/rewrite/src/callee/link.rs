//! Makes a function of another code object reachable.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wavetap_isa::{Setting, Target};
use wavetap_object::elf::{Binding, RelocationKind, Section, SectionKind, Symbol, SymbolKind, SymbolSection};
use wavetap_object::write::{Contents, Draft, DynamicRelocation, MovedCode, Protection};
use wavetap_object::{CodeObject, DebugInfo};

use super::{Callee, Entry, shared_variables};
use crate::data::LARGEST_IMAGE;
use crate::error::{Error, Result, SyntaxError};

const PAGE: u64 = 0x1000;

/// How a call reaches a probe in another code object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    /// The probe's code and data are copied into the output, and called directly.
    #[default]
    Merge,
    /// The probe stays in a code object of its own, the provider. Calls go through a pointer that the loader fills
    /// with the address of the symbol `.wavetap.CALLEE`.
    External,
}

impl FromStr for Link {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let found = [Self::Merge, Self::External].into_iter().find(|link| link.to_string() == text);
        found.ok_or_else(|| SyntaxError("expected merge or external".into()))
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Merge { "merge" } else { "external" })
    }
}

/// Whether a probe for `probe` runs wherever code for `code` does. SRAM ECC counts only if both name it.
pub(crate) fn is_compatible(code: Target, probe: Target) -> bool {
    let agree = |one: Setting, other: Setting| one == other || one == Setting::Any || other == Setting::Any;
    code.chip().runs(probe.chip()) && agree(code.xnack(), probe.xnack()) && agree(code.sramecc(), probe.sramecc())
}

/// The code objects that probes come from.
#[derive(Default)]
pub(crate) struct Linker {
    merged: Vec<Merged>,
    /// Those that are loaded already, each with the distance from its addresses in the file to those in memory.
    loaded: Vec<(Vec<u8>, u64)>,
    /// Those that stay outside the rewritten object.
    external: Vec<Vec<u8>>,
    /// The callees of `external`: the index of the object, the name, the address there and that of the slot.
    slots: Vec<(usize, String, u64, u64)>,
}

/// An object whose code and data have been copied into the rewritten one.
struct Merged {
    bytes: Vec<u8>,
    /// What was added to its addresses.
    bias: u64,
    lines: DebugInfo,
    functions: Vec<(String, std::ops::Range<u64>)>,
}

impl Linker {
    /// See [`Rewriter::share_variables`](crate::Rewriter::share_variables).
    pub fn share_variables(&mut self, object: &CodeObject<'_>, bias: u64) {
        self.loaded.push((object.bytes().to_vec(), bias));
    }

    /// Makes `callee`, a function of `object`, reachable from the code in `draft`.
    pub fn link(
        &mut self,
        draft: &mut Draft<'_>,
        object: &CodeObject<'_>,
        callee: &Callee,
        link: Link,
    ) -> Result<Entry> {
        let address = callee.functions[0];
        if link == Link::Merge {
            if let Some(merged) = self.merged.iter().find(|merged| merged.bytes == object.bytes()) {
                return Ok(Entry::Direct(address.wrapping_add(merged.bias)));
            }
            let bias = match self.loaded.iter().find(|loaded| loaded.0 == object.bytes()) {
                Some(&(_, loaded)) => merge(draft, &CodeObject::parse(&shared_variables::redirect(object, loaded)?)?)?,
                None => merge(draft, object)?,
            };
            let functions = object.functions()?.iter().map(|it| (it.name.to_string(), it.range())).collect();
            self.merged.push(Merged { bytes: object.bytes().to_vec(), bias, lines: object.debug_info()?, functions });
            return Ok(Entry::Direct(address.wrapping_add(bias)));
        }

        let file = self.external.iter().position(|bytes| bytes == object.bytes()).unwrap_or_else(|| {
            self.external.push(object.bytes().to_vec());
            self.external.len() - 1
        });
        match self.slots.iter().find(|slot| slot.1 == callee.symbol) {
            Some(&(other, .., slot)) if other == file => return Ok(Entry::Slot(slot)),
            Some(_) => return Err(Error::Invalid(format!("two files each have a probe named {}", callee.name()))),
            None => {}
        }
        let (_, slot) = draft.add_section(".got.wavetap", Protection::Writable, 8, Contents::Bytes(vec![0; 8].into()));
        import(draft, alias(&callee.symbol), slot, RelocationKind::ABS64, 0);
        self.slots.push((file, callee.symbol.clone(), address, slot));
        Ok(Entry::Slot(slot))
    }

    /// The functions that were merged, for the line table.
    pub fn merged_code(&self) -> Result<Vec<MovedCode<'_>>> {
        let with_lines = self.merged.iter().filter(|merged| merged.lines.has_lines());
        let functions = with_lines.flat_map(|merged| merged.functions.iter().map(move |function| (merged, function)));
        let moved = functions.map(|(Merged { bias, lines, .. }, (name, range))| {
            let starts = lines.rows(range.clone())?.into_iter().map(|(row, _)| row.start.max(range.start));
            let origins = starts.map(|start| (start.wrapping_add(*bias), start)).collect();
            let range = range.start.wrapping_add(*bias)..range.end.wrapping_add(*bias);
            Ok(MovedCode { source: lines, name, range, origins })
        });
        moved.collect()
    }

    /// Builds the provider: the first external object, with the others merged in. Each callee gets a data symbol at its
    /// entry, because ROCr's loader resolves imports only to data symbols.
    pub fn provider(&self) -> Result<Option<Vec<u8>>> {
        let objects = self.external.iter().map(|bytes| CodeObject::parse(bytes)).collect::<Result<Vec<_>, _>>()?;
        let Some((first, others)) = objects.split_first() else { return Ok(None) };
        let (mut draft, mut biases) = (Draft::new(first)?, vec![0]);
        for object in others {
            biases.push(merge(&mut draft, object)?);
        }
        for (file, name, address, _) in &self.slots {
            let (symbols, address) = (draft.symbols_mut(), address.wrapping_add(biases[*file]));
            let entry = symbols.iter().find(|it| it.kind == SymbolKind::FUNC && it.value == address).cloned();
            if let Some(mut entry) = entry {
                (entry.name, entry.kind) = (alias(name).into(), SymbolKind::OBJECT);
                (entry.binding, entry.other) = (Binding::GLOBAL, 0);
                symbols.push(entry);
            }
        }
        Ok(Some(draft.finish()?))
    }
}

fn alias(callee: &str) -> String {
    format!(".wavetap.{callee}")
}

/// Has the loader fill `address` from a symbol of an object that was loaded before.
fn import(draft: &mut Draft<'_>, name: String, address: u64, kind: RelocationKind, addend: i64) {
    if draft.symbols_mut().iter().all(|symbol| symbol.name != name) {
        let mut undefined = Symbol::new(name.clone(), SymbolKind::NOTYPE, Binding::GLOBAL, 0, 0..0);
        undefined.section = SymbolSection::Undefined;
        draft.symbols_mut().push(undefined);
    }
    draft.add_relocation(DynamicRelocation { address, kind, symbol: Some(name), addend });
}

/// Copies the code and data of `object` in one piece, so that their distances stay, and returns how far they moved.
fn merge(draft: &mut Draft<'_>, object: &CodeObject<'_>) -> Result<u64> {
    let is_wanted = |section: &&Section<'_>| {
        let holds_program = matches!(section.kind, SectionKind::PROGBITS | SectionKind::NOBITS);
        section.is_allocated() && holds_program && section.size > 0 && section.name != ".relro_padding"
    };
    let sections = || object.sections().iter().filter(is_wanted);
    let align = sections().map(|section| section.align).fold(PAGE, u64::max);
    let start = sections().map(|section| section.address).min().unwrap_or(0) / align * align;
    let end = sections().map(|section| section.address.saturating_add(section.size)).max().unwrap_or(0);
    if end.max(align) > LARGEST_IMAGE {
        return Err(Error::Invalid(format!("the probe's object takes {end} bytes, too many to merge")));
    }
    let bias = draft.reserve(end - start, align).wrapping_sub(start);
    let mut copies = HashMap::new();
    for section in sections() {
        let contents = match section.kind {
            SectionKind::NOBITS => Contents::Zeros(section.size),
            _ => Contents::Bytes(section.data.to_vec().into()),
        };
        let (name, address) = (format!("{}.probe", section.name), section.address.wrapping_add(bias));
        copies.insert(
            section.index,
            draft.add_section_at(address, &name, Protection::of(section), section.align, contents),
        );
    }

    let own = object.symbols()?;
    let symbols = draft.symbols_mut();
    let outer: HashMap<_, _> =
        symbols.iter().filter(|it| it.is_defined()).map(|it| (it.name.to_string(), it.value)).collect();
    for old in own.iter().filter(|it| matches!(it.kind, SymbolKind::FUNC | SymbolKind::OBJECT)) {
        // The probe's kernels come without their metadata, and so stop being kernels.
        let is_wanted = !old.name.ends_with(".kd") && !old.name.starts_with("__hip_cuid_");
        let SymbolSection::Index(section) = old.section else { continue };
        let Some(&section) = copies.get(&section).filter(|_| is_wanted) else { continue };
        let stays_visible = old.kind == SymbolKind::OBJECT && symbols.iter().all(|it| it.name != old.name);
        let (binding, start) = (if stays_visible { old.binding } else { Binding::LOCAL }, old.value.wrapping_add(bias));
        let mut new =
            Symbol::new(old.name.to_string(), old.kind, binding, section, start..start.saturating_add(old.size));
        new.other = old.other;
        symbols.push(new);
    }

    let exported = object.dynamic_symbols()?;
    for DynamicRelocation { address, kind, symbol, addend } in DynamicRelocation::all_of(object)? {
        let address = address.wrapping_add(bias);
        let defined = symbol.as_ref().map_or(Some(bias), |name| {
            let inner = exported.iter().find(|it| it.name == *name && it.is_defined());
            inner.map(|it| it.value.wrapping_add(bias)).or_else(|| outer.get(name).copied())
        });
        match (defined, symbol) {
            (None, Some(name)) => import(draft, name, address, kind, addend),
            (Some(base), _) if matches!(kind, RelocationKind::ABS64 | RelocationKind::RELATIVE64) => {
                let (kind, addend) = (RelocationKind::RELATIVE64, addend.wrapping_add(base as i64));
                draft.add_relocation(DynamicRelocation { address, kind, symbol: None, addend });
            }
            _ => return Err(Error::Unsupported(format!("the probe's relocation of type {} cannot be merged", kind.0))),
        }
    }
    Ok(bias)
}
