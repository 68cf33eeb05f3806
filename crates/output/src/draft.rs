//! The new contents of a regular file, before they take its name.
//!
//! A draft has no name at all while it is written, so nothing is left behind however the process ends. Linux cannot
//! link a file over an existing one, so a draft that replaces a file needs a temporary name just before the rename.
//! Signals are held back for that moment.

use std::ffi::{CStr, CString};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, eaccess, linkat};
use tempfile::NamedTempFile;

use crate::HeldSignals;

/// The mode of a new file, before the umask.
pub(crate) const DEFAULT_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

/// What to do about signals while a draft has a temporary name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signals {
    Hold,
    /// For code inside the user's program, whose handlers must not be touched.
    LeaveAlone,
}

impl Signals {
    pub fn hold(self) -> Option<HeldSignals> {
        (self == Self::Hold).then(HeldSignals::start)
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn existing(metadata: io::Result<fs::Metadata>) -> io::Result<Option<fs::Metadata>> {
    match metadata {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        metadata => metadata.map(Some),
    }
}

/// Fails if `path` is a read-only file, and otherwise gives the file that is there, if any.
pub(crate) fn check_replaceable(path: &Path) -> io::Result<Option<Metadata>> {
    let Some(old) = existing(fs::symlink_metadata(path))?.filter(Metadata::is_file) else { return Ok(None) };
    // Neither a rename nor root is stopped by the file's mode, but its owner has meant to keep it.
    if old.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
    }
    eaccess(path, AccessFlags::W_OK)?;
    Ok(Some(old))
}

/// Starts a draft for the file at the absolute `path`. `mode` is for a file that does not exist yet.
pub(crate) fn create(path: &Path, mode: u32, signals: Signals) -> io::Result<File> {
    let mode = if check_replaceable(path)?.is_some() { PRIVATE_MODE } else { mode };
    match File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(directory(path)) {
        // Some file systems, such as NFS, cannot create a file without a name. It can lose its name at once, though.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EOPNOTSUPP | libc::EISDIR)) => {
            let _held = signals.hold();
            Ok(create_named(path, mode)?.into_file())
        }
        opened => opened,
    }
}

/// Gives a complete draft its name. The caller holds signals back, if it may.
pub(crate) fn publish(draft: &File, path: &Path) -> io::Result<()> {
    let old = check_replaceable(path)?;
    let link = |name: &Path| {
        let source = format!("/proc/thread-self/fd/{}", draft.as_raw_fd());
        Ok(linkat(AT_FDCWD, source.as_str(), AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?)
    };
    match &old {
        Some(old) => copy_access_rights(path, old, draft)?,
        None if link(path).is_ok() => return Ok(()),
        None => {}
    }
    if let Ok(linked) = with_temporary_name(path, link) {
        return Ok(linked.persist(path)?);
    }

    // A file that has lost its name cannot be linked again, so its contents are copied.
    let (mut source, mut copy) = (draft, create_named(path, PRIVATE_MODE)?);
    source.rewind()?;
    io::copy(&mut source, copy.as_file_mut())?;
    flush_to_server(copy.as_file())?;
    match &old {
        Some(old) => copy_access_rights(path, old, copy.as_file())?,
        None => set_mode(copy.as_file(), draft.metadata()?.mode())?,
    }
    Ok(copy.persist(path).map(drop)?)
}

/// A network file system may report a full disk only when a descriptor is closed, and Rust ignores that error.
pub(crate) fn flush_to_server(file: &File) -> io::Result<()> {
    Ok(nix::unistd::close(file.try_clone()?)?)
}

fn directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn with_temporary_name<T>(beside: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".wavetap-").make_in(directory(beside), make)
}

fn create_named(beside: &Path, mode: u32) -> io::Result<NamedTempFile> {
    with_temporary_name(beside, |name| File::options().read(true).write(true).create_new(true).mode(mode).open(name))
}

/// Gives `new` the owner, group, access control list and mode of the file at `path`, as far as this user may.
fn copy_access_rights(path: &Path, old: &Metadata, new: &File) -> io::Result<()> {
    // Only root can give a file away.
    _ = fchown(new, Some(old.uid()), None);
    let keeps_group = fchown(new, None, Some(old.gid())).is_ok();
    let keeps_list = copy_access_list(path, new).is_ok();
    // Otherwise the group's rights would go to other people than before, so it gets only those that everyone has.
    let group = if keeps_group && keeps_list { 0o070 } else { (old.mode() & 0o007) << 3 };
    set_mode(new, old.mode() & (0o707 | group))
}

/// File systems such as FAT give every file the same mode, and refuse any call to set it.
fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    let has_it = file.metadata()?.mode() & 0o777 == mode & 0o777;
    if has_it { Ok(()) } else { file.set_permissions(Permissions::from_mode(mode & 0o777)) }
}

fn copy_access_list(from: &Path, to: &File) -> io::Result<()> {
    const NAME: &CStr = c"system.posix_acl_access";
    /// Linux allows no longer value for an extended attribute.
    const LONGEST: usize = 1 << 16;
    let (from, to, mut list) = (CString::new(from.as_os_str().as_bytes())?, to.as_raw_fd(), vec![0u8; LONGEST]);
    // SAFETY: the names are C strings, and `list` has room for the lengths that are passed with it.
    let copied = unsafe {
        match Errno::result(libc::getxattr(from.as_ptr(), NAME.as_ptr(), list.as_mut_ptr().cast(), list.len())) {
            Ok(length) => Errno::result(libc::fsetxattr(to, NAME.as_ptr(), list.as_ptr().cast(), length as usize, 0)),
            // The new file may have inherited a list from its directory.
            Err(Errno::ENODATA) => Errno::result(libc::fremovexattr(to, NAME.as_ptr())),
            Err(error) => Err(error),
        }
    };
    match copied {
        Ok(_) | Err(Errno::ENODATA | Errno::EOPNOTSUPP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_system_without_unnamed_files_gets_the_same_result() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        for (contents, draft_mode) in [("first", 0o700), ("second", PRIVATE_MODE)] {
            let mut draft = create_named(&path, draft_mode).unwrap().into_file();
            draft.write_all(contents.as_bytes()).unwrap();
            publish(&draft, &path).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), contents);
            assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o700);
            assert_eq!(folder.path().read_dir().unwrap().count(), 1);
        }
    }
}
