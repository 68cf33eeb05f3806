//! Outputs that grow while a program runs.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::destination::{Destination, is_pipe, open_without_waiting};
use crate::signals::without_sigpipe;
use crate::sink::WaitBudget;
use crate::{Error, Result, Sink};

/// An output that any number of processes append to, with no buffer that a crash could lose.
pub struct Stream(Sink<File>);

impl Stream {
    pub(crate) fn new(file: File, name: &Path) -> Self {
        Self(Sink::new(file, name))
    }

    /// Opens the output for its first writer. A regular file is created or emptied, and a named pipe is waited on until
    /// it has a reader.
    pub fn begin(path: &Path) -> Result<Self> {
        let open = || {
            let destination = Destination::of(path)?;
            let file = destination.open(path, WaitBudget::default())?;
            if let Destination::File(_) = destination {
                file.set_len(0)?;
            }
            Ok(Self::new(file, path))
        };
        open().map_err(|cause| Error::writing(path, cause))
    }

    /// Opens the output for a later writer. A named pipe whose reader has left is an error.
    pub fn join(path: &Path) -> Result<Self> {
        let opened = Destination::of(path).and_then(|destination| destination.open(path, WaitBudget::grace_only()));
        opened.map(|file| Self::new(file, path)).map_err(|cause| Error::writing(path, cause))
    }

    /// Opens `path` if it is a named pipe that has a reader. As long as the result is kept, the reader sees no end of
    /// file when other writers close the pipe.
    pub fn keep_pipe_open(path: &Path) -> Option<Self> {
        is_pipe(path).then(|| open_without_waiting(path).ok()).flatten().map(|file| Self::new(file, path))
    }

    /// Adds `bytes` to the end. A closed pipe is an error, and raises no signal.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        without_sigpipe(|| self.0.write_all(bytes).map_err(|cause| Error::writing(self.0.name(), cause)))
    }
}
