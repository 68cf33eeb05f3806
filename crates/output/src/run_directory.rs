//! The temporary directories through which the processes of a running program report back to the command.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

use crate::{private_directory, temporary_root};

/// An empty file that exists for as long as no process has failed to record something. A process cannot write a
/// message to a full disk, but it can still remove a file.
const INTACT: &str = "intact";

/// The error for a directory that [`is_incomplete`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "results were lost, since a process could not write to {}; free space there, or set TMPDIR",
    temporary_root().display()
)]
pub struct ResultsLost;

/// Makes a directory that only this user can enter.
pub fn create() -> io::Result<TempDir> {
    let directory = private_directory()?;
    File::create(directory.path().join(INTACT))?;
    Ok(directory)
}

/// Tells the owner of `directory` that something which belongs in it is missing.
pub fn mark_incomplete(directory: &Path) {
    _ = fs::remove_file(directory.join(INTACT));
}

/// Whether any process has called [`mark_incomplete`].
pub fn is_incomplete(directory: &Path) -> bool {
    !directory.join(INTACT).exists()
}
