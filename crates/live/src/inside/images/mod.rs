//! The bytes of every code object that the program has loaded, for as long as it stays loaded.
//!
//! ROCr remembers only a URI that says where an object came from, and that place often holds something else later: the
//! program frees or reuses its buffer, or the file is replaced. For a static buffer the URI is wrong from the start,
//! since it names the program's file. Fault reports, the tools and debuggers all need the real bytes.
//!
//! | The program loads from | What is kept | The URI that the runtime lists |
//! |---|---|---|
//! | Constants of the program or of a library | Nothing, until the bytes are asked for | That file's |
//! | Variables that still have the contents of their file | A copy | That file's |
//! | Any other buffer | A copy, which is loaded in its place | The copy's `memory://` |
//! | A file | A copy that other processes can find: see [`ObjectCopy::of_file`] | That file's |
//!
//! A copy is in a temporary file and not on the heap, as [`copies`] explains. It goes when its object is unloaded.

mod copies;
pub(super) mod hooks;
mod segment;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, process};

use wavetap_object::{Input, Uri};
use wavetap_runtime::modules::Bytes;

use self::copies::ObjectCopy;
pub(super) use self::copies::hash_of;
use super::lock;
use crate::rocr::{Executable, Reader};

/// What is behind one of the runtime's code object readers.
#[derive(Clone)]
pub(super) enum Source {
    /// The program's buffer. It is valid only until the program destroys the reader.
    Buffer(&'static [u8]),
    File(Arc<ObjectCopy>),
}

impl Source {
    /// `None` for a reader that the hooks did not see being made, or whose file they could not read.
    pub fn of(reader: Reader) -> Option<Self> {
        lock(&READERS).get(&reader).cloned()
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Buffer(bytes) => bytes,
            Self::File(copy) => copy,
        }
    }

    /// Says that the bytes will not be read again soon.
    pub fn release_pages(&self) {
        if let Self::File(copy) = self {
            copy.release_pages();
        }
    }
}

/// A code object that is loaded in this process.
pub struct Image {
    executable: Executable,
    /// As the runtime lists it.
    uri: String,
    /// Where its bytes are in this process: in `copy`, or among the constants of a library.
    address: u64,
    size: u64,
    /// The constants of a library are copied only when they are asked for, since the library may be closed later.
    copy: OnceLock<Option<Arc<ObjectCopy>>>,
    /// The state in which its file was last compared with it, and whether they were equal.
    last_comparison: Mutex<Option<(FileState, bool)>>,
}

/// A file's device, its inode and the time of its last change.
type FileState = (u64, u64, i64, i64);

static READERS: Mutex<BTreeMap<Reader, Source>> = Mutex::new(BTreeMap::new());
/// By load address.
static IMAGES: Mutex<BTreeMap<u64, Arc<Image>>> = Mutex::new(BTreeMap::new());
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// A number that changes whenever code is unloaded, after which an address may come to mean another kernel.
pub fn generation() -> u64 {
    UNLOADS.load(Ordering::Relaxed)
}

impl Image {
    /// The object that has this load address.
    pub fn at(load_address: u64) -> Option<Arc<Self>> {
        lock(&IMAGES).get(&load_address).cloned()
    }

    /// The bytes that were loaded. `None` if they were constants of a library that has since been closed.
    pub fn bytes(&self) -> Option<Bytes> {
        Some(self.copy.get_or_init(|| ObjectCopy::of_own_memory(self.address, self.size).ok()).clone()?)
    }

    /// Says that the bytes will not be read again soon.
    pub(super) fn release_pages(&self) {
        self.copy.get().into_iter().flatten().for_each(|copy| copy.release_pages());
    }

    /// A URI that opens the object now: the runtime's, unless that names a file which no longer holds it.
    pub fn uri(&self) -> String {
        match self.uri.parse::<Uri>() {
            Ok(uri) if uri.path().is_some() && !self.is_in_file(&uri) => self.memory_uri().to_string(),
            _ => self.uri.clone(),
        }
    }

    fn is_in_file(&self, uri: &Uri) -> bool {
        let Some(Ok(file)) = uri.path().map(fs::metadata) else { return false };
        let state = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
        let mut last = lock(&self.last_comparison);
        match *last {
            Some((known, is_equal)) if known == state => is_equal,
            _ => {
                // If the object was in a library that has been closed, its file is all that is left.
                let is_loaded =
                    |stored: &[u8]| Input::open(&self.memory_uri()).ok().is_none_or(|it| it.bytes() == stored);
                let is_equal = Input::read(uri).is_ok_and(|stored| is_loaded(stored.bytes()));
                self.release_pages();
                *last = Some((state, is_equal));
                is_equal
            }
        }
    }

    fn memory_uri(&self) -> Uri {
        Uri::memory(process::id(), self.address, self.size)
    }
}

/// Removes the objects of the executables that `is_gone` picks. Their copies last until the result is dropped.
fn remove(is_gone: impl Fn(Executable) -> bool) -> Vec<Arc<Image>> {
    UNLOADS.fetch_add(1, Ordering::Relaxed);
    lock(&IMAGES).extract_if(.., |_, image| is_gone(image.executable)).map(|(_, image)| image).collect()
}
