//! Copies the device memory that holds results to the shared directory: before it is freed, when the process ends, and
//! every so often in case the process is killed outright.
//!
//! Memory is read through `/proc`, as AMD's debugger reads it. That needs nothing of the runtime, which may be half
//! torn down, or be the very thing that crashed. Such a read misses the GPU's caches, which
//! [`completion`](super::completion) deals with.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::OWN_MEMORY;
use super::images::{Image, hash_of};
use super::process::{ProcessState, Result};
use crate::protocol::{Event, Journal};
use crate::rocr::Executable;

/// What a range of device memory holds.
pub(super) enum Contents {
    /// The counters of this code object.
    Counters(Arc<Image>),
    /// The output with this index, as the GPU with this number has it.
    Output { output: usize, gpu: usize },
}

/// What a range of device memory belongs to, and so when it is freed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// It lasts until the runtime shuts down.
    Runtime,
    Executable(Executable),
    /// It is a `__managed__` variable, which HIP frees shortly before it destroys the executable.
    Managed(Executable),
}

impl Owner {
    pub fn is(self, executable: Executable) -> bool {
        self == Self::Executable(executable) || self == Self::Managed(executable)
    }
}

pub(super) struct Watch {
    /// The number of its snapshot in the journal.
    number: usize,
    pub owner: Owner,
    pub addresses: Range<u64>,
    /// `None` once the journal says what the snapshot holds.
    contents: Option<Contents>,
}

/// The device memory that holds results.
#[derive(Default)]
pub(super) struct WatchList {
    watches: Vec<Watch>,
    next_number: usize,
    objects: SavedObjects,
    /// Whether the process has begun to run its exit handlers.
    pub is_exiting: bool,
}

impl WatchList {
    pub fn add(&mut self, owner: Owner, addresses: Range<u64>, contents: Contents) {
        self.watches.push(Watch { number: self.next_number, owner, addresses, contents: Some(contents) });
        self.next_number += 1;
    }

    /// Takes a snapshot of all the memory.
    pub fn save_all(&mut self, process: &ProcessState) {
        self.save(process, |_| true);
    }

    /// Takes the last snapshot of the memory that `is_freed` picks, and stops watching it.
    pub fn release(&mut self, process: &ProcessState, is_freed: impl Fn(&Watch) -> bool) {
        self.save(process, &is_freed);
        self.watches.retain(|watch| !is_freed(watch));
    }

    pub fn clear(&mut self) {
        self.watches.clear();
    }

    /// Memory that cannot be read or saved is reported once, and is not watched any longer.
    fn save(&mut self, process: &ProcessState, is_chosen: impl Fn(&Watch) -> bool) {
        let Self { watches, objects, is_exiting, .. } = self;
        watches.retain_mut(|watch| {
            if !is_chosen(watch) {
                return true;
            }
            match read(watch.addresses.clone()) {
                // On a real GPU there is no hook on `munmap`, with which HIP can free a `__managed__` variable. The
                // snapshot that was taken when the process began to exit is then the last.
                Err(_) if *is_exiting && matches!(watch.owner, Owner::Managed(_)) && watch.contents.is_none() => false,
                read => process.check(read.and_then(|bytes| watch.save(&process.journal, objects, &bytes))).is_some(),
            }
        });
    }
}

impl Watch {
    fn save(&mut self, journal: &Journal, objects: &mut SavedObjects, bytes: &[u8]) -> Result<()> {
        // Most objects of a large library never run, and need not be stored.
        if matches!(self.contents, Some(Contents::Counters(_))) && bytes.iter().fold(0, |all, byte| all | byte) == 0 {
            return Ok(());
        }
        let snapshot = self.number;
        let saved = journal.save_snapshot(snapshot, bytes).and_then(|()| match self.contents.take() {
            Some(Contents::Counters(image)) => {
                let object = objects.save(journal, &image, snapshot)?;
                journal.add(&Event::Counters { snapshot, object })
            }
            Some(Contents::Output { output, gpu }) => journal.add(&Event::Output { snapshot, gpu, output }),
            None => Ok(()),
        });
        Ok(saved.map_err(|error| format!("cannot save this process's results: {error}"))?)
    }
}

/// The numbers of the code objects in the journal, by the hash of their bytes. The collector needs an object to make
/// sense of its counters, but only once, however often the program loads it.
#[derive(Default)]
struct SavedObjects(HashMap<u64, usize>);

impl SavedObjects {
    /// Returns the number that the object has in the journal, which is `unused` if it was not there yet.
    fn save(&mut self, journal: &Journal, image: &Image, unused: usize) -> io::Result<usize> {
        let bytes = image.bytes().ok_or_else(|| io::Error::other("the library that held its code has been closed"))?;
        let bytes = (*bytes).as_ref();
        let hash = hash_of(bytes);
        let number = match self.0.get(&hash) {
            Some(&known) if fs::read(journal.object(known))? == bytes => known,
            _ => fs::write(journal.object(unused), bytes).map(|()| unused)?,
        };
        self.0.insert(hash, number);
        image.release_pages();
        Ok(number)
    }
}

/// Reads device memory.
pub(super) fn read(addresses: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
    let read = File::open(OWN_MEMORY).and_then(|memory| memory.read_exact_at(&mut bytes, addresses.start));
    read.map_err(|error| format!("cannot read device memory through {OWN_MEMORY}: {error}"))?;
    Ok(bytes)
}
