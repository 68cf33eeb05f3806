//! The target for a process. Its host threads are controlled through `ptrace`, and its GPUs, real or virtual, through
//! amd-dbgapi.

mod abi;
mod callbacks;
mod code;
mod events;
mod gpus;
mod library;
mod lists;
mod state;
mod waves;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use callbacks::take_log;

use self::abi::EventId;
use self::gpus::Gpus;
use self::library::Library;
use super::host::{self, Threads};
use super::{
    Address, Agent, Dispatch, Event, HostLibrary, HostThread, Lane, Object, Queue, Register, ResumeMode, Signal, State,
    Target, Tid, WatchId, WatchKind, Wave, WaveId,
};
use crate::{Error, Result};

/// A process that the debugger has started or attached to.
pub(crate) struct Process {
    // Fields are dropped in order, and amd-dbgapi must detach before `ptrace` does.
    gpus: Gpus,
    threads: Threads,
    events: VecDeque<Event>,
    /// The code object events that have not been acknowledged. The runtime's loader waits for that, which gives the
    /// session time to insert breakpoints in the new code.
    pending_loads: Vec<EventId>,
    /// The threads that have stopped with a signal. They stay stopped until the session decides whether to deliver it.
    signalled: Vec<Tid>,
}

impl Process {
    pub(crate) fn start(command: Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let threads = Threads::spawn(command).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => format!("Cannot run {name}: there is no such program."),
            _ if error.raw_os_error() == Some(libc::EPERM) => {
                format!("Cannot trace {name}: {error}. A container needs --cap-add=SYS_PTRACE.")
            }
            _ => format!("Cannot run {name}: {error}."),
        });
        let threads = threads.map_err(Error::Target)?;
        Self::new(Library::load(wavetap_object::Process::new(threads.process().as_raw() as u32))?, threads)
    }

    pub(crate) fn attach(pid: u32) -> Result<Self> {
        let library = Library::load(wavetap_object::Process::new(pid))?;
        let process = Tid::from_raw(i32::try_from(pid).unwrap_or(0));
        let threads =
            Threads::attach(process).map_err(|error| Error::Target(host::explain_attach_error(pid, &error)))?;
        let mut this = Self::new(library, threads)?;
        this.gpus.code.mark_stale();
        this.take_events()?;
        this.events = this.stop()?.into();
        Ok(this)
    }

    fn new(library: Library, threads: Threads) -> Result<Self> {
        let gpus = Gpus::attach(Rc::new(library), threads.process(), threads.memory().clone())?;
        Ok(Self { gpus, threads, events: VecDeque::new(), pending_loads: Vec::new(), signalled: Vec::new() })
    }

    /// Removes all breakpoints, and detaches from the GPUs and the threads. Every step is tried even if one fails, and
    /// the first error is returned.
    fn detach_all(&mut self) -> Result<()> {
        let stopped = self.stop().map(|events| {
            for event in events {
                if let Event::HostSignal(thread, signal) = event {
                    self.threads.set_pending_signal(thread, signal);
                }
            }
        });
        let detached = self.acknowledge_loads().and(self.gpus.detach());
        stopped.and(detached).and(self.threads.detach().map_err(ptrace_error))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.threads.is_child() {
            // Kill the process first, so that its waves do not resume when amd-dbgapi detaches.
            _ = self.threads.kill();
        } else {
            _ = self.detach_all();
        }
    }
}

fn ptrace_error(error: io::Error) -> Error {
    Error::Target(format!("Cannot control the process: {error}."))
}

impl State for Process {
    fn registers(&self, wave: WaveId) -> Result<Vec<Register>> {
        self.gpus.registers(wave)
    }

    fn register(&self, wave: WaveId, register: &Register) -> Result<Vec<u8>> {
        self.gpus.register(wave, register)
    }

    fn set_register(&self, wave: WaveId, register: &Register, bytes: &[u8]) -> Result<()> {
        self.gpus.set_register(wave, register, bytes)
    }

    fn read(&self, address: Address, lane: Option<Lane>, bytes: &mut [u8]) -> Result<()> {
        self.gpus.read(address, lane, bytes)?;
        self.gpus.code.hide_breakpoints(address, bytes);
        Ok(())
    }

    fn write(&self, address: Address, lane: Option<Lane>, bytes: &[u8]) -> Result<()> {
        self.gpus.write(address, lane, bytes)?;
        self.gpus.reinsert_breakpoints(address, bytes)
    }
}

impl Target for Process {
    fn process(&self) -> Option<Tid> {
        Some(self.threads.process())
    }

    fn resume_wave(&mut self, wave: WaveId, mode: ResumeMode, signal: Option<Signal>) -> Result<()> {
        self.gpus.resume(wave, mode, signal)
    }

    fn resume_host(&mut self, signals: &[(Tid, Signal)]) -> Result<()> {
        signals.iter().for_each(|&(thread, signal)| self.threads.set_pending_signal(thread, signal));
        self.signalled.drain(..).for_each(|thread| self.threads.release(thread));
        self.gpus.allow_new_waves()?;
        self.threads.resume().map_err(ptrace_error)
    }

    fn wait(&mut self, timeout: Duration) -> Result<Option<Event>> {
        self.next_event(timeout)
    }

    fn stop(&mut self) -> Result<Vec<Event>> {
        self.stop_everything()
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        self.gpus.insert_breakpoint(address)
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.gpus.remove_breakpoint(address)
    }

    fn insert_watchpoint(&mut self, range: Range<u64>, trigger: WatchKind) -> Result<WatchId> {
        self.gpus.insert_watchpoint(range, trigger)
    }

    fn remove_watchpoint(&mut self, id: WatchId) -> Result<()> {
        self.gpus.remove_watchpoint(id)
    }

    fn set_precise_memory(&mut self, is_precise: bool) -> Result<()> {
        self.gpus.set_precise_memory(is_precise)
    }

    fn detach(mut self: Box<Self>, signals: &[(Tid, Signal)]) -> Result<()> {
        signals.iter().for_each(|&(thread, signal)| self.threads.set_pending_signal(thread, signal));
        self.detach_all()
    }

    fn kill(mut self: Box<Self>) -> Result<()> {
        self.threads.kill().map_err(ptrace_error)?;
        self.gpus.abandon()
    }

    fn waves(&mut self) -> Result<Vec<Wave>> {
        self.gpus.waves()
    }

    fn wave(&mut self, id: WaveId) -> Result<Wave> {
        self.gpus.wave(id)
    }

    fn objects(&mut self) -> Result<Vec<Object>> {
        self.gpus.objects()
    }

    fn agents(&mut self) -> Result<Vec<Agent>> {
        self.gpus.agents()
    }

    fn queues(&mut self) -> Result<Vec<Queue>> {
        self.gpus.queues()
    }

    fn dispatches(&mut self) -> Result<Vec<Dispatch>> {
        self.gpus.dispatches()
    }

    fn host_threads(&mut self) -> Vec<Tid> {
        self.threads.ids().collect()
    }

    fn host_thread(&mut self, id: Tid) -> Result<HostThread> {
        host::describe_thread(id)
    }

    fn host_libraries(&mut self) -> Result<Vec<HostLibrary>> {
        host::libraries(self.threads.process())
    }
}
