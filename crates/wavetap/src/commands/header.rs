//! `wavetap header`

use std::io::Write;

use anyhow::Result;

use crate::output;

/// Print wavetap.h, with which a probe sends records to --trace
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
