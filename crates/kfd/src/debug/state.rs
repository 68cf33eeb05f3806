//! The state that a debugger's requests and the queues share.
//!
//! No thread of the program takes its lock, since a debugger could stop the thread while it holds it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use wavetap_emu::Fault;
use wavetap_emu::debug::{Control, Watchpoint};
use zerocopy::FromZeros;

use super::save_area::SaveArea;
use super::{Format, WATCHPOINTS};
use crate::abi::debug::RuntimeInfo;
use crate::abi::{CreateQueue, Exception, MemoryException};
use crate::config::{Config, GpuId};
use crate::os::lock;

/// The debugging state of a process, which exists whether a debugger is attached or not.
pub(crate) struct Debugger {
    state: Mutex<DebugState>,
    pub(crate) changed: Condvar,
}

pub(crate) struct DebugState {
    pub attachment: Option<Attachment>,
    /// How many debuggers have attached so far.
    pub attachments: u64,
    pub runtime: RuntimeInfo,
    /// The runtime waits until the debugger has seen it start or end.
    pub runtime_waits: bool,
    /// The process's exceptions that the debugger has not cleared.
    pub exceptions: u64,
    pub devices: Vec<DeviceState>,
    pub queues: BTreeMap<u32, QueueState>,
    /// `None` for a chip whose waves cannot be shown.
    pub format: Option<Format>,
    resident_waves: usize,
    halted: bool,
}

/// What a debugger has asked for.
pub(crate) struct Attachment {
    /// Gets a byte for each exception in `subscribed`.
    pub notifier: File,
    pub subscribed: u64,
    pub hold_new_waves: bool,
    /// The exceptions that new waves trap on, as bits of `MODE.EXCP_EN`.
    pub traps: u32,
    pub flags: u32,
}

#[derive(Clone, Default)]
pub(crate) struct DeviceState {
    pub exceptions: u64,
    pub memory_fault: Option<MemoryException>,
    pub watchpoints: [Option<Watchpoint>; WATCHPOINTS],
}

pub(crate) struct QueueState {
    pub gpu: GpuId,
    pub args: CreateQueue,
    pub exceptions: u64,
    pub suspended: bool,
    pub waves: Waves,
    /// Made when a debugger first hears of the queue.
    pub save_area: Option<Arc<SaveArea>>,
    /// The latest fault of each kind, to be reported if the debugger passes it on to the runtime.
    pub caught: Vec<CaughtException>,
    debugger_request: Arc<AtomicBool>,
}

impl QueueState {
    /// Has the queue's thread look at this state soon, if it runs a kernel.
    pub(crate) fn request_pause(&self) {
        self.debugger_request.store(true, Ordering::Relaxed);
    }
}

/// Where a queue's waves are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waves {
    None,
    Running,
    Saved,
}

/// Why a wave has stopped.
pub(crate) struct CaughtException {
    pub exception: Exception,
    /// With the address of the kernel's descriptor.
    pub fault: Option<(u64, Fault)>,
    pub memory_fault: Option<MemoryException>,
}

/// What a debugger wants of a kernel.
pub(crate) struct DebugSettings {
    /// Differs from one debugger to the next.
    pub attachment: u64,
    pub format: Format,
    pub control: Control,
    pub subscribed: u64,
    pub precise_memory: bool,
    /// Where to save the waves, if the queue is to be suspended.
    pub suspend_into: Option<Arc<SaveArea>>,
}

/// `KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP`.
pub(crate) const PRECISE_MEMORY: u32 = 1;

impl DebugState {
    /// Wakes the debugger if it has asked for `exception`, and says whether it has.
    fn notify(&self, exception: Exception) -> bool {
        let attachment = self.attachment.as_ref().filter(|it| it.subscribed & exception.mask() != 0);
        attachment.inspect(|it| it.notify()).is_some()
    }

    pub(crate) fn pending(&self) -> u64 {
        let sources = self.queues.values().map(|it| it.exceptions).chain(self.devices.iter().map(|it| it.exceptions));
        sources.fold(self.exceptions, |all, exceptions| all | exceptions)
    }

    fn is_suspended(&self, queue: u32) -> bool {
        !self.halted && self.queues.get(&queue).is_some_and(|queue| queue.suspended)
    }

    fn set_waves(&mut self, queue: u32, waves: Waves) {
        if let Some(queue) = self.queues.get_mut(&queue) {
            queue.waves = waves;
        }
    }
}

impl Attachment {
    pub(crate) fn notify(&self) {
        // An error needs no handling: a full pipe wakes the debugger anyway, and a closed one has no debugger.
        let _ = (&self.notifier).write(b".");
    }
}

impl Debugger {
    pub(crate) fn new(config: &Config) -> Self {
        let state = DebugState {
            attachment: None,
            attachments: 0,
            runtime: RuntimeInfo::new_zeroed(),
            runtime_waits: false,
            exceptions: 0,
            devices: vec![DeviceState::default(); config.gpus as usize],
            queues: BTreeMap::new(),
            format: Format::of(config.target.chip()),
            resident_waves: config.resident_waves().min(crate::config::MAX_DEBUGGED_WAVES as usize),
            halted: false,
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, DebugState> {
        lock(&self.state)
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, DebugState>,
        waits: impl Fn(&DebugState) -> bool,
    ) -> MutexGuard<'a, DebugState> {
        self.changed.wait_while(state, |state| waits(state)).unwrap_or_else(PoisonError::into_inner)
    }

    /// Records that the runtime has started, with the address of its list of loaded code, or that it has ended. If a
    /// debugger is attached, this waits until it has handled the event.
    pub(crate) fn set_runtime(&self, loader_list: Option<u64>) {
        let mut state = self.lock();
        let enabled = loader_list.is_some().into();
        let has_changed = state.runtime.enabled != enabled;
        state.runtime = RuntimeInfo { loader_list: loader_list.unwrap_or(0), enabled, ttmps_set_up: enabled };
        if has_changed && state.notify(Exception::Runtime) {
            state.exceptions |= Exception::Runtime.mask();
            state.runtime_waits = true;
            drop(self.wait_while(state, |state| state.runtime_waits));
        }
    }

    pub(crate) fn add_queue(&self, gpu: GpuId, args: &CreateQueue, debugger_request: Arc<AtomicBool>) {
        let queue = QueueState {
            gpu,
            args: *args,
            exceptions: Exception::NewQueue.mask(),
            suspended: false,
            waves: Waves::None,
            save_area: None,
            caught: Vec::new(),
            debugger_request,
        };
        let mut state = self.lock();
        state.queues.insert(args.queue_id, queue);
        state.notify(Exception::NewQueue);
    }

    /// Waits until the queue is not suspended, and removes it. `close` runs before the queue's thread is woken.
    pub(crate) fn remove_queue(&self, id: u32, close: impl FnOnce()) {
        let mut state = self.wait_while(self.lock(), |state| state.is_suspended(id));
        close();
        if let Some(queue) = state.queues.remove(&id)
            && state.notify(Exception::QueueDeleted)
        {
            state.devices[queue.gpu.index()].exceptions |= Exception::QueueDeleted.mask();
        }
        self.changed.notify_all();
    }

    /// Ends every present and future wait of a queue for the debugger.
    pub(crate) fn halt(&self) {
        self.lock().halted = true;
        self.changed.notify_all();
    }

    /// Gives an exception of a queue to the debugger, if one wants it.
    pub(crate) fn offer_exception(&self, queue: u32, exception: Exception) -> bool {
        let mut state = self.lock();
        state.notify(exception) && state.queues.get_mut(&queue).map(|it| it.exceptions |= exception.mask()).is_some()
    }

    /// Tells the debugger of waves that have stopped.
    pub(crate) fn report_stops(&self, queue: u32, stops: Vec<CaughtException>) {
        let state = &mut *self.lock();
        let (Some(attachment), Some(queue)) = (&state.attachment, state.queues.get_mut(&queue)) else { return };
        for caught in stops {
            queue.exceptions |= caught.exception.mask();
            if let Some(fault) = caught.memory_fault {
                let device = &mut state.devices[queue.gpu.index()];
                device.exceptions |= Exception::DeviceMemoryViolation.mask();
                device.memory_fault = Some(fault);
            }
            queue.caught.retain(|earlier| earlier.exception != caught.exception);
            queue.caught.push(caught);
        }
        attachment.notify();
    }

    /// Waits until the queue is not suspended, and records that it has waves.
    pub(crate) fn begin_kernel(&self, queue: u32) {
        self.wait_while(self.lock(), |state| state.is_suspended(queue)).set_waves(queue, Waves::Running);
    }

    pub(crate) fn end_kernel(&self, queue: u32) {
        let mut state = self.lock();
        state.set_waves(queue, Waves::None);
        if state.is_suspended(queue) {
            self.changed.notify_all();
        }
    }

    /// What the debugger now wants of the queue's kernel, or `None` with no debugger. This clears the queue's request
    /// to pause, unless the queue has yet to suspend.
    pub(crate) fn settings(&self, queue: u32) -> Option<DebugSettings> {
        let state = self.lock();
        let queue = state.queues.get(&queue)?;
        queue.debugger_request.store(queue.suspended, Ordering::Relaxed);
        let attachment = state.attachment.as_ref().filter(|_| state.runtime.enabled != 0)?;
        let mut control = Control::default();
        control.resident_waves = state.resident_waves;
        control.one_thread = true;
        control.hold_new_waves = attachment.hold_new_waves;
        control.exceptions = attachment.traps as u8;
        control.watchpoints = state.devices[queue.gpu.index()].watchpoints.clone();
        Some(DebugSettings {
            attachment: state.attachments,
            format: state.format?,
            control,
            subscribed: attachment.subscribed,
            precise_memory: attachment.flags & PRECISE_MEMORY != 0,
            suspend_into: queue.save_area.clone().filter(|_| queue.suspended),
        })
    }

    /// Says that the queue's waves are saved, and waits until they are to be restored.
    pub(crate) fn wait_while_suspended(&self, id: u32) {
        let mut state = self.lock();
        if state.is_suspended(id) {
            state.set_waves(id, Waves::Saved);
            self.changed.notify_all();
            let is_saved = |state: &DebugState| state.queues.get(&id).is_some_and(|queue| queue.waves == Waves::Saved);
            drop(self.wait_while(state, |state| !state.halted && is_saved(state)));
        }
    }

    /// Waits until the debugger wants something of a queue whose waves cannot run.
    pub(crate) fn wait_for_debugger_request(&self, id: u32) {
        let has_no_request = |queue: &QueueState| !queue.debugger_request.load(Ordering::Relaxed);
        drop(self.wait_while(self.lock(), |state| !state.halted && state.queues.get(&id).is_some_and(has_no_request)));
    }
}
