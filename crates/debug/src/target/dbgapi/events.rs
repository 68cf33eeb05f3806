//! The event loop of a process, which waits for events from the host threads and from the GPUs together.

use std::mem;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::abi::{self, EventId, Progress, event_kind};
use super::gpus::Gpus;
use super::library::call;
use super::{Process, ptrace_error};
use crate::target::host::HostEvent;
use crate::target::{Event, Tid};
use crate::{Error, Result};

/// A wave stops within microseconds, unless the GPU or its driver hangs.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

impl Process {
    pub(super) fn next_event(&mut self, timeout: Duration) -> Result<Option<Event>> {
        let deadline = Instant::now() + timeout;
        if self.events.is_empty() {
            self.acknowledge_loads()?;
        }
        while self.events.is_empty() && self.gpus.is_attached() {
            self.gpus.set_progress(Progress::Normal)?;
            let is_ready = self.poll_until(deadline);
            self.gpus.set_progress(Progress::NoForward)?;
            if !is_ready? {
                break;
            }
            self.take_events()?;
        }
        Ok(self.events.pop_front())
    }

    /// Acknowledges the pending code object events, which lets the runtime's loader continue.
    pub(super) fn acknowledge_loads(&mut self) -> Result<()> {
        if self.pending_loads.is_empty() {
            return Ok(());
        }
        mem::take(&mut self.pending_loads)
            .into_iter()
            .try_for_each(|id| call!(self.gpus.library, event_processed(id)))?;
        self.take_gpu_events()
    }

    pub(super) fn stop_everything(&mut self) -> Result<Vec<Event>> {
        self.threads.stop().map_err(ptrace_error)?;
        self.take_host_events()?;
        if self.gpus.waves.may_have_new_waves() {
            // Look for events first, because the runtime may just have shut down.
            self.take_gpu_events()?;
        }
        if self.gpus.is_attached() {
            self.gpus.request_stop()?;
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.gpus.waves.are_stopping() {
            self.take_events()?;
            if self.gpus.waves.are_stopping() && !self.poll_until(deadline)? {
                return Err(Error::Target(
                    "Some waves did not stop in time. The GPU or its driver may be hung.".into(),
                ));
            }
        }
        Ok(self.events.drain(..).collect())
    }

    /// Waits until there may be a host or GPU event. Returns false if the deadline passes first.
    fn poll_until(&self, deadline: Instant) -> Result<bool> {
        let mut sources = [self.threads.notifier(), self.gpus.notifier()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let left = deadline.saturating_duration_since(Instant::now());
        match poll(&mut sources, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)) {
            Ok(0) => return Ok(false),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(ptrace_error(errno.into())),
        }
        if sources[1].any() == Some(true) {
            // The bytes in the notifier mean nothing. If some are left, the next poll just returns at once.
            _ = nix::unistd::read(self.gpus.notifier(), &mut [0; 4096]);
        }
        Ok(true)
    }

    pub(super) fn take_events(&mut self) -> Result<()> {
        self.take_host_events()?;
        self.take_gpu_events()
    }

    fn take_host_events(&mut self) -> Result<()> {
        while let Some(event) = self.threads.next_event().map_err(ptrace_error)? {
            match event {
                HostEvent::Breakpoint(thread, address) => self.on_host_breakpoint(thread, address)?,
                HostEvent::Signal(thread, signal) => {
                    self.signalled.push(thread);
                    self.events.push_back(Event::HostSignal(thread, signal));
                }
                HostEvent::Exec => self.on_exec()?,
                HostEvent::Exited(exit) => {
                    self.pending_loads.clear();
                    self.events.clear();
                    self.events.push_back(Event::Exited(exit));
                    self.gpus.abandon()?;
                }
            }
        }
        Ok(())
    }

    /// Attaches amd-dbgapi again after an `exec`, because it treats the new program as a new process.
    fn on_exec(&mut self) -> Result<()> {
        self.pending_loads.clear();
        self.gpus.abandon()?;
        let (library, process) = (self.gpus.library.clone(), self.threads.process());
        let before = mem::replace(&mut self.gpus, Gpus::attach(library, process, self.threads.memory().clone())?);
        self.threads.release(process);
        self.threads.resume_released().map_err(ptrace_error)?;
        self.events.push_back(Event::ObjectsChanged);
        if !before.watchpoints.is_empty() {
            let notice = "warning: the process has called exec, so its watchpoints no longer trigger.";
            self.events.push_back(Event::Notice(notice.into()));
        }
        if before.has_precise_memory { self.gpus.set_precise_memory(true) } else { Ok(()) }
    }

    /// Handles the breakpoint that amd-dbgapi sets where the runtime's loader announces a change of code objects.
    fn on_host_breakpoint(&mut self, thread: Tid, address: u64) -> Result<()> {
        let mut action = abi::BREAKPOINT_ACTION_RESUME;
        if let Some(id) = self.gpus.client.breakpoint_at(address) {
            call!(self.gpus.library, report_breakpoint_hit(id, thread.as_raw() as usize, &mut action))?;
        }
        if action == abi::BREAKPOINT_ACTION_RESUME {
            self.threads.pass_breakpoint(thread).map_err(ptrace_error)
        } else {
            Ok(())
        }
    }

    fn take_gpu_events(&mut self) -> Result<()> {
        let library = self.gpus.library.clone();
        if self.gpus.is_attached() && self.gpus.waves.may_have_new_waves() {
            // Listing the queues makes the library forget the deleted ones. It can no longer do that once it has seen
            // the runtime shut down, and would then fail when the runtime starts again.
            library.list(library.functions.process_queue_list, self.gpus.process)?;
        }
        while self.gpus.is_attached() {
            let (mut id, mut kind) = (EventId::default(), event_kind::NONE);
            call!(library, process_next_pending_event(self.gpus.process, &mut id, &mut kind))?;
            // Query the event and then mark it processed. It cannot be queried afterwards, and its wave cannot be
            // resumed before.
            let acknowledge =
                |query| library.get(id, query).and_then(|it| call!(library, event_processed(id)).map(|()| it));
            let event = match kind {
                event_kind::NONE => break,
                // WAVE_COMMAND_TERMINATED also comes for a live wave that was stopped in the middle of a step.
                event_kind::WAVE_STOP | event_kind::WAVE_COMMAND_TERMINATED => {
                    self.gpus.on_stop(acknowledge(abi::event::WAVE)?)?
                }
                event_kind::CODE_OBJECT_LIST_UPDATED => {
                    self.pending_loads.push(id);
                    Some(Event::ObjectsChanged)
                }
                _ => {
                    let event = self.on_runtime_event(id, kind)?;
                    call!(library, event_processed(id))?;
                    event
                }
            };
            self.events.extend(event);
        }
        // Stepping a thread over a breakpoint can queue host events, for which no further SIGCHLD will come.
        self.take_host_events()
    }

    fn on_runtime_event(&mut self, id: EventId, kind: libc::c_int) -> Result<Option<Event>> {
        let library = &self.gpus.library;
        Ok(match kind {
            event_kind::BREAKPOINT_RESUME => {
                let thread = Tid::from_raw(library.get(id, abi::event::CLIENT_THREAD)? as i32);
                self.threads.pass_breakpoint(thread).map_err(ptrace_error)?;
                None
            }
            event_kind::RUNTIME if library.get(id, abi::event::RUNTIME_STATE)? == abi::RUNTIME_RESTRICTED => {
                let advice = "Use a ROCr and an amd-dbgapi of one ROCm release.";
                Some(Event::Notice(format!("warning: this program's GPU code cannot be debugged. {advice}")))
            }
            event_kind::RUNTIME => {
                self.gpus.is_runtime_unloaded = library.get(id, abi::event::RUNTIME_STATE)? == abi::RUNTIME_UNLOADED;
                Some(Event::ObjectsChanged)
            }
            // This leaves queue errors, which the runtime reports itself.
            _ => None,
        })
    }
}
