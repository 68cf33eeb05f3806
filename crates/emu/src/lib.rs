//! Loads AMD GPU code objects and executes their waves. It does no I/O, and knows nothing of any driver.
//!
//! Put code and buffers into a [`Memory`], with an [`Executable`] or by hand. Then give a [`Dispatch`] to a
//! [`Device`], and run the [`Execution`] that it returns.
//!
//! ```no_run
//! use std::sync::Arc;
//! use wavetap_emu::{Device, Dispatch, Executable, Memory, Options, Protection};
//!
//! let bytes = std::fs::read("fill.hsaco")?;
//! let object = wavetap_object::CodeObject::parse(&bytes)?;
//! let memory = Arc::new(Memory::new());
//! let base = Executable::new(memory.clone()).load(&object)?.base;
//!
//! let buffer = memory.allocate(1024, Protection::ReadWrite)?;
//! let mut dispatch = Dispatch::new(base + object.kernel("fill")?.descriptor_address, [256, 1, 1], [64, 1, 1]);
//! dispatch.kernarg = memory.allocate(64, Protection::ReadOnly)?;
//! memory.write(dispatch.kernarg, &buffer.to_le_bytes())?;
//!
//! let device = Device::new(object.target(), memory, Options::default())?;
//! device.start(&dispatch)?.run(&())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!("guest memory is read in the host's byte order, which must be little-endian");

mod backend;
pub mod debug;
mod device;
mod fault;
mod ir;
mod lift;
mod loader;
mod numeric;
mod passes;
mod sanitizer;
mod state;
mod strict;
mod undefined;

pub use backend::{Simd, lock};
pub use device::{Checks, ComputeRegisters, Device, Dispatch, Execution, Options, Outcome, StartError};
pub use fault::{ABORT_TRAP, Fault, FaultKind, Rule, Violation, noun};
pub use loader::{Executable, LoadError, Loaded};
pub use sanitizer::{find_thread_sanitizer, unseen_by_sanitizer};
pub use state::{
    Bounds, Host, Location, Memory, MemoryAccess, MemoryError, MemorySpace, Monitor, PAGE_SIZE, PRIVATE_APERTURE,
    Protection, Purpose, SHARED_APERTURE, Source, Stats, Status, Tier, Treatment, Undefined, Watch, Wave,
    WorkgroupMonitor, lanes_of,
};
pub use strict::{Quirks, RegisterUse, resolve_indexing};
