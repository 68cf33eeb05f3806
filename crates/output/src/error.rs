//! Why an output was refused, or could not be written.

use std::io;
use std::path::{Path, PathBuf};

/// The result of opening or writing an output.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an output was refused, or could not be written. The message names both the output and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A system call failed.
    #[error("cannot write {}: {cause}", label(path))]
    Write {
        /// The output, as the user named it.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// The output's reader stopped reading, and the [time to wait](crate::stop_waiting_when) for it ran out.
    #[error("gave up waiting for a reader to take {}", label(.0))]
    Stalled(PathBuf),
    /// The output is one of the command's [`Inputs`](crate::Inputs).
    #[error("{} is an input, and would be lost; write to another file", label(.0))]
    IsInput(PathBuf),
    /// Two outputs would replace each other.
    #[error("{} is named for two outputs", .0.display())]
    NamedTwice(PathBuf),
}

impl Error {
    /// An error in writing `path`. If `cause` came from a [`Sink`](crate::Sink), it names the output already and is
    /// unwrapped.
    pub fn writing(path: &Path, cause: io::Error) -> Self {
        cause.downcast().unwrap_or_else(|cause| Self::Write { path: path.to_owned(), cause })
    }

    /// Finds this type in `error`, which may be an [`io::Error`] that has carried it through [`io::Write`].
    pub fn find<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Self> {
        error.downcast_ref().or_else(|| error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

fn label(path: &Path) -> String {
    if path == "-" { "standard output".into() } else { path.display().to_string() }
}
