//! Outputs that appear whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::destination::Destination;
use crate::draft::{self, Signals};
use crate::sink::Patience;
use crate::{Error, Result, Sink, private_file};

const BUFFER: usize = 1 << 16;

/// An output that takes its name only at [`OutputFile::commit`]. If it is dropped first, the old file stays.
///
/// Descriptors, pipes and devices cannot be replaced, and are written directly. `-` is standard output.
pub struct OutputFile {
    writer: BufWriter<Sink<File>>,
    last_step: LastStep,
}

enum LastStep {
    /// The writer leads straight to the destination.
    None,
    /// The writer leads to a draft, which is to take this name.
    Publish(PathBuf),
    /// The writer leads to a temporary file, whose contents are to go here.
    CopyTo(Destination),
}

impl OutputFile {
    /// Starts the output that the user named. If that is a symbolic link, its target is written.
    pub fn create(path: &Path) -> Result<Self> {
        let open = || Self::open(path, Destination::of(path)?, draft::DEFAULT_MODE, Signals::Hold);
        open().map_err(|cause| Error::writing(path, cause))
    }

    /// Like [`OutputFile::create`], but even a pipe or device gets nothing before the commit, and seeking works.
    ///
    /// `mode` is for a file that does not exist yet, in place of the usual `0o666`. The umask applies to it.
    pub fn create_seekable(path: &Path, mode: Option<u32>) -> Result<Self> {
        let open = || match Destination::of(path)? {
            file @ Destination::File(_) => Self::open(path, file, mode.unwrap_or(draft::DEFAULT_MODE), Signals::Hold),
            other => Ok(Self::new(private_file()?, path, LastStep::CopyTo(other))),
        };
        open().map_err(|cause| Error::writing(path, cause))
    }

    /// Starts a file whose name wavetap has made up. A symbolic link with that name is replaced and not followed, so
    /// that nothing is written outside the folder that the user named.
    pub fn create_in_folder(path: &Path) -> Result<Self> {
        Self::in_folder(path, Signals::Hold)
    }

    fn in_folder(path: &Path, signals: Signals) -> Result<Self> {
        let open = || Self::open(path, Destination::of_entry(path)?, draft::DEFAULT_MODE, signals);
        open().map_err(|cause| Error::writing(path, cause))
    }

    fn open(name: &Path, destination: Destination, mode: u32, signals: Signals) -> io::Result<Self> {
        Ok(match destination {
            Destination::File(path) => Self::new(draft::create(&path, mode, signals)?, name, LastStep::Publish(path)),
            other => Self::new(other.open(name, Patience::default())?, name, LastStep::None),
        })
    }

    fn new(file: File, name: &Path, last_step: LastStep) -> Self {
        Self { writer: BufWriter::with_capacity(BUFFER, Sink::new(file, name)), last_step }
    }

    /// Lets `contents` write to the output, and leaves nothing in the buffer.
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
        Self::commit_with(Vec::from_iter(files), Signals::Hold)
    }

    fn commit_with(mut files: Vec<Self>, signals: Signals) -> Result<()> {
        files.iter_mut().try_for_each(|file| file.complete().map_err(|cause| file.error(cause)))?;
        let _held = signals.hold();
        for file in &files {
            if let LastStep::Publish(path) = &file.last_step {
                draft::publish(file.writer.get_ref().file(), path).map_err(|cause| file.error(cause))?;
            }
        }
        Ok(())
    }

    /// Does all that can take long, or wait for a reader.
    fn complete(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        let (mut file, name) = (self.writer.get_ref().file(), self.writer.get_ref().name());
        if let LastStep::CopyTo(destination) = &self.last_step {
            let sink = Sink::new(destination.open(name, Patience::default())?, name);
            let mut out = BufWriter::with_capacity(BUFFER, sink);
            file.rewind()?;
            io::copy(&mut file, &mut out)?;
            out.flush()?;
        }
        draft::flush_to_server(file)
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

/// This is for an output from [`OutputFile::create_seekable`].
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
    let file = OutputFile::in_folder(path, Signals::LeaveAlone)?.fill(|out| out.write_all(bytes))?;
    OutputFile::commit_with(vec![file], Signals::LeaveAlone)
}
