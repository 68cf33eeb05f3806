//! What guest code reads and changes: the registers of waves, guest memory, and what a workgroup shares.

mod access;
mod context;
mod memory;
mod monitor;
mod stats;
mod wave;

pub(crate) use access::{LaneTarget, Port, RangeCheck, Resource, SCRATCH_AREA, is_scratch};
pub use context::Host;
pub(crate) use context::{Barrier, Context, Lds};
pub use memory::{Bounds, Memory, MemoryError, PAGE_SIZE, PRIVATE_APERTURE, Protection, SHARED_APERTURE};
pub(crate) use memory::{Site, View, Window};
pub use monitor::{MemoryAccess, MemorySpace, Monitor, Purpose, Source, Treatment, Undefined, Watch, WorkgroupMonitor};
pub use stats::{Stats, Tier};
pub(crate) use wave::{Call, Grant, Lanes, Mode, Precision, Row, Scalars, Slot};
pub use wave::{Location, Register, Status, Stop, Watchpoint, Wave, lanes_of};
