//! Visits the bundles of many files on all cores, in order, with only a few in memory at once.

use std::ops::ControlFlow;

use rayon::prelude::*;
use wildmatch::WildMatch;

use super::Observer;
use crate::container::Walk;
use crate::{Bundle, Contents, Entry, Input, Result, Uri};

/// A batch ends at this many decompressed bytes, once it has a bundle for each thread.
const BATCH_BYTES: u64 = 32 << 20;
/// Only a single bundle can make a batch larger than this, even if some threads then have none. That bounds the memory
/// in use: a bundle that goes to a file still needs a window of about its own size while it is decompressed.
const MAX_BATCH_BYTES: u64 = 128 << 20;
/// Every open file takes a memory mapping, and Linux limits how many a process can have.
const MAX_BATCH_BUNDLES: usize = 256;

/// What a search looks through.
#[derive(Clone)]
pub(super) enum Inputs {
    Named(Vec<Uri>),
    Opened(Input),
}

/// Where the bundles come from.
pub(super) enum Source<'a> {
    /// With the globs of the paths to leave out.
    Inputs(&'a Inputs, &'a [WildMatch]),
    /// They are known from an earlier pass.
    Bundles(Vec<Bundle>),
}

/// Calls `map` for every entry on any thread. `sink` gets each bundle with its results, in order and on this thread.
pub(super) fn visit<T: Send, E>(
    source: Source<'_>,
    observer: &dyn Observer,
    map: impl Fn(Entry) -> Result<T> + Sync,
    sink: impl FnMut(&Bundle, Vec<T>) -> Result<(), E>,
) -> Result<(), E> {
    let mut batch = Batch { bundles: Vec::new(), bytes: 0, done: 0.0, observer, map, sink };
    match source {
        Source::Bundles(bundles) => batch.add(bundles, 0.0..1.0)?,
        Source::Inputs(inputs, excluded) => {
            let mut outcome = Ok(());
            let mut add = |Contents { bundles, errors, empty_package, .. }, share| {
                empty_package.inspect(|package| observer.empty_package(package));
                errors.into_iter().for_each(|error| observer.problem(error));
                outcome = batch.add(bundles, share);
                if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let mut walk = Walk::new(&mut add).excluding(excluded);
            let flow = match inputs {
                Inputs::Opened(input) => walk.opened(input.clone()),
                Inputs::Named(uris) => {
                    let share = |index: usize| index as f64 / uris.len() as f64..(index + 1) as f64 / uris.len() as f64;
                    uris.iter().enumerate().try_for_each(|(index, uri)| walk.input(uri, share(index)))
                }
            };
            if flow.is_continue() {
                _ = walk.finish();
            }
            outcome?;
        }
    }
    batch.done = 1.0;
    batch.flush()
}

struct Batch<'a, Map, Sink> {
    bundles: Vec<Bundle>,
    bytes: u64,
    /// The share of all the work that is done after the batch.
    done: f64,
    observer: &'a dyn Observer,
    map: Map,
    sink: Sink,
}

impl<T: Send, E, Map, Sink> Batch<'_, Map, Sink>
where
    Map: Fn(Entry) -> Result<T> + Sync,
    Sink: FnMut(&Bundle, Vec<T>) -> Result<(), E>,
{
    fn add(&mut self, bundles: Vec<Bundle>, share: std::ops::Range<f64>) -> Result<(), E> {
        let step = (share.end - share.start) / bundles.len() as f64;
        if self.bundles.is_empty() {
            self.observer.progress(share.start);
        }
        for (bundle, number) in bundles.into_iter().zip(1..) {
            if self.bytes.saturating_add(bundle.decompressed_size()) > MAX_BATCH_BYTES {
                self.flush()?;
            }
            self.bytes = self.bytes.saturating_add(bundle.decompressed_size());
            self.done = share.start + step * f64::from(number);
            self.bundles.push(bundle);
            let is_worth_it = self.bundles.len() >= rayon::current_num_threads() && self.bytes >= BATCH_BYTES;
            if is_worth_it || self.bundles.len() == MAX_BATCH_BUNDLES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), E> {
        let map = &self.map;
        let map_entry = |entry: Result<Entry>| {
            let entry = entry?;
            let result = map(entry.clone()).map_err(|error| entry.blame(error));
            entry.release();
            result
        };
        let results: Vec<Vec<Result<T>>> =
            self.bundles.par_iter().map(|bundle| bundle.entries().into_par_iter().map(map_entry).collect()).collect();
        for (bundle, results) in self.bundles.drain(..).zip(results) {
            let values = results.into_iter().filter_map(|it| it.map_err(|error| self.observer.problem(error)).ok());
            (self.sink)(&bundle, values.collect())?;
            bundle.release();
        }
        self.bytes = 0;
        self.observer.progress(self.done);
        Ok(())
    }
}
