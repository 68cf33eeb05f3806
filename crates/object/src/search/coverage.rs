//! Checks whether every bundle in the input has code for a GPU, as `wavetap ls --needs` does.
//!
//! Some libraries ship one file for each target, such as `Kernels-gfx90a.hsaco` and `Kernels-gfx942.hsaco`. Files whose
//! paths differ only in the target are called siblings here, and are judged as one set.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_isa::Target;

use super::{Observer, Search, stream};
use crate::{Bundle, BundleFormat, Entry, EntryKind, Error, Result};

/// What a bundle offers a GPU, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// No code.
    Missing,
    /// The code cannot be examined: it lies in a `.kpack` archive, or is damaged.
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
}

/// The verdicts on the bundles of each file, by the file's [`sibling_pattern`] and then by its path.
type SiblingSets = BTreeMap<String, BTreeMap<String, Vec<BundleVerdicts>>>;

impl Search {
    /// Checks each bundle against each of `gpus` by the runtime's rules. The search's target and kernel are ignored.
    pub fn coverage(&self, gpus: &[Target]) -> Result<Vec<Coverage>> {
        let gpus: Vec<Target> = gpus.iter().map(|gpu| gpu.with_xnack(gpu.with_defaults().xnack())).collect();
        let recorder = GapRecorder { observer: &*self.observer, unknown: Default::default() };
        let (mut sets, mut current) = (SiblingSets::new(), None::<Bundle>);
        let examine = |entry: Entry| {
            let verdicts: Vec<Verdict> = gpus.iter().map(|&gpu| verdict(&entry, gpu)).collect();
            let target = entry.required_target().map_or_else(|| entry.target_name(), |target| target.to_string());
            Ok((entry.bundle().clone(), target, verdicts))
        };
        stream::visit(stream::bundles(&self.inputs, &recorder), &recorder, examine, |(bundle, target, verdicts)| {
            let file = bundle.uri().path().map_or_else(|| bundle.uri().to_string(), |it| it.display().to_string());
            let rows = sets.entry(sibling_pattern(&file)).or_default().entry(file.clone()).or_default();
            if !current.replace(bundle.clone()).is_some_and(|previous| previous.is(&bundle)) {
                rows.push(BundleVerdicts {
                    bundle: missing_gap(&bundle, file),
                    verdicts: vec![Verdict::Missing; gpus.len()],
                });
            }
            if let Some(row) = rows.last_mut() {
                row.bundle.targets.insert(target);
                row.verdicts.iter_mut().zip(verdicts).for_each(|(best, verdict)| *best = verdict.max(*best));
            }
            Ok::<_, Error>(())
        })?;
        let unknown = recorder.unknown.into_inner().unwrap_or_default();
        if sets.is_empty() && unknown.is_empty() {
            return Err(Error::NothingReadable);
        }
        let cover = |(index, &gpu)| {
            let mut coverage = Coverage { gpu, total: 0, gaps: unknown.clone() };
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
        place: if numbered { bundle.uri().to_string() } else { file },
        bundle: numbered.then(|| bundle.number()),
        member: bundle.member().map(str::to_owned),
        targets: BTreeSet::new(),
        reason: None,
    }
}

/// Adds the gaps of one set of siblings. A program loads only the file that suits its GPU, so the best file decides.
fn add_set(coverage: &mut Coverage, pattern: &str, files: &BTreeMap<String, Vec<BundleVerdicts>>, gpu: usize) {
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

/// Puts `*` in the place of each target in a path, as in `Kernels-gfx90a-xnack+.hsaco` or `gfx11-generic/a.co`.
fn sibling_pattern(path: &str) -> String {
    let mut pieces = path.split("gfx");
    let mut pattern = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if !piece.starts_with(|first: char| first.is_ascii_digit()) {
            pattern.extend(["gfx", piece]);
            continue;
        }
        let mut rest = piece.trim_start_matches(|it: char| it.is_ascii_digit() || it.is_ascii_lowercase());
        let family = rest.strip_prefix(['-', '_']).filter(|it| it.starts_with(|first: char| first.is_ascii_digit()));
        let generic = |text: &'_ str| text.strip_prefix(['-', '_'])?.strip_prefix("generic").map(str::len);
        if let Some(left) = generic(family.map_or(rest, |it| &it[1..])) {
            rest = &rest[rest.len() - left..];
        }
        while let Some(after) = without_feature(rest) {
            rest = after;
        }
        pattern.extend(["*", rest]);
    }
    pattern
}

fn without_feature(text: &str) -> Option<&str> {
    let text = text.strip_prefix([':', '-', '_']).unwrap_or(text);
    let rest = text.strip_prefix("xnack").or(text.strip_prefix("sramecc"))?;
    Some(["+", "-", "_on", "_off"].iter().find_map(|sign| rest.strip_prefix(sign)).unwrap_or(rest))
}

/// Records each error as a gap with an unknown verdict, so that an unreadable file never counts as a pass.
struct GapRecorder<'a> {
    observer: &'a dyn Observer,
    unknown: std::sync::Mutex<Vec<Gap>>,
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

    fn progress(&self, done: f64) {
        self.observer.progress(done);
    }
}

#[cfg(test)]
mod tests {
    use super::sibling_pattern;

    #[test]
    fn paths_that_differ_only_in_the_target_share_a_pattern() {
        for name in
            ["gfx90a", "gfx90a-xnack+", "gfx90a-xnack-", "gfx942:sramecc+:xnack-", "gfx10-3-generic", "gfx11-generic"]
        {
            assert_eq!(sibling_pattern(&format!("/lib/Kernels.so-000-{name}.hsaco")), "/lib/Kernels.so-000-*.hsaco");
        }
        assert_eq!(sibling_pattern("/gfxlib/gfx942/a_gfx942_2.co"), "/gfxlib/*/a_*_2.co");
    }
}
