//! `wavetap ls --pid`: lists the code objects that a live process has loaded.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use wavetap_object::{Error, Observer, Process, Search};

use crate::options::input::Filter;
use crate::{output, status, terminal};
use wavetap_object::EntrySummary;

#[derive(Serialize)]
struct LoadedRow {
    /// The URI that the loader gives. If the object is no longer there, the URI at which it was found in the process's
    /// memory.
    uri: String,
    load_address: u64,
    /// `None` if the program has freed or deleted the bytes that it loaded.
    #[serde(flatten)]
    details: Option<Details>,
}

#[derive(Serialize)]
struct Details {
    kind: &'static str,
    target: String,
    size: usize,
    version: Option<u32>,
}

/// An object that cannot be read is no error here. It is still loaded, and gets a row without details.
struct IgnoreErrors;

impl Observer for IgnoreErrors {
    fn problem(&self, _error: Error) {}
}

pub(super) fn run(pid: u32, filter: &Filter, json: bool) -> Result<()> {
    let objects = Process::new(pid).code_objects()?.with_context(|| {
        format!(
            "process {pid} has not loaded ROCm; if it is `wavetap run` or a script, name the program that it started"
        )
    })?;
    let is_filtered = filter.target.is_some() || filter.kernel.is_some();
    let mut rows = Vec::new();
    for mut object in objects {
        let found = Process::new(pid).open_loaded(&object.uri, object.load_address).and_then(|input| {
            if input.uri().path().is_none() {
                object.uri = input.uri().to_string();
            }
            let search = Search::new(vec![input.uri().clone()], Arc::new(IgnoreErrors));
            search.target(filter.target.as_deref()).kernel(filter.kernel.as_deref()).one_object()
        });
        let details = match found.map(|found| EntrySummary::of(&found.entry)) {
            Ok(EntrySummary { kind, target, size, version, .. }) => Some(Details { kind, target, size, version }),
            Err(_) if is_filtered => continue,
            Err(_) => None,
        };
        rows.push(LoadedRow { uri: object.uri, load_address: object.load_address, details });
    }
    if rows.is_empty() {
        ensure!(!is_filtered, "process {pid} has loaded no code object that matches");
        status::note(format_args!("process {pid} has loaded no code object yet"));
        return Ok(());
    }

    let mut out = output::stdout();
    if json {
        rows.iter().try_for_each(|row| output::json_line(&mut out, row))?;
    } else {
        let mut table = vec![["ADDRESS", "TARGET", "SIZE", "URI"].map(str::to_owned)];
        table.extend(rows.into_iter().map(|row| {
            let (target, size) = row.details.map_or(("?".into(), "?".into()), |it| (it.target, it.size.to_string()));
            [format!("{:#x}", row.load_address), target, size, row.uri]
        }));
        terminal::write_table(&mut out, &[2], &table)?;
    }
    Ok(out.flush()?)
}
