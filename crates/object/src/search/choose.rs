//! Picks the one object or kernel that a command needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use wavetap_isa::Target;

use super::{Candidate, Found, Search};
use crate::{Entry, EntryKind, Error, Result, demangle};

/// How many choices a message lists.
const MAX_LISTED: usize = 20;

impl Search {
    /// The one entry that matches. Identical copies count as one. If a chip has several variants, such as `xnack+` and
    /// `xnack-`, the one that a system with default settings would load is taken. If several remain, the error lists
    /// them.
    pub fn one_entry(&self) -> Result<Found> {
        self.choose_entry(self.candidates()?)
    }

    /// Like [`Self::one_entry`], but passes over bitcode and SPIR-V.
    pub fn one_object(&self) -> Result<Found> {
        self.choose_entry(machine_code(self.candidates()?)?)
    }

    fn choose_entry(&self, candidates: Vec<Candidate>) -> Result<Found> {
        let candidates = self.preferred(candidates);
        let first = &candidates[0];
        let entry = first.load()?;
        for other in &candidates[1..] {
            if other.size != first.size || other.load()?.bytes() != entry.bytes() {
                return Err(ambiguous_objects("code objects match", &candidates));
            }
        }
        Ok(Found { entry, names: self.name.as_ref().map(|_| Arc::new(first.names.iter().cloned().collect())) })
    }

    /// The one kernel that matches, as its code object and its mangled name, by the rules of [`Self::one_entry`].
    /// A search without a name matches every kernel but those of constructors and destructors.
    pub fn one_kernel(&self) -> Result<(Entry, String)> {
        if self.name.is_none() {
            let (inputs, observer, target) = (self.inputs.clone(), Arc::clone(&self.observer), self.target.clone());
            let (excluded, name) = (self.excluded.clone(), Some(String::new()));
            return Self { inputs, excluded, observer, target, name, functions: false }.one_kernel();
        }
        let candidates = self.preferred(self.candidates()?);
        let names: BTreeSet<&String> = candidates.iter().flat_map(|candidate| &candidate.names).collect();
        if names.len() > 1 {
            let choices = names.iter().map(|name| demangle(name).into_owned());
            return Err(ambiguous(&format!("{} kernels match; choose one with --kernel", names.len()), choices));
        }
        let first = &candidates[0];
        let (entry, name) = (first.load()?, &first.names[0]);
        let fingerprint = |entry: &Entry| entry.code_object()?.fingerprint(name).map_err(|error| entry.blame(error));
        for other in &candidates[1..] {
            if other.target != first.target || fingerprint(&other.load()?)? != fingerprint(&entry)? {
                return Err(ambiguous_objects(
                    &format!("code objects have different copies of {}", demangle(name)),
                    &candidates,
                ));
            }
        }
        Ok((entry, name.clone()))
    }

    /// Keeps only the entry that the runtime would pick from each bundle. That needs one GPU, so nothing is dropped
    /// unless the search has a target or all candidates are for one chip.
    fn preferred(&self, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
        let chips: BTreeSet<_> = candidates.iter().map(|candidate| candidate.target.map(Target::chip)).collect();
        let only_chip = chips.first().copied().flatten().filter(|_| chips.len() == 1);
        let Some(gpu) = self.gpu().or(only_chip.map(Target::new)) else { return candidates };
        let rank = |candidate: &Candidate, gpu: Target| gpu.preference(candidate.target?);
        let default = gpu.with_defaults();
        let gpu = if candidates.iter().any(|candidate| rank(candidate, default).is_some()) { default } else { gpu };
        let mut keep = Vec::with_capacity(candidates.len());
        for bundle in candidates.chunk_by(|one, other| one.bundle.is(&other.bundle)) {
            let best = bundle.iter().filter_map(|candidate| rank(candidate, gpu)).max();
            keep.extend(bundle.iter().map(|candidate| best.is_some() && rank(candidate, gpu) == best));
        }
        if keep.contains(&true) {
            let mut keep = keep.into_iter();
            candidates.retain(|_| keep.next() == Some(true));
        }
        candidates
    }
}

fn machine_code(mut candidates: Vec<Candidate>) -> Result<Vec<Candidate>> {
    candidates.retain(|candidate| candidate.kind == EntryKind::Elf);
    if candidates.is_empty() {
        return Err(Error::Unsupported("the input holds only bitcode or SPIR-V, and no machine code".into()));
    }
    Ok(candidates)
}

fn ambiguous_objects(what: &str, candidates: &[Candidate]) -> Error {
    let targets: BTreeSet<&str> = candidates.iter().map(|candidate| &*candidate.target_name).collect();
    if targets.len() > 1 && candidates.len() > MAX_LISTED {
        let heading = format!("{} {what}; choose a target with --target", candidates.len());
        return ambiguous(&heading, targets.into_iter().map(str::to_owned));
    }
    let how_to_choose = if targets.len() > 1 { "with --target or by its URI" } else { "by its URI" };
    let width = targets.iter().map(|target| target.len()).max().unwrap_or(0);
    let choices = candidates.iter().map(|candidate| format!("{:width$}  {}", candidate.target_name, candidate.uri));
    ambiguous(&format!("{} {what}; choose one {how_to_choose}", candidates.len()), choices)
}

fn ambiguous(heading: &str, choices: impl ExactSizeIterator<Item = String>) -> Error {
    let more = choices.len().checked_sub(MAX_LISTED).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    Error::Ambiguous { heading: heading.to_owned(), choices: choices.take(MAX_LISTED).chain(more).collect() }
}
