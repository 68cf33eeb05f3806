//! Traces the host threads of one process: starts or attaches to it, stops and resumes it, and follows new threads.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::rc::Rc;
use std::{fs, mem};

use nix::errno::Errno;
use nix::sys::ptrace::{Options, getevent, getsiginfo, interrupt, seize, step, traceme};
use nix::sys::signal::{SIGCONT, SIGKILL, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};

use super::memory::Memory;
use super::procfs;
use super::ptrace::{self, PC_AFTER_BREAKPOINT, Status, ignore_esrch};
use crate::target::{Exit, Signal, Tid};

/// An event that the caller must handle. The thread stays stopped until then.
#[derive(Clone, Copy, Debug)]
pub(crate) enum HostEvent {
    /// The thread has hit the breakpoint at this address, and waits for [`Threads::pass_breakpoint`].
    Breakpoint(Tid, u64),
    Signal(Tid, Signal),
    /// The process has called `exec`, and now has a new address space and one thread.
    Exec,
    Exited(Exit),
}

struct Thread {
    id: Tid,
    is_running: bool,
    /// Whether it stays stopped when the other threads are resumed, because its event has not been handled.
    is_held: bool,
    /// The signal to deliver when it is resumed.
    signal: Option<Signal>,
}

/// A traced process. Dropping it kills a process that the debugger started, and detaches from any other.
pub(crate) struct Threads {
    process: Tid,
    is_child: bool,
    /// Whether the process has exited or has been detached from.
    is_finished: bool,
    memory: Rc<Memory>,
    /// The live threads, oldest first.
    threads: Vec<Thread>,
    /// Whether the process is meant to be running. If so, a thread is resumed after a stop that needs no attention.
    should_run: bool,
    events: VecDeque<HostEvent>,
    /// New threads and processes whose first stop came before their parent's clone or fork event.
    early_children: Vec<Tid>,
    sigchld: SigchldPipe,
}

impl Threads {
    /// Starts a program, and leaves it stopped before its first instruction.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        // SAFETY: the closure makes one system call, which is allowed between `fork` and `exec`.
        unsafe { command.pre_exec(|| Ok(traceme()?)) };
        let process = Tid::from_raw(command.spawn()?.id() as i32);
        // `PTRACE_INTERRUPT` works only after `PTRACE_SEIZE`, not after `PTRACE_TRACEME`. So detach from the child with
        // SIGSTOP to keep it stopped, and then seize it.
        let hand_over = || {
            ptrace::wait(Some(process), true)?;
            ptrace::detach(process, Some(Signal(libc::SIGSTOP)))?;
            waitpid(process, Some(WaitPidFlag::WUNTRACED))?;
            let threads = Self::seize(process, true)?;
            kill(process, SIGCONT)?;
            Ok(threads)
        };
        hand_over().inspect_err(|_| _ = kill(process, SIGKILL))
    }

    /// Attaches to a running process, and stops it.
    pub(crate) fn attach(process: Tid) -> io::Result<Self> {
        Self::seize(process, false)
    }

    fn seize(process: Tid, is_child: bool) -> io::Result<Self> {
        let mut options = Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT;
        options.set(Options::PTRACE_O_EXITKILL, is_child);
        let (memory, sigchld) = (Rc::new(Memory::open(process)?), SigchldPipe::new()?);
        seize(process, options)?;
        let (threads, events, early_children) = Default::default();
        let mut this = Self {
            process,
            is_child,
            is_finished: false,
            memory,
            threads,
            should_run: false,
            events,
            early_children,
            sigchld,
        };
        this.add(process, true);
        // Repeat until no new thread appears, because a thread that has not been seized yet can start others.
        loop {
            this.stop()?;
            let tasks = fs::read_dir(format!("/proc/{process}/task"))?;
            let mut new: Vec<_> = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok()).collect();
            new.retain(|&id| this.find(Tid::from_raw(id)).is_none() && seize(Tid::from_raw(id), options).is_ok());
            if new.is_empty() {
                return Ok(this);
            }
            new.into_iter().for_each(|id| this.add(Tid::from_raw(id), true));
        }
    }

    pub(crate) fn process(&self) -> Tid {
        self.process
    }

    pub(crate) fn memory(&self) -> &Rc<Memory> {
        &self.memory
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = Tid> {
        self.threads.iter().map(|thread| thread.id)
    }

    /// A descriptor that becomes readable when [`Self::next_event`] may have an event.
    pub(crate) fn notifier(&self) -> BorrowedFd<'_> {
        self.sigchld.reader.as_fd()
    }

    /// Returns the next event without blocking.
    pub(crate) fn next_event(&mut self) -> io::Result<Option<HostEvent>> {
        self.sigchld.reset();
        while self.events.is_empty()
            && !self.is_finished
            && let Some((id, status)) = ptrace::wait(None, false)?
        {
            self.handle(id, status)?;
        }
        Ok(self.events.pop_front())
    }

    pub(crate) fn stop(&mut self) -> io::Result<()> {
        self.should_run = false;
        self.threads.iter().filter(|it| it.is_running).try_for_each(|it| ignore_esrch(interrupt(it.id)))?;
        while self.threads.iter().any(|thread| thread.is_running)
            && let Some((id, status)) = ptrace::wait(None, true)?
        {
            self.handle(id, status)?;
        }
        Ok(())
    }

    /// Sets the signal that a stopped thread gets when it is resumed.
    pub(crate) fn set_pending_signal(&mut self, id: Tid, signal: Signal) {
        if let Some(thread) = self.find(id) {
            thread.signal = Some(signal);
        }
    }

    pub(crate) fn resume(&mut self) -> io::Result<()> {
        self.should_run = true;
        for thread in self.threads.iter_mut().filter(|thread| !thread.is_running && !thread.is_held) {
            thread.is_running = true;
            ignore_esrch(ptrace::resume(thread.id, thread.signal.take()))?;
        }
        Ok(())
    }

    /// Marks a thread's event as handled, so that the next [`Self::resume`] resumes it.
    pub(crate) fn release(&mut self, id: Tid) {
        self.find(id).into_iter().for_each(|thread| thread.is_held = false);
    }

    /// Resumes the released threads, if the process is meant to be running.
    pub(crate) fn resume_released(&mut self) -> io::Result<()> {
        if self.should_run { self.resume() } else { Ok(()) }
    }

    /// Steps a thread over the breakpoint that it has hit. The breakpoint is removed for the step, so the other threads
    /// are stopped meanwhile, or they could miss it.
    pub(crate) fn pass_breakpoint(&mut self, id: Tid) -> io::Result<()> {
        let should_run = self.should_run;
        self.stop()?;
        if let Ok(address) = ptrace::pc(id)
            && self.memory.has_breakpoint(address)
        {
            self.memory.remove_breakpoint(address)?;
            // Block other signals during the step, because only one signal can be saved for when the thread resumes.
            let mask = ptrace::swap_signal_mask(id, !ptrace::signal_bit(Signal::TRAP));
            while step(id, None).is_ok()
                && let Some((_, status)) = ptrace::wait(Some(id), true)?
                && status != Status::Signal(Signal::TRAP)
            {
                self.handle(id, status)?;
            }
            // These fail only if the process has been killed.
            _ = mask.and_then(|mask| ptrace::swap_signal_mask(id, mask));
            _ = self.memory.insert_breakpoint(address);
        }
        self.release(id);
        if should_run { self.resume() } else { Ok(()) }
    }

    /// Removes the breakpoints, and leaves the process running.
    pub(crate) fn detach(&mut self) -> io::Result<()> {
        self.stop()?;
        if mem::replace(&mut self.is_finished, true) {
            return Ok(());
        }
        while let Some(event) = self.events.pop_front() {
            if let HostEvent::Signal(id, signal) = event {
                self.set_pending_signal(id, signal);
            }
        }
        let cleaned = self.memory.remove_breakpoints_from(&self.memory);
        self.threads.drain(..).try_for_each(|thread| ignore_esrch(ptrace::detach(thread.id, thread.signal)))?;
        cleaned
    }

    pub(crate) fn is_child(&self) -> bool {
        self.is_child
    }

    pub(crate) fn kill(&mut self) -> io::Result<()> {
        if !self.is_finished {
            kill(self.process, SIGKILL)?;
        }
        while !self.is_finished
            && let Some((id, status)) = ptrace::wait(None, true)?
        {
            self.handle(id, status)?;
        }
        Ok(())
    }

    fn find(&mut self, id: Tid) -> Option<&mut Thread> {
        self.threads.iter_mut().find(|thread| thread.id == id)
    }

    fn add(&mut self, id: Tid, is_running: bool) {
        self.threads.push(Thread { id, is_running, is_held: false, signal: None });
    }

    /// Updates the threads for a wait status, and queues an event if the caller must see it.
    fn handle(&mut self, id: Tid, status: Status) -> io::Result<()> {
        match status {
            Status::Ended(exit) if id == self.process => {
                self.is_finished = true;
                self.threads.clear();
                self.events.push_back(HostEvent::Exited(exit));
            }
            Status::Ended(_) => self.threads.retain(|thread| thread.id != id),
            // Forget the thread now. Linux reports the main thread's exit only after all others have exited.
            Status::Event(libc::PTRACE_EVENT_EXIT) => {
                self.threads.retain(|thread| thread.id != id);
                ignore_esrch(ptrace::resume(id, None))?;
            }
            Status::Event(libc::PTRACE_EVENT_EXEC) => {
                self.memory = Rc::new(Memory::open(id)?);
                self.threads = vec![Thread { id, is_running: false, is_held: true, signal: None }];
                self.events.push_back(HostEvent::Exec);
            }
            _ if self.find(id).is_none() => self.early_children.push(id),
            // Linux reports an interrupt before a pending signal. Let the thread take its SIGTRAP now, or that could
            // arrive after the breakpoint has been removed.
            Status::Event(libc::PTRACE_EVENT_STOP) if self.is_about_to_trap(id) => {
                ignore_esrch(ptrace::resume(id, None))?
            }
            Status::Event(event) => {
                self.find(id).into_iter().for_each(|thread| thread.is_running = false);
                if let (libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK, Ok(child)) = (event, getevent(id)) {
                    self.on_new_child(Tid::from_raw(child as i32), event == libc::PTRACE_EVENT_FORK)?;
                }
            }
            Status::Signal(signal) => self.handle_signal(id, signal),
        }
        self.resume_released()
    }

    /// Whether a thread has executed a breakpoint instruction, and its SIGTRAP is still pending.
    fn is_about_to_trap(&self, id: Tid) -> bool {
        ptrace::pc(id).is_ok_and(|pc| self.memory.has_breakpoint(pc.wrapping_sub(PC_AFTER_BREAKPOINT)))
            && procfs::is_pending(id, Signal::TRAP)
    }

    /// Starts to trace a new thread, or removes the breakpoints from a forked child and detaches from it.
    fn on_new_child(&mut self, child: Tid, is_process: bool) -> io::Result<()> {
        let known =
            self.early_children.iter().position(|&id| id == child).map(|at| self.early_children.swap_remove(at));
        if known.is_none() {
            match ptrace::wait(Some(child), true) {
                Ok(Some((_, Status::Event(libc::PTRACE_EVENT_EXIT)))) => {
                    return ignore_esrch(ptrace::resume(child, None));
                }
                Ok(Some((_, Status::Ended(_)))) | Err(Errno::ECHILD) => return Ok(()),
                other => drop(other?),
            }
        }
        if is_process {
            // This fails only if the child has been killed.
            _ = Memory::open(child).and_then(|copy| self.memory.remove_breakpoints_from(&copy));
            return ignore_esrch(ptrace::detach(child, None));
        }
        self.add(child, false);
        Ok(())
    }

    fn handle_signal(&mut self, id: Tid, signal: Signal) {
        let is_from_kernel = || getsiginfo(id).is_ok_and(|info| info.si_code == libc::SI_KERNEL);
        let hit = (signal == Signal::TRAP && is_from_kernel()).then(|| ptrace::pc(id).ok()).flatten();
        let hit = hit.map(|pc| pc.wrapping_sub(PC_AFTER_BREAKPOINT)).filter(|&pc| self.memory.has_breakpoint(pc));
        let event = match hit {
            Some(address) => ptrace::set_pc(id, address).ok().map(|()| HostEvent::Breakpoint(id, address)),
            // Drop a Ctrl-C from the terminal. The debugger gets the same signal, and stops the program itself.
            None if signal == Signal::INT && self.is_child && is_from_kernel() => None,
            None if passes_silently(signal) => {
                self.set_pending_signal(id, signal);
                None
            }
            None => Some(HostEvent::Signal(id, signal)),
        };
        if let Some(thread) = self.find(id) {
            (thread.is_running, thread.is_held) = (false, thread.is_held || event.is_some());
        }
        self.events.extend(event);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        _ = if self.is_child { self.kill() } else { self.detach() };
    }
}

/// Whether a signal is delivered without a stop, because correct programs get it all the time.
fn passes_silently(Signal(number): Signal) -> bool {
    use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGIO, SIGPROF, SIGSYS, SIGURG, SIGVTALRM, SIGWINCH};
    [SIGALRM, SIGCHLD, SIGCONT, SIGIO, SIGPROF, SIGURG, SIGVTALRM, SIGWINCH].contains(&number) || number > SIGSYS
}

/// A self-pipe that turns `SIGCHLD` into an event that `poll` can wait for.
struct SigchldPipe {
    reader: UnixStream,
    handler: signal_hook::SigId,
}

impl SigchldPipe {
    fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self { reader, handler: signal_hook::low_level::pipe::register(libc::SIGCHLD, writer)? })
    }

    fn reset(&mut self) {
        _ = self.reader.read(&mut [0; 256]);
    }
}

impl Drop for SigchldPipe {
    fn drop(&mut self) {
        signal_hook::low_level::unregister(self.handler);
    }
}
