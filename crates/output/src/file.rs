//! Outputs that appear whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::destination::Destination;
use crate::sink::WaitBudget;
use crate::staging::{self, SignalPolicy};
use crate::{Error, Result, Sink, private_file};

const BUFFER: usize = 1 << 16;

/// An output that takes its name only at [`OutputFile::commit`]. If it is dropped first, the old file stays.
///
/// Descriptors, pipes and devices cannot be replaced, and are written directly. `-` is standard output.
pub struct OutputFile {
    writer: BufWriter<Sink<File>>,
    commit_action: CommitAction,
}

/// What a commit must do after flushing the writer.
enum CommitAction {
    /// Nothing: the writer goes straight to the destination.
    None,
    /// Give the staged file this name.
    Publish(PathBuf),
    /// Copy the temporary file to this destination.
    CopyTo(Destination),
}

impl OutputFile {
    /// Starts the output that the user named. If that is a symbolic link, its target is written.
    pub fn create(path: &Path) -> Result<Self> {
        let open = || Self::open(path, Destination::of(path)?, staging::DEFAULT_MODE, SignalPolicy::Hold);
        open().map_err(|cause| Error::writing(path, cause))
    }

    /// Like [`OutputFile::create`], but even a pipe or device gets nothing before the commit, and seeking works.
    ///
    /// `mode` is for a file that does not exist yet, in place of the usual `0o666`. The umask applies to it.
    pub fn create_seekable(path: &Path, mode: Option<u32>) -> Result<Self> {
        let open = || match Destination::of(path)? {
            file @ Destination::File(_) => {
                Self::open(path, file, mode.unwrap_or(staging::DEFAULT_MODE), SignalPolicy::Hold)
            }
            other => Ok(Self::new(private_file()?, path, CommitAction::CopyTo(other))),
        };
        open().map_err(|cause| Error::writing(path, cause))
    }

    /// Starts a file whose name wavetap has chosen, in a folder that the user named. A symbolic link with that name is
    /// replaced and not followed, so that nothing is written outside the folder.
    pub fn create_in_folder(path: &Path) -> Result<Self> {
        Self::in_folder(path, SignalPolicy::Hold)
    }

    fn in_folder(path: &Path, signals: SignalPolicy) -> Result<Self> {
        let open = || Self::open(path, Destination::of_entry(path)?, staging::DEFAULT_MODE, signals);
        open().map_err(|cause| Error::writing(path, cause))
    }

    fn open(name: &Path, destination: Destination, mode: u32, signals: SignalPolicy) -> io::Result<Self> {
        Ok(match destination {
            Destination::File(path) => {
                Self::new(staging::create(&path, mode, signals)?, name, CommitAction::Publish(path))
            }
            other => Self::new(other.open(name, WaitBudget::default())?, name, CommitAction::None),
        })
    }

    fn new(file: File, name: &Path, commit_action: CommitAction) -> Self {
        Self { writer: BufWriter::with_capacity(BUFFER, Sink::new(file, name)), commit_action }
    }

    /// Lets `contents` write to the output, and then flushes it.
    pub fn fill(mut self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        contents(&mut self).and_then(|()| self.flush()).map_err(|cause| self.error(cause))?;
        Ok(self)
    }

    /// Completes the output, and gives it its name.
    pub fn commit(self) -> Result<()> {
        Self::commit_all([self])
    }

    /// Commits outputs that belong together. None takes its name before all are complete, and Ctrl-C cannot come
    /// between two of them.
    pub fn commit_all(files: impl IntoIterator<Item = Self>) -> Result<()> {
        Self::commit_with(Vec::from_iter(files), SignalPolicy::Hold)
    }

    fn commit_with(mut files: Vec<Self>, signals: SignalPolicy) -> Result<()> {
        files.iter_mut().try_for_each(|file| file.complete().map_err(|cause| file.error(cause)))?;
        let _held = signals.hold();
        for file in &files {
            if let CommitAction::Publish(path) = &file.commit_action {
                staging::publish(file.writer.get_ref().file(), path).map_err(|cause| file.error(cause))?;
            }
        }
        Ok(())
    }

    /// Does the part of a commit that can take long or wait for a reader. It runs before signals are deferred, so that
    /// Ctrl-C still works.
    fn complete(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        let (mut file, name) = (self.writer.get_ref().file(), self.writer.get_ref().name());
        if let CommitAction::CopyTo(destination) = &self.commit_action {
            let sink = Sink::new(destination.open(name, WaitBudget::default())?, name);
            let mut out = BufWriter::with_capacity(BUFFER, sink);
            file.rewind()?;
            io::copy(&mut file, &mut out)?;
            out.flush()?;
        }
        staging::check_delayed_errors(file)
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::writing(self.writer.get_ref().name(), cause)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Seeking is only sure to work on an output from [`OutputFile::create_seekable`].
impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.flush()?;
        self.writer.get_ref().file().seek(position)
    }
}

/// Creates, fills and commits an [`OutputFile`].
pub fn save(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    OutputFile::create(path)?.fill(contents)?.commit()
}

/// Saves a file as [`OutputFile::create_in_folder`] would, but leaves the process's signal handlers alone.
pub fn save_from_program(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = OutputFile::in_folder(path, SignalPolicy::LeaveAlone)?.fill(|out| out.write_all(bytes))?;
    OutputFile::commit_with(vec![file], SignalPolicy::LeaveAlone)
}
