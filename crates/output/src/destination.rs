//! Resolves the name of an output to a descriptor, a special file or a regular file, and checks that it can be written.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, eaccess};

use crate::sink::WaitBudget;
use crate::staging::{self, if_exists};
use crate::{Error, FileId, Result, descriptor};

/// Linux follows no more symbolic links than this in one name.
const MAX_LINKS: usize = 40;

pub(crate) enum Destination {
    /// A descriptor that this process has inherited. Opening it again by name would give a second file position, and
    /// the two writers would overwrite each other.
    Descriptor(RawFd),
    /// A named pipe, a device, or a descriptor of another process. It is opened and written, and never replaced.
    Special(PathBuf),
    /// A regular file, which may not exist yet. The path has no symbolic link to follow.
    File(PathBuf),
}

impl Destination {
    /// Follows symbolic links one at a time. `canonicalize` would fail on a link whose target does not exist yet, and
    /// would go through `/dev/stdout` to the file behind it.
    pub fn of(path: &Path) -> io::Result<Self> {
        if path == "-" {
            return Ok(Self::Descriptor(libc::STDOUT_FILENO));
        }
        // Let the kernel resolve the whole path first. It may forbid following another user's link, and the loop below
        // must not get around that.
        if_exists(fs::metadata(path))?;
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let names_directory = path.as_os_str().as_bytes().ends_with(b"/");
            let (parent, name) =
                path.parent().zip(path.file_name()).filter(|_| !names_directory).ok_or(Errno::EISDIR)?;
            let directory = fs::canonicalize(parent)?;
            let entry = directory.join(name);
            if directory.starts_with("/proc") && directory.ends_with("fd") {
                let is_own = directory.starts_with(fs::canonicalize("/proc/self")?);
                let number = name.to_str().and_then(|name| name.parse().ok()).filter(|_| is_own);
                return Ok(number.map_or(Self::Special(entry), Self::Descriptor));
            }
            match fs::read_link(&entry) {
                Ok(target) => path = directory.join(target),
                Err(_) => return Self::of_entry(&entry),
            }
        }
        Err(Errno::ELOOP.into())
    }

    /// Looks at a directory entry itself. A symbolic link counts as a file to replace, and is not followed.
    pub fn of_entry(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        match if_exists(fs::symlink_metadata(&path))? {
            Some(entry) if entry.is_dir() => Err(Errno::EISDIR.into()),
            Some(entry) if entry.is_file() => {
                // With `--stats log >>log`, replacing the file would lose all that standard output has written to it.
                let is_this_file = |number: &RawFd| descriptor::file_id(*number) == Some(FileId::from(&entry));
                let standard = [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().find(is_this_file);
                Ok(standard.map_or(Self::File(path), Self::Descriptor))
            }
            Some(entry) if !entry.is_symlink() => Ok(Self::Special(path)),
            _ => Ok(Self::File(path)),
        }
    }

    /// Opens the destination directly, for appending. `name` is what the user called it.
    pub fn open(&self, name: &Path, mut wait_budget: WaitBudget) -> io::Result<File> {
        match self {
            Self::Descriptor(number) => descriptor::inherited(*number),
            Self::File(path) => {
                staging::check_replaceable(path)?;
                File::options().append(true).create(true).open(path)
            }
            // A blocking `open` of a named pipe would wait for a reader with no time limit.
            Self::Special(path) => loop {
                match open_without_waiting(path) {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => wait_budget.pause(name)?,
                    opened => return opened,
                }
            },
        }
    }
}

/// Opens a pipe or device. A pipe that has no reader gives [`io::ErrorKind::BrokenPipe`].
pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    let opened = File::options().append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    match opened {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) && is_pipe(path) => Err(Errno::EPIPE.into()),
        opened => opened,
    }
}

pub(crate) fn is_pipe(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo())
}

/// Whether an output with this name would create or replace a regular file. If not, it may have to wait for a reader.
pub fn is_regular_file(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::File(_)))
}

/// Whether an output with this name goes to standard output, as `-` and `/dev/stdout` do.
pub fn is_standard_output(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::Descriptor(libc::STDOUT_FILENO)))
}

/// Fails if an output with this name cannot be written, so that the user finds out before a long run rather than after
/// it. No file is changed.
pub fn check_writable(path: &Path) -> Result<()> {
    let check = || match Destination::of(path)? {
        Destination::Descriptor(number) => descriptor::inherited(number).map(drop),
        // Opening and closing a named pipe would tell its reader that the output has ended.
        Destination::Special(path) => Ok(eaccess(&path, AccessFlags::W_OK)?),
        Destination::File(path) => staging::create(&path, staging::DEFAULT_MODE, staging::SignalPolicy::Hold).map(drop),
    };
    check().map_err(|cause| Error::writing(path, cause))
}

/// Fails if two outputs would replace each other. Descriptors, pipes and devices take any number of outputs.
pub fn check_distinct<'a>(outputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let (mut names, mut files) = (HashSet::new(), HashSet::new());
    for output in outputs {
        if let Ok(Destination::File(path)) = Destination::of(output)
            && (FileId::of(&path).is_some_and(|file| !files.insert(file)) || !names.insert(path))
        {
            return Err(Error::NamedTwice(output.to_owned()));
        }
    }
    Ok(())
}
