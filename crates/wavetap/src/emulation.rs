//! The options of the commands that run kernels on the emulator.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use wavetap_emu::Stats;

use crate::numbers;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Emulator")]
pub(crate) struct Emulation {
    /// End the run after this long, and say where its waves were
    #[arg(long, value_name = "SECONDS", value_parser = numbers::seconds)]
    pub timeout: Option<Duration>,
    /// Host threads; 1 makes a launch repeat exactly [default: one for each core]
    #[arg(long, value_name = "N", value_parser = numbers::count)]
    pub threads: Option<NonZeroUsize>,
    /// Fail on code that only works because the emulator is forgiving
    #[arg(long)]
    pub strict: bool,
    /// Write the counts of executed instructions as JSON; - prints them
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
}

impl Emulation {
    pub fn options(&self) -> wavetap_emu::Options {
        let mut options = wavetap_emu::Options::default();
        options.threads = self.threads.unwrap_or(options.threads);
        options.strict = self.strict;
        options
    }
}

/// What `--stats` writes.
pub(crate) fn stats_json(stats: &Stats) -> serde_json::Value {
    serde_json::json!({
        "version": 1,
        "waves": stats.waves,
        "wave_instructions": stats.wave_instructions,
        "lane_instructions": stats.lane_instructions,
    })
}
