//! The names of the built-in tools.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A built-in tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Tool {
    /// Counts the waves and lanes that execute each instruction.
    Profile,
    /// Counts the bytes, cache lines and LDS bank conflicts of each memory access.
    Memtrace,
}

impl FromStr for Tool {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "profile" => Ok(Self::Profile),
            "memtrace" => Ok(Self::Memtrace),
            _ => Err("the tools are profile and memtrace"),
        }
    }
}
