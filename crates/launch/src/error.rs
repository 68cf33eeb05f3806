//! Why a kernel could not be launched.

use wavetap_emu::{LoadError, MemoryError, StartError};
use wavetap_findings::Finding;
use wavetap_isa::Target;
use wavetap_object::text::{escape, with_causes};
use wavetap_runtime::job;
use wavetap_runtime::modules::VariableError;
use wavetap_tools::ProbeNotPlaced;

/// Why a kernel could not be launched. A message can have several lines, and escapes the names that it quotes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    /// `signature` has a line for each of the kernel's arguments.
    #[error("{problem}\n{signature}")]
    Arguments { problem: String, signature: String },
    #[error("{0}")]
    Shape(String),
    #[error("{}", escape(.0))]
    Variable(String),
    #[error("the GPU's address space has no room for so many arrays")]
    TooManyArrays,
    #[error("code for {code} cannot run on {gpu}")]
    WrongTarget { code: Target, gpu: Target },
    #[error("{0} cannot be launched")]
    Unsupported(String),
    /// The constructor of a device variable did not finish, so the kernel cannot start.
    #[error("{0}")]
    Constructor(Box<Finding>),
    /// `index` is the object's position in the job's libraries.
    #[error("cannot load library {}", index + 1)]
    Library { index: usize, source: Box<Error> },
    /// The errors of the tools do not escape their names, so their causes cannot be left for the caller to print.
    #[error("{}", escape(&with_causes(.0)))]
    Tools(wavetap_tools::Error),
    #[error(transparent)]
    Probe(#[from] ProbeNotPlaced),
    #[error(transparent)]
    Job(#[from] job::Error),
    #[error(transparent)]
    Lookup(#[from] VariableError),
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Start(#[from] StartError),
}

impl From<wavetap_tools::Error> for Error {
    fn from(error: wavetap_tools::Error) -> Self {
        Self::Tools(error)
    }
}

impl Error {
    /// Whether the input is valid, and it is wavetap that cannot handle it.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::Unsupported(_) | Self::Start(StartError::Target(_)) => true,
            Self::Object(error) | Self::Load(LoadError::Object(error)) => error.is_unsupported(),
            Self::Library { source, .. } => source.is_unsupported(),
            Self::Tools(error) => error.is_unsupported(),
            Self::Probe(error) => error.is_unsupported(),
            _ => false,
        }
    }

    /// Says which library the error is about. A finding already names its code object.
    pub(crate) fn in_library(self, index: usize) -> Self {
        if matches!(self, Self::Constructor(_)) { self } else { Self::Library { index, source: Box::new(self) } }
    }
}
