//! The files that a command reads, which none of its outputs may replace.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use crate::{Error, FileId, Result, descriptor};

/// A set of regular files. They are recognised through symbolic links, hard links and descriptors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs(BTreeSet<FileId>);

impl Inputs {
    /// Adds each path that leads to a regular file. A pipe or a terminal can be both read and written without losing
    /// data.
    pub fn add(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        let files = paths.into_iter().filter_map(|path| fs::metadata(path).ok()).filter(fs::Metadata::is_file);
        self.0.extend(files.map(|file| FileId::from(&file)));
    }

    /// Adds the files that a command line names: the program, which is also looked up in `PATH`, and each argument that
    /// is the name of a file or ends in `=FILE`.
    pub fn add_command(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        for (index, word) in words.into_iter().enumerate() {
            let word = word.as_ref();
            let value = word.as_bytes().splitn(2, |&byte| byte == b'=').nth(1).map(OsStr::from_bytes);
            self.add([word].into_iter().chain(value));
            if index == 0 && !word.as_bytes().contains(&b'/') {
                self.add(env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|folder| folder.join(word)));
            }
        }
    }

    /// Adds all of another set.
    pub fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// Whether the output with this name is one of the files.
    fn contains(&self, output: &Path) -> bool {
        let file = if output == "-" { descriptor::file_id(libc::STDOUT_FILENO) } else { FileId::of(output) };
        file.is_some_and(|file| self.0.contains(&file))
    }

    /// Fails if the output with this name is one of the files.
    pub fn check(&self, output: &Path) -> Result<()> {
        if self.contains(output) { Err(Error::IsInput(output.to_owned())) } else { Ok(()) }
    }
}
