//! What a target can list: waves, code objects, agents, queues, dispatches, and the host's threads and libraries.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use wavetap_isa::{Chip, Isa, WaveSize};
use wavetap_object::CodeObject;
use wavetap_object::elf::SegmentKind;

use crate::Result;
use crate::error::command_error;

/// The Linux ID of a host process or thread.
pub(crate) type Tid = nix::unistd::Pid;

/// A target's ID for a wave. IDs are never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct WaveId(pub(crate) u64);

/// A stopped wave.
#[derive(Clone, Debug)]
pub(crate) struct Wave {
    pub(crate) id: WaveId,
    pub(crate) agent: u64,
    pub(crate) queue: u64,
    /// `None`, like `position`, for a wave that started before the debugger attached.
    pub(crate) dispatch: Option<u64>,
    /// The workgroup's coordinates, and the wave's index in the workgroup.
    pub(crate) position: Option<([u32; 3], u32)>,
    pub(crate) chip: Chip,
    pub(crate) size: WaveSize,
    pub(crate) pc: u64,
    pub(crate) exec: u64,
}

impl Wave {
    pub(crate) fn isa(&self) -> Result<Isa> {
        Isa::new(self.chip, self.size).map_err(|error| command_error!("{error}."))
    }

    pub(crate) fn is_active(&self, lane: u32) -> bool {
        lane < self.size.lanes() && self.exec >> lane & 1 == 1
    }

    pub(crate) fn active_lanes(&self) -> impl Iterator<Item = u32> {
        (0..self.size.lanes()).filter(|&lane| self.is_active(lane))
    }

    /// The IDs of the wave's agent, queue and dispatch, and its own, as in `1:2:1:1`.
    pub(crate) fn target_id(&self) -> String {
        let dispatch = self.dispatch.map_or("?".into(), |dispatch| dispatch.to_string());
        format!("{}:{}:{dispatch}:{}", self.agent, self.queue, self.id.0)
    }

    /// The size of the wave's workgroup. One at the edge of the grid can be smaller than the others.
    pub(crate) fn workgroup_size(&self, dispatch: &Dispatch) -> Option<[u32; 3]> {
        let (group, _) = self.position?;
        let rest = |axis: usize| dispatch.grid[axis].saturating_sub(group[axis].saturating_mul(dispatch.block[axis]));
        Some(std::array::from_fn(|axis| rest(axis).min(dispatch.block[axis]).max(1)))
    }

    /// A lane's coordinates in its workgroup. `None` for the unused lanes of a workgroup's last wave.
    pub(crate) fn work_item(&self, dispatch: &Dispatch, lane: u32) -> Option<[u32; 3]> {
        let ([x, y, z], number) = (self.workgroup_size(dispatch)?, self.position?.1 * self.size.lanes() + lane);
        Some([number % x, number / x % y, number / x / y]).filter(|item| item[2] < z)
    }

    /// Whether two waves are in the same workgroup. Waves of one queue whose positions are unknown count as one
    /// workgroup.
    pub(crate) fn shares_workgroup(&self, other: &Self) -> bool {
        let workgroup = |wave: &Self| (wave.queue, wave.dispatch, wave.position.map(|(workgroup, _)| workgroup));
        workgroup(self) == workgroup(other)
    }
}

impl fmt::Display for Wave {
    /// Writes `AMDGPU Wave 1:2:1:1 (0,0,0)/0`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AMDGPU Wave {} ", self.target_id())?;
        match self.position {
            Some(([x, y, z], index)) => write!(f, "({x},{y},{z})/{index}"),
            None => write!(f, "(?,?,?)/?"),
        }
    }
}

/// A loaded code object.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) uri: String,
    /// The load bias: a run-time address is the address in the file plus this.
    pub(crate) base: u64,
    /// The contents of the ELF file, or the reason why it cannot be read.
    pub(crate) bytes: Result<Arc<[u8]>, String>,
}

impl Object {
    /// The chip that the object was compiled for, and the run-time addresses of its code. `None` if it cannot be read.
    pub(super) fn code(&self) -> Option<(Chip, Vec<Range<u64>>)> {
        let object = CodeObject::parse(self.bytes.as_ref().ok()?).ok()?;
        let segments = object.elf().segments().iter().filter(|it| it.kind == SegmentKind::LOAD && it.is_executable());
        let ranges = segments.map(|segment| {
            let start = self.base.wrapping_add(segment.address);
            start..start.saturating_add(segment.data.len() as u64)
        });
        Some((object.target().chip(), ranges.collect()))
    }

    pub(super) fn has_code_at(&self, address: u64) -> bool {
        self.code().is_some_and(|(_, ranges)| ranges.iter().any(|range| range.contains(&address)))
    }
}

/// A GPU.
#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub(crate) id: u64,
    pub(crate) name: String,
    /// `None` if the target cannot debug this GPU.
    pub(crate) chip: Option<Chip>,
    /// The number of SIMDs, and the number of waves that they hold in total.
    pub(crate) capacity: Option<(u64, u64)>,
    /// Its address on the PCI bus.
    pub(crate) location: Option<String>,
}

/// A queue through which the host sends packets to an agent.
#[derive(Clone, Debug)]
pub(crate) struct Queue {
    pub(crate) id: u64,
    pub(crate) agent: u64,
    pub(crate) kind: &'static str,
    /// The IDs of the packets that have not been processed: from the read index to the write index.
    pub(crate) packets: Option<Range<u64>>,
    /// The addresses of the ring buffer.
    pub(crate) ring: Option<Range<u64>>,
}

/// One launch of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pub(crate) id: u64,
    pub(crate) agent: u64,
    pub(crate) queue: u64,
    pub(crate) packet: u64,
    /// The size of the grid in work-items, not in workgroups.
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    /// The address of the kernel's first instruction.
    pub(crate) entry: u64,
    pub(crate) kernarg: u64,
    pub(crate) lds_size: u64,
    pub(crate) scratch_size: u64,
}

/// A stopped thread of the host.
#[derive(Clone, Debug)]
pub(crate) struct HostThread {
    pub(crate) name: String,
    pub(crate) pc: u64,
    /// The function symbol that contains the PC.
    pub(crate) function: Option<String>,
    pub(crate) file: Option<PathBuf>,
}

/// A shared library of the host, with the addresses of its code.
#[derive(Clone, Debug)]
pub(crate) struct HostLibrary {
    pub(crate) path: PathBuf,
    pub(crate) code: Range<u64>,
}
