//! Device variables as buffers with bounds.

use wavetap_check::{Allocation, Contents};
use wavetap_emu::PAGE_SIZE;
use wavetap_object::demangle;
use wavetap_object::elf::{Section, SectionKind};

use crate::modules::{Module, device_variables};

/// A longer gap between two variables is no padding, and may hold data that has no symbol.
const MAX_PADDING: u64 = 256;

/// The linker has put variables side by side, so the only guard space is the padding between them and after the last.
pub(super) fn of(Module { base, code }: Module) -> Vec<Allocation> {
    let object = code.object();
    let mut variables = device_variables(object).unwrap_or_default();
    variables.retain(|it| it.managed_pointer.is_none() && !it.addresses.is_empty());
    variables.sort_by_key(|it| (it.addresses.start, u64::MAX - it.size()));
    variables.dedup_by(|alias, first| alias.addresses.start < first.addresses.end);

    let sections = || object.sections().iter().filter(|section| section.is_allocated());
    let end_of = |section: &Section| section.address.saturating_add(section.size);
    let has_all_symbols = object.elf().section_by_kind(SectionKind::SYMTAB).is_some();
    let symbols = object.symbols().unwrap_or_default().into_iter().map(|symbol| symbol.value);
    let mut starts: Vec<u64> = symbols.chain(sections().map(|section| section.address)).collect();
    starts.sort();
    let guard_after = |end: u64| {
        // Constants share their section with strings and tables that have no symbols.
        let section = sections()
            .find(|it| (it.address..end_of(it)).contains(&(end - 1)) && it.is_writable() && has_all_symbols)?;
        match starts.get(starts.partition_point(|&start| start < end)) {
            Some(next) => Some(next - end).filter(|&gap| gap < MAX_PADDING),
            None => (end == end_of(section)).then(|| end.next_multiple_of(PAGE_SIZE) - end),
        }
    };
    let allocations = variables.iter().filter_map(|variable| {
        let addresses = base.checked_add(variable.addresses.start)?..base.checked_add(variable.addresses.end)?;
        let (guard, name) = (guard_after(variable.addresses.end), format!("variable {}", demangle(&variable.name)));
        Some(Allocation::new(addresses, guard.unwrap_or(0), name, Contents::Initialized))
    });
    allocations.collect()
}
