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
    /// The code may be fine, but rewriting it would take a guess.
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

impl Error {
    /// Names what the error concerns.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self::Within { place: place.to_string(), cause: Box::new(self) }
    }

    /// Whether the input may be fine, and the fault lies with this library.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::Object(error) => error.is_unsupported(),
            Self::Within { cause, .. } => cause.is_unsupported(),
            Self::Invalid(_) => false,
            Self::Unsupported(_) => true,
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
