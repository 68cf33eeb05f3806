//! Lists agents, queues, dispatches and waves.

use std::ptr;

use wavetap_isa::{Chip, WaveSize};

use super::abi::{self, AgentId, ArchitectureId, DispatchId, List, QueueId, Status};
use super::gpus::Gpus;
use super::library::{call, none_if};
use crate::target::{Agent, Dispatch, Queue, Wave, WaveId};
use crate::{Error, Result};

impl Gpus {
    /// The handles that one of the library's `process_*_list` functions returns, in increasing order.
    pub(super) fn sorted_ids<H: Copy + Ord>(&self, function: List<H>) -> Result<Vec<H>> {
        let mut ids = self.library.list(function, self.process)?;
        ids.sort_unstable();
        Ok(ids)
    }

    fn list<H: Copy + Ord, T>(&self, function: List<H>, describe: fn(&Self, H) -> Result<T>) -> Result<Vec<T>> {
        self.sorted_ids(function)?.into_iter().map(|id| describe(self, id)).collect()
    }

    /// For queues and dispatches, which the library must not be asked about once the runtime has shut down.
    fn list_while_runtime_is_loaded<H: Copy + Ord, T>(
        &self,
        function: List<H>,
        describe: fn(&Self, H) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.is_runtime_unloaded { Ok(Vec::new()) } else { self.list(function, describe) }
    }

    pub(super) fn waves(&self) -> Result<Vec<Wave>> {
        let mut waves = self.waves.stopped().map(|id| self.wave(id)).collect::<Result<Vec<_>>>()?;
        waves.sort_by_key(|wave| (wave.dispatch, wave.position.map(|([x, y, z], index)| [z, y, x, index])));
        Ok(waves)
    }

    pub(super) fn wave(&self, id: WaveId) -> Result<Wave> {
        let library = &self.library;
        let lanes = library.get(id, abi::wave::LANES)?;
        let workgroup = none_if(Status::NOT_AVAILABLE, library.get(id, abi::wave::WORKGROUP))?;
        let index = none_if(Status::NOT_AVAILABLE, library.get(id, abi::wave::NUMBER_IN_WORKGROUP))?;
        Ok(Wave {
            id,
            agent: library.get(id, abi::wave::AGENT)?.0,
            queue: library.get(id, abi::wave::QUEUE)?.0,
            dispatch: none_if(Status::NOT_AVAILABLE, library.get(id, abi::wave::DISPATCH))?.map(|dispatch| dispatch.0),
            position: workgroup.zip(index),
            chip: self.chip(library.get(id, abi::wave::ARCHITECTURE)?)?,
            size: if lanes == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 },
            pc: library.get(id, abi::wave::PC)?,
            exec: library.get(id, abi::wave::EXEC)?,
        })
    }

    fn chip(&self, architecture: ArchitectureId) -> Result<Chip> {
        let machine = self.library.get(architecture, abi::architecture::MACHINE)?;
        let unknown = || Error::Target(format!("This wavetap does not know the GPU with EF_AMDGPU_MACH {machine:#x}."));
        u8::try_from(machine).ok().and_then(Chip::from_machine).ok_or_else(unknown)
    }

    /// An agent's architecture and chip. `None` if the library cannot debug the agent.
    pub(super) fn architecture_of(&self, agent: AgentId) -> Result<Option<(ArchitectureId, Chip)>> {
        if self.library.get(agent, abi::agent::STATE)? != abi::AGENT_SUPPORTED {
            return Ok(None);
        }
        let architecture = self.library.get(agent, abi::agent::ARCHITECTURE)?;
        Ok(Some((architecture, self.chip(architecture)?)))
    }

    pub(super) fn agents(&self) -> Result<Vec<Agent>> {
        self.list(self.library.functions.process_agent_list, Self::agent)
    }

    fn agent(&self, id: AgentId) -> Result<Agent> {
        let library = &self.library;
        let units = library.get(id, abi::agent::EXECUTION_UNITS)? as u64;
        let (domain, slot) = (library.get(id, abi::agent::PCI_DOMAIN)?, library.get(id, abi::agent::PCI_SLOT)?);
        Ok(Agent {
            id: id.0,
            name: library.text(id, abi::agent::NAME)?,
            chip: self.architecture_of(id)?.map(|(_, chip)| chip),
            capacity: Some((units, units * library.get(id, abi::agent::WAVES_PER_UNIT)? as u64)),
            location: Some(format!("{domain:04x}:{:02x}:{:02x}.{}", slot >> 8, slot >> 3 & 0x1f, slot & 7)),
        })
    }

    pub(super) fn queues(&self) -> Result<Vec<Queue>> {
        self.list_while_runtime_is_loaded(self.library.functions.process_queue_list, Self::queue)
    }

    fn queue(&self, id: QueueId) -> Result<Queue> {
        let library = &self.library;
        let (mut read, mut write) = (0, 0);
        // SAFETY: the pointer for the packets may be null, and the library then returns only the indices.
        let counted = unsafe { call!(library, queue_packet_list(id, &mut read, &mut write, &mut 0, ptr::null_mut())) };
        let start = library.get(id, abi::queue::ADDRESS)?;
        Ok(Queue {
            id: id.0,
            agent: library.get(id, abi::queue::AGENT)?.0,
            // The values are those of `amd_dbgapi_os_queue_type_t`.
            kind: match library.get(id, abi::queue::KIND)? {
                1 => "HSA",
                257 => "PM4",
                513 => "DMA",
                514 => "XGMI",
                _ => "Unknown",
            },
            packets: none_if(Status::NOT_SUPPORTED, counted)?.map(|()| read..write),
            ring: Some(start..start + library.get(id, abi::queue::SIZE)?),
        })
    }

    pub(super) fn dispatches(&self) -> Result<Vec<Dispatch>> {
        self.list_while_runtime_is_loaded(self.library.functions.process_dispatch_list, Self::dispatch)
    }

    fn dispatch(&self, id: DispatchId) -> Result<Dispatch> {
        let library = &self.library;
        Ok(Dispatch {
            id: id.0,
            agent: library.get(id, abi::dispatch::AGENT)?.0,
            queue: library.get(id, abi::dispatch::QUEUE)?.0,
            packet: library.get(id, abi::dispatch::PACKET)?,
            grid: library.get(id, abi::dispatch::GRID)?,
            block: library.get(id, abi::dispatch::BLOCK)?.map(u32::from),
            entry: library.get(id, abi::dispatch::ENTRY)?,
            kernarg: library.get(id, abi::dispatch::KERNARG)?,
            lds_size: library.get(id, abi::dispatch::LDS_SIZE)?,
            scratch_size: library.get(id, abi::dispatch::SCRATCH_SIZE)?,
        })
    }
}
