//! Input files that are mapped into memory, and what happens if one is truncated meanwhile.
//!
//! Mapping lets wavetap look at a few headers of a library of gigabytes without reading the rest. The price is that
//! the kernel answers with `SIGBUS` when a page is read that the file no longer has. The command turns that signal into
//! an error with [`watch_for_truncation`]. Code that runs inside a user's program must leave the program's signal
//! handlers alone, so it copies the files that it keeps with [`Input::read`](crate::Input::read).

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, mem, ptr};

use memmap2::{Advice, Mmap, UncheckedAdvice};

use crate::Error;

/// The contents of a file, mapped read-only.
#[derive(Debug)]
pub struct MappedFile(Mmap);

impl MappedFile {
    /// Maps all of `file`, which was opened as `path`.
    pub fn new(file: &File, path: &Path) -> io::Result<Self> {
        // SAFETY: the mapping is only read. That no other process changes the file meanwhile cannot be enforced;
        // like every linker and debugger, we take that risk to avoid reading gigabytes.
        let map = unsafe { Mmap::map(file) }?;
        if TRUNCATION_HANDLER.get().is_some() {
            let metadata = file.metadata()?;
            let watched =
                WatchedFile { path: path.to_owned(), inode: (metadata.dev(), metadata.ino()), size: map.len() };
            watched_files().insert(map.as_ptr().addr(), watched);
        }
        Ok(Self(map))
    }

    /// Brings in all pages at once, which is faster for a file that will be read from start to end.
    pub fn populate(self) -> Self {
        // If this fails, the pages come in one by one.
        _ = self.0.advise(Advice::PopulateRead);
        self
    }

    /// Takes the pages of `range` out of this process's resident memory. They come back if they are read again.
    pub(crate) fn release(&self, range: Range<usize>) {
        if !range.is_empty() {
            // SAFETY: the mapping is a shared, read-only one of a file, so dropping pages changes no contents.
            _ = unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
        }
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for MappedFile {
    /// Checks the file's size once more, because not every truncation raises `SIGBUS`. The rest of the file's last page
    /// reads as zeros, and a system call that is given lost pages only fails with "bad address".
    fn drop(&mut self) {
        let Some(truncation_handler) = TRUNCATION_HANDLER.get() else { return };
        let watched = watched_files().remove(&self.0.as_ptr().addr());
        // If the file is mapped several times, the last mapping reports it.
        let is_last =
            |it: &WatchedFile| !watched_files().values().any(|other| other.inode == it.inode && other.has_shrunk());
        if let Some(watched) = watched.filter(|it| it.has_shrunk() && is_last(it)) {
            (truncation_handler.report)(watched.error());
        }
    }
}

struct WatchedFile {
    path: PathBuf,
    /// The device and inode numbers. They tell a truncated file from a shorter one that has replaced it, which leaves
    /// the mapping intact.
    inode: (u64, u64),
    size: usize,
}

impl WatchedFile {
    fn has_shrunk(&self) -> bool {
        self.path.metadata().is_ok_and(|now| (now.dev(), now.ino()) == self.inode && now.len() < self.size as u64)
    }

    fn error(&self) -> Error {
        Error::Truncated.within(self.path.display())
    }
}

/// The arguments of [`watch_for_truncation`].
struct TruncationHandler {
    report: fn(Error),
    exit: fn() -> !,
}

static TRUNCATION_HANDLER: OnceLock<TruncationHandler> = OnceLock::new();

/// The live mappings, by their first address.
fn watched_files() -> MutexGuard<'static, BTreeMap<usize, WatchedFile>> {
    static WATCHED: Mutex<BTreeMap<usize, WatchedFile>> = Mutex::new(BTreeMap::new());
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, calls `report` with an error that names any mapped file that is found to be truncated.
///
/// A thread that has tried to read a lost page cannot continue, so in that case `exit` is called next. Both functions
/// then run in a signal handler, and must not wait for a lock that can be held while an input is read.
///
/// This installs a handler for `SIGBUS`, so only the owner of the process may call it.
pub fn watch_for_truncation(report: fn(Error), exit: fn() -> !) {
    if TRUNCATION_HANDLER.set(TruncationHandler { report, exit }).is_ok() {
        let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = on_bus_error;
        // SAFETY: all zeros are a valid action, and the handler has the signature that `SA_SIGINFO` calls for.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO);
            libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
        }
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid record, which holds an address if it has this code.
    let address = unsafe { ((*info).si_code == libc::BUS_ADRERR).then(|| (*info).si_addr().addr()) };
    if let Some((address, truncation_handler)) = address.zip(TRUNCATION_HANDLER.get()) {
        // Unlike most handlers, this one may lock and allocate. It has interrupted a read of mapped bytes, and neither
        // the allocator nor a holder of this lock makes one. The lock stays held until the process ends, so that other
        // threads that meet the same fault do not report it again.
        let watched = watched_files();
        if let Some((_, file)) = watched.range(..=address).next_back().filter(|(start, it)| address - **start < it.size)
        {
            (truncation_handler.report)(file.error());
            (truncation_handler.exit)();
        }
    }
    // SAFETY: both calls are safe in a handler. The signal ends the process as usual once the handler returns.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
