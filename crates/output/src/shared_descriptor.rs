//! Lets a program that wavetap has started write to one of wavetap's own descriptors, such as its standard output.

use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde::{Deserialize, Serialize};

use crate::descriptor::{duplicate, file_id, inherited, status_flags};
use crate::destination::{Destination, open_without_waiting};
use crate::{Error, FileId, Result, Stream};

/// A descriptor of this process, described so that its descendants can write to it.
///
/// The number alone is not enough. A script between wavetap and the descendant may have redirected it, or closed it so
/// that the number now stands for one of the program's own files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedDescriptor {
    number: RawFd,
    file: FileId,
    /// The descriptor's name under `/proc`, which any process of the same user can open.
    link: PathBuf,
}

impl SharedDescriptor {
    /// The descriptor that `path` stands for, if it stands for one.
    pub fn named(path: &Path) -> Result<Option<Self>> {
        let describe = || {
            let Destination::Descriptor(number) = Destination::of(path)? else { return Ok(None) };
            let file = inherited(number)?;
            let metadata = file.metadata()?;
            // A descendant that opens the link gets a file position of its own, so all writers must append, or they
            // would overwrite each other.
            if metadata.is_file() {
                fcntl(&file, FcntlArg::F_SETFL(status_flags(&file)? | OFlag::O_APPEND))?;
            }
            let link = fs::canonicalize("/proc/self")?.join(format!("fd/{number}"));
            Ok(Some(Self { number, file: FileId::from(&metadata), link }))
        };
        describe().map_err(|cause| Error::writing(path, cause))
    }

    /// Opens it in a descendant. `name` is what the user called it.
    pub fn open(&self, name: &Path) -> Result<Stream> {
        let opened = if file_id(self.number) == Some(self.file) {
            duplicate(self.number)
        } else if FileId::of(&self.link) == Some(self.file) {
            open_without_waiting(&self.link)
        } else {
            Err(io::Error::other("this process has not inherited it, and cannot reach it through /proc"))
        };
        opened.map(|file| Stream::new(file, name)).map_err(|cause| Error::writing(name, cause))
    }
}
