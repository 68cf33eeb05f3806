//! A host file's reference to its archives, and the paths that it stands for.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use crate::container::uri::normalized;
use crate::{Error, Result, Uri, Value};

/// Stands in a search path for each spelling of the GPU's target.
const PLACEHOLDER: &str = "@GFXARCH@";
/// Starts a wrapper whose bundle has been moved to an archive.
const WRAPPER_MAGIC: &[u8] = b"HIPK";
const WRAPPER_SIZE: usize = 24;
const WRAPPER_INDEX_OFFSET: usize = 16;

#[derive(Debug)]
pub(in crate::container) struct Reference {
    pub(super) host: Uri,
    /// The host file's name in the archives.
    pub(super) name: String,
    /// A relative one starts at the host file's directory.
    pub(super) search_paths: Vec<String>,
    /// The bundles that the host file registers with the runtime.
    pub(super) indices: BTreeSet<u32>,
}

/// An archive that a search path leads to, with what stood for the placeholder in that path.
pub(super) struct Match<T> {
    pub archive: T,
    pub spelling: Option<String>,
}

impl Reference {
    /// Reads the sections `.rocm_kpack_ref` and `.hipFatBinSegment`.
    pub fn parse(host: &Uri, section: &[u8], wrappers: &[u8]) -> Result<Self> {
        let damaged = || Error::malformed(0, "its reference to a .kpack archive is damaged");
        let marker = Value::from_msgpack(section).map_err(|_| damaged())?;
        let name = marker.get("kernel_name").and_then(Value::as_str).ok_or_else(damaged)?.to_owned();
        let paths = marker.get("kpack_search_paths").and_then(Value::as_array).ok_or_else(damaged)?;
        let search_paths = paths.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        let moved = wrappers.as_chunks::<WRAPPER_SIZE>().0.iter().filter(|it| it.starts_with(WRAPPER_MAGIC));
        let indices = moved.filter_map(|it| it[WRAPPER_INDEX_OFFSET..].first_chunk().copied().map(u32::from_le_bytes));
        Ok(Self { host: host.whole(), name, search_paths, indices: indices.collect() })
    }

    /// Where the host file is: on disk, or in its package.
    fn host_path(&self) -> Option<PathBuf> {
        self.host.member_path().map(install_path).or_else(|| self.host.path()?.canonicalize().ok())
    }

    /// The files that the runtime would try, in its order. A member of a package never leads to the disk.
    pub(super) fn matches_on_disk(&self) -> Vec<Match<PathBuf>> {
        let Some(host) = self.host_path().filter(|_| self.host.member_path().is_none()) else { return Vec::new() };
        let listed_in = |variable| {
            let paths: Vec<_> = env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
            Vec::from_iter(paths.into_iter().filter(|path| !path.as_os_str().is_empty()))
        };
        let mut patterns = listed_in("ROCM_KPACK_PATH");
        if patterns.is_empty() {
            patterns = listed_in("ROCM_KPACK_PATH_PREFIX");
            patterns.extend(self.search_paths.iter().map(|path| host.with_file_name(path)));
        }
        patterns.iter().flat_map(|pattern| expand(pattern)).filter(|it| it.archive.is_file()).collect()
    }

    /// Those of `archives` that would lie at a search path once the packages were installed, in the order of the paths.
    pub(super) fn matches_among<'a, T: Copy>(
        &self,
        archives: impl Iterator<Item = (T, &'a Uri)> + Clone,
    ) -> Vec<Match<T>> {
        let Some(host) = self.host_path() else { return Vec::new() };
        let mut matches = Vec::new();
        for pattern in self.search_paths.iter().map(|path| normalized(&host.with_file_name(path))) {
            for (archive, uri) in archives.clone() {
                let Some(path) = uri.member_path().map(install_path).or_else(|| uri.path().map(normalized)) else {
                    continue;
                };
                // Where a package would be installed is not known, so a path on disk need only end like one in it.
                let (wanted, given) = (pattern.iter().count(), path.iter().count());
                let has_length = match (self.host.member_path(), uri.member_path()) {
                    (Some(_), Some(_)) => wanted == given,
                    (Some(_), None) => wanted <= given,
                    (None, Some(_)) => wanted >= given,
                    (None, None) => false,
                };
                let mut pairs = pattern.iter().rev().zip(path.iter().rev());
                let spelling = pairs.try_fold(None, |found, (pattern, name)| {
                    Some(spelling_in(pattern.to_str()?, name.to_str()?)?.or(found))
                });
                matches.extend(spelling.filter(|_| has_length).map(|spelling| Match { archive, spelling }));
            }
        }
        matches
    }
}

/// pip installs the files under a wheel's `NAME.data/platlib` and `NAME.data/purelib` beside the others.
fn install_path(member: &Path) -> PathBuf {
    let parts: Vec<_> = member.iter().collect();
    match &parts[..] {
        [data, kind, rest @ ..]
            if data.to_string_lossy().ends_with(".data") && (*kind == "platlib" || *kind == "purelib") =>
        {
            rest.iter().collect()
        }
        _ => normalized(member),
    }
}

/// The paths on disk that `pattern` can stand for.
fn expand(pattern: &Path) -> Vec<Match<PathBuf>> {
    let has_placeholder = |part: &std::ffi::OsStr| part.to_string_lossy().contains(PLACEHOLDER);
    let directory: PathBuf = pattern.iter().take_while(|part| !has_placeholder(part)).collect();
    let mut rest = pattern.iter().skip_while(|part| !has_placeholder(part));
    let Some(variable) = rest.next() else { return vec![Match { archive: pattern.to_owned(), spelling: None }] };
    let mut names: Vec<_> = directory.read_dir().into_iter().flatten().flatten().map(|it| it.file_name()).collect();
    names.sort();
    let matching = names.iter().filter_map(|name| {
        let spelling = spelling_in(variable.to_str()?, name.to_str()?)?;
        Some(Match { archive: [directory.as_os_str(), name].into_iter().chain(rest.clone()).collect(), spelling })
    });
    matching.collect()
}

/// If one part of a path matches that of a pattern: what stands in the place of the placeholder, if there is one.
fn spelling_in(pattern: &str, name: &str) -> Option<Option<String>> {
    match pattern.split_once(PLACEHOLDER) {
        Some((before, after)) => Some(Some(name.strip_prefix(before)?.strip_suffix(after)?.to_owned())),
        None => (pattern == name).then_some(None),
    }
}
