//! The channel of a process, which all its GPUs and code objects share.

use std::sync::atomic::Ordering::SeqCst;

use wavetap_tools::Channel;

use super::hsa::Agent;
use super::keeper::IS_WRITING;
use super::process::{Process, Result, Stream, lock};

pub(super) struct Trace {
    address: u64,
    channel: Channel<'static>,
    out: Stream,
    records: Vec<u8>,
}

impl Trace {
    /// The address of the ring, which is made on first use. It is null if no trace was asked for.
    pub fn address(process: &Process, agent: Agent) -> Result<u64> {
        let (mut trace, capacity) = (lock(&process.trace), process.orders.trace_buffer);
        if let (None, Some(name)) = (&*trace, &process.orders.trace) {
            let (out, memory) = (process.open(name)?, process.runtime.allocate_shared(agent, capacity.footprint())?);
            // SAFETY: the memory is fresh, and the trace is dropped before the runtime's shutdown frees it.
            let channel = unsafe { Channel::new(memory, capacity) };
            *trace = Some(Self { address: memory as u64, channel, out, records: Vec::new() });
        }
        Ok(trace.as_ref().map_or(0, |trace| trace.address))
    }

    /// Writes out up to one ring full of records, and says whether there were any.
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
