//! The outputs that the program's processes write themselves: the trace, the sites and the dispatch log.
//!
//! An old file is emptied by the first process that starts the tools or, if none does, once the program has ended. So
//! a program that cannot be started costs no file, and one that has run leaves no stale one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use wavetap_output::{Error, FileId, Inputs, Stream, is_regular_file};

use super::exchange::Exchange;

impl Exchange {
    /// Opens an output that any number of processes append to. The first to come empties it.
    pub fn open_stream(&self, path: &Path, inputs: &Inputs) -> Result<Stream, Error> {
        let _alone = self.lock("opening").map_err(|cause| Error::writing(path, cause))?;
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
        self.mark(path).is_some_and(|mark| mark.exists())
    }

    fn mark_begun(&self, path: &Path) -> io::Result<()> {
        self.mark(path).map_or(Ok(()), |mark| File::create(mark).map(drop))
    }

    fn mark(&self, path: &Path) -> Option<PathBuf> {
        FileId::of(path).map(|file| self.0.join(format!("begun-{file}")))
    }
}

/// The files of this process: its executable, its libraries and those among its arguments. If a script has started it,
/// the command line of `run` names none of them.
pub(super) fn own_inputs() -> Inputs {
    let mut inputs = Inputs::default();
    let maps = fs::read("/proc/thread-self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mut mapped: Vec<_> = maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).collect();
    mapped.dedup();
    inputs.add(mapped);
    inputs.add(["/proc/thread-self/exe"]);
    inputs.add_command(std::env::args_os());
    inputs
}
