//! Temporary files and directories. They hold the user's code and data, so no other user can open them.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, io};

use tempfile::TempDir;

/// `TMPDIR`, or `/tmp` if that is unset or empty.
pub fn temporary_root() -> PathBuf {
    env::var_os("TMPDIR").filter(|root| !root.is_empty()).map_or_else(|| "/tmp".into(), PathBuf::from)
}

/// A directory that only its owner can enter. Its path is absolute, and dropping the result removes it.
pub fn private_directory() -> io::Result<TempDir> {
    let root = std::path::absolute(temporary_root())?;
    tempfile::Builder::new().prefix("wavetap-").permissions(Permissions::from_mode(0o700)).tempdir_in(root)
}

/// A file with no name, which goes away when it is closed.
pub fn private_file() -> io::Result<File> {
    tempfile::tempfile_in(temporary_root())
}
