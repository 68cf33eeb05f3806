//! Standard output, and files that appear whole or not at all.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, LineWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use tempfile::TempPath;

use crate::status::Status;
use crate::terminal;

/// Buffered standard output. Unlike `println!`, it turns a closed pipe into an error, which ends the command
/// quietly. Flush it at the end, or a full disk goes unnoticed.
pub(crate) fn stdout() -> Box<dyn Write> {
    if io::stdout().is_terminal() {
        Box::new(LineWriter::new(Screen))
    } else {
        Box::new(BufWriter::with_capacity(1 << 16, io::stdout().lock()))
    }
}

/// Standard output where it shares a terminal with the progress bar.
struct Screen;

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        terminal::without_progress(|| io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Writes `value` as one line of JSON.
pub(crate) fn json_line(out: &mut (impl Write + ?Sized), value: &impl Serialize) -> io::Result<()> {
    wavetap_object::text::write_json(&mut *out, value)?;
    out.write_all(b"\n")
}

/// A file that takes its name only at [`OutputFile::commit`]. If it is dropped first, what was there stays.
pub(crate) struct OutputFile {
    writer: BufWriter<File>,
    /// `None` for a device or pipe, which cannot be replaced and is written directly.
    temporary: Option<TempPath>,
    path: PathBuf,
}

impl OutputFile {
    /// Starts the file that the user named. If that is a link, its target is replaced.
    pub fn create(path: &Path) -> Result<Self> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            let file = File::options().write(true).open(path).with_context(|| cannot_write(path))?;
            return Ok(Self { writer: BufWriter::new(file), temporary: None, path: path.to_owned() });
        }
        Self::replace(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))
    }

    /// Starts a file that will replace whatever has this name, and never writes through a link.
    pub fn replace(path: &Path) -> Result<Self> {
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let create = |temporary: &Path| File::options().write(true).create_new(true).open(temporary);
        let temporary = tempfile::Builder::new().prefix(".wavetap-").make_in(directory, create);
        let (file, temporary) = temporary.with_context(|| cannot_write(path))?.into_parts();
        Ok(Self { writer: BufWriter::new(file), temporary: Some(temporary), path: path.to_owned() })
    }

    /// Sets the permission bits, as for a copy of a program.
    pub fn set_mode(&self, mode: u32) -> Result<()> {
        if self.temporary.is_some() {
            self.writer
                .get_ref()
                .set_permissions(Permissions::from_mode(mode))
                .with_context(|| cannot_write(&self.path))?;
        }
        Ok(())
    }

    /// Writes the last `bytes`, and gives the file its name.
    pub fn commit(mut self, bytes: &[u8]) -> Result<()> {
        let written = self.writer.write_all(bytes).and_then(|()| self.writer.flush());
        let named = written.and_then(|()| Ok(self.temporary.map_or(Ok(()), |it| it.persist(&self.path))?));
        named.with_context(|| cannot_write(&self.path))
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

/// A directory in which no file replaces another from the same command.
pub(crate) struct Folder {
    path: PathBuf,
    /// Each file that was written, with the last number that a namesake of it was given.
    taken: HashMap<PathBuf, usize>,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), taken: HashMap::new() }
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
        OutputFile::replace(&path)?.commit(bytes)?;
        self.taken.extend([(path.clone(), 1), (numbered(1), copy)]);
        Ok(path)
    }
}

impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.seek(position)
    }
}

/// Fails if a file that is to be `written` is one of those that are `read`, under any name, or is named twice.
pub(crate) fn protect<'a>(read: impl Iterator<Item = &'a Path>, written: impl Iterator<Item = &'a Path>) -> Result<()> {
    let written = Vec::from_iter(written);
    keep_apart(written.iter().copied())?;
    let identity = |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let read: Vec<_> = read.filter_map(identity).collect();
    match written.iter().find(|path| identity(path).is_some_and(|file| read.contains(&file))) {
        Some(path) => anyhow::bail!("{} is an input, and would be lost; write to another file", path.display()),
        None => Ok(()),
    }
}

/// Fails if two outputs would replace each other. Standard output and devices take any number.
pub(crate) fn keep_apart<'a>(written: impl Iterator<Item = &'a Path>) -> Result<()> {
    let is_file = |path: &&Path| {
        *path != "-" && !path.starts_with("/dev/stdout") && path.metadata().map_or(true, |it| it.is_file())
    };
    let plain = |path: &Path| {
        let whole = std::path::absolute(path).ok()?;
        fs::canonicalize(path).ok().or_else(|| Some(fs::canonicalize(whole.parent()?).ok()?.join(whole.file_name()?)))
    };
    let mut seen = HashSet::new();
    match written.filter(is_file).find(|&path| !seen.insert(plain(path).unwrap_or_else(|| path.to_owned()))) {
        Some(path) => Err(Status::Usage.error(format!("{} is named for two outputs", path.display()))),
        None => Ok(()),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
