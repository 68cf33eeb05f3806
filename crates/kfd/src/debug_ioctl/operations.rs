//! The operations of `AMDKFD_IOC_DBG_TRAP`.
//!
//! These run while the program's threads may be stopped anywhere, so they take no lock but the debugger's own.

use std::fs::File;
use std::mem;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use wavetap_emu::debug::Watchpoint;
use zerocopy::{FromBytes, IntoBytes};

use crate::abi::debug::{
    ClearWatch, DeviceEntry, Enable, Event, ExceptionQuery, LaunchOverride, QUEUE_ERROR, QUEUE_INVALID, QueueEntry,
    SetWatch, Snapshot, Suspend, Trap, operation, truncated,
};
use crate::abi::{Errno, Exception, queue_type};
use crate::debug::{Attachment, DebugState, DeviceState, PRECISE_MEMORY, QueueState, SaveArea, Waves};
use crate::incident::Incident;
use crate::machine::Machine;
use crate::queue::Queues;
use crate::topology::device_entry;

/// The traps that a debugger can turn on for new waves: the arithmetic ones, and address watch.
const TRAPS: u32 = 0xff;
/// `KFD_DBG_TRAP_FLAG_SINGLE_ALU_OP`. Arithmetic exceptions are always precise.
const PRECISE_ARITHMETIC: u32 = 2;
/// A queue saves its waves within moments. This only keeps a debugger from hanging if one never does.
const SUSPEND_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Operations {
    pub machine: Arc<Machine>,
    pub queues: Arc<Queues>,
}

impl Operations {
    /// Serves one request. `array` holds the array that its operands point to, before and after. Returns the ioctl's
    /// result.
    pub(super) fn serve(&self, trap: &mut Trap, array: &mut Vec<u8>, notifier: Option<File>) -> Result<u32, Errno> {
        let debugger = &self.machine.debugger;
        let mut guard = debugger.lock();
        let state = &mut *guard;
        if trap.operation == operation::ENABLE {
            *array = trap.with(|args| self.enable(state, args, notifier.ok_or(Errno::BAD_FILE)?))?;
            return Ok(0);
        }
        let pending = state.pending();
        let attachment = state.attachment.as_mut().ok_or(Errno::INVALID)?;
        if operation::needs_runtime(trap.operation) && state.runtime.enabled == 0 {
            return Err(Errno::NOT_PERMITTED);
        }
        match trap.operation {
            operation::DISABLE => disable(state),
            operation::SEND_RUNTIME_EVENT => self.send(state, trap.operands())?,
            operation::SET_EXCEPTIONS_ENABLED => {
                attachment.subscribed = trap.operands();
                if pending & attachment.subscribed != 0 {
                    attachment.notify();
                }
            }
            operation::SET_WAVE_LAUNCH_OVERRIDE => trap.with(|args| override_traps(attachment, args))?,
            operation::SET_WAVE_LAUNCH_MODE => {
                attachment.hold_new_waves = match trap.operands::<u32>() {
                    0 => false,
                    1 => true,
                    _ => return Err(Errno::INVALID),
                }
            }
            operation::SET_FLAGS => trap.with(|flags| set_flags(attachment, flags))?,
            operation::SET_NODE_ADDRESS_WATCH => trap.with(|args| self.set_watch(state, args))?,
            operation::CLEAR_NODE_ADDRESS_WATCH => {
                let ClearWatch { gpu_id, id } = trap.operands();
                let slot = self.device(state, gpu_id)?.watchpoints.get_mut(id as usize);
                slot.and_then(Option::take).ok_or(Errno::INVALID)?;
            }
            operation::SUSPEND_QUEUES => {
                drop(guard);
                return with_ids(array, |ids| self.suspend(ids, trap.operands::<Suspend>().clear));
            }
            operation::RESUME_QUEUES => return with_ids(array, |ids| self.resume(state, ids)),
            operation::QUERY_DEBUG_EVENT => return trap.with(|args| self.next_event(state, args)).map(|()| 0),
            operation::QUERY_EXCEPTION_INFO => return fill(array, trap.with(|args| self.exception_info(state, args))),
            operation::GET_QUEUE_SNAPSHOT => return fill(array, trap.with(|args| self.queue_snapshot(state, args))),
            operation::GET_DEVICE_SNAPSHOT => return fill(array, trap.with(|args| self.device_snapshot(state, args))),
            _ => return Err(Errno::INVALID),
        }
        // The operations that come here have changed the settings for running kernels.
        state.queues.values().for_each(QueueState::request_pause);
        debugger.changed.notify_all();
        Ok(0)
    }

    /// Lets the program go on without its debugger, which has gone.
    pub(super) fn detach(&self) {
        disable(&mut self.machine.debugger.lock());
        self.machine.debugger.changed.notify_all();
    }

    fn enable(&self, state: &mut DebugState, args: &mut Enable, notifier: File) -> Result<Vec<u8>, Errno> {
        if state.attachment.is_some() {
            return Err(Errno::ALREADY);
        }
        self.machine.config.gpu_ids().for_each(|gpu| self.machine.gpu(gpu).space.admit_debugger());
        if state.format.is_none() {
            self.machine.observer.incident(Incident::Undebuggable(self.machine.config.target.chip()));
        }
        state.attachment =
            Some(Attachment { notifier, subscribed: args.exceptions, hold_new_waves: false, traps: 0, flags: 0 });
        state.attachments += 1;
        state.devices.iter_mut().for_each(|device| device.exceptions = Exception::NewDevice.mask());
        Ok(truncated(&state.runtime, &mut args.info_size))
    }

    fn device<'a>(&self, state: &'a mut DebugState, gpu_id: u32) -> Result<&'a mut DeviceState, Errno> {
        Ok(&mut state.devices[self.machine.config.gpu_id(gpu_id).ok_or(Errno::NO_DEVICE)?.index()])
    }

    /// Passes exceptions on to the runtime.
    fn send(&self, state: &mut DebugState, Event { exceptions, gpu_id, queue_id }: Event) -> Result<(), Errno> {
        if exceptions & Exception::Runtime.mask() != 0 {
            state.runtime_waits = false;
        }
        let mut memory_fault = None;
        if exceptions & Exception::DeviceMemoryViolation.mask() != 0 {
            memory_fault = self.device(state, gpu_id)?.memory_fault;
        }
        let (mut exceptions, mut fault) = (exceptions & Exception::OF_QUEUES, None);
        if exceptions != 0 {
            let caught = &mut state.queues.get_mut(&queue_id).ok_or(Errno::INVALID)?.caught;
            if let Some(caught) = caught.iter_mut().find(|caught| caught.exception.mask() & exceptions != 0) {
                // The debugger passes it on for every wave that has met it, but the user should read of it once.
                (fault, memory_fault) = (caught.fault.take(), caught.memory_fault.or(memory_fault));
                // After a memory violation the runtime waits for a page fault, but a stack overflow causes none.
                if caught.exception == Exception::MemoryViolation && caught.memory_fault.is_none() {
                    (exceptions, memory_fault) = (Exception::ApertureViolation.mask(), None);
                }
            }
        }
        let (machine, queues) = (self.machine.clone(), self.queues.clone());
        self.machine.deferred.send(move || {
            if let Some((kernel, fault)) = &fault {
                machine.observer.incident(Incident::Fault { kernel: *kernel, fault });
            }
            match memory_fault {
                Some(fault) => machine.events.memory_fault(fault),
                None if exceptions != 0 => queues.raise(queue_id, exceptions),
                None => {}
            }
        });
        Ok(())
    }

    fn set_watch(&self, state: &mut DebugState, args: &mut SetWatch) -> Result<(), Errno> {
        let (loads, stores, atomics) = match args.mode {
            0 => (true, false, false),
            1 => (false, true, true),
            2 => (false, false, true),
            3 => (true, true, true),
            _ => return Err(Errno::INVALID),
        };
        // The mask has the address bits that must match.
        let size = i64::from(args.mask).wrapping_neg() as u64;
        let start = args.address & size.wrapping_neg();
        let end = start.checked_add(size).filter(|_| size.is_power_of_two()).ok_or(Errno::INVALID)?;
        let slots = &mut self.device(state, args.gpu_id)?.watchpoints;
        let free = slots.iter().position(Option::is_none).ok_or(Errno::NO_MEMORY)?;
        slots[free] = Some(Watchpoint { range: start..end, loads, stores, atomics });
        args.id = free as u32;
        Ok(())
    }

    /// Returns when the waves of these queues are in their save areas.
    fn suspend(&self, ids: &mut [u32], clear: u64) {
        let debugger = &self.machine.debugger;
        let mut state = debugger.lock();
        for id in &mut *ids {
            // A new queue, which the debugger has not been told of, may have the ID of a destroyed one that it knows.
            match state.queues.get_mut(id).filter(|queue| queue.exceptions & Exception::NewQueue.mask() == 0) {
                Some(queue) => {
                    queue.suspended = true;
                    queue.request_pause();
                }
                None => *id |= QUEUE_INVALID,
            }
        }
        debugger.changed.notify_all();
        let runs = |queue: &QueueState| queue.waves == Waves::Running && queue.save_area.is_some();
        let any_runs = |state: &mut DebugState| ids.iter().filter_map(|id| state.queues.get(id)).any(runs);
        state = debugger
            .changed
            .wait_timeout_while(state, SUSPEND_TIMEOUT, any_runs)
            .unwrap_or_else(PoisonError::into_inner)
            .0;
        for id in ids {
            if let Some(queue) = state.queues.get_mut(id) {
                queue.exceptions &= !clear;
                *id |= if runs(queue) { QUEUE_ERROR } else { 0 };
            }
        }
    }

    fn resume(&self, state: &mut DebugState, ids: &mut [u32]) {
        for id in ids {
            match state.queues.get_mut(id) {
                Some(queue) => resume(queue),
                None => *id |= QUEUE_INVALID,
            }
        }
        self.machine.debugger.changed.notify_all();
    }

    /// Finds a source of exceptions that the debugger has asked for, and clears those in `args`.
    fn next_event(&self, state: &mut DebugState, args: &mut Event) -> Result<(), Errno> {
        let subscribed = state.attachment.as_ref().map_or(0, |attachment| attachment.subscribed);
        let queues = state.queues.iter_mut().map(|(&id, queue)| (&mut queue.exceptions, queue.gpu.raw(), id));
        let devices = state.devices.iter_mut().zip(self.machine.config.gpu_ids());
        let devices = devices.map(|(device, id)| (&mut device.exceptions, id.raw(), 0));
        let mut sources = queues.chain(devices).chain([(&mut state.exceptions, 0, 0)]);
        let (exceptions, gpu_id, queue_id) = sources.find(|source| *source.0 & subscribed != 0).ok_or(Errno::AGAIN)?;
        let left = *exceptions & !args.exceptions;
        *args = Event { exceptions: mem::replace(exceptions, left), gpu_id, queue_id };
        Ok(())
    }

    fn exception_info(&self, state: &mut DebugState, args: &mut ExceptionQuery) -> Result<Vec<u8>, Errno> {
        let mask = 1u64.checked_shl(args.code.wrapping_sub(1)).ok_or(Errno::INVALID)?;
        let (exceptions, info) = if mask & Exception::OF_QUEUES != 0 {
            (&mut state.queues.get_mut(&args.source).ok_or(Errno::INVALID)?.exceptions, None)
        } else if mask & Exception::OF_DEVICES != 0 {
            let DeviceState { exceptions, memory_fault, .. } = self.device(state, args.source)?;
            let fault = memory_fault.filter(|_| mask == Exception::DeviceMemoryViolation.mask());
            (exceptions, fault.map(|fault| truncated(&fault, &mut args.info_size)))
        } else {
            let is_runtime = mask == Exception::Runtime.mask();
            (&mut state.exceptions, is_runtime.then(|| truncated(&state.runtime, &mut args.info_size)))
        };
        if *exceptions & mask == 0 {
            return Err(Errno::NO_DATA);
        }
        *exceptions &= if args.clear != 0 { !mask } else { !0 };
        Ok(info.unwrap_or_else(|| truncated(&(), &mut args.info_size)))
    }

    fn queue_snapshot(&self, state: &mut DebugState, args: &mut Snapshot) -> Result<Vec<u8>, Errno> {
        let mut entries = Vec::new();
        for queue in state.queues.values_mut() {
            if queue.save_area.is_none() && queue.args.queue_type == queue_type::AQL && state.format.is_some() {
                queue.save_area = Some(Arc::new(SaveArea::new(&self.machine.gpu(queue.gpu).space)?));
            }
            entries.push(QueueEntry {
                exceptions: queue.exceptions,
                ring: queue.args.ring,
                write_pointer: queue.args.write_pointer,
                read_pointer: queue.args.read_pointer,
                save_area: queue.save_area.as_ref().map_or(0, |area| area.address()),
                queue_id: queue.args.queue_id,
                gpu_id: queue.gpu.raw(),
                ring_size: queue.args.ring_size,
                queue_type: queue.args.queue_type,
                save_area_size: queue.save_area.as_ref().map_or(0, |_| SaveArea::SIZE),
                _pad: 0,
            });
        }
        state.queues.values_mut().take(args.count as usize).for_each(|queue| queue.exceptions &= !args.clear);
        Ok(args.fill(&entries))
    }

    fn device_snapshot(&self, state: &mut DebugState, args: &mut Snapshot) -> Result<Vec<u8>, Errno> {
        let config = &self.machine.config;
        let entry =
            |(id, device): (_, &DeviceState)| DeviceEntry { exceptions: device.exceptions, ..device_entry(config, id) };
        let entries: Vec<_> = config.gpu_ids().zip(&state.devices).map(entry).collect();
        state.devices.iter_mut().take(args.count as usize).for_each(|device| device.exceptions &= !args.clear);
        Ok(args.fill(&entries))
    }
}

fn disable(state: &mut DebugState) {
    (state.attachment, state.runtime_waits, state.exceptions) = (None, false, 0);
    state.devices.fill(DeviceState::default());
    for queue in state.queues.values_mut() {
        (queue.exceptions, queue.caught) = (0, Vec::new());
        resume(queue);
        queue.request_pause();
    }
}

fn resume(queue: &mut QueueState) {
    queue.suspended = false;
    if queue.waves == Waves::Saved {
        queue.waves = Waves::Running;
    }
}

/// Replaces the flags, and leaves the old ones in `flags`.
fn set_flags(attachment: &mut Attachment, flags: &mut u32) -> Result<(), Errno> {
    if *flags & !(PRECISE_MEMORY | PRECISE_ARITHMETIC) != 0 {
        return Err(Errno::DENIED);
    }
    mem::swap(flags, &mut attachment.flags);
    Ok(())
}

/// Sets the requested bits of the traps for new waves. Leaves the old bits in `args`, and which bits can be set.
fn override_traps(attachment: &mut Attachment, args: &mut LaunchOverride) -> Result<(), Errno> {
    match (args.mode, args.requested & !TRAPS) {
        (2.., _) => return Err(Errno::INVALID),
        (_, 1..) => return Err(Errno::DENIED),
        _ => {}
    }
    let traps = args.traps & args.requested | attachment.traps & !args.requested;
    (args.traps, args.requested) = (mem::replace(&mut attachment.traps, traps), TRAPS);
    Ok(())
}

/// Has `mark` mark the queue IDs for which an operation fails, and counts the others.
fn with_ids(array: &mut [u8], mark: impl FnOnce(&mut [u32])) -> Result<u32, Errno> {
    let mut ids = array.chunks(4).map(u32::read_from_bytes).collect::<Result<Vec<_>, _>>().or(Err(Errno::INVALID))?;
    mark(&mut ids);
    array.copy_from_slice(ids.as_bytes());
    Ok(ids.iter().filter(|&id| id & (QUEUE_INVALID | QUEUE_ERROR) == 0).count() as u32)
}

fn fill(array: &mut Vec<u8>, contents: Result<Vec<u8>, Errno>) -> Result<u32, Errno> {
    *array = contents?;
    Ok(0)
}
