//! Why a dispatch stopped.

mod violation;

use std::fmt;

use wavetap_isa::{Direction, Inst};
use wavetap_object::text::counted;

pub(crate) use self::violation::{Cause, Excess};
pub use self::violation::{Rule, Violation};

/// The number of the `s_trap` that `abort` and a failed `assert` execute.
pub const ABORT_TRAP: u8 = 2;

/// What went wrong. It is exhaustive, so that a new variant cannot be left without a kind of finding.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum FaultKind {
    #[error("{} of {} at {address:#x} is outside every buffer", noun(*direction), bytes(*size))]
    Memory { address: u64, size: u32, direction: Direction },
    #[error("{} of {} at {address:#x} is to read-only memory", noun(*direction), bytes(*size))]
    ReadOnly { address: u64, size: u32, direction: Direction },
    #[error("atomic of {} at {address:#x} is not aligned", bytes(*size))]
    Misaligned { address: u64, size: u32 },
    /// Raised only where sizes are exact. Otherwise such loads give zero and such stores are dropped, as on hardware.
    #[error("LDS {} of {} at offset {offset} is beyond the workgroup's {}", noun(*direction), bytes(*size), bytes(*limit))]
    Lds { offset: u32, size: u32, limit: u32, direction: Direction },
    #[error("scratch {} of {} at offset {offset} is beyond the lane's {}", noun(*direction), bytes(*size), bytes(*limit))]
    Scratch { offset: i64, size: u32, limit: u32, direction: Direction },
    #[error("the wave has jumped to an address where there is no code")]
    Fetch,
    #[error("illegal instruction {word:#010x}")]
    Undecodable { word: u32 },
    #[error("illegal instruction: {0}")]
    Illegal(&'static str),
    #[error("{0} is not emulated")]
    Unsupported(&'static str),
    #[error("trap {0}{note}", note = if *.0 == ABORT_TRAP { " (an abort or a failed assertion)" } else { "" })]
    Trap(u8),
    #[error("{0}")]
    Strict(Violation),
    /// No wave can go on. [`Execution::waves`](crate::Execution::waves) tells what each waits for.
    #[error("deadlock: every wave waits, and none can end the wait")]
    Deadlock,
    #[error("the host has no memory for another workgroup")]
    HostMemory,
}

impl FaultKind {
    /// Whether a real GPU would stop here too, and tell the runtime. At the other faults it would go on or hang.
    pub fn is_raised_by_hardware(&self) -> bool {
        match self {
            Self::Memory { .. } | Self::ReadOnly { .. } | Self::Misaligned { .. } | Self::Scratch { .. } => true,
            Self::Fetch | Self::Undecodable { .. } | Self::Illegal(_) | Self::Trap(_) => true,
            Self::Lds { .. } | Self::Unsupported(_) | Self::Strict(_) | Self::Deadlock | Self::HostMemory => false,
        }
    }
}

/// What messages call an access.
pub fn noun(direction: Direction) -> &'static str {
    match direction {
        Direction::Load => "load",
        Direction::Store => "store",
        _ => "atomic",
    }
}

fn bytes(count: u32) -> String {
    counted(count, "byte")
}

/// Why guest code has stopped within a block.
pub(crate) enum Raised {
    /// A fault, and the lane that it is in.
    Fault(Box<(FaultKind, Option<u32>)>),
    /// The instruction has not run, because it loads undefined bits and nothing is there to follow them.
    UndefinedLoad,
}

impl Raised {
    /// How many instructions of its block have run, if the one at `position` has raised it.
    pub(crate) fn executed(&self, position: usize) -> usize {
        position + usize::from(matches!(self, Self::Fault(_)))
    }

    pub(crate) fn into_fault(self) -> (FaultKind, Option<u32>) {
        match self {
            Self::Fault(fault) => *fault,
            Self::UndefinedLoad => unreachable!("the loop that runs a wave takes the load up again"),
        }
    }
}

impl FaultKind {
    #[cold]
    pub(crate) fn in_lane(self, lane: usize) -> Raised {
        Raised::Fault(Box::new((self, Some(lane as u32))))
    }
}

impl From<FaultKind> for Raised {
    #[cold]
    fn from(kind: FaultKind) -> Self {
        Self::Fault(Box::new((kind, None)))
    }
}

/// What stopped a dispatch, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The address of the instruction.
    pub pc: u64,
    /// The instruction, unless it could not be decoded.
    pub instruction: Option<Inst>,
    /// The addresses of the call instructions that led there, innermost first.
    pub callers: Vec<u64>,
    /// The workgroup's coordinates.
    pub workgroup: [u32; 3],
    /// The wave's number within its workgroup.
    pub wave: u32,
    /// The lane at fault. Where the whole wave is, its first active lane.
    pub lane: Option<u32>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, at {:#x}", self.kind, self.pc)?;
        if let Some(instruction) = self.instruction {
            write!(f, " `{instruction}`")?;
        }
        let [x, y, z] = self.workgroup;
        write!(f, " in workgroup ({x},{y},{z}), wave {}", self.wave)?;
        self.lane.map_or(Ok(()), |lane| write!(f, ", lane {lane}"))
    }
}

impl std::error::Error for Fault {}
