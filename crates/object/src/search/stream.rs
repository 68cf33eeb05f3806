//! Visits the bundles of many files on all cores, in order, with only a few in memory at once.

use std::path::Path;

use rayon::prelude::*;

use super::{Observer, files};
use crate::{Bundle, Entry, Error, Input, Result, Uri};

/// A batch ends at this many decompressed bytes, once it has a bundle for each thread.
const BATCH_BYTES: u64 = 32 << 20;
/// A batch ends at this size even if some threads have no bundle, to bound the memory in use.
const MAX_BATCH_BYTES: u64 = 192 << 20;
/// Every open file takes a memory mapping, and Linux limits how many a process can have.
const MAX_BATCH_BUNDLES: usize = 256;

/// A bundle, with the share of all the work that is done after it.
pub(super) type Step = (Bundle, f64);

/// The bundles of all inputs. Each file is opened when its turn comes.
pub(super) fn bundles<'a>(inputs: &'a [Uri], observer: &'a dyn Observer) -> impl Iterator<Item = Step> + 'a {
    let share = |index: usize, count: usize, within: f64| (index as f64 + within) / count as f64;
    inputs.iter().enumerate().flat_map(move |(input_index, input)| {
        let directory = input.path().filter(|path| input.spans().is_empty() && Path::is_dir(path));
        let files: Vec<Result<Uri>> = match directory {
            Some(directory) => files::under(directory).into_iter().map(|path| path.map(Uri::file)).collect(),
            None => vec![Ok(input.clone())],
        };
        let (file_count, mut found_nothing) = (files.len(), true);
        // A final `None` follows the files. It reports the input as a whole if none of them held any code.
        files.into_iter().map(Some).chain([None]).enumerate().flat_map(move |(file_index, file)| {
            let (bundles, errors) = match file.map(|uri| Input::open(&uri?)) {
                Some(Ok(file)) => {
                    let contents = file.contents();
                    (contents.bundles, contents.errors)
                }
                Some(Err(error)) => (Vec::new(), vec![error]),
                None if found_nothing => (Vec::new(), vec![Error::NothingReadable.within(input.label())]),
                None => Default::default(),
            };
            found_nothing &= bundles.is_empty() && errors.is_empty();
            errors.into_iter().for_each(|error| observer.problem(error));
            let bundle_count = bundles.len();
            bundles.into_iter().enumerate().map(move |(index, bundle)| {
                let in_input = share(file_index, file_count, share(index, bundle_count, 1.0));
                (bundle, share(input_index, inputs.len(), in_input))
            })
        })
    })
}

/// Calls `map` for every entry on any thread, and `sink` for every result in order on this one.
pub(super) fn visit<T: Send, E>(
    mut steps: impl Iterator<Item = Step>,
    observer: &dyn Observer,
    map: impl Fn(Entry) -> Result<T> + Sync,
    mut sink: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let map_entry = |entry: Result<Entry>| {
        let entry = entry?;
        let result = map(entry.clone()).map_err(|error| entry.blame(error));
        entry.release();
        result
    };
    loop {
        let batch = next_batch(&mut steps);
        let Some(&(_, done)) = batch.last() else { return Ok(()) };
        let results: Vec<Vec<Result<T>>> =
            batch.par_iter().map(|(bundle, _)| bundle.entries().into_par_iter().map(map_entry).collect()).collect();
        for ((bundle, _), results) in batch.iter().zip(results) {
            for result in results {
                match result {
                    Ok(value) => sink(value)?,
                    Err(error) => observer.problem(error),
                }
            }
            bundle.release();
        }
        observer.progress(done);
    }
}

fn next_batch(steps: &mut impl Iterator<Item = Step>) -> Vec<Step> {
    let (mut batch, mut bytes) = (Vec::new(), 0u64);
    for step in steps {
        bytes = bytes.saturating_add(step.0.decompressed_size());
        batch.push(step);
        let limit = if batch.len() < rayon::current_num_threads() { MAX_BATCH_BYTES } else { BATCH_BYTES };
        if batch.len() == MAX_BATCH_BUNDLES || bytes >= limit {
            break;
        }
    }
    batch
}
