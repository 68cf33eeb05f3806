//! Walks the code objects of real files.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use wavetap_object::{CodeObject, Entry, EntryKind, Error, Observer, Search, Uri};

/// Collects the errors of a search. Otherwise a file that could not be read would seem to have passed the check.
#[derive(Default)]
struct Problems(Mutex<Vec<Error>>);

impl Observer for Problems {
    fn problem(&self, error: Error) {
        self.0.lock().unwrap().push(error);
    }
}

pub fn for_each(inputs: &[PathBuf], mut visit: impl FnMut(&Entry, &CodeObject) -> Result<()>) -> Result<()> {
    let problems = Arc::new(Problems::default());
    Search::new(inputs.iter().map(Uri::file).collect(), problems.clone()).for_each(|found| {
        if found.entry.kind() == EntryKind::Elf { visit(&found.entry, &found.entry.code_object()?) } else { Ok(()) }
    })?;
    if let Some(error) = problems.0.lock().unwrap().first() {
        bail!("{error}");
    }
    Ok(())
}
