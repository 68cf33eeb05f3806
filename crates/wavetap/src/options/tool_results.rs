//! The options with which `launch` and `run` deliver what instrumented code has found.

use std::path::PathBuf;

use wavetap_tools::Capacity;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Instrumenting")]
pub(crate) struct Results {
    /// Save the tools' report as JSON, for `wavetap report`; - prints it in place of the summary
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Write the records that probes emit through wavetap.h, while the kernel runs
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// The size of the ring buffer for --trace, a power of two; waves wait while it is full
    #[arg(long, value_name = "BYTES", default_value_t, requires = "trace")]
    pub trace_buffer: Capacity,
}
