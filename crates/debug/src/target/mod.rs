//! The interface to the inferior (the program being debugged), with two back ends: `dbgapi` for a process, and
//! `emulator` for one kernel.
//!
//! A target deals in waves, registers, memory and addresses. It knows nothing of source code, and the session decides
//! which waves run when.

mod address;
pub(crate) mod dbgapi;
pub(crate) mod emulator;
mod entities;
mod event;
mod host;
mod register;
mod storage;

use std::ops::Range;
use std::time::Duration;

pub(crate) use address::{Address, Lane, Space};
pub(crate) use entities::{Agent, Dispatch, HostLibrary, HostThread, Object, Queue, Tid, Wave, WaveId};
pub(crate) use event::{Event, Exit, Signal, Stop};
pub(crate) use register::Register;
pub(crate) use storage::Storage;

use crate::Result;
use crate::error::command_error;

/// How far a resumed wave goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResumeMode {
    Run,
    /// The wave executes one instruction, and then reports [`Event::Stopped`] or [`Event::Ended`].
    Step,
}

/// The kind of access that triggers a watchpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WatchKind {
    Write,
    Read,
    Access,
}

/// A target's ID for a hardware watchpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WatchId(pub(crate) u64);

/// The registers and the memory of a stopped program.
pub(crate) trait State {
    /// The registers that a wave has, in the order in which `info registers` lists them.
    fn registers(&self, wave: WaveId) -> Result<Vec<Register>>;

    /// Reads a register. A vector register has four bytes for each lane.
    fn register(&self, wave: WaveId, register: &Register) -> Result<Vec<u8>>;

    /// Writes a register. `bytes` must be as long as the result of [`Self::register`].
    fn set_register(&self, wave: WaveId, register: &Register, bytes: &[u8]) -> Result<()>;

    /// Fills all of `bytes` or fails. LDS and private memory need a `lane`. Where a breakpoint is inserted, the result
    /// has the original instruction.
    fn read(&self, address: Address, lane: Option<Lane>, bytes: &mut [u8]) -> Result<()>;

    /// Writes all of `bytes` or fails.
    fn write(&self, address: Address, lane: Option<Lane>, bytes: &[u8]) -> Result<()>;
}

/// An inferior that has been started or attached to. At first all its threads and waves are stopped. Dropping it kills
/// an inferior that the debugger started, and detaches from any other.
pub(crate) trait Target: State {
    /// The process ID. A kernel on the emulator has none.
    fn process(&self) -> Option<Tid>;

    /// Resumes one stopped wave. The wave steps over a breakpoint at its PC if it is single-stepped, or if it has
    /// already reported a stop there. A `signal` raises the matching exception in the wave.
    fn resume_wave(&mut self, wave: WaveId, mode: ResumeMode, signal: Option<Signal>) -> Result<()>;

    /// Resumes the host threads, delivering `signals` to them, and lets new waves start. Stopped waves stay stopped.
    fn resume_host(&mut self, signals: &[(Tid, Signal)]) -> Result<()>;

    /// Waits for the next event. Returns `None` after `timeout`, or sooner if nothing that was resumed can make
    /// progress.
    fn wait(&mut self, timeout: Duration) -> Result<Option<Event>>;

    /// Stops every wave and host thread, and returns the events that have not been reported yet. A wave that stops only
    /// because of this call has no event.
    fn stop(&mut self) -> Result<Vec<Event>>;

    /// `address` must be the start of an instruction, and must not have a breakpoint yet.
    fn insert_breakpoint(&mut self, address: u64) -> Result<()>;

    /// Removing a breakpoint whose code has been unloaded is not an error.
    fn remove_breakpoint(&mut self, address: u64) -> Result<()>;

    /// Watches a range of global memory. The hardware may round the range up, so a nearby access can trigger it too.
    fn insert_watchpoint(&mut self, range: Range<u64>, trigger: WatchKind) -> Result<WatchId>;

    fn remove_watchpoint(&mut self, id: WatchId) -> Result<()>;

    /// Makes a faulting wave stop right after the memory instruction. Otherwise hardware lets it run on for a while.
    fn set_precise_memory(&mut self, _is_precise: bool) -> Result<()> {
        Ok(())
    }

    /// Removes all breakpoints and watchpoints, and leaves the inferior running. `signals` are delivered to its
    /// threads.
    fn detach(self: Box<Self>, signals: &[(Tid, Signal)]) -> Result<()>;

    /// Kills the inferior, even one that was attached to.
    fn kill(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    /// The live waves, ordered by dispatch and then by position in the grid. All waves must be stopped.
    fn waves(&mut self) -> Result<Vec<Wave>>;

    /// Describes one wave, which must be stopped. Other waves may be running.
    fn wave(&mut self, id: WaveId) -> Result<Wave>;

    fn objects(&mut self) -> Result<Vec<Object>>;

    fn agents(&mut self) -> Result<Vec<Agent>>;

    fn queues(&mut self) -> Result<Vec<Queue>>;

    fn dispatches(&mut self) -> Result<Vec<Dispatch>>;

    /// The host threads, oldest first.
    fn host_threads(&mut self) -> Vec<Tid> {
        Vec::new()
    }

    fn host_thread(&mut self, id: Tid) -> Result<HostThread> {
        Err(command_error!("There is no thread {id}."))
    }

    fn host_libraries(&mut self) -> Result<Vec<HostLibrary>> {
        Ok(Vec::new())
    }
}
