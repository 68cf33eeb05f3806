//! The outputs that the program's processes write themselves: the trace, the sites and the dispatch log.
//!
//! An old file is emptied by the first process that starts the tools or, if none does, once the program has ended. So
//! the old file survives if the program cannot be started, and never looks like the output of a program that has run.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use wavetap_output::{Error, FileId, Inputs, Stream, is_regular_file};

use super::directory::SharedDirectory;

impl SharedDirectory {
    /// Opens an output that any number of processes append to. The first to open it empties it.
    pub fn open_stream(&self, path: &Path, inputs: &Inputs) -> Result<Stream, Error> {
        let _lock = self.lock("opening").map_err(|cause| Error::writing(path, cause))?;
        if self.has_begun(path) {
            return Stream::join(path);
        }
        inputs.check(path)?;
        let stream = Stream::begin(path)?;
        self.mark_begun(path).map_err(|cause| Error::writing(path, cause))?;
        Ok(stream)
    }

    /// Empties a file that an earlier run has left, even if this run never comes to write to it.
    pub fn clear_stream(&self, path: &Path, inputs: &Inputs) -> Result<(), Error> {
        if path.is_file() && is_regular_file(path) { self.open_stream(path, inputs).map(drop) } else { Ok(()) }
    }

    /// Keeps a named pipe open, or its reader would take the end of the first process for the end of the output.
    pub fn keep_pipe_open(&self, path: &Path) -> io::Result<Option<Stream>> {
        Stream::keep_pipe_open(path).map(|pipe| self.mark_begun(path).map(|()| pipe)).transpose()
    }

    fn has_begun(&self, path: &Path) -> bool {
        self.marker(path).is_some_and(|marker| marker.exists())
    }

    fn mark_begun(&self, path: &Path) -> io::Result<()> {
        self.marker(path).map_or(Ok(()), |marker| File::create(marker).map(drop))
    }

    /// The file whose existence tells other processes that the output at `path` has been emptied already.
    fn marker(&self, path: &Path) -> Option<PathBuf> {
        FileId::of(path).map(|file| self.0.join(format!("begun-{file}")))
    }
}
