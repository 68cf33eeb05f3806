//! Adds up reports.
//!
//! The unit that is merged is a build: one kernel with the functions that it called, as one compilation made them.
//! Counts are added within a build and never across builds. Two builds are the same if their [code
//! hashes](Function::code_hash) are, and if they agree on every instruction and source line that both of them show.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use wavetap_object::Checksum;

use super::{Access, Frame, Function, Instruction, NotCovered, Report, add};

/// Adds up any number of reports, in time that is proportional to their size.
#[derive(Debug, Default)]
pub struct Merger {
    /// The sum so far. Its `functions` and `not_covered` stay empty until [`Self::finish`].
    sum: Report,
    /// The dispatches of kernels that are not covered, by kernel, reason and whether the number of dispatches is known.
    not_covered: BTreeMap<(String, String, bool), u64>,
    /// In the order of their first appearance.
    builds: Vec<Build>,
    /// Finds the few builds that a new one could be the same as, so that it need not be compared with all.
    index: HashMap<IndexKey, BTreeSet<usize>>,
}

impl Merger {
    /// Adds a report.
    pub fn add(&mut self, report: Report) {
        self.add_with_origin(report, None);
    }

    /// Adds a report, and remembers the name of its file for [`Function::reports`].
    pub fn add_file(&mut self, report: Report, file: &str) {
        self.add_with_origin(report, Some(file));
    }

    fn add_with_origin(&mut self, report: Report, file: Option<&str>) {
        self.sum.tools.extend(report.tools);
        self.sum.partial_because.extend(report.partial_because);
        for NotCovered { kernel, reason, dispatches } in report.not_covered {
            add(self.not_covered.entry((kernel, reason, dispatches.is_some())).or_default(), dispatches.unwrap_or(0));
        }
        for mut build in split_into_builds(report.functions) {
            // A report that is itself a sum already names the reports that its builds came from.
            if build.reports.is_empty() {
                build.reports.extend(file.map(str::to_owned));
            }
            self.add_build(build);
        }
    }

    fn add_build(&mut self, build: Build) {
        let candidates = build.index_keys(HashFilter::compatible_with).filter_map(|key| self.index.get(&key)).flatten();
        let same = candidates.copied().find(|&number| self.builds[number].is_same_as(&build));
        let number = match same {
            Some(number) => {
                self.builds[number].merge(build);
                number
            }
            None => {
                self.builds.push(build);
                self.builds.len() - 1
            }
        };
        for key in self.builds[number].index_keys(HashFilter::satisfied_by) {
            self.index.entry(key).or_default().insert(number);
        }
    }

    /// The sum. The builds of a kernel that has several are numbered in the order in which they were first added.
    pub fn finish(self) -> Report {
        let Self { mut sum, not_covered, builds, .. } = self;
        sum.not_covered.extend(not_covered.into_iter().map(|((kernel, reason, is_counted), dispatches)| NotCovered {
            kernel,
            reason,
            dispatches: is_counted.then_some(dispatches),
        }));

        let mut builds_of_kernel = HashMap::<String, u32>::new();
        let mut next_number = |build: &Build| {
            let count = builds_of_kernel.entry(build.functions[0].kernel.clone()).or_default();
            *count += 1;
            *count
        };
        let numbers: Vec<u32> = builds.iter().map(&mut next_number).collect();
        for (Build { mut functions, code_hash, reports, .. }, number) in builds.into_iter().zip(numbers) {
            let number = (builds_of_kernel[&functions[0].kernel] > 1).then_some(number);
            functions.sort_by_key(|function| !function.is_kernel());
            functions.iter_mut().for_each(|function| (function.build, function.code_hash) = (number, code_hash));
            if number.is_some() {
                functions[0].reports = reports.into_iter().collect();
            }
            sum.functions.append(&mut functions);
        }
        sum
    }
}

/// A report lists the functions of each build together, with the kernel first.
fn split_into_builds(functions: Vec<Function>) -> Vec<Build> {
    let (mut builds, mut latest) = (Vec::<Build>::new(), HashMap::new());
    for mut function in functions {
        let key = (function.kernel.clone(), function.target.clone(), function.code_hash, function.build);
        let open = latest.get(&key).copied().filter(|&number: &usize| {
            !function.is_kernel() && !builds[number].by_address.contains_key(&function.address)
        });
        let number = open.unwrap_or_else(|| {
            builds.push(Build { code_hash: function.code_hash, ..Build::default() });
            latest.insert(key, builds.len() - 1);
            builds.len() - 1
        });
        builds[number].reports.extend(function.reports.drain(..));
        builds[number].push(function);
    }
    builds
}

/// A kernel and the functions that it called. It has at least one of them.
#[derive(Debug, Default)]
struct Build {
    functions: Vec<Function>,
    by_address: HashMap<u64, usize>,
    names: HashSet<String>,
    code_hash: Option<Checksum>,
    /// A hash of the kernel's own instructions and their lines. Only a profile shows them all.
    listing_hash: Option<u64>,
    reports: BTreeSet<String>,
}

/// A key of [`Merger::index`]. A build has two hashes, either of which can be unknown, and an unknown hash matches any
/// value. A hash map can only find equal keys, so each build is stored and looked up under several.
#[derive(Debug, PartialEq, Eq, Hash)]
struct IndexKey {
    kernel: String,
    target: String,
    code_hash: HashFilter,
    listing_hash: HashFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum HashFilter {
    Any,
    Unknown,
    Exactly(u64),
}

impl HashFilter {
    /// The filters to look up in order to find every build that can match `hash`. A known hash matches builds with the
    /// same hash or an unknown one. An unknown hash matches all builds.
    fn compatible_with(hash: Option<u64>) -> Vec<Self> {
        hash.map_or(vec![Self::Any], |hash| vec![Self::Exactly(hash), Self::Unknown])
    }

    /// The filters to store a build under: `Any`, which lookups with an unknown hash use, and the one for `hash`.
    fn satisfied_by(hash: Option<u64>) -> Vec<Self> {
        vec![Self::Any, hash.map_or(Self::Unknown, Self::Exactly)]
    }
}

fn hash_of(items: impl IntoIterator<Item = impl Hash>) -> u64 {
    let mut hasher = DefaultHasher::new();
    items.into_iter().for_each(|item| item.hash(&mut hasher));
    hasher.finish()
}

impl Build {
    fn push(&mut self, function: Function) {
        self.by_address.insert(function.address, self.functions.len());
        self.names.insert(function.name.clone());
        if function.is_kernel() && !function.blocks.is_empty() {
            self.listing_hash = Some(hash_of(function.instructions().map(|it| function.code_of(it))));
        }
        self.functions.push(function);
    }

    /// A key for each combination of the filters that `filters` gives for the two hashes.
    fn index_keys(&self, filters: fn(Option<u64>) -> Vec<HashFilter>) -> impl Iterator<Item = IndexKey> {
        let Function { kernel, target, .. } = &self.functions[0];
        filters(self.code_hash.map(|hash| hash_of([hash]))).into_iter().flat_map(move |code_hash| {
            let key = move |listing_hash| IndexKey {
                kernel: kernel.clone(),
                target: target.clone(),
                code_hash,
                listing_hash,
            };
            filters(self.listing_hash).into_iter().map(key)
        })
    }

    fn is_same_as(&self, other: &Self) -> bool {
        #[cfg(test)]
        tests::COMPARISONS.set(tests::COMPARISONS.get() + 1);
        let has_same_hash = self.code_hash.zip(other.code_hash).map(|(ours, theirs)| ours == theirs);
        let fits = |theirs: &Function| match self.by_address.get(&theirs.address) {
            Some(&index) => self.functions[index].is_same_code(theirs),
            // Unless the hashes say otherwise, a function of the same name at another address has moved.
            None => has_same_hash == Some(true) || !self.names.contains(&theirs.name),
        };
        has_same_hash != Some(false) && other.functions.iter().all(fits)
    }

    fn merge(&mut self, other: Self) {
        self.code_hash = self.code_hash.or(other.code_hash);
        self.listing_hash = self.listing_hash.or(other.listing_hash);
        self.reports.extend(other.reports);
        for function in other.functions {
            match self.by_address.get(&function.address) {
                Some(&index) => self.functions[index].merge(function),
                None => self.push(function),
            }
        }
    }
}

impl Function {
    fn is_same_code(&self, other: &Self) -> bool {
        let shape = |function: &Self| function.blocks.iter().map(|it| it.instructions.len()).collect::<Vec<_>>();
        let is_same = |ours, theirs| self.code_of(ours) == other.code_of(theirs);
        let fits = |theirs: &Access| match self.find_access(theirs) {
            Ok(index) => self.code_of(&self.accesses[index].instruction) == other.code_of(&theirs.instruction),
            Err(_) => true,
        };
        // A memory trace alone has no blocks, and shows no more of the code than its accesses.
        let has_same_blocks = || match (self.blocks.is_empty(), other.blocks.is_empty()) {
            (true, true) => true,
            (true, false) => other.has_accesses_of(self),
            (false, true) => self.has_accesses_of(other),
            (false, false) => {
                shape(self) == shape(other)
                    && self.instructions().zip(other.instructions()).all(|(ours, theirs)| is_same(ours, theirs))
            }
        };
        (&self.name, self.wave_size) == (&other.name, other.wave_size)
            && has_same_blocks()
            && other.accesses.iter().all(fits)
    }

    fn code_of<'a>(&'a self, instruction: &'a Instruction) -> (u64, &'a str, &'a [Frame]) {
        (instruction.address, &instruction.text, self.frames(instruction))
    }

    fn has_accesses_of(&self, other: &Self) -> bool {
        // Both are in the order of their addresses.
        let mut ours = self.instructions().map(|it| self.code_of(it));
        other.accesses.iter().all(|access| ours.any(|code| code == other.code_of(&access.instruction)))
    }

    fn find_access(&self, filters: &Access) -> Result<usize, usize> {
        self.accesses.binary_search_by_key(&filters.instruction.address, |access| access.instruction.address)
    }

    fn merge(&mut self, mut other: Self) {
        if self.blocks.len() < other.blocks.len() {
            std::mem::swap(self, &mut other);
        }
        for (ours, theirs) in self.blocks.iter_mut().zip(&other.blocks) {
            add(&mut ours.waves, theirs.waves);
            ours.instructions.iter_mut().zip(&theirs.instructions).for_each(|(ours, theirs)| ours.merge(theirs));
        }
        let mut new_accesses = Vec::new();
        for theirs in &other.accesses {
            match self.find_access(theirs) {
                Ok(index) => self.accesses[index].merge(theirs),
                Err(_) => new_accesses.push(theirs),
            }
        }
        if !new_accesses.is_empty() {
            self.add_accesses(&other, &new_accesses);
        }
        for (file, checksum) in other.checksums {
            self.checksums.entry(file).or_insert(checksum);
        }
    }

    /// Adds accesses that only `other` has executed, together with their source locations.
    fn add_accesses(&mut self, other: &Self, accesses: &[&Access]) {
        let mut known: HashMap<Vec<Frame>, usize> = self.sources.iter().cloned().zip(0..).collect();
        for &access in accesses {
            let (mut access, frames) = (access.clone(), other.frames(&access.instruction));
            access.instruction.source = (!frames.is_empty()).then(|| {
                *known.entry(frames.to_vec()).or_insert_with(|| {
                    self.sources.push(frames.to_vec());
                    self.sources.len() - 1
                })
            });
            self.accesses.push(access);
        }
        self.accesses.sort_by_key(|access| access.instruction.address);
    }
}

impl Instruction {
    fn merge(&mut self, other: &Self) {
        add(&mut self.waves, other.waves);
        add(&mut self.lanes, other.lanes);
    }
}

impl Access {
    fn merge(&mut self, other: &Self) {
        self.instruction.merge(&other.instruction);
        add(&mut self.bytes, other.bytes);
        for (ours, theirs) in
            [(&mut self.cache_lines, other.cache_lines), (&mut self.bank_conflicts, other.bank_conflicts)]
        {
            if let Some(theirs) = theirs {
                add(ours.get_or_insert(0), theirs);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;

    thread_local! {
        pub(super) static COMPARISONS: Cell<usize> = const { Cell::new(0) };
    }

    /// A report of a kernel with one instruction, which one wave has executed.
    fn report(kernel: &str, code_hash: Option<usize>, instruction: &str) -> Report {
        let instruction = json!({ "address": 0, "text": instruction, "class": "control", "waves": 1, "lanes": 64 });
        let function = json!({
            "name": kernel, "kernel": kernel, "target": "gfx90a", "wave_size": 64, "address": 0,
            "code_hash": code_hash.map(|number| format!("{number:032x}")),
            "blocks": [{ "address": 0, "waves": 1, "instructions": [instruction] }], "accesses": [], "sources": [],
        });
        Report { functions: vec![serde_json::from_value(function).unwrap()], ..Report::default() }
    }

    #[test]
    fn a_report_is_compared_only_with_its_own_build_however_many_others_there_are() {
        const REPORTS: usize = 1000;
        let different_kernels = |number| report(&format!("k{number}"), Some(0), "s_endpgm");
        let different_hashes = |number| report("k", Some(number), "s_endpgm");
        let different_code_without_hashes = |number| report("k", None, &format!("s_nop {number}"));
        let series: [fn(usize) -> Report; 3] = [different_kernels, different_hashes, different_code_without_hashes];
        for report in series {
            COMPARISONS.set(0);
            let mut merger = Merger::default();
            (0..REPORTS).chain(0..REPORTS).for_each(|number| merger.add(report(number)));
            let counts: Vec<_> = merger.finish().kernels().iter().map(|(_, counts)| counts.wave_instructions).collect();
            assert_eq!((counts, COMPARISONS.get()), (vec![2; REPORTS], REPORTS));
        }
    }
}
