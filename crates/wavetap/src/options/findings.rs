//! The options that save findings for other tools.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wavetap_findings::Findings;

use crate::delivery::Delivery;

#[derive(clap::Args, Clone, Debug)]
#[group(skip)]
pub(crate) struct FindingFiles {
    /// Write each error and warning as a line of JSON; the file is empty if there are none, and - prints them
    #[arg(long, value_name = "FILE")]
    pub findings: Option<PathBuf>,
    /// Write the errors and warnings as SARIF 2.1.0, for code review tools
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
}

impl FindingFiles {
    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        [&self.findings, &self.sarif].into_iter().filter_map(Option::as_deref)
    }

    /// `is_complete` is false if the work was cut short by something that is no finding.
    pub fn deliver<'a>(&self, findings: &'a Findings, is_complete: bool, delivery: &mut Delivery<'a>) {
        if let Some(path) = &self.findings {
            delivery.save(path, |out| findings.write_json_lines(out));
        }
        if let Some(path) = &self.sarif {
            delivery.save(path, move |out| write_sarif(findings, is_complete, out));
        }
    }
}

/// The paths in the log are relative to the current directory, which in CI is the repository's root.
pub(crate) fn write_sarif(findings: &Findings, is_complete: bool, out: &mut dyn Write) -> io::Result<()> {
    findings.write_sarif(out, &std::env::current_dir()?, is_complete)
}
