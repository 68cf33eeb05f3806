//! The options of the commands that run kernels on the emulator, and the files that they ask for.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavetap_emu::Tier;
use wavetap_findings::{Kinds, Selection, Suppressions};
use wavetap_runtime::Options;

use crate::options::checks::Checks;
use crate::options::findings::FindingFiles;
use crate::options::numbers;
use crate::status::Status;

/// The options that `debug` shares with `launch` and `run`.
#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
#[command(next_help_heading = "Emulator")]
pub(crate) struct EmulatorOptions {
    /// Host threads for each dispatch; with 1, a kernel repeats exactly [default: one for each core]
    #[arg(long, value_name = "N", value_parser = numbers::count)]
    threads: Option<NonZeroUsize>,
    /// Check for missing s_waitcnt, missing wait states, and registers or LDS beyond what the kernel declares
    #[arg(long)]
    strict: bool,
    /// The fastest way in which code may be executed; all give the same results [default: the host's fastest]
    #[arg(long, value_name = "TIER", value_parser = tier_parser())]
    tier: Option<Tier>,
}

fn tier_parser() -> impl TypedValueParser<Value = Tier> {
    PossibleValuesParser::new(Tier::ALL.map(Tier::name)).try_map(|name| {
        Tier::available().find(|tier| tier.name() == name).ok_or("this host's processor lacks those instructions")
    })
}

impl EmulatorOptions {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        (options.threads, options.strict, options.tier) = (self.threads, self.strict, self.tier);
        options
    }
}

/// The options of `launch`, `run` and `check`.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Emulator")]
pub(crate) struct Emulation {
    /// Stop after this long with status 124, and say where the waves were
    #[arg(long, value_name = "SECONDS", value_parser = numbers::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    emulator: EmulatorOptions,
    /// Run workgroups and waves in an order that this seed chooses, on one thread
    #[arg(long, value_name = "SEED", value_parser = numbers::unsigned::<u64>, conflicts_with = "threads")]
    shuffle: Option<u64>,
    /// Do not apply the checks or --strict to the kernels that this glob matches
    #[arg(long, value_name = "GLOB")]
    exclude_kernel: Vec<String>,
    /// Write the numbers of waves and instructions executed, as JSON; - prints them
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    #[command(flatten)]
    pub files: FindingFiles,
}

impl Emulation {
    pub fn options(&self) -> Options {
        let mut options = self.emulator.options();
        (options.timeout, options.shuffle) = (self.timeout, self.shuffle);
        options
    }

    /// The options with the checks of `wavetap check`, if this is that command, and the kernels and findings that count.
    /// `kernel` is the value of `--kernel`.
    pub fn with_checks(&self, checks: Option<&Checks>, kernel: Option<String>) -> Result<(Options, Selection)> {
        let (mut options, mut selection) = (self.options(), Selection::default());
        (selection.kernel, selection.excluded_kernels) = (kernel, self.exclude_kernel.clone());
        selection.suppressions = Suppressions::for_rocm();
        if let Some(checks) = checks {
            options.checks = checks.kinds(Kinds::CHECKED)?;
            checks.set_suppressions(&mut selection)?;
        } else if !options.strict && !self.exclude_kernel.is_empty() {
            return Err(Status::Usage.error("--exclude-kernel needs --strict, or `wavetap check`"));
        }
        Ok((options, selection))
    }

    /// The names of the files that these options write.
    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        self.stats.as_deref().into_iter().chain(self.files.outputs())
    }
}
