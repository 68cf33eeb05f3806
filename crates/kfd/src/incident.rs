//! What the driver tells its owner.

use wavetap_emu::{Execution, Fault, LdsOverrun, Stats};
use wavetap_isa::Chip;

/// Something that the user should hear of. The runtime is told only after the observer has returned.
#[derive(Clone, Copy)]
#[non_exhaustive]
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
    /// A kernel has accessed LDS out of range, and has gone on as it would on hardware.
    LdsOverrun {
        /// The address of the kernel's descriptor.
        kernel: u64,
        /// What it did.
        overrun: LdsOverrun,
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

    /// A kernel has ended or stopped. Its completion signal has not changed yet.
    fn executed(&self, stats: Stats);

    /// Whether the kernel with this descriptor is excused from gfx12's `s_wait_alu`. Only strict mode asks.
    fn predates_alu_waits(&self, _kernel: u64) -> bool {
        false
    }
}
