//! The error type, and the parsers of numbers and globs that several files share.

/// A mistake in a description file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Error(message.into()))
}

pub(crate) fn number(text: &str) -> Result<u32> {
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16));
    parsed.or_else(|_| fail(format!("`{text}` is not a number")))
}

pub(crate) fn globs(list: &str) -> Result<Vec<glob::Pattern>> {
    list.split(',').map(|text| glob::Pattern::new(text).or_else(|error| fail(format!("`{text}`: {error}")))).collect()
}
