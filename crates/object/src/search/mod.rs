//! Searches files, packages, URIs and directories for code, narrowed by target and kernel.

mod choose;
mod coverage;
mod detail;
mod pattern;
mod siblings;
mod stream;
mod summary;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub use coverage::{Coverage, Gap, Shortfall, Verdict};
pub use detail::{ArgumentSummary, KernelDetail, KernelRow};
use pattern::{MatchQuality, Pattern};
pub use pattern::{closest_names, is_close_name};
use stream::{Inputs, Source};
pub use summary::{EntrySummary, KernelSummary, LaunchShape, Resources};
use wavetap_isa::Target;
use wildmatch::WildMatch;

use crate::{Bundle, Entry, EntryKind, Error, Input, Kernel, KernelKind, Result, Uri};

/// Is told about the errors and the progress of a [`Search`].
pub trait Observer: Send + Sync {
    /// Something could not be read. The search goes on with the rest.
    fn problem(&self, error: Error);

    /// A wheel, a zip file or a Linux package on disk has no GPU code.
    fn empty_package(&self, _package: &Uri) {}

    /// This share of the work, from 0 to 1, is done. A search by kernel goes from 0 to 1 twice.
    fn progress(&self, _done: f64) {}
}

/// An entry that a [`Search`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found {
    /// The entry.
    pub entry: Entry,
    names: Option<Arc<HashSet<String>>>,
}

impl Found {
    /// Whether the search asks for the kernel or function with this mangled name. Without a name, it asks for all.
    pub fn wants(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(name))
    }

    /// Whether the search was given a kernel name.
    pub fn is_narrowed(&self) -> bool {
        self.names.is_some()
    }
}

/// A search through inputs. Each of its methods reads them again, and fails if nothing matches.
pub struct Search {
    inputs: Inputs,
    excluded: Vec<WildMatch>,
    observer: Arc<dyn Observer>,
    target: Option<String>,
    name: Option<String>,
    functions: bool,
}

/// A summary of an entry that matches. Keeping the entry itself would keep its decompressed bundle in memory.
struct Candidate {
    bundle: Bundle,
    uri: Uri,
    kind: EntryKind,
    size: usize,
    target: Option<Target>,
    target_name: String,
    names: Vec<String>,
}

/// The targets that the input has, and whether any passed the filter. If none did, the error lists them.
#[derive(Default)]
struct TargetFilterResult {
    targets: BTreeSet<String>,
    passed: bool,
}

impl Search {
    /// Searches these files, parts of files and directories.
    pub fn new(inputs: Vec<Uri>, observer: Arc<dyn Observer>) -> Self {
        Self::over(Inputs::Named(inputs), observer)
    }

    /// Searches an input that is open already, such as bytes in memory.
    pub fn of_input(input: Input, observer: Arc<dyn Observer>) -> Self {
        Self::over(Inputs::Opened(input), observer)
    }

    fn over(inputs: Inputs, observer: Arc<dyn Observer>) -> Self {
        Self { inputs, excluded: Vec::new(), observer, target: None, name: None, functions: false }
    }

    /// Leaves out the files of directories, and the members of packages, that one of these globs matches.
    #[must_use]
    pub fn excluding_paths(self, globs: &[String]) -> Self {
        Self { excluded: globs.iter().map(|glob| WildMatch::new(glob.trim_end_matches('/'))).collect(), ..self }
    }

    /// Keeps the entries that would run on a GPU with this target ID, or that have exactly this
    /// [`target_name`](Entry::target_name).
    #[must_use]
    pub fn target(self, id: Option<&str>) -> Self {
        Self { target: id.map(str::to_owned), ..self }
    }

    /// Keeps the kernels with exactly this mangled or demangled name. If there are none, it is taken as a glob or as
    /// a part of the demangled name.
    #[must_use]
    pub fn kernel(self, name: Option<&str>) -> Self {
        Self { name: name.map(str::to_owned), ..self }
    }

    /// Lets the name match device functions too.
    #[must_use]
    pub fn including_functions(self) -> Self {
        Self { functions: true, ..self }
    }

    /// Calls `each` for every match, in the order of the inputs.
    pub fn for_each<E: From<Error>>(&self, each: impl FnMut(Found) -> Result<(), E>) -> Result<(), E> {
        self.map_each(Ok, each)
    }

    /// Calls `map` for every match on all cores, and `sink` for each of its results in the order of the inputs.
    /// An error from `map` goes to the observer, and one from `sink` ends the search.
    pub fn map_each<T: Send, E: From<Error>>(
        &self,
        map: impl Fn(Found) -> Result<T> + Sync,
        mut sink: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.name.is_none() {
            return self.visit_targets(|entry| map(Found { entry, names: None }), sink);
        }
        // An exact match in the last object overrules partial matches in the first, so a first pass chooses the names.
        let candidates = self.candidates()?;
        let mut bundles: Vec<Bundle> = candidates.iter().map(|candidate| candidate.bundle.clone()).collect();
        bundles.dedup_by(|one, other| one.is(other));
        let names: HashMap<Uri, _> =
            candidates.into_iter().map(|it| (it.uri, Arc::new(it.names.into_iter().collect()))).collect();
        let map_wanted = |entry: Entry| {
            let found = names.get(entry.uri()).map(|it| Found { entry: entry.clone(), names: Some(Arc::clone(it)) });
            Ok(found.map(|found| map(found).map_err(|error| entry.blame(error))))
        };
        // The first pass has reported the damaged entries already, so this one reports only the errors of `map`.
        let progress_only = ProgressOnly(&*self.observer);
        stream::visit(Source::Bundles(bundles), &progress_only, map_wanted, |_, results| {
            results.into_iter().filter_map(|result| self.report_error(result)).try_for_each(&mut sink)
        })
    }

    fn report_error<T>(&self, result: Option<Result<T>>) -> Option<T> {
        result?.map_err(|error| self.observer.problem(error)).ok()
    }

    fn gpu(&self) -> Option<Target> {
        self.target.as_ref()?.parse().ok()
    }

    /// Visits the entries that pass the target filter.
    fn visit_targets<T: Send, E: From<Error>>(
        &self,
        map: impl Fn(Entry) -> Result<T> + Sync,
        mut sink: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let gpu = self.gpu();
        let filter = |entry: Entry| {
            let name = entry.target_name();
            let runs = gpu.is_some_and(|gpu| entry.runs_on(gpu));
            let passes = runs || self.target.as_ref().is_none_or(|wanted| *wanted == name);
            let offered_target = entry.required_target().map_or(name, |target| target.to_string());
            Ok((offered_target, passes.then(|| map(entry.clone()).map_err(|error| entry.blame(error)))))
        };
        let (observer, mut filtered) = (&*self.observer, TargetFilterResult::default());
        stream::visit(Source::Inputs(&self.inputs, &self.excluded), observer, filter, |_, results| {
            results.into_iter().try_for_each(|(name, result)| {
                filtered.targets.insert(name);
                filtered.passed |= result.is_some();
                self.report_error(result).map_or(Ok(()), &mut sink)
            })
        })?;
        Ok(self.fail_if_no_target_matched(filtered)?)
    }

    fn fail_if_no_target_matched(&self, filtered: TargetFilterResult) -> Result<()> {
        let present = Vec::from_iter(filtered.targets).join(", ");
        match &self.target {
            _ if filtered.passed => Ok(()),
            Some(wanted) if !present.is_empty() => {
                let cause = wanted.parse::<Target>().map_or_else(|it| it.to_string(), |it| format!("no code for {it}"));
                Err(Error::NoMatch(format!("{cause}; the input has {present}")))
            }
            _ => Err(Error::NothingReadable),
        }
    }

    /// The entries that pass both filters.
    fn candidates(&self) -> Result<Vec<Candidate>> {
        let pattern = self.name.as_deref().map(Pattern::new);
        let examine = |entry: Entry| {
            let (match_quality, names) = match &pattern {
                Some(pattern) => self.matching_names(&entry, pattern)?,
                None => (Some(MatchQuality::Exact), Vec::new()),
            };
            Ok((match_quality, Candidate::of(&entry, names)))
        };
        let (mut best, mut candidates) = (None, Vec::new());
        self.visit_targets(examine, |(match_quality, candidate)| {
            if match_quality > best {
                (best, candidates) = (match_quality, Vec::new());
            }
            candidates.extend((match_quality == best && best.is_some()).then_some(candidate));
            Ok::<_, Error>(())
        })?;
        match (&self.name, &self.target) {
            _ if !candidates.is_empty() => Ok(candidates),
            (Some(name), Some(target)) => Err(Error::NoMatch(format!("no kernel for {target} matches {name:?}"))),
            (name, _) => Err(Error::NoMatch(format!("no kernel matches {:?}", name.as_deref().unwrap_or_default()))),
        }
    }

    /// The names in `entry` that match best, and how well they match.
    fn matching_names(&self, entry: &Entry, pattern: &Pattern<'_>) -> Result<(Option<MatchQuality>, Vec<String>)> {
        let names: Vec<_> = match entry.kind() {
            EntryKind::Elf if self.functions => {
                entry.code_object()?.functions()?.into_iter().map(|it| it.name).collect()
            }
            EntryKind::Elf => {
                // The empty name stands for "any kernel" in `one_kernel`. That must not match constructors and
                // destructors, which the runtime launches by itself.
                let is_wanted =
                    |it: &Kernel| it.metadata.kind == KernelKind::Normal || self.name.as_deref() != Some("");
                entry.code_object()?.kernels()?.into_iter().filter(is_wanted).map(|it| it.name).collect()
            }
            _ => Vec::new(),
        };
        let matches: Vec<_> = names.iter().filter_map(|name| Some((pattern.match_quality(name)?, name))).collect();
        let best = matches.iter().map(|found| found.0).max();
        Ok((best, matches.into_iter().filter(|found| Some(found.0) == best).map(|found| found.1.to_string()).collect()))
    }
}

impl Candidate {
    fn of(entry: &Entry, names: Vec<String>) -> Self {
        Self {
            bundle: entry.bundle().clone(),
            uri: entry.uri().clone(),
            kind: entry.kind(),
            size: entry.bytes().len(),
            target: entry.target(),
            target_name: entry.target_name(),
            names,
        }
    }

    fn load(&self) -> Result<Entry> {
        let entry = self.bundle.entries().into_iter().flatten().find(|entry| *entry.uri() == self.uri);
        entry.ok_or_else(|| Error::Invalid("it changed while it was being read".into()).within(&self.uri))
    }
}

/// Forwards progress, and drops errors.
struct ProgressOnly<'a>(&'a dyn Observer);

impl Observer for ProgressOnly<'_> {
    fn problem(&self, _: Error) {}

    fn progress(&self, done: f64) {
        self.0.progress(done);
    }
}
