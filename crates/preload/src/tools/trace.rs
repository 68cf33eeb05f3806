//! The channel of a process, which all its GPUs and code objects share.

use std::sync::atomic::Ordering::SeqCst;

use super::hsa::Agent;
use super::keeper::IS_WRITING;
use super::memory::Rings;
use super::process::{Process, Result, Stream, lock};

pub(super) struct Trace {
    channel: Rings,
    out: Stream,
    records: Vec<u8>,
}

impl Trace {
    /// The address of the ring for `agent`. It is null if no trace was asked for.
    pub fn address(process: &Process, agent: Agent) -> Result<u64> {
        let mut trace = lock(&process.trace);
        if let (None, Some(name)) = (&*trace, &process.orders.trace) {
            *trace = Some(Self { channel: Rings::default(), out: process.open(name)?, records: Vec::new() });
        }
        trace.as_mut().map_or(Ok(0), |trace| trace.channel.address(process, agent))
    }

    /// Writes out up to one ring full of records for each GPU, and says whether there were any.
    pub fn drain(process: &Process) -> bool {
        let Some(Self { channel, out, records, .. }) = &mut *lock(&process.trace) else { return false };
        records.clear();
        let drained = channel.drain(records);
        if !records.is_empty() {
            IS_WRITING.store(true, SeqCst);
            process.check(process.append_alone(out, records));
            IS_WRITING.store(false, SeqCst);
        }
        process.check(drained.map_err(Into::into)).unwrap_or(true)
    }
}
