//! File names that differ from process to process.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The name of an output file, in which `%p` is the process ID, `%q{NAME}` an environment variable and `%%` a `%`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputName(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Piece {
    Text(String),
    Pid,
    Variable(String),
}

/// Why an [`OutputName`] cannot be read or expanded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// A `%` is followed by none of the patterns.
    #[error("a % must start %p, %q{{VARIABLE}} or %%")]
    Syntax,
    /// The name is not text.
    #[error("not UTF-8")]
    NotText,
    /// The process lacks a variable. Taking it as empty would make the ranks of a job overwrite each other.
    #[error("an output name uses %q{{{0}}}, but {0} is not set")]
    Unset(String),
}

impl FromStr for OutputName {
    type Err = NameError;

    fn from_str(mut text: &str) -> Result<Self, NameError> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once('%') {
            let (piece, after) = match rest.split_at_checked(1) {
                Some(("p", after)) => (Piece::Pid, after),
                Some(("%", after)) => (Piece::Text("%".into()), after),
                Some(("q", after)) => match after.strip_prefix('{').and_then(|after| after.split_once('}')) {
                    Some((name, after)) if !name.is_empty() => (Piece::Variable(name.into()), after),
                    _ => return Err(NameError::Syntax),
                },
                _ => return Err(NameError::Syntax),
            };
            pieces.extend([Piece::Text(before.into()), piece]);
            text = after;
        }
        pieces.push(Piece::Text(text.into()));
        Ok(Self(pieces))
    }
}

impl TryFrom<&Path> for OutputName {
    type Error = NameError;

    fn try_from(path: &Path) -> Result<Self, NameError> {
        path.to_str().ok_or(NameError::NotText)?.parse()
    }
}

impl OutputName {
    /// The name, if it is the same for every process.
    pub fn fixed(&self) -> Option<PathBuf> {
        self.expand(0).ok().filter(|_| self.0.iter().all(|piece| matches!(piece, Piece::Text(_))))
    }

    /// The name for process `pid`, with this process's environment.
    pub fn expand(&self, pid: u32) -> Result<PathBuf, NameError> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.into()),
            Piece::Pid => Ok(pid.to_string().into()),
            Piece::Variable(name) => std::env::var_os(name).ok_or_else(|| NameError::Unset(name.clone())),
        };
        self.0.iter().map(text).collect::<Result<OsString, _>>().map(PathBuf::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<PathBuf, NameError> {
        text.parse::<OutputName>()?.expand(42)
    }

    #[test]
    fn patterns_expand() {
        assert_eq!(expand("a.%p.100%%p.json"), Ok("a.42.100%p.json".into()));
        assert_eq!(expand("%q{CARGO_PKG_NAME}%p"), Ok("wavetap-output42".into()));
    }

    #[test]
    fn mistakes_are_named() {
        for text in ["a%", "%x", "%é", "%qRANK", "%q{RANK", "%q{}"] {
            assert_eq!(expand(text), Err(NameError::Syntax), "{text}");
        }
        assert_eq!(expand("%q{NO SUCH NAME}"), Err(NameError::Unset("NO SUCH NAME".into())));
    }
}
