//! Attaches amd-dbgapi to a process, and manages what applies to all its GPUs: watchpoints and precise memory faults.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use super::abi::{self, ProcessId, Progress, Status, WatchpointId, WatchpointKind};
use super::callbacks::{self, Client};
use super::code::Code;
use super::library::{Library, call, none_if};
use super::state::Registers;
use super::waves::Waves;
use crate::error::command_error;
use crate::target::host::Memory;
use crate::target::{Tid, WatchId, WatchKind};
use crate::{Error, Result};

/// The GPUs of a process. The modules `code`, `lists`, `state` and `waves` add further methods.
pub(super) struct Gpus {
    pub(super) library: Rc<Library>,
    /// The library's handle for the process. It is zero after detaching.
    pub(super) process: ProcessId,
    pub(super) client: Rc<Client>,
    pub(super) code: Code,
    pub(super) waves: Waves,
    pub(super) registers: Registers,
    pub(super) watchpoints: Vec<WatchId>,
    pub(super) has_precise_memory: bool,
    /// Whether the runtime has shut down. The library may still remember its queues, and then any call that touches
    /// them fails fatally.
    pub(super) is_runtime_unloaded: bool,
    notifier: libc::c_int,
}

impl Gpus {
    pub(super) fn attach(library: Rc<Library>, id: Tid, memory: Rc<Memory>) -> Result<Self> {
        let (client, mut process) = (Client::new(id, memory), ProcessId::default());
        // SAFETY: the client lives until `detach`.
        let attached = unsafe { call!(library, process_attach(Rc::as_ptr(&client).cast(), &mut process)) };
        none_if(Status::RESTRICTION, attached)?.ok_or_else(|| {
            Error::Target(format!(
                "The GPU driver refuses to debug process {id}. Check that no other debugger is attached to it, \
                 and that the driver is from Linux 6.5 or later."
            ))
        })?;
        let (code, waves, registers) = (Code::new(id), Waves::default(), Registers::default());
        let (watchpoints, has_precise_memory, is_runtime_unloaded) = Default::default();
        let mut this = Self {
            library,
            process,
            client,
            code,
            waves,
            registers,
            watchpoints,
            has_precise_memory,
            is_runtime_unloaded,
            notifier: -1,
        };
        this.notifier = this.library.get(process, abi::process::NOTIFIER)?;
        this.set_progress(Progress::NoForward)?;
        Ok(this)
    }

    /// Removes the breakpoints, detaches the library, and so resumes all waves.
    pub(super) fn detach(&mut self) -> Result<()> {
        if !self.is_attached() {
            return Ok(());
        }
        let removed = self.remove_all_breakpoints().and(self.raise_exceptions());
        let process = std::mem::take(&mut self.process);
        let detached = none_if(Status::PROCESS_EXITED, call!(self.library, process_detach(process))).map(drop);
        if self.is_runtime_unloaded {
            // The library has detached even if it reported an error, so drop the error and its log messages.
            callbacks::take_log();
            return removed;
        }
        removed.and(detached.map_err(Error::from))
    }

    /// Detaches from a program that has exited or called `exec`, without touching its code or waves.
    pub(super) fn abandon(&mut self) -> Result<()> {
        (self.code, self.waves) = (Code::new(Tid::from_raw(0)), Waves::default());
        self.detach()
    }

    pub(super) fn is_attached(&self) -> bool {
        self.process != ProcessId::default()
    }

    /// A descriptor that becomes readable when the library may have an event.
    pub(super) fn notifier(&self) -> BorrowedFd<'_> {
        assert!(self.is_attached());
        // SAFETY: the library keeps the descriptor open while it is attached.
        unsafe { BorrowedFd::borrow_raw(self.notifier) }
    }

    pub(super) fn set_progress(&self, progress: Progress) -> Result<()> {
        Ok(call!(self.library, process_set_progress(self.process, progress))?)
    }

    pub(super) fn set_precise_memory(&mut self, is_precise: bool) -> Result<()> {
        let set = call!(self.library, set_memory_precision(self.process, is_precise.into()));
        none_if(Status::NOT_SUPPORTED, set)?
            .ok_or_else(|| command_error!("This GPU cannot report memory faults precisely."))?;
        self.has_precise_memory = is_precise;
        Ok(())
    }

    pub(super) fn insert_watchpoint(&mut self, range: Range<u64>, trigger: WatchKind) -> Result<WatchId> {
        let kind = match trigger {
            WatchKind::Write => WatchpointKind::StoreAndAtomic,
            WatchKind::Read => WatchpointKind::Load,
            WatchKind::Access => WatchpointKind::All,
        };
        let (size, mut id) = (range.end - range.start, WatchpointId::default());
        let set = call!(self.library, set_watchpoint(self.process, range.start, size, kind, &mut id));
        none_if(Status::NO_WATCHPOINT_AVAILABLE, set)?
            .ok_or_else(|| command_error!("The GPU has no free watchpoint. Delete or disable one."))?;
        self.watchpoints.push(WatchId(id.0));
        let end = self.library.get(id, abi::watchpoint::ADDRESS)? + self.library.get(id, abi::watchpoint::SIZE)?;
        if end < range.end {
            self.remove_watchpoint(WatchId(id.0))?;
            return Err(command_error!(
                "The GPU cannot watch {size} bytes at {:#x}. Watch a smaller part.",
                range.start
            ));
        }
        Ok(WatchId(id.0))
    }

    /// An unknown ID is not an error: a watchpoint from before an `exec` is already gone.
    pub(super) fn remove_watchpoint(&mut self, id: WatchId) -> Result<()> {
        let Some(index) = self.watchpoints.iter().position(|&known| known == id) else { return Ok(()) };
        self.watchpoints.swap_remove(index);
        Ok(call!(self.library, remove_watchpoint(WatchpointId(id.0)))?)
    }
}

impl Drop for Gpus {
    fn drop(&mut self) {
        _ = self.abandon();
    }
}
