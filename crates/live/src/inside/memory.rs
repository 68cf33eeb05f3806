//! Where the tools put the memory that kernels update with atomics: the buffers of `--set`, and the channel's rings.
//!
//! An atomic on host memory crosses the GPU's link to the host. Many systems carry no atomics over PCIe, and the others
//! only integer addition, exchange and compare-and-swap. In a GPU's own memory, all atomics work.

use std::io;

use wavetap_tools::Channel;

use super::process::{ProcessState, Result};
use crate::rocr::Agent;

pub(super) const NO_ATOMICS: &str = "this system has no PCIe atomics";

/// A buffer of `--set`. A process has one of each, however many GPUs use it.
#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub address: u64,
    /// The only GPU that can use it, unless it is in host memory.
    owner: Option<Agent>,
}

impl Allocation {
    /// Makes a buffer that starts with `data`, and is zero after that.
    ///
    /// It is in the memory of `agent`, unless there are other GPUs that may come to share it and all have atomics.
    pub fn new(ProcessState { runtime, .. }: &ProcessState, agent: Agent, size: usize, data: &[u8]) -> Result<Self> {
        let gpus = runtime.core.gpus();
        let is_shared = gpus.len() > 1 && gpus.iter().all(|&gpu| runtime.has_host_atomics(gpu));
        let address = if is_shared {
            runtime.core.allocate_shared(agent, size)? as u64
        } else {
            runtime.allocate_local(agent, size)?
        };
        // SAFETY: the memory is fresh, and no more than its size is written.
        unsafe { runtime.core.write_device(address, &data[..data.len().min(size)]) }?;
        Ok(Self { address, owner: (!is_shared).then_some(agent) })
    }

    /// The address for the variable `symbol` on `agent`.
    pub fn address_for(self, agent: Agent, symbol: &str) -> Result<u64> {
        if self.owner.is_some_and(|owner| owner != agent) {
            let advice = "use one GPU in each process, or a device variable with --dump";
            return Err(
                format!("several GPUs cannot share the buffer of {symbol}, since {NO_ATOMICS}; {advice}").into()
            );
        }
        Ok(self.address)
    }
}

/// The rings of a process's channel. Each GPU has its own, so that no two add to one counter.
#[derive(Default)]
pub(super) struct Rings(Vec<(Agent, u64, Channel<'static>)>);

impl Rings {
    /// The address of the ring for `agent`, which is made on first use.
    pub fn address(&mut self, ProcessState { runtime, options, .. }: &ProcessState, agent: Agent) -> Result<u64> {
        if let Some(&(_, address, _)) = self.0.iter().find(|(owner, ..)| *owner == agent) {
            return Ok(address);
        }
        let memory = runtime.core.allocate_shared(agent, options.trace_buffer.footprint())?;
        // SAFETY: the memory is fresh, and the rings are dropped before the runtime's shutdown frees it.
        let (address, channel) = (memory as u64, unsafe { Channel::new(memory, options.trace_buffer) });
        if !runtime.has_host_atomics(agent) {
            channel.move_counter(runtime.allocate_local(agent, size_of::<u64>())?.wrapping_sub(address));
        }
        self.0.push((agent, address, channel));
        Ok(address)
    }

    /// Does [`Channel::drain`] for each ring.
    pub fn drain(&mut self, out: &mut Vec<u8>) -> io::Result<bool> {
        // A ring that fails must not keep the other GPUs waiting.
        let drained: Vec<_> = self.0.iter_mut().map(|(.., channel)| channel.drain(out)).collect();
        drained.into_iter().try_fold(false, |any, some| Ok(any | some?))
    }
}
