//! Why a tool or a report failed.

/// The result of instrumenting a code object, or of reading counters or a report.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a tool or a report failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A code object could not be read.
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    /// A code object could not be rewritten.
    #[error(transparent)]
    Rewrite(#[from] wavetap_rewrite::Error),
    /// A user's own rewriter gave no usable code object.
    #[error("the rewriter `{}` {problem}", program.display())]
    Rewriter {
        /// Its file or command.
        program: std::ffi::OsString,
        /// What went wrong, as the rest of a sentence.
        problem: String,
    },
    /// A report was asked for, but no code counts anything.
    #[error("--report needs a --tool, or code that was instrumented with one")]
    NoTool,
    /// A trace was asked for, but no code can emit records.
    #[error("--trace has nothing to receive: no code includes wavetap.h, which `wavetap header` prints")]
    NoChannel,
    /// The file is not a report.
    #[error("not a wavetap report; --report FILE writes one")]
    NotAReport,
    /// The file is a report, but is truncated or inconsistent.
    #[error("the report is damaged: {0}")]
    DamagedReport(String),
    /// The note that describes the counters cannot be parsed, or does not match the object's code.
    #[error("the note that describes the object's counters is damaged")]
    DamagedNote,
    /// A later release wrote the file.
    #[error("{what} has format version {found}, and this wavetap reads up to version {known}: update wavetap")]
    Newer {
        /// What was being read.
        what: &'static str,
        /// Its version.
        found: u32,
        /// The latest version that this library reads.
        known: u32,
    },
}

impl Error {
    /// Whether the input may be valid, and only this version of the library cannot handle it.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::Object(error) => error.is_unsupported(),
            Self::Rewrite(error) => error.is_unsupported(),
            Self::Newer { .. } => true,
            _ => false,
        }
    }
}
