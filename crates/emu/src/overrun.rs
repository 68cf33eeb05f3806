//! The note about LDS accesses that were out of range, which are no fault on hardware.

use std::fmt;

use crate::{Dispatch, Stats};

/// A dispatch has accessed LDS beyond what its workgroups have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LdsOverrun {
    accesses: u64,
    lds_size: u32,
}

impl LdsOverrun {
    /// `None` if all accesses were in range.
    pub fn of(dispatch: &Dispatch, stats: &Stats) -> Option<Self> {
        (stats.lds_out_of_range > 0).then_some(Self { accesses: stats.lds_out_of_range, lds_size: dispatch.lds_size })
    }

    /// What to tell the user. `kernel` names it, as in `kernel reduce(int*)`.
    pub fn note(self, kernel: impl fmt::Display) -> String {
        let accesses =
            if self.accesses == 1 { "1 access was".into() } else { format!("{} accesses were", self.accesses) };
        format!(
            "in {kernel}, {accesses} beyond the workgroup's {} bytes of LDS, where loads give zero and stores are \
             dropped: the launch may need more dynamic LDS (--lds, or HIP's shared memory size), and --strict shows \
             the first",
            self.lds_size
        )
    }
}
