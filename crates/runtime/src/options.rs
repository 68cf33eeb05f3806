//! The options that every command which runs kernels has.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wavetap_emu::Tier;
use wavetap_findings::Kinds;

/// How kernels are run. It is serialisable so that `run` can hand it to each process of its program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// Check for missing `s_waitcnt`, missing wait states, and registers or LDS beyond what the kernel declares.
    pub strict: bool,
    /// The most host threads for one dispatch; one for each core if `None`. With one, a launch repeats exactly.
    pub threads: Option<NonZeroUsize>,
    /// How long the whole run may take.
    pub timeout: Option<Duration>,
    /// The fastest way in which code may be executed; the fastest that the host has if `None`. All give the same results.
    pub tier: Option<Tier>,
    /// The seed for another order of workgroups and waves.
    pub shuffle: Option<u64>,
    /// What `wavetap check` looks for. The other commands leave it empty.
    pub checks: Kinds,
}

impl Options {
    /// Whether any option is set that a real GPU cannot follow.
    pub fn needs_emulator(&self) -> bool {
        Self { timeout: None, ..*self } != Self::default()
    }

    /// The options for a run that was started by the program of another run. What that one checks is still checked.
    /// Its timeout is not copied, since that counts from its own start.
    #[must_use]
    pub fn inside(self, outer: Self) -> Self {
        Self {
            strict: self.strict || outer.strict,
            threads: self.threads.or(outer.threads),
            timeout: self.timeout,
            tier: self.tier.or(outer.tier),
            shuffle: self.shuffle.or(outer.shuffle),
            checks: self.checks.with(outer.checks),
        }
    }

    /// The part that the emulator itself acts on.
    pub fn for_emulator(&self) -> wavetap_emu::Options {
        let mut options = wavetap_emu::Options::default();
        options.threads = self.threads.unwrap_or(options.threads);
        (options.strict, options.shuffle) = (self.strict, self.shuffle);
        options.tier = self.tier.unwrap_or(options.tier);
        // Tests of short kernels set this, since those would otherwise never be compiled.
        let hot_after = std::env::var("WAVETAP_HOT_AFTER").ok().and_then(|runs| runs.parse().ok());
        options.hot_after = hot_after.unwrap_or(options.hot_after);
        options
    }
}
