//! Tells whether two names lead to the same file.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

/// A file's device and inode numbers, which are the same under all its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(u64, u64);

impl FileId {
    /// The file that `path` leads to, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }
}

impl From<&fs::Metadata> for FileId {
    fn from(file: &fs::Metadata) -> Self {
        Self(file.dev(), file.ino())
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}
