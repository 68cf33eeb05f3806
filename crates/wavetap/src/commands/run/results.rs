//! Saves what the virtual GPU has recorded: the files of `--stats`, `--findings` and `--sarif`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wavetap_output::OutputName;
use wavetap_preload::{Ending, Failure, ResultFiles, RunOutcome};
use wavetap_runtime::stats_json;

use crate::delivery::Delivery;
use crate::options::findings::write_sarif;
use crate::output;

pub(super) fn save(names: &ResultFiles<OutputName>, outcome: &RunOutcome, delivery: &mut Delivery) {
    // Counts of zero would be untrue of a process that was refused its GPU.
    let stats_name = names.stats.as_ref().filter(|_| outcome.failure.is_none());
    for (path, counts) in or_empty(&outcome.stats, stats_name, outcome.pid, delivery) {
        // Counts that lack a process would look like true ones. Findings are true even if some are missing.
        if outcome.is_incomplete {
            break;
        }
        let mut json = stats_json(&counts.stats());
        json["dispatches"] = counts.dispatches.into();
        delivery.save(&path, move |out| output::json_line(out, &json));
    }
    for (path, findings) in or_empty(&outcome.findings, names.findings.as_ref(), outcome.pid, delivery) {
        delivery.save(&path, move |out| findings.write_json_lines(out));
    }
    // The runtime aborts after a fault, and that is no failure of the run to do its job.
    let is_complete = match (outcome.ending, outcome.failure) {
        (Ending::TimedOut, _) => false,
        (_, Some((_, failure))) => failure == Failure::Finding,
        (Ending::Status(status), None) => status.code().is_some(),
    } && !outcome.is_incomplete;
    for (path, findings) in or_empty(&outcome.sarif, names.sarif.as_ref(), outcome.pid, delivery) {
        delivery.save(&path, move |out| write_sarif(&findings, is_complete, out));
    }
}

/// The results for each file. If no process has opened the GPU, the file that `name` gives for the first process gets
/// an empty result, so that it is neither missing nor left over from an earlier run.
fn or_empty<T: Clone + Default>(
    by_file: &BTreeMap<PathBuf, T>,
    name: Option<&OutputName>,
    first_pid: u32,
    delivery: &mut Delivery,
) -> BTreeMap<PathBuf, T> {
    let mut by_file = by_file.clone();
    match name.filter(|_| by_file.is_empty()).map(|name| name.expand(first_pid)) {
        Some(Ok(path)) => _ = by_file.insert(path, T::default()),
        Some(Err(error)) => delivery.fail(error),
        None => {}
    }
    by_file
}
