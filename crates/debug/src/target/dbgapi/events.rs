//! Waits for the host's threads and the GPUs at once.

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

    /// Lets the runtime go on with the code that it has loaded.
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
            // The runtime may just have shut down.
            self.take_gpu_events()?;
        }
        if self.gpus.is_attached() {
            self.gpus.request_stop()?;
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.gpus.waves.are_stopping() {
            self.take_events()?;
            if self.gpus.waves.are_stopping() && !self.poll_until(deadline)? {
                return Err(Error::Target("Some waves do not stop. The GPU or its driver may hang.".into()));
            }
        }
        Ok(self.events.drain(..).collect())
    }

    /// Says whether something may have happened before the deadline.
    fn poll_until(&self, deadline: Instant) -> Result<bool> {
        let mut sources = [self.threads.notifier(), self.gpus.notifier()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let left = deadline.saturating_duration_since(Instant::now());
        match poll(&mut sources, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)) {
            Ok(0) => return Ok(false),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(ptrace_error(errno.into())),
        }
        if sources[1].any() == Some(true) {
            // What the notifier holds has no meaning. If more is left, the next sleep ends at once.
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

    /// To the library, a new program is a new process.
    fn on_exec(&mut self) -> Result<()> {
        self.pending_loads.clear();
        self.gpus.abandon()?;
        let (library, process) = (self.gpus.library.clone(), self.threads.process());
        let before = mem::replace(&mut self.gpus, Gpus::attach(library, process, self.threads.memory().clone())?);
        self.threads.release(process);
        self.threads.resume_released().map_err(ptrace_error)?;
        self.events.push_back(Event::ObjectsChanged);
        if !before.watchpoints.is_empty() {
            let notice = "warning: the process has become another program, in which the watchpoints see nothing.";
            self.events.push_back(Event::Notice(notice.into()));
        }
        if before.has_precise_memory { self.gpus.set_precise_memory(true) } else { Ok(()) }
    }

    /// The library has a breakpoint where the runtime's loader announces a change.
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
            // This makes the library forget deleted queues. Once it has heard that the runtime has shut down, it
            // cannot, and then fails when the runtime starts again.
            library.list(library.functions.process_queue_list, self.gpus.process)?;
        }
        while self.gpus.is_attached() {
            let (mut id, mut kind) = (EventId::default(), event_kind::NONE);
            call!(library, process_next_pending_event(self.gpus.process, &mut id, &mut kind))?;
            // A wave cannot be resumed before its event is processed, nor an event be asked about after.
            let acknowledge =
                |query| library.get(id, query).and_then(|it| call!(library, event_processed(id)).map(|()| it));
            let event = match kind {
                event_kind::NONE => break,
                // The second also comes for a living wave that was stopped in the middle of a step.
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
        // Passing a breakpoint can bring threads' events, for which no alarm would ring again.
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
            // The runtime itself reports a queue's error.
            _ => None,
        })
    }
}
