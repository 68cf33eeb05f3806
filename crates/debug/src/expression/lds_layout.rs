//! Infers the LDS addresses of `__shared__` variables, which clang leaves out of the debug information.
//!
//! LLVM packs a kernel's variables by fixed rules. But the debug information does not say which variables a kernel
//! uses, nor which of them are in the module's region at address 0, which holds those that functions use. So every
//! assignment of variables to regions is tried. A variable's address is known if it is the same in all assignments that
//! add up to the kernel's LDS size.

use std::cmp::Reverse;

use super::Scope;
use crate::source::{Entry, Function, Image};
use crate::target::{Address, Space};
use crate::value::{Type, TypeKind};

/// The search gives up after this many choices, and then no address is known.
const MAX_CHOICES: usize = 50_000;
const MAX_VARIABLES: usize = 200;
/// The packing rules here are those of this version of LLVM and later ones.
const OLDEST_CLANG: u32 = 17;
/// The optimiser may split an aggregate of up to this many elements into a separate variable for each.
const MAX_SPLIT: usize = 16;
/// LLVM aligns a variable to its size, up to this limit.
const MAX_ALIGNMENT: usize = 16;

impl Scope<'_> {
    /// Where the `extern __shared__` arrays start, which clang does not describe at all.
    pub(super) fn dynamic_lds(&self) -> Option<Address> {
        let dispatch = self.dispatch?;
        let image = self.program.image_at(dispatch.entry)?;
        let offset = image.lds_size(image.function_at(dispatch.entry)?)?.into();
        (dispatch.lds_size > offset).then_some(Address { space: Space::Local, offset })
    }

    /// The address of a `__shared__` variable in the LDS of the frame's wave.
    pub(super) fn shared_address(&self, image: &Image, variable: &Entry) -> Option<Address> {
        let pc = self.dispatch.map_or(self.frame?.1.physical.lookup_pc, |dispatch| dispatch.entry);
        let kernel = image.function_at(pc).filter(|function| function.is_kernel)?;
        let known = kernel.shared.get_or_init(|| {
            let search = LayoutSearch::new(image, kernel, self.dispatch.map(|dispatch| dispatch.lds_size));
            search.and_then(LayoutSearch::run).unwrap_or_default()
        });
        known.iter().find(|(entry, _)| entry == variable).map(|&(_, offset)| Address { space: Space::Local, offset })
    }
}

/// A static variable that may be in the kernel's LDS.
struct Candidate {
    entry: Entry,
    /// The variable's symbol. LLVM orders variables of equal size and alignment by name.
    symbol: Option<String>,
    size: usize,
    alignment: usize,
    /// The alignment that the type itself needs. A region's size is rounded up to the largest of these.
    natural_alignment: usize,
    may_be_split: bool,
    regions: Vec<Option<Region>>,
}

/// A part of a kernel's LDS. The module's region comes first, and holds the variables that functions use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Region {
    Module,
    Kernel,
}

/// A search through the possible layouts of one kernel's LDS.
struct LayoutSearch {
    candidates: Vec<Candidate>,
    size: usize,
    /// If so, the kernel's static LDS size includes padding that aligns the start of dynamic LDS.
    may_have_dynamic: bool,
    budget: usize,
    /// For each candidate, the address on which all valid layouts so far agree.
    agreed: Option<Vec<Option<usize>>>,
}

impl LayoutSearch {
    fn new(image: &Image, kernel: &Function, dispatched: Option<u64>) -> Option<Self> {
        let (size, index) = (image.lds_size(kernel)?, image.index()?);
        let own = image.blocks_at(kernel.range.start).into_iter().next()?;
        own.compiler().filter(|compiler| compiler.version >= OLDEST_CLANG)?;
        let is_optimised = own.is_optimised();
        let is_kernel = |body: &Entry| image.function_of(body).is_some_and(|function| function.is_kernel);
        // With only one kernel there is no module region: the functions' variables are laid out with the kernel's.
        let kernels = image.functions().iter().filter(|function| function.is_kernel).count();
        let functions_share = kernels > 1 && image.has_functions_that_use_lds();
        let candidate = |entry: &Entry| {
            let (ty, owner) = (Type::of(entry), entry.parent().filter(|it| it.tag() == gimli::DW_TAG_subprogram));
            let bodies = owner.as_ref().map(|owner| index.bodies_with(owner)).unwrap_or_default();
            let is_foreign = !bodies.is_empty() && bodies.iter().all(|body| *body != own && is_kernel(body));
            let is_own = owner.as_ref() == Some(&own);
            let regions = [
                (is_optimised || !is_own).then_some(None),
                (functions_share && !is_own).then_some(Some(Region::Module)),
                Some(Some(Region::Kernel)),
            ];
            let stated = entry.number(gimli::DW_AT_alignment).map_or(1, |it| it.min(1 << 16) as usize);
            ((1..=size as usize).contains(&ty.size()) && !is_foreign).then(|| Candidate {
                symbol: symbol(entry, owner.as_ref()),
                size: ty.size(),
                alignment: ty.size().next_power_of_two().min(MAX_ALIGNMENT).max(stated).max(natural_alignment(&ty)),
                natural_alignment: natural_alignment(&ty),
                may_be_split: is_optimised && (2..=MAX_SPLIT).contains(&scalar_count(&ty)),
                regions: regions.into_iter().flatten().collect(),
                entry: entry.clone(),
            })
        };
        let mut candidates: Vec<_> = index.statics().iter().filter_map(candidate).collect();
        candidates.sort_by_key(|it| (Reverse((it.alignment, it.size)), it.symbol.clone()));
        (candidates.len() <= MAX_VARIABLES).then(|| Self {
            candidates,
            size: size as usize,
            may_have_dynamic: dispatched.is_none_or(|total| total > size.into()),
            budget: MAX_CHOICES,
            agreed: None,
        })
    }

    fn run(mut self) -> Option<Vec<(Entry, u64)>> {
        self.choose(&mut Vec::new(), 0)?;
        let all = self.candidates.into_iter().zip(self.agreed?);
        Some(all.filter_map(|(candidate, address)| Some((candidate.entry, address? as u64))).collect())
    }

    /// Tries every region for the remaining candidates. `chosen` has the regions of the earlier ones, which take `used`
    /// bytes. Returns `None` if the budget runs out.
    fn choose(&mut self, chosen: &mut Vec<Option<Region>>, used: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        let Some(next) = self.candidates.get(chosen.len()) else {
            if let Some(addresses) = self.lay_out(chosen) {
                let agreed = self.agreed.get_or_insert_with(|| addresses.clone());
                agreed.iter_mut().zip(addresses).for_each(|(known, new)| *known = known.filter(|_| *known == new));
            }
            return Some(());
        };
        for (region, size) in
            next.regions.iter().map(|&region| (region, region.map_or(0, |_| next.size))).collect::<Vec<_>>()
        {
            if used + size <= self.size {
                chosen.push(region);
                self.choose(chosen, used + size)?;
                chosen.pop();
            }
        }
        Some(())
    }

    /// The candidates' addresses for one choice of regions. `None` if the total differs from the kernel's LDS size.
    fn lay_out(&self, chosen: &[Option<Region>]) -> Option<Vec<Option<usize>>> {
        let (mut addresses, mut end) = (vec![None; chosen.len()], 0_usize);
        for region in [Region::Module, Region::Kernel] {
            let mut rest: Vec<_> = (0..chosen.len()).filter(|&index| chosen[index] == Some(region)).collect();
            let members: Vec<_> = rest.iter().map(|&index| &self.candidates[index]).collect();
            end = end.next_multiple_of(members.first().map_or(1, |it| it.alignment));
            // LLVM places next the first of the variables that need the least padding.
            let start = |index: usize, end: usize| end.next_multiple_of(self.candidates[index].alignment);
            while let Some(best) = (0..rest.len()).min_by_key(|&at| start(rest[at], end)) {
                let index = rest.remove(best);
                let (candidate, address) = (&self.candidates[index], start(index, end));
                addresses[index] = is_certain(candidate, &members).then_some(address);
                end = address + candidate.size;
            }
            end = end.next_multiple_of(members.iter().map(|it| it.natural_alignment).max().unwrap_or(1));
        }
        let paddings = if self.may_have_dynamic { &[1, 2, 4, 8, 16][..] } else { &[1] };
        paddings.iter().any(|&alignment| end.next_multiple_of(alignment) == self.size).then_some(addresses)
    }
}

/// Whether a variable's address is the same whichever aggregates the optimiser has split, and whatever the unknown
/// symbols are.
fn is_certain(variable: &Candidate, all: &[&Candidate]) -> bool {
    let larger = || all.iter().filter(|other| other.size >= variable.size);
    let has_unordered_peer = |other: &&Candidate| {
        other.entry != variable.entry
            && other.size == variable.size
            && (other.symbol.is_none() || variable.symbol.is_none())
    };
    let leaves_gaps = larger().any(|other| other.entry != variable.entry && other.size % other.alignment != 0);
    let is_moved =
        larger().any(|other| other.may_be_split) || leaves_gaps && all.iter().any(|other| other.may_be_split);
    !is_moved && !all.iter().any(has_unordered_peer)
}

/// The ELF symbol that clang gives a static variable of `function`, or a global one.
fn symbol(variable: &Entry, function: Option<&Entry>) -> Option<String> {
    let name = variable.name()?;
    let Some(function) = function else { return variable.text(gimli::DW_AT_linkage_name).or(Some(name)) };
    if !variable.is_cpp() {
        return Some(format!("{}.{name}", function.name()?));
    }
    let mangled = function.text(gimli::DW_AT_linkage_name).and_then(|it| Some(it.strip_prefix("_Z")?.to_owned()));
    let function = mangled.or_else(|| function.name().map(|name| format!("{}{name}", name.len())))?;
    Some(format!("_ZZ{function}E{}{name}", name.len()))
}

fn natural_alignment(ty: &Type) -> usize {
    match &**ty {
        TypeKind::Array { element, is_vector: false, .. } => natural_alignment(element),
        TypeKind::Record(record) => record.members().iter().map(|it| natural_alignment(&it.ty)).max().unwrap_or(1),
        kind => kind.size().clamp(1, 1 << 16).next_power_of_two(),
    }
}

fn scalar_count(ty: &Type) -> usize {
    match &**ty {
        TypeKind::Array { element, count, .. } => scalar_count(element).saturating_mul(count.unwrap_or(0)),
        TypeKind::Record(record) => {
            let counts = record.members().iter().map(|member| scalar_count(&member.ty));
            if record.is_union { counts.max().unwrap_or(0) } else { counts.fold(0, usize::saturating_add) }
        }
        _ => 1,
    }
}
