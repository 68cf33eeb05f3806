//! Why code could not be analysed or rewritten.

/// The result of analysing or rewriting.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why code could not be analysed or rewritten.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    /// The request makes no sense for this code, as with a probe for another target or more registers than fit.
    #[error("{0}")]
    Invalid(String),
    /// The code may be valid, but the rewriter cannot be sure that a rewritten copy would do the same.
    #[error("{0}")]
    Unsupported(String),
    /// Another error, with the kernel or instruction that it concerns.
    #[error("{place}: {cause}")]
    Within {
        /// A kernel's name, or an instruction with its address.
        place: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

/// Why a text is not a point, an argument or a register.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(pub(crate) String);

impl Error {
    /// Puts the kernel, file or instruction that the error concerns before its message.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self::Within { place: place.to_string(), cause: Box::new(self) }
    }

    /// Whether the cause is a limit of this library, and not a mistake in the input.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::Object(error) => error.is_unsupported(),
            Self::Within { cause, .. } => cause.is_unsupported(),
            Self::Invalid(_) => false,
            Self::Unsupported(_) => true,
        }
    }
}

impl From<wavetap_analysis::Error> for Error {
    fn from(error: wavetap_analysis::Error) -> Self {
        match error {
            wavetap_analysis::Error::Object(error) => error.into(),
            wavetap_analysis::Error::UnsupportedChip(error) => error.into(),
        }
    }
}

impl From<wavetap_isa::UnsupportedChip> for Error {
    fn from(error: wavetap_isa::UnsupportedChip) -> Self {
        Self::Unsupported(error.to_string())
    }
}

impl From<wavetap_isa::EncodeError> for Error {
    fn from(error: wavetap_isa::EncodeError) -> Self {
        Self::Unsupported(format!("an inserted instruction cannot be encoded: {error}"))
    }
}
