//! Replaces a regular file atomically. The new contents are written to a staged file, which then takes the name.
//!
//! The staged file has no name at all while it is written, so nothing is left behind however the process ends. Linux
//! cannot link a file over an existing one, so to replace a file it needs a temporary name just before the rename.
//! Signals are deferred for that moment.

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

/// What to do about signals while a staged file has a temporary name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SignalPolicy {
    /// Defer them, so that Ctrl-C cannot leave the temporary file behind.
    Hold,
    /// For code inside the user's program, whose handlers must not be touched.
    LeaveAlone,
}

impl SignalPolicy {
    pub fn hold(self) -> Option<HeldSignals> {
        (self == Self::Hold).then(HeldSignals::start)
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_exists(metadata: io::Result<fs::Metadata>) -> io::Result<Option<fs::Metadata>> {
    match metadata {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        metadata => metadata.map(Some),
    }
}

/// Fails if `path` is a read-only file, and otherwise gives the file that is there, if any.
pub(crate) fn check_replaceable(path: &Path) -> io::Result<Option<Metadata>> {
    let Some(old) = if_exists(fs::symlink_metadata(path))?.filter(Metadata::is_file) else { return Ok(None) };
    // The file's mode would stop neither a rename nor root, but it shows that the owner wants to keep the file.
    if old.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
    }
    eaccess(path, AccessFlags::W_OK)?;
    Ok(Some(old))
}

/// Creates the staged file that will become the absolute `path`. `mode` applies if no file exists there yet.
pub(crate) fn create(path: &Path, mode: u32, signals: SignalPolicy) -> io::Result<File> {
    let mode = if check_replaceable(path)?.is_some() { PRIVATE_MODE } else { mode };
    match File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(directory(path)) {
        // Some file systems, such as NFS, cannot create a file without a name. There it gets one, and is unlinked at
        // once.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EOPNOTSUPP | libc::EISDIR)) => {
            let _held = signals.hold();
            Ok(create_named(path, mode)?.into_file())
        }
        opened => opened,
    }
}

/// Gives a complete staged file its name. The caller defers signals, if it may.
pub(crate) fn publish(staged: &File, path: &Path) -> io::Result<()> {
    let old = check_replaceable(path)?;
    let link = |name: &Path| {
        let source = format!("/proc/thread-self/fd/{}", staged.as_raw_fd());
        Ok(linkat(AT_FDCWD, source.as_str(), AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?)
    };
    match &old {
        Some(old) => copy_access_rights(path, old, staged)?,
        None if link(path).is_ok() => return Ok(()),
        None => {}
    }
    if let Ok(linked) = with_temporary_name(path, link) {
        return Ok(linked.persist(path)?);
    }

    // A file that was unlinked cannot be linked again, so its contents are copied.
    let (mut source, mut copy) = (staged, create_named(path, PRIVATE_MODE)?);
    source.rewind()?;
    io::copy(&mut source, copy.as_file_mut())?;
    check_delayed_errors(copy.as_file())?;
    match &old {
        Some(old) => copy_access_rights(path, old, copy.as_file())?,
        None => set_mode(copy.as_file(), staged.metadata()?.mode())?,
    }
    Ok(copy.persist(path).map(drop)?)
}

/// Closes a duplicate of the descriptor, to see its error. A network file system may report a full disk only on close,
/// and dropping a `File` ignores that.
pub(crate) fn check_delayed_errors(file: &File) -> io::Result<()> {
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
    // If the group or the list could not be copied, the old group permissions would apply to other people than before.
    // The group then keeps only the permissions that everyone has.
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
    const MAX_LENGTH: usize = 1 << 16;
    let (from, to, mut list) = (CString::new(from.as_os_str().as_bytes())?, to.as_raw_fd(), vec![0u8; MAX_LENGTH]);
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
        for (contents, staged_mode) in [("first", 0o700), ("second", PRIVATE_MODE)] {
            let mut staged = create_named(&path, staged_mode).unwrap().into_file();
            staged.write_all(contents.as_bytes()).unwrap();
            publish(&staged, &path).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), contents);
            assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o700);
            assert_eq!(folder.path().read_dir().unwrap().count(), 1);
        }
    }
}
