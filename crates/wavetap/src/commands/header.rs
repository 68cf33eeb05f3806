//! `wavetap header`: prints the C header for probes.

use std::io::Write;

use anyhow::Result;

use crate::output;

/// Print wavetap.h, the C header that lets a probe write records to the --trace file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wavetap header > wavetap.h")]
pub(crate) struct Options {}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut out = output::stdout();
        out.write_all(wavetap_tools::HEADER.as_bytes())?;
        Ok(out.flush()?)
    }
}
