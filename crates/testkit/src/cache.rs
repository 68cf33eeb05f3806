//! The cache outside the checkout, which test processes share.

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

/// The cache's root: `$WAVETAP_CACHE`, or `wavetap` in the user's cache directory.
pub fn cache_dir() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = variable("WAVETAP_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("wavetap")))
        .or_else(|| Some(env::home_dir()?.join(".cache/wavetap")))
        .expect("no home directory: set WAVETAP_CACHE");
    path::absolute(root).expect("the current directory exists")
}

/// Returns the directory `entry` of the cache, which `fill` makes the first time.
///
/// `fill` works in a temporary directory that is renamed when it returns, so an entry is whole or absent.
/// Callers that want the same entry wait for each other.
pub(crate) fn cached(entry: impl AsRef<Path>, fill: impl FnOnce(&Path)) -> PathBuf {
    let entry = cache_dir().join(entry);
    if entry.exists() {
        return entry;
    }
    let unwritable = |error| -> ! { panic!("cannot write {}: {error}", entry.display()) };
    let parent = entry.parent().expect("an entry lies inside the cache");
    fs::create_dir_all(parent).unwrap_or_else(|error| unwritable(error));
    let lock = File::create(entry.with_added_extension("lock")).unwrap_or_else(|error| unwritable(error));
    lock.lock().unwrap_or_else(|error| unwritable(error));
    if !entry.exists() {
        // The lock keeps other processes from using this name. It is fixed, so that this run can remove what a killed
        // run left behind.
        let partial = entry.with_added_extension("partial");
        let _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial).unwrap_or_else(|error| unwritable(error));
        fill(&partial);
        fs::rename(&partial, &entry).unwrap_or_else(|error| unwritable(error));
    }
    entry
}
