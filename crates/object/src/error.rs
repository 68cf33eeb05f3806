//! What can go wrong when reading a file.

use std::fmt::Display;

use crate::text::escape;

/// The result of reading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read, or holds no answer to a question.
///
/// Messages [escape] the names that they quote. Only that of [`Error::Ambiguous`] has more than one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes do not follow their format.
    #[error("{} (at offset {offset:#x})", escape(reason))]
    Malformed {
        /// Where, counted from the start of the file or object that was being read.
        offset: u64,
        /// What is wrong there.
        reason: String,
    },
    /// The input is valid as far as can be told, but this version cannot handle it.
    #[error("{}", escape(.0))]
    Unsupported(String),
    /// The input goes beyond one of the [`limits`](crate::limits).
    #[error("{}", escape(.0))]
    Limit(String),
    /// The request cannot be answered for this input, as when no kernel has the given name.
    #[error("{}", escape(.0))]
    Invalid(String),
    /// The input has no code for the target or the kernel that a search asks for.
    #[error("{}", escape(.0))]
    NoMatch(String),
    /// One object or kernel is needed, and several match.
    #[error("{}:{}", escape(heading), choices.iter().map(|it| format!("\n  {}", escape(it))).collect::<String>())]
    Ambiguous {
        /// What matches, and how to choose.
        heading: String,
        /// The first few that match.
        choices: Vec<String>,
    },
    /// A file was truncated after it was opened.
    #[error("the file was truncated while it was in use")]
    Truncated,
    /// The file's code has been moved to one of these `.kpack` archives, of which none was found.
    #[error("its GPU code was moved to a .kpack archive, which was not found: {}", escape(&.0.join(", ")))]
    MovedToKpack(Vec<String>),
    /// A search found no entry at all. If that is due to errors, they were passed to its [`Observer`](crate::Observer).
    #[error("no AMD GPU code found")]
    NothingReadable,
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Another error, with the file or object that it concerns.
    #[error("{}: {cause}", escape(place))]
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

    /// For a file that could hold GPU code, and that this version cannot look into.
    pub(crate) fn not_examined(reason: impl Display) -> Self {
        Self::Unsupported(format!("not examined: {reason}"))
    }

    /// Names the file or object that the error concerns.
    pub fn within(self, place: impl Display) -> Self {
        Self::Within { place: place.to_string(), cause: Box::new(self) }
    }

    /// Like [`Self::within`], unless the error names its place already.
    pub(crate) fn located(self, place: impl Display) -> Self {
        if matches!(self, Self::Within { .. }) { self } else { self.within(place) }
    }

    /// Whether the input may be valid, and only this version of the library cannot handle it.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::Within { cause, .. } => cause.is_unsupported(),
            other => matches!(other, Self::Unsupported(_) | Self::MovedToKpack(_)),
        }
    }
}
