//! The driver prints nothing. It reports to an [`Observer`], which its owner provides.

use std::ops::Range;

use wavetap_emu::{Device, Dispatch, Execution, Fault, Quirks, Stats};
use wavetap_isa::{Chip, Direction};
use wavetap_runtime::checking::CheckedDispatch;

/// Something that the user should hear of. The runtime is told only after the observer has returned.
#[derive(Clone, Copy)]
pub enum Incident<'a> {
    /// A wave has faulted, which stops its queue.
    Fault {
        /// The address of the kernel's descriptor.
        kernel: u64,
        /// What happened, and where.
        fault: &'a Fault,
    },
    /// A wave has faulted under a debugger, which holds it. [`Incident::Fault`] follows if the debugger passes it on.
    Caught {
        /// The address of the kernel's descriptor.
        kernel: u64,
        /// What happened, and where.
        fault: &'a Fault,
    },
    /// A debugger has attached, but the driver cannot show it the waves of this chip.
    Undebuggable(Chip),
    /// [`Driver::halt`](crate::Driver::halt) has stopped a kernel.
    Halted {
        /// The address of the kernel's descriptor.
        kernel: u64,
        /// Its waves.
        execution: &'a Execution<'a>,
    },
    /// The process with this ID has died, and the GPUs have lost the buffers that were imported from it.
    ExporterDied(u32),
    /// The process with this ID has died while it shared memory with this one. A packet may be waiting for it, and its
    /// queue has been stopped.
    Abandoned(u32),
    /// A packet breaks the rules, which stops its queue. The text says how.
    InvalidPacket(&'a str),
    /// A packet is not implemented, which stops its queue. The text names it.
    UnsupportedPacket(&'a str),
    /// An ioctl is not implemented, and fails. The text names it.
    UnsupportedIoctl(&'a str),
}

/// Hears from the driver, on any thread.
pub trait Observer: Send + Sync {
    /// Something has gone wrong.
    fn incident(&self, incident: Incident);

    /// A kernel is about to start, with the checks that this chooses.
    fn starting(&self, device: &Device, dispatch: &Dispatch) -> CheckedDispatch;

    /// That kernel has ended or stopped. Its completion signal has not changed yet.
    fn executed(&self, dispatch: &Dispatch, stats: Stats, checked: CheckedDispatch);

    /// A copy queue is about to read or to write these addresses.
    fn transferring(&self, direction: Direction, addresses: Range<u64>);

    /// The guest code at `pc` has been compiled, and its host code lies at these addresses.
    fn compiled(&self, pc: u64, host_code: Range<usize>);

    /// What strict mode must overlook in the kernel with this descriptor. The driver knows nothing of code objects.
    fn quirks_of(&self, kernel: u64) -> Quirks;
}
