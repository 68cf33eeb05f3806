//! Why code cannot be disassembled.

use wavetap_isa::UnsupportedChip;
use wavetap_object::text::escape;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why code cannot be disassembled. A message escapes the names that it quotes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{} is {kind}, not machine code; `wavetap extract` writes it out", escape(uri))]
    NoMachineCode { uri: String, kind: &'static str },
    #[error("{} has no code of its own", escape(.0))]
    NoCode(String),
    #[error(transparent)]
    Chip(#[from] UnsupportedChip),
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    /// The listing could not be written.
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

impl From<wavetap_analysis::Error> for Error {
    fn from(error: wavetap_analysis::Error) -> Self {
        match error {
            wavetap_analysis::Error::Object(error) => error.into(),
            wavetap_analysis::Error::UnsupportedChip(error) => error.into(),
        }
    }
}

impl Error {
    /// Whether the input is valid, and it is wavetap that cannot handle it.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::NoMachineCode { .. } | Self::Chip(_) => true,
            Self::Object(error) => error.is_unsupported(),
            Self::NoCode(_) | Self::Output(_) => false,
        }
    }
}

/// Is told what comes up while a listing is made.
pub trait Observer {
    /// One code object could not be disassembled. The listing goes on with the others.
    fn problem(&self, uri: &wavetap_object::Uri, error: Error);

    /// A remark for the user, which is not escaped.
    fn note(&self, message: String);
}
