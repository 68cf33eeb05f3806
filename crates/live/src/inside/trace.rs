//! `--trace`: moves the records that probes emit, on any GPU of the process, to the output.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::lock;
use super::memory::Rings;
use super::process::{ProcessState, Result, Stream};
use crate::rocr::Agent;

static IS_WRITING: AtomicBool = AtomicBool::new(false);

/// Whether records are being written to the output, which can block. A signal handler may call it.
pub(super) fn is_writing() -> bool {
    IS_WRITING.load(SeqCst)
}

pub(super) struct Trace {
    channel: Rings,
    out: Stream,
    records: Vec<u8>,
}

impl Trace {
    /// The address of the ring for `agent`. It is null if no trace was asked for.
    pub fn address(process: &ProcessState, agent: Agent) -> Result<u64> {
        let mut trace = lock(&process.trace);
        if let (None, Some(name)) = (&*trace, &process.options.trace) {
            *trace = Some(Self { channel: Rings::default(), out: process.open(name)?, records: Vec::new() });
        }
        trace.as_mut().map_or(Ok(0), |trace| trace.channel.address(process, agent))
    }

    /// Writes out up to one ring full of records for each GPU, and says whether there were any.
    pub fn drain(process: &ProcessState) -> bool {
        let Some(Self { channel, out, records, .. }) = &mut *lock(&process.trace) else { return false };
        records.clear();
        let drained = channel.drain(records);
        if !records.is_empty() {
            IS_WRITING.store(true, SeqCst);
            process.check(process.append_exclusively(out, records));
            IS_WRITING.store(false, SeqCst);
        }
        process.check(drained.map_err(Into::into)).unwrap_or(true)
    }
}
