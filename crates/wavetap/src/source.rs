//! The source files that the user has asked to see, as with `disasm -S`.

use std::collections::HashSet;
use std::path::PathBuf;

use wavetap_object::Checksum;
use wavetap_object::sources::{SourceFile, Sources};

use crate::status;

/// Reads source files. Prints one note for each that is missing, or that has changed since it was compiled.
#[derive(Default)]
pub(crate) struct RequestedSources {
    sources: Sources,
    /// What to add to the note on a missing file.
    advice: &'static str,
    noted: HashSet<String>,
}

impl RequestedSources {
    /// For a command with the option `--source-dir`.
    pub fn with_source_dirs(directories: Vec<PathBuf>) -> Self {
        Self { sources: Sources::new(directories), advice: "; --source-dir says where to look", noted: HashSet::new() }
    }

    pub fn file(&mut self, path: &str, checksum: Option<Checksum>) -> Option<&SourceFile> {
        let file = self.sources.requested_file(path, checksum);
        let has_problem = file.map_or(true, |file| file.differs_from(checksum));
        if has_problem && self.noted.insert(path.to_owned()) {
            match file {
                Ok(_) => status::note(format_args!("{path} has changed since it was compiled; its lines may not fit")),
                Err(error) => status::note(format_args!("cannot read {path}: {error}{}", self.advice)),
            }
        }
        file.ok()
    }
}
