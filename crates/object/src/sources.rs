//! The source files that debug information names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Reads each file once.
#[derive(Debug, Default)]
pub struct Sources {
    directories: Vec<PathBuf>,
    files: HashMap<String, io::Result<Vec<String>>>,
}

impl Sources {
    /// A file is looked for by ever shorter ends of its path in each of `directories`, and then where it was compiled.
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self { directories, files: HashMap::new() }
    }

    /// Puts a directory before the others, and forgets what has been read.
    pub fn prefer(&mut self, directory: PathBuf) {
        self.directories.insert(0, directory);
        self.files.clear();
    }

    /// The lines of a file, as [`read`] gives them.
    pub fn lines(&mut self, file: &str) -> Result<&[String], &io::Error> {
        let lines = self.files.entry(file.to_owned()).or_insert_with(|| {
            let parts: Vec<_> = Path::new(file.trim_start_matches('/')).iter().collect();
            let ends = (0..parts.len()).map(|first| PathBuf::from_iter(&parts[first..]));
            let mut moved = ends.flat_map(|end| self.directories.iter().map(move |directory| directory.join(&end)));
            read(&moved.find(|path| path.is_file()).unwrap_or_else(|| file.into()))
        });
        lines.as_deref()
    }

    /// One line of a file, counted from 1.
    pub fn line(&mut self, file: &str, line: u32) -> Option<&str> {
        self.lines(file).ok()?.get((line as usize).checked_sub(1)?).map(String::as_str)
    }
}

/// The lines of a file, with tabs expanded.
pub fn read(path: &Path) -> io::Result<Vec<String>> {
    // The name comes from the input, and could be that of a device that never ends.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a file"));
    }
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').lines().map(|line| line.replace('\t', "    ")).collect())
}
