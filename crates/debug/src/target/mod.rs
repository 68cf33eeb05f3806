//! What is being debugged: a process seen through amd-dbgapi, or one kernel on the emulator.
//!
//! A target knows waves, registers, memory and addresses. It knows nothing of source code, and has no policy on
//! what runs when: that is the session's.

mod address;
mod dbgapi;
mod emulator;
mod entities;
mod event;
mod host;
mod register;

use std::ops::Range;
use std::time::Duration;

pub(crate) use address::{Address, Lane, Space};
pub(crate) use dbgapi::{Process, take_log};
pub use emulator::KernelRun;
pub(crate) use entities::{Agent, Dispatch, HostLibrary, HostThread, Object, Queue, Tid, Wave, WaveId};
pub(crate) use event::{Event, Exit, Signal, Stop};
pub(crate) use register::Register;

use crate::Result;
use crate::error::command_error;

/// How far a resumed wave goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResumeMode {
    Run,
    /// One instruction, and then an [`Event::Stopped`] or an [`Event::Ended`].
    Step,
}

/// Which accesses set off a watchpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WatchKind {
    Write,
    Read,
    Access,
}

/// A target's name for a watchpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WatchId(pub(crate) u64);

/// The registers and the memory of a stopped program.
pub(crate) trait State {
    /// The registers that a wave has, in the order in which they are listed.
    fn registers(&self, wave: WaveId) -> Result<Vec<Register>>;

    /// A register's bytes. A vector register has four for each lane.
    fn register(&self, wave: WaveId, register: &Register) -> Result<Vec<u8>>;

    /// Takes as many bytes as [`Self::register`] gives.
    fn set_register(&self, wave: WaveId, register: &Register, bytes: &[u8]) -> Result<()>;

    /// Reads all of `bytes` or fails. Only global memory can be read with no lane. Breakpoints are not seen.
    fn read(&self, address: Address, lane: Option<Lane>, bytes: &mut [u8]) -> Result<()>;

    /// Writes all of `bytes` or fails.
    fn write(&self, address: Address, lane: Option<Lane>, bytes: &[u8]) -> Result<()>;
}

/// A program that has started. It begins with everything stopped. Dropping it kills what it started, and lets go of
/// what it attached to.
pub(crate) trait Target: State {
    /// The process, if there is one.
    fn process(&self) -> Option<Tid>;

    /// Lets one stopped wave go on. It passes a breakpoint at its PC if it steps, or if it has reported a stop there.
    /// A signal raises the matching exception.
    fn resume_wave(&mut self, wave: WaveId, mode: ResumeMode, signal: Option<Signal>) -> Result<()>;

    /// Lets the host's threads go on and new waves start. Stopped waves stay so.
    fn resume_host(&mut self, signals: &[(Tid, Signal)]) -> Result<()>;

    /// The next event. `None` if the time has passed, or sooner if nothing that was resumed can make progress.
    fn wait(&mut self, timeout: Duration) -> Result<Option<Event>>;

    /// Stops every wave and thread. Gives the events not yet seen, but none for a stop that only this call caused.
    fn stop(&mut self) -> Result<Vec<Event>>;

    /// The address must be that of an instruction, and have no breakpoint yet.
    fn insert_breakpoint(&mut self, address: u64) -> Result<()>;

    /// Also forgets a breakpoint whose code has been unloaded.
    fn remove_breakpoint(&mut self, address: u64) -> Result<()>;

    /// Watches global memory. It may also be set off by an access near the range.
    fn insert_watchpoint(&mut self, range: Range<u64>, trigger: WatchKind) -> Result<WatchId>;

    fn remove_watchpoint(&mut self, id: WatchId) -> Result<()>;

    /// Has a wave that faults stop right after that instruction. Hardware otherwise lets it run on for a while.
    fn set_precise_memory(&mut self, _is_precise: bool) -> Result<()> {
        Ok(())
    }

    /// Takes out all breakpoints and watchpoints, and lets the program run on by itself with these signals.
    fn detach(self: Box<Self>, signals: &[(Tid, Signal)]) -> Result<()>;

    /// Ends the program, even one that was attached to.
    fn kill(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    /// The waves that have started and not ended, in the order of their dispatches and grids. All must be stopped.
    fn waves(&mut self) -> Result<Vec<Wave>>;

    /// One wave, which must be stopped. Others may be running.
    fn wave(&mut self, id: WaveId) -> Result<Wave>;

    fn objects(&mut self) -> Result<Vec<Object>>;

    fn agents(&mut self) -> Result<Vec<Agent>>;

    fn queues(&mut self) -> Result<Vec<Queue>>;

    fn dispatches(&mut self) -> Result<Vec<Dispatch>>;

    /// In the order of their births.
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
