//! Why the memory of a job cannot be made from its description.

use std::path::PathBuf;

use wavetap_object::NumberType;
use wavetap_object::text::escape;

/// Why a buffer or a variable cannot be filled or saved. A message escapes the names that it quotes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("cannot read {}", escape(&path.to_string_lossy()))]
    Read { path: PathBuf, source: std::io::Error },
    #[error("cannot use {}: {}", escape(&path.to_string_lossy()), escape(problem))]
    Array { path: PathBuf, problem: String },
    #[error("lds: is only for a kernel's arguments")]
    LdsInVariable,
    #[error("{} has {size} bytes, which is no whole number of {element}", escape(symbol))]
    PartialElement { symbol: String, size: u64, element: NumberType },
}
