//! Why a launch did not give its results.

use std::path::PathBuf;

use wavetap_emu::{LoadError, MemoryError, StartError};
use wavetap_isa::Target;
use wavetap_object::text::escape;

use crate::Stopped;

/// Why a launch did not give its results. A message can have several lines, and escapes the names that it quotes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    /// `takes` has a line for each of the kernel's arguments.
    #[error("{problem}\n{takes}")]
    Arguments { problem: String, takes: String },
    #[error("{0}")]
    Shape(String),
    #[error("{}", escape(.0))]
    Variable(String),
    #[error("no loaded code object has a kernel {}", escape(.0))]
    NoKernel(String),
    #[error("code for {code} cannot run on {gpu}")]
    WrongTarget { code: Target, gpu: Target },
    #[error("{0} cannot be launched")]
    Unsupported(String),
    #[error("cannot read {}", escape(&path.to_string_lossy()))]
    Read { path: PathBuf, source: std::io::Error },
    #[error("cannot use {}: {}", escape(&path.to_string_lossy()), escape(problem))]
    Array { path: PathBuf, problem: String },
    #[error(transparent)]
    Stopped(Box<Stopped>),
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Start(#[from] StartError),
}

impl Error {
    /// Whether the input is valid, and it is wavetap that cannot handle it.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::Unsupported(_) | Self::Start(StartError::Target(_)) => true,
            Self::Object(error) | Self::Load(LoadError::Object(error)) => error.is_unsupported(),
            Self::Stopped(stopped) => stopped.cause == crate::Cause::Unsupported,
            _ => false,
        }
    }
}
