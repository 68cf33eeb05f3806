//! The temporary directories through which a program's processes report back.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

/// An empty file that exists for as long as no process has failed to record something. A full disk takes no message,
/// but still lets a file be removed.
const INTACT: &str = "intact";

/// Makes a directory that only this user can enter.
pub(crate) fn create() -> io::Result<TempDir> {
    let directory = wavetap_output::private_directory()?;
    File::create(directory.path().join(INTACT))?;
    Ok(directory)
}

/// Tells the owner of `directory` that something which belongs in it is missing.
pub(crate) fn mark_incomplete(directory: &Path) {
    _ = fs::remove_file(directory.join(INTACT));
}

pub(crate) fn is_incomplete(directory: &Path) -> bool {
    !directory.join(INTACT).exists()
}
