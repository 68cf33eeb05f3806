//! The options with which `launch` and `run` deliver what instrumented code has found.

use std::path::{Path, PathBuf};

use anyhow::Result;
use wavetap_tools::{Capacity, Report};

use crate::commands::report;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Instrumenting")]
pub(crate) struct Results {
    /// Save the tools' report as JSON, for `wavetap report`; - prints it in place of the summary
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Write the records that probes emit through wavetap.h, while the kernel runs
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// The size of the channel that the records pass through, a power of two
    #[arg(long, value_name = "BYTES", default_value_t, requires = "trace")]
    pub trace_buffer: Capacity,
}

pub(crate) const NO_TOOL: &str = "--report needs a --tool, or code that was instrumented with one";

/// Saves a report if it has a file, and prints its summary unless that file is standard output.
pub(crate) fn deliver(report: &Report, file: Option<&Path>) -> Result<()> {
    file.map_or(Ok(()), |file| report::save(file, |out| report.write_json(out)))?;
    if file.is_some_and(|file| file == "-") { Ok(()) } else { report::show(report) }
}
