//! What can go wrong when reading a file.

use std::fmt::Display;

/// The result of reading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read, or holds no answer to a question.
///
/// Messages can quote names from the file, so escape control characters before they reach a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes break their format.
    #[error("{reason} (at offset {offset:#x})")]
    Malformed {
        /// Where, counted from the start of the file or object that was being read.
        offset: u64,
        /// What is wrong there.
        reason: String,
    },
    /// The input is valid as far as can be told, but this version cannot handle it.
    #[error("{0}")]
    Unsupported(String),
    /// The input goes beyond one of the [`limits`](crate::limits).
    #[error("{0}")]
    Limit(String),
    /// A request makes no sense for this input.
    #[error("{0}")]
    Invalid(String),
    /// The file's code has been moved to one of these `.kpack` archives, which this version cannot read.
    #[error("its GPU code was moved to a .kpack archive, which wavetap cannot read: {}", .0.join(", "))]
    MovedToKpack(Vec<String>),
    /// A search found no entry at all. Its observer has heard why, unless the input's bundles are simply empty.
    #[error("no AMD GPU code found")]
    NothingReadable,
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Another error, with the file or object that it concerns.
    #[error("{place}: {cause}")]
    Within {
        /// A path, a URI or the name of a part.
        place: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    pub(crate) fn malformed(offset: u64, reason: impl Into<String>) -> Self {
        Self::Malformed { offset, reason: reason.into() }
    }

    /// Names the file or object that the error concerns.
    pub fn within(self, place: impl Display) -> Self {
        Self::Within { place: place.to_string(), cause: Box::new(self) }
    }

    /// Whether the input may be fine, and the fault lies with this library.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::Within { cause, .. } => cause.is_unsupported(),
            other => matches!(other, Self::Unsupported(_) | Self::MovedToKpack(_)),
        }
    }
}
