//! Counts the dispatches of kernels that no tool covers, so that a report can say how much it leaves out.

use std::collections::HashMap;

use wavetap_tools::report::NotCovered;

use super::loading::RACY_KERNEL;
use super::process::{ProcessState, Result};
use crate::protocol::Event;

/// Stands for the kernels of objects that were loaded in a way that the hooks do not see.
const UNKNOWN_KERNEL: &str = "unknown kernels";

#[derive(Default)]
pub(super) struct UncoveredKernels {
    /// For each kernel's name, its number in the journal and its dispatches.
    kernels: HashMap<String, (usize, u64)>,
}

impl UncoveredKernels {
    /// Counting costs a write for each dispatch, which is not worth it for a run that may never have a report.
    pub fn are_counted(process: &ProcessState) -> bool {
        !process.options.plan.tools.is_empty() || process.options.report.is_some()
    }

    pub fn count(&mut self, process: &ProcessState, kernel: Option<&str>) -> Result<()> {
        let (name, next) = (kernel.unwrap_or(UNKNOWN_KERNEL), self.kernels.len());
        let (number, dispatches) = self.kernels.entry(name.to_owned()).or_insert((next, 0));
        *dispatches += 1;
        process.journal.set_dispatches(*number, *dispatches)?;
        if *dispatches == 1 {
            // If the rewriter has refused the kernel, the collector knows a better reason.
            let reason = match kernel {
                None => "their code was loaded in a way that the tools do not see",
                Some(_) if process.options.kernel.is_some() => "--kernel does not choose it",
                Some(RACY_KERNEL) => "it sets up HIP's heap, and can fail if it is slowed down",
                Some(_) => NotCovered::NOT_INSTRUMENTED,
            };
            process.journal.add(&Event::NotCovered { kernel: NotCovered::new(name, reason), number: *number })?;
        }
        Ok(())
    }
}
