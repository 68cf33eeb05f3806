//! `cargo xtask download`: fetches the real libraries and programs that the tests read.

use anyhow::Result;
use wavetap_testkit::RealFile;

/// Fetch every real file into the cache, and print its path
#[derive(clap::Args)]
pub struct Options {}

impl Options {
    pub fn run(self) -> Result<()> {
        for file in RealFile::ALL {
            println!("{}", file.path().display());
        }
        Ok(())
    }
}
