//! Dispatch packets: a kernel's run on the emulator, with the effects of ROCr's trap handler.

use std::sync::atomic::Ordering;

use wavetap_emu::{ABORT_TRAP, Dispatch, FaultKind, Host, Outcome, StartError};
use wavetap_isa::Generation;

use super::{Queue, Stop, debugged};
use crate::abi::Exception;
use crate::incident::Incident;
use crate::memory::PageFault;

pub(super) fn run(queue: &Queue, mut dispatch: Dispatch) -> Result<(), Stop> {
    let machine = &*queue.machine;
    let device = &machine.gpu(queue.gpu).device;
    let checked = machine.observer.starting(device, &dispatch);
    // Finding the quirks is slow, and the only one so far concerns strict mode on gfx12.
    if checked.checks.strict && machine.config.target.chip().generation() >= Generation::Gfx12 {
        dispatch.quirks = machine.observer.quirks_of(dispatch.kernel_object);
    }
    let _running = machine.begin_kernel();
    let host_memory = queue.space().use_host_memory();
    let mut execution = device.start_with(&dispatch, checked.checks.clone()).map_err(|error| {
        let exception = match error {
            StartError::Block(_) => Exception::InvalidWorkgroupSize,
            StartError::Grid => Exception::InvalidDimensions,
            StartError::Lds { .. } | StartError::Scratch { .. } => Exception::InvalidLdsSize,
            _ => Exception::InvalidCode,
        };
        queue.invalid(exception, format_args!("a dispatch cannot start: {error}"))
    })?;
    let outcome = debugged::run(queue, &dispatch, &mut execution);
    drop(host_memory);
    machine.observer.executed(&dispatch, execution.stats(), checked);
    let kernel = dispatch.kernel_object;

    match outcome {
        Ok(Outcome::Finished) => Ok(()),
        Ok(Outcome::Paused) => {
            if machine.is_halted() {
                machine.observer.incident(Incident::Halted { kernel, execution: &execution });
            }
            Err(Stop::Closed)
        }
        Err(fault) => {
            machine.observer.incident(Incident::Fault { kernel, fault: &fault });
            Err(as_on_hardware(&fault.kind, fault.pc))
        }
    }
}

/// What the runtime would hear from a real GPU after this fault.
fn as_on_hardware(kind: &FaultKind, pc: u64) -> Stop {
    match *kind {
        FaultKind::Memory { address, .. } if address >> 48 != 0 => Stop::Exception(Exception::ApertureViolation),
        FaultKind::Memory { address, .. } => Stop::Wave(PageFault { address, write: false }),
        FaultKind::ReadOnly { address, .. } => Stop::Wave(PageFault { address, write: true }),
        FaultKind::Fetch => Stop::Wave(PageFault { address: pc, write: false }),
        FaultKind::Misaligned { .. } | FaultKind::Scratch { .. } => Stop::Exception(Exception::ApertureViolation),
        FaultKind::Undecodable { .. } | FaultKind::Illegal(_) => Stop::Exception(Exception::IllegalInstruction),
        FaultKind::Trap(id) if id != ABORT_TRAP => Stop::Exception(Exception::Trap),
        _ => Stop::Exception(Exception::Abort),
    }
}

impl Host for Queue {
    fn should_pause(&self) -> bool {
        self.is_closed() || self.debugger_request.load(Ordering::Relaxed)
    }

    fn polling(&self) {
        self.peers.look(&self.machine);
    }

    fn interrupt(&self, _data: u32) {
        self.machine.changes.announce();
        // A thread that a debugger has stopped may hold the events, and the wave must go on all the same.
        if !self.machine.events.try_interrupt() {
            let machine = self.machine.clone();
            self.machine.deferred.send(move || machine.events.interrupt());
        }
    }

    fn page_fault(&self, address: u64) -> bool {
        self.space().fault_in(address)
    }

    fn doorbell(&self) -> u32 {
        self.args.queue_id
    }

    fn compiled(&self, pc: u64, host_code: std::ops::Range<usize>) {
        self.machine.observer.compiled(pc, host_code);
    }
}
