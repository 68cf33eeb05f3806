//! `cargo xtask python`: runs the tests of the Python package.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use wavetap_testkit::{Profile, python, wavetap_binary, workspace_root};

/// Build the Python package, and run its tests
#[derive(clap::Args)]
pub struct Options {
    /// Arguments for pytest
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut pytest = python(Profile::Dev);
        pytest.args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-n", "auto"]).args(self.arguments);
        pytest.current_dir(workspace_root()).env("WAVETAP", wavetap_binary(Profile::Dev));
        ensure!(pytest.status()?.success(), "the tests of the Python package have failed");
        Ok(())
    }
}
