//! Reads one side of the comparison.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::sync::Arc;

use anyhow::Result;
use wavetap_object::{DemangleCache, Entry, Error, Found, KernelSummary, LaunchShape};

use crate::options::input::Filter;

#[derive(Default)]
pub(super) struct Build {
    pub kernels: Vec<KernelSummary>,
    /// Those of bitcode and SPIR-V too.
    pub targets: BTreeSet<String>,
    /// With `--kernel`, the code objects of the kernels by their URIs.
    pub entries: HashMap<Arc<str>, Entry>,
    /// Why the filters have left nothing. That is an error only if it holds for both builds.
    pub no_match: Option<Error>,
}

impl Build {
    pub fn read(input: &OsString, filter: &Filter, names: &DemangleCache) -> Result<Self> {
        let summarize = |found: Found| {
            let kernels: Vec<_> = found.summaries(LaunchShape::default(), names)?.into_iter().map(|it| it.1).collect();
            Ok((kernels, found.entry.target_name(), found.is_narrowed().then_some(found.entry)))
        };
        let mut build = Self::default();
        let searched = filter.search([input])?.map_each(summarize, |(kernels, target, entry)| {
            build.entries.extend(kernels.first().map(|kernel| Arc::clone(&kernel.uri)).zip(entry));
            build.kernels.extend(kernels);
            build.targets.insert(target);
            Ok::<_, Error>(())
        });
        match searched {
            Err(error @ Error::NoMatch(_)) => build.no_match = Some(error),
            other => other?,
        }
        Ok(build)
    }
}
