//! Which kernels are checked, and which of their findings are reported.

use serde::{Deserialize, Serialize};
use wavetap_object::is_close_name;

use crate::finding::Finding;
use crate::globs::names_kernel;
use crate::kind::Kinds;
use crate::suppressions::Suppressions;

/// The user's filters and suppressions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Selection {
    /// What `--kernel` was given. `None` chooses all kernels.
    pub kernel: Option<String>,
    /// Globs for the mangled or demangled names of kernels that are left out.
    pub excluded_kernels: Vec<String>,
    /// The findings that are known, and not to be reported.
    pub suppressions: Suppressions,
}

impl Selection {
    /// Whether the filters choose the kernel with this mangled name.
    pub fn chooses(&self, kernel: &str) -> bool {
        let is_excluded = self.excluded_kernels.iter().any(|glob| names_kernel(glob, kernel));
        !is_excluded && self.kernel.as_ref().is_none_or(|pattern| is_close_name(pattern, kernel))
    }

    /// Those of `wanted` that can be reported for that kernel. The others need not be looked for.
    pub fn kinds_for(&self, kernel: &str, wanted: Kinds) -> Kinds {
        if self.chooses(kernel) { wanted.without(self.suppressions.kinds_for(kernel)) } else { Kinds::NONE }
    }

    /// Whether a finding is one to report.
    pub fn reports(&self, finding: &Finding) -> bool {
        !self.suppressions.hide(finding)
    }
}
