//! Why the tools cannot start, or have not delivered what was asked for.

use std::io;
use std::path::PathBuf;

use wavetap_output::temporary_root;
use wavetap_tools::ProbeNotPlaced;

/// Why the tools cannot start, or have not delivered what was asked for.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("--kernel chooses what to rewrite, so it needs --tool, --probe or --rewriter")]
    KernelWithoutPlan,
    #[error("{}", wavetap_tools::Error::NoTool)]
    ReportWithoutTool,
    #[error(
        "the `wavetap run` around this one already instruments the program; give all such options to one of the two"
    )]
    Nested,
    #[error("{}: {problem}", path.display())]
    OutputName { path: PathBuf, problem: wavetap_output::NameError },

    #[error("cannot make the directory {}", path.display())]
    CreateDirectory { path: PathBuf, source: io::Error },
    #[error("cannot find the working directory")]
    WorkingDirectory(#[source] io::Error),
    #[error("cannot use a temporary directory in {}", temporary_root().display())]
    TemporaryDirectory(#[source] io::Error),
    #[error("cannot read what the tools have collected")]
    Unreadable(#[source] io::Error),
    #[error(transparent)]
    ResultsLost(wavetap_output::run_directory::ResultsLost),
    #[error("{what} was not {fate}: {cause}")]
    OutputMissing { what: String, fate: String, cause: &'static str },

    #[error("no kernel that the program loaded matches {0}; --dispatches - lists those that run")]
    NoSuchKernel(String),
    #[error("no device variable is named {0} in the code that was loaded")]
    NoSuchVariable(String),
    #[error("none of the chosen kernels could be given the probes")]
    NoKernelProbed,
    #[error("--trace has received nothing: no probe has run")]
    NoProbeRan,

    #[error(transparent)]
    InProgram(ToolFailure),
    #[error(transparent)]
    Name(#[from] wavetap_output::NameError),
    #[error(transparent)]
    Output(#[from] wavetap_output::Error),
    #[error(transparent)]
    Probe(#[from] ProbeNotPlaced),
    #[error(transparent)]
    Tools(#[from] wavetap_tools::Error),
    #[error(transparent)]
    Value(#[from] wavetap_runtime::job::Error),
}

impl Error {
    /// Whether the options contradict each other or are misspelled, whatever the program does.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::KernelWithoutPlan | Self::ReportWithoutTool | Self::Nested | Self::OutputName { .. })
    }
}

/// An error that the tools have met inside one or more processes of the program.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ToolFailure {
    /// The error with its causes.
    pub message: String,
    /// Whether the input is valid, and it is wavetap that cannot handle it.
    pub is_unsupported: bool,
    /// Whether a process has printed the message to this process's standard error, so that it should not be repeated.
    pub is_printed: bool,
}
