//! What commands print, and the folders that they fill. `wavetap_output` does the writing.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufWriter, IsTerminal, LineWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use wavetap_output::{Error, OutputFile, Sink};

use crate::files::Files;
use crate::status::Status;
use crate::terminal;

/// Buffered standard output, for a listing. If its reader leaves early, as `head` does, the command ends quietly, so
/// save every file first. Flush it at the end, or a full disk goes unnoticed.
pub(crate) fn stdout() -> Box<dyn Write + Send> {
    buffered(Printer { sink: Sink::new(io::stdout(), "-"), is_listing: true })
}

/// Like [`stdout`], for a command that prints as it works. A closed pipe cuts that work short, so it is an error.
pub(crate) fn transcript() -> Box<dyn Write + Send> {
    buffered(Printer { sink: Sink::new(io::stdout(), "-"), is_listing: false })
}

/// Buffered standard error, for a listing that has no room on standard output.
pub(crate) fn stderr() -> Box<dyn Write + Send> {
    Box::new(BufWriter::new(Sink::new(io::stderr(), "standard error")))
}

fn buffered(printer: Printer) -> Box<dyn Write + Send> {
    if io::stdout().is_terminal() {
        Box::new(LineWriter::new(Screen(printer)))
    } else {
        Box::new(BufWriter::with_capacity(1 << 16, printer))
    }
}

struct Printer {
    sink: Sink<io::Stdout>,
    is_listing: bool,
}

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).map_err(|error| match Error::find(&error) {
            // Only this bare error is taken for the end of a listing. That of any other output has its name around it.
            Some(Error::Write { cause, .. }) if self.is_listing && cause.kind() == io::ErrorKind::BrokenPipe => {
                io::ErrorKind::BrokenPipe.into()
            }
            _ => error,
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// Standard output where it shares a terminal with the progress bar.
struct Screen(Printer);

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        terminal::without_progress(|| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Prints a whole listing.
pub(crate) fn print(listing: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = stdout();
    Ok(listing(&mut out).and_then(|()| out.flush())?)
}

/// Writes `value` as one line of JSON.
pub(crate) fn json_line(out: &mut (impl Write + ?Sized), value: &impl Serialize) -> io::Result<()> {
    wavetap_object::text::write_json(&mut *out, value)?;
    out.write_all(b"\n")
}

/// Fails if `-o -` would fill a terminal with a binary file.
pub(crate) fn refuse_terminal(path: &Path) -> Result<()> {
    if wavetap_output::is_standard_output(path) && io::stdout().is_terminal() {
        return Err(Status::Usage.error("standard output is a terminal; redirect it, or give -o another place"));
    }
    Ok(())
}

/// Fails if several results would be mixed on standard output.
pub(crate) fn refuse_sharing<'a>(results: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    if results.into_iter().filter(|path| wavetap_output::is_standard_output(path)).count() > 1 {
        return Err(Status::Usage.error("only one result can go to standard output"));
    }
    Ok(())
}

/// A directory in which no file replaces an input, or another file from the same command.
pub(crate) struct Folder<'a> {
    path: PathBuf,
    files: &'a Files,
    /// Each file that was written, with the last number that a namesake of it was given.
    taken: HashMap<PathBuf, usize>,
}

impl<'a> Folder<'a> {
    pub fn new(path: &Path, files: &'a Files) -> Self {
        Self { path: path.to_owned(), files, taken: HashMap::new() }
    }

    /// Writes `STEM.EXTENSION`, or else `STEM.2.EXTENSION` and so on. The stem must hold no slash.
    pub fn write(&mut self, stem: &OsStr, extension: &str, bytes: &[u8]) -> Result<PathBuf> {
        let numbered = |copy: usize| {
            let mut name = stem.to_owned();
            name.push(if copy == 1 { format!(".{extension}") } else { format!(".{copy}.{extension}") });
            self.path.join(name)
        };
        let mut copy = self.taken.get(&numbered(1)).copied().unwrap_or(1);
        while self.taken.contains_key(&numbered(copy)) {
            copy += 1;
        }
        let path = numbered(copy);
        self.files.check_not_read(&path)?;
        OutputFile::create_in_folder(&path)?.fill(|out| out.write_all(bytes))?.commit()?;
        self.taken.extend([(path.clone(), 1), (numbered(1), copy)]);
        Ok(path)
    }
}
