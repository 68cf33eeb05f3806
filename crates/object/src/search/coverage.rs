//! Checks whether every bundle in the input has code for a GPU, as `wavetap ls --needs` does.
//!
//! [Siblings](super::siblings) are judged as one set.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use wavetap_isa::{Chip, Target};

use super::stream::{self, Source};
use super::{Observer, Search, siblings};
use crate::{Bundle, BundleFormat, Entry, EntryKind, Error, Result, Uri};

/// What a bundle offers a GPU, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// No code.
    Missing,
    /// The code cannot be examined: it is damaged, in a format that is not read, or in a `.kpack` archive that is not
    /// there.
    Unknown,
    /// SPIR-V, which the runtime compiles.
    CompiledAtRunTime,
    /// Code that the runtime accepts, or bitcode that will be linked to such code.
    Present,
}

/// A bundle, or a set of files whose paths differ only in the target, that has no compiled code for a GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gap {
    /// What it has instead.
    pub verdict: Verdict,
    /// A bundle's URI, or a path. For siblings, the path has `*` in the place of the target.
    pub place: String,
    /// The bundle's number in its file, if the file can have several.
    pub bundle: Option<usize>,
    /// The archive member that holds the bundle.
    pub member: Option<String>,
    /// The targets that it does have.
    pub targets: BTreeSet<String>,
    /// For an unknown verdict, why.
    pub reason: Option<String>,
}

/// A file, or a set of siblings, that has far fewer kernels for a GPU than for the others. Its build may have failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shortfall {
    /// The file's path or URI. For siblings, it has `*` in the place of the target.
    pub place: String,
    /// The kernels that the GPU gets.
    pub kernels: usize,
    /// The median of that number for the other chips.
    pub usual: usize,
}

/// A GPU has too few kernels if it has none, or if the others have this many times as many and at least
/// [`MIN_SHORTFALL`] more. Libraries tune for each chip, so smaller differences are common.
const SHORTFALL_FACTOR: usize = 4;
const MIN_SHORTFALL: usize = 5;

/// The answer to "will this run on my GPU?"
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Coverage {
    /// The GPU, with `xnack-` unless the question set it.
    pub gpu: Target,
    /// How many bundles and sets of siblings were examined.
    pub total: usize,
    /// Those among them that have no ready code, and whatever could not be examined.
    pub gaps: Vec<Gap>,
    /// These do not change the verdict.
    pub shortfalls: Vec<Shortfall>,
    /// The paths of the wheels, zip files and Linux packages that have no GPU code. They do not change it either.
    pub empty_packages: Vec<String>,
}

impl Coverage {
    /// The worst verdict.
    pub fn verdict(&self) -> Verdict {
        self.gaps.iter().map(|gap| gap.verdict).min().unwrap_or(Verdict::Present)
    }
}

/// One bundle's verdict for each GPU.
struct BundleVerdicts {
    bundle: Gap,
    verdicts: Vec<Verdict>,
    /// The number of kernels in each code object.
    kernels: Vec<(Target, usize)>,
}

/// The verdicts on the bundles of each file, by the file's pattern and then by its name.
type SiblingSets = BTreeMap<String, Files>;
type Files = BTreeMap<String, Vec<BundleVerdicts>>;

impl Search {
    /// Checks each bundle against each of `gpus` by the runtime's rules. The search's target and kernel are ignored.
    pub fn coverage(&self, gpus: &[Target]) -> Result<Vec<Coverage>> {
        let gpus: Vec<Target> = gpus.iter().map(|gpu| gpu.with_xnack(gpu.with_defaults().xnack())).collect();
        let recorder =
            GapRecorder { observer: &*self.observer, unknown: Default::default(), empty_packages: Default::default() };
        let mut sets = SiblingSets::new();
        let examine = |entry: Entry| {
            let verdicts: Vec<Verdict> = gpus.iter().map(|&gpu| verdict(&entry, gpu)).collect();
            let name = entry.required_target().map_or_else(|| entry.target_name(), |target| target.to_string());
            let kernels = entry.code_object().and_then(|object| object.kernel_count()).ok();
            Ok((name, verdicts, entry.required_target().zip(kernels)))
        };
        stream::visit(Source::Inputs(&self.inputs, &self.excluded), &recorder, examine, |bundle, entries| {
            // A bundle that could not be read has been recorded as unknown. One that no `.kpack` archive has is
            // missing.
            if entries.is_empty() && !bundle.kpack_targets().is_some_and(|targets| targets.is_empty()) {
                return Ok(());
            }
            let file = bundle.uri().whole();
            let verdicts = vec![Verdict::Missing; gpus.len()];
            let mut row = BundleVerdicts { bundle: missing_gap(bundle, file.label()), verdicts, kernels: Vec::new() };
            for (name, verdicts, kernels) in entries {
                row.bundle.targets.insert(name);
                row.verdicts.iter_mut().zip(verdicts).for_each(|(best, verdict)| *best = verdict.max(*best));
                row.kernels.extend(kernels);
            }
            // Members with one path, as in two wheels of one archive, are no siblings: each of them must pass.
            let path = siblings::path_of(&file);
            sets.entry(siblings::sibling_pattern(&path)).or_default().entry(path).or_default().push(row);
            Ok::<_, Error>(())
        })?;
        let unknown = recorder.unknown.into_inner().unwrap_or_default();
        let empty_packages = recorder.empty_packages.into_inner().unwrap_or_default();
        if sets.is_empty() && unknown.is_empty() {
            return Err(Error::NothingReadable);
        }
        let cover = |(index, &gpu)| {
            let shortfalls = sets.iter().filter_map(|(pattern, files)| shortfall(pattern, files, gpu)).collect();
            let mut coverage =
                Coverage { gpu, total: 0, gaps: unknown.clone(), shortfalls, empty_packages: empty_packages.clone() };
            sets.iter().for_each(|(pattern, files)| add_set(&mut coverage, pattern, files, index));
            coverage
        };
        Ok(gpus.iter().enumerate().map(cover).collect())
    }
}

fn verdict(entry: &Entry, gpu: Target) -> Verdict {
    match entry.kind() {
        EntryKind::Spirv => Verdict::CompiledAtRunTime,
        _ if entry.runs_on(gpu) => Verdict::Present,
        // Device libraries are bitcode for any GPU.
        EntryKind::Bitcode if entry.id().is_none() && entry.target().is_none() => Verdict::CompiledAtRunTime,
        _ => Verdict::Missing,
    }
}

fn missing_gap(bundle: &Bundle, file: String) -> Gap {
    let numbered = !matches!(bundle.format(), BundleFormat::Bare | BundleFormat::Embedded);
    Gap {
        verdict: Verdict::Missing,
        place: if numbered && bundle.format() != BundleFormat::Kpack { bundle.uri().to_string() } else { file },
        bundle: numbered.then(|| bundle.number()),
        member: bundle.member().map(str::to_owned),
        targets: BTreeSet::new(),
        reason: None,
    }
}

/// Adds the gaps of one set of siblings. A program loads only the file that suits its GPU, so the best file decides.
fn add_set(coverage: &mut Coverage, pattern: &str, files: &Files, gpu: usize) {
    let verdicts = |rows: &'_ [BundleVerdicts]| rows.iter().map(|row| row.verdicts[gpu]).collect::<BTreeSet<_>>();
    let Some(best) = files.values().max_by_key(|rows| (verdicts(rows).pop_first(), verdicts(rows).pop_last())) else {
        return;
    };
    if files.len() > 1 && verdicts(best).last() == Some(&Verdict::Missing) {
        let targets = files.values().flatten().flat_map(|row| row.bundle.targets.clone()).collect();
        let place = pattern.to_owned();
        coverage.gaps.push(Gap { verdict: Verdict::Missing, place, bundle: None, member: None, targets, reason: None });
        coverage.total += 1;
        return;
    }
    let lacking = best.iter().filter(|row| row.verdicts[gpu] != Verdict::Present);
    coverage.gaps.extend(lacking.map(|row| Gap { verdict: row.verdicts[gpu], ..row.bundle.clone() }));
    coverage.total += best.len();
}

fn shortfall(pattern: &str, files: &Files, gpu: Target) -> Option<Shortfall> {
    let kernels_for = |is_loaded: &dyn Fn(Target) -> bool| {
        let mut by_target = BTreeMap::<Target, usize>::new();
        let objects = files.values().flatten().flat_map(|row| &row.kernels).filter(|(target, _)| is_loaded(*target));
        objects.for_each(|&(target, count)| *by_target.entry(target).or_default() += count);
        // Of the variants of a chip, a GPU loads only one.
        by_target.into_values().max()
    };
    let kernels = kernels_for(&|code| gpu.runs(code))?;
    let chips: BTreeSet<Chip> = files.values().flatten().flat_map(|row| &row.kernels).map(|it| it.0.chip()).collect();
    let others = chips.into_iter().filter(|&chip| !gpu.chip().runs(chip));
    let mut counts: Vec<usize> = others.filter_map(|chip| kernels_for(&|code| code.chip() == chip)).collect();
    counts.sort_unstable();
    let usual = *counts.get(counts.len() / 2)?;
    let place = files.keys().next().filter(|_| files.len() == 1).map_or(pattern, String::as_str).to_owned();
    (usual >= (kernels * SHORTFALL_FACTOR).max(kernels + if kernels == 0 { 1 } else { MIN_SHORTFALL }))
        .then_some(Shortfall { place, kernels, usual })
}

/// Records each error as a gap with an unknown verdict, so that an unreadable file never counts as a pass.
struct GapRecorder<'a> {
    observer: &'a dyn Observer,
    unknown: Mutex<Vec<Gap>>,
    empty_packages: Mutex<Vec<String>>,
}

impl Observer for GapRecorder<'_> {
    fn problem(&self, error: Error) {
        let Error::Within { place, cause } = &error else { return self.observer.problem(error) };
        if !matches!(**cause, Error::NothingReadable)
            && let Ok(mut unknown) = self.unknown.lock()
        {
            let (place, reason, targets) = (place.clone(), Some(cause.to_string()), BTreeSet::new());
            unknown.push(Gap { verdict: Verdict::Unknown, place, bundle: None, member: None, targets, reason });
        }
        if !matches!(**cause, Error::MovedToKpack(_)) {
            self.observer.problem(error);
        }
    }

    fn empty_package(&self, package: &Uri) {
        _ = self.empty_packages.lock().map(|mut all| all.push(package.label()));
    }

    fn progress(&self, done: f64) {
        self.observer.progress(done);
    }
}
