//! Running a dispatch under a debugger.
//!
//! After [`Execution::debug`], a wave that traps or faults stops by itself and can be resumed, while the others go
//! on. Between calls of [`Execution::run`] every wave can be read and changed through its [`Workgroup`]. Code may be
//! changed at any time, so a breakpoint is an `s_trap` written into memory.
//!
//! [`Execution::debug`]: crate::Execution::debug
//! [`Execution::run`]: crate::Execution::run

use crate::Wave;
pub use crate::state::{Register, Stop, Watchpoint};

/// What a debugger asks of a whole dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Control {
    /// How many waves the GPU holds. As on hardware, they all start at once.
    pub resident_waves: usize,
    /// No more workgroups start.
    pub hold_new_waves: bool,
    /// No host thread is started, as must be where the debugger may have stopped one that holds a lock.
    pub one_thread: bool,
    /// Bits of `MODE.EXCP_EN` that new waves have, besides those of the kernel's descriptor.
    pub exceptions: u8,
    /// These apply to every wave, whatever its MODE says.
    pub watchpoints: [Option<Watchpoint>; 4],
}

impl Default for Control {
    fn default() -> Self {
        Self {
            resident_waves: 4096,
            hold_new_waves: false,
            one_thread: false,
            exceptions: 0,
            watchpoints: Default::default(),
        }
    }
}

/// A workgroup that has started and not finished.
#[non_exhaustive]
pub struct Workgroup<'a> {
    /// Its place in the grid, counted with x changing fastest.
    pub number: u64,
    /// Its place on the GPU: a small number that no other resident workgroup has.
    pub slot: u32,
    /// Its LDS.
    pub lds: &'a mut [u8],
    /// Its waves in order, with those that have ended.
    pub waves: &'a mut [Wave],
}
