//! Starts, stops and follows the threads of one process.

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

/// What the tracer does not settle by itself. The thread stays stopped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum HostEvent {
    /// The thread waits for [`Threads::pass_breakpoint`].
    Breakpoint(Tid, u64),
    Signal(Tid, Signal),
    /// The process has become another program, with new memory and one thread.
    Exec,
    Exited(Exit),
}

struct Thread {
    id: Tid,
    is_running: bool,
    /// It stays stopped when the others go on.
    is_held: bool,
    /// What it gets when it goes on.
    signal: Option<Signal>,
}

/// A traced process. Dropping it kills one that it started, and lets go of any other.
pub(crate) struct Threads {
    process: Tid,
    is_child: bool,
    /// It has ended, or is no longer traced.
    is_finished: bool,
    memory: Rc<Memory>,
    /// In the order of their births.
    threads: Vec<Thread>,
    /// Whether threads go on after what needs no attention.
    should_run: bool,
    events: VecDeque<HostEvent>,
    /// A newborn can report before its parent does.
    early_children: Vec<Tid>,
    sigchld: SigchldPipe,
}

impl Threads {
    /// Starts a program, and holds it before its first instruction.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        // SAFETY: the closure makes one system call, which is allowed between `fork` and `exec`.
        unsafe { command.pre_exec(|| Ok(traceme()?)) };
        let process = Tid::from_raw(command.spawn()?.id() as i32);
        // Only a seized thread can be interrupted with no signal, so the child is handed over in a group stop.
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

    /// Stops a running process.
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
        // Threads that are not seized yet can start others.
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

    /// Becomes readable when [`Self::next_event`] may have something.
    pub(crate) fn notifier(&self) -> BorrowedFd<'_> {
        self.sigchld.reader.as_fd()
    }

    /// Does not wait.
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

    /// Has a stopped thread get a signal when it goes on.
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

    /// Ends the hold of a thread whose event has been seen. It goes on at the next [`Self::resume`].
    pub(crate) fn release(&mut self, id: Tid) {
        self.find(id).into_iter().for_each(|thread| thread.is_held = false);
    }

    /// Lets threads that were released go on, if the others are running.
    pub(crate) fn resume_released(&mut self) -> io::Result<()> {
        if self.should_run { self.resume() } else { Ok(()) }
    }

    /// Takes a thread past the breakpoint that it waits at. The others are stopped meanwhile, or they could miss it.
    pub(crate) fn pass_breakpoint(&mut self, id: Tid) -> io::Result<()> {
        let should_run = self.should_run;
        self.stop()?;
        if let Ok(address) = ptrace::pc(id)
            && self.memory.has_breakpoint(address)
        {
            self.memory.remove_breakpoint(address)?;
            // Other signals wait, because a thread can be given only one when it goes on.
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

    /// Leaves the process running, with no breakpoint.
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

    fn handle(&mut self, id: Tid, status: Status) -> io::Result<()> {
        match status {
            Status::Ended(exit) if id == self.process => {
                self.is_finished = true;
                self.threads.clear();
                self.events.push_back(HostEvent::Exited(exit));
            }
            Status::Ended(_) => self.threads.retain(|thread| thread.id != id),
            // The first thread's end is reported only after all others', so it is given up at this point.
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
            // The kernel reports an interrupt before a signal. Left pending, the trap would outlive its breakpoint.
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

    /// Whether a thread has executed one of the breakpoints, and has not had its signal yet.
    fn is_about_to_trap(&self, id: Tid) -> bool {
        ptrace::pc(id).is_ok_and(|pc| self.memory.has_breakpoint(pc.wrapping_sub(PC_AFTER_BREAKPOINT)))
            && procfs::is_pending(id, Signal::TRAP)
    }

    /// Follows a new thread, or lets go of a new process.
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
            // The terminal has sent it to the debugger too.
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

/// Whether working programs get this signal all the time, so that it is passed on with no stop.
fn passes_silently(Signal(number): Signal) -> bool {
    use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGIO, SIGPROF, SIGSYS, SIGURG, SIGVTALRM, SIGWINCH};
    [SIGALRM, SIGCHLD, SIGCONT, SIGIO, SIGPROF, SIGURG, SIGVTALRM, SIGWINCH].contains(&number) || number > SIGSYS
}

/// Turns `SIGCHLD` into something that `poll` can wait for.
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
