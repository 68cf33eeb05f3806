//! A `wavetap run` inside another. A process has one set of tools, so only one of the two can ask for any.

use std::env;

use super::exchange::{Exchange, Instrumentation, VARIABLE};

impl Instrumentation {
    /// Whether nothing is asked for.
    pub(super) fn is_empty(&self) -> bool {
        let files = [&self.report, &self.dispatches, &self.trace, &self.save_objects];
        self.plan.is_empty() && files.iter().all(|file| file.is_none()) && self.settings.len() + self.dumps.len() == 0
    }
}

/// Whether this process runs under a `wavetap run` that has asked the tools for something.
pub fn has_outer_tools() -> bool {
    let orders = env::var_os(VARIABLE).map(|directory| Exchange(directory.into()).orders());
    orders.is_some_and(|orders| orders.is_ok_and(|orders| !orders.instrumentation.is_empty()))
}
