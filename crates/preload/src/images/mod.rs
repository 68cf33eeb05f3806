//! The bytes of every code object that the program has loaded, for as long as it stays loaded.
//!
//! ROCr remembers only a URI that says where an object came from, and that place often holds something else later: the
//! program frees or reuses its buffer, or the file is replaced. For a static buffer the URI is wrong from the start,
//! since it names the program's file. Fault reports, the tools and debuggers all need the real bytes.
//!
//! | The program loads from | What is kept | The URI that the runtime lists |
//! |---|---|---|
//! | Constants of the program or of a library | Nothing: they stay mapped | That file's |
//! | Variables that still have the contents of their file | A copy | That file's |
//! | Any other buffer | A copy, which is loaded in its place | The copy's `memory://` |
//! | A file | A copy that other processes can find: see [`copies::of_file`] | That file's |

mod copies;
pub(crate) mod hooks;
mod segment;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fs, process};

use wavetap_object::{Input, Uri};

use crate::hsa::{Executable, Reader};

/// The bytes of a code object, wherever they are stored.
pub(crate) type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// What is behind one of the runtime's readers.
#[derive(Clone)]
pub(crate) enum Source {
    /// The program must keep this buffer until it destroys the reader, and no longer.
    Buffer(&'static [u8]),
    File(Bytes),
}

impl Source {
    /// `None` for a reader that the hooks did not see being made, or whose file they could not read.
    pub fn of(reader: Reader) -> Option<Self> {
        lock(&READERS).get(&reader).cloned()
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Buffer(bytes) => bytes,
            Self::File(bytes) => (**bytes).as_ref(),
        }
    }
}

/// A code object that is loaded.
pub(crate) struct Image {
    executable: Executable,
    /// As the runtime lists it.
    uri: String,
    /// Where its bytes are in this process.
    address: u64,
    size: u64,
    /// The constants of a library are copied only when they are asked for.
    copy: OnceLock<Option<Bytes>>,
    /// The state in which its file was last compared with it, and whether they were equal.
    last_comparison: Mutex<Option<(FileState, bool)>>,
}

/// The device, the inode and the time of the last change.
type FileState = (u64, u64, i64, i64);

static READERS: Mutex<BTreeMap<Reader, Source>> = Mutex::new(BTreeMap::new());
/// By load address.
static IMAGES: Mutex<BTreeMap<u64, Arc<Image>>> = Mutex::new(BTreeMap::new());
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// A number that changes whenever code is unloaded, after which an address may come to mean another kernel.
pub(crate) fn generation() -> u64 {
    UNLOADS.load(Ordering::Relaxed)
}

impl Image {
    /// The object that has this load address.
    pub fn at(load_address: u64) -> Option<Arc<Self>> {
        lock(&IMAGES).get(&load_address).cloned()
    }

    pub fn bytes(&self) -> Option<Bytes> {
        self.copy.get_or_init(|| Some(Arc::new(self.read()?.bytes().to_vec()))).clone()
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
        let (state, mut last) =
            ((file.dev(), file.ino(), file.ctime(), file.ctime_nsec()), lock(&self.last_comparison));
        match *last {
            Some((known, is_equal)) if known == state => is_equal,
            _ => {
                let stored = Input::read(uri);
                let is_equal = stored.is_ok_and(|stored| self.read().is_none_or(|own| own.bytes() == stored.bytes()));
                last.insert((state, is_equal)).1
            }
        }
    }

    fn memory_uri(&self) -> Uri {
        Uri::memory(process::id(), self.address, self.size)
    }

    /// This goes through `/proc`, so a library that has been closed gives `None` and no crash.
    fn read(&self) -> Option<Input> {
        Input::open(&self.memory_uri()).ok()
    }
}

/// Removes the objects of the executables that `is_gone` picks.
fn take(is_gone: impl Fn(Executable) -> bool) -> Vec<Arc<Image>> {
    UNLOADS.fetch_add(1, Ordering::Relaxed);
    lock(&IMAGES).extract_if(.., |_, image| is_gone(image.executable)).map(|(_, image)| image).collect()
}

/// A panic in a hook aborts the process, so a poisoned lock guards nothing that is broken.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
