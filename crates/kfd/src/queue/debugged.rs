//! Runs a kernel so that a debugger can attach and detach at any time.

use std::sync::atomic::Ordering;

use wavetap_emu::debug::Stop as WaveStop;
use wavetap_emu::{ABORT_TRAP, Dispatch, Execution, Fault, FaultKind, Outcome, Wave};

use super::Queue;
use crate::abi::Exception;
use crate::config::MAX_DEBUGGED_WAVES;
use crate::debug::{CaughtException, DebugSettings, SavedWaves};
use crate::incident::Incident;
use crate::memory::PageFault;

/// Fields of `amd_queue_t`, by their distance from its read pointer.
const SCRATCH_SIZE_REGISTER: u64 = 12;
const SCRATCH_ADDRESS: u64 = 32;

type KernelResult = Result<Outcome, Box<Fault>>;

/// Like [`Execution::run`], but this pauses only when the queue is closed.
pub(super) fn run(queue: &Queue, dispatch: &Dispatch, execution: &mut Execution) -> KernelResult {
    let (debugger, id) = (&queue.machine.debugger, queue.args.queue_id);
    if dispatch.registers.is_some() {
        // A debugger finds a wave's dispatch through its AQL packet, so it cannot be shown these.
        return run_unseen(queue, execution);
    }
    debugger.begin_kernel(id);
    let result = loop {
        let result = match debugger.settings(id) {
            None => execution.run(queue),
            Some(_) if dispatch.is_cooperative && exceeds_save_area(queue, dispatch) => {
                let packet =
                    format_args!("a cooperative grid of more than {MAX_DEBUGGED_WAVES} waves under a debugger");
                queue.unsupported(Exception::Abort, packet);
                break Ok(Outcome::Paused);
            }
            Some(settings) => DebuggedKernel::new(queue, dispatch, execution, settings).run(),
        };
        if queue.is_closed() || !matches!(result, Ok(Outcome::Paused)) {
            break result;
        }
    };
    debugger.end_kernel(id);
    result
}

fn run_unseen(queue: &Queue, execution: &mut Execution) -> KernelResult {
    loop {
        match execution.run(queue) {
            Ok(Outcome::Paused) if !queue.is_closed() => queue.debugger_request.store(false, Ordering::Relaxed),
            result => return result,
        }
    }
}

/// Whether the grid has more waves than a debugger can be shown at once.
fn exceeds_save_area(queue: &Queue, dispatch: &Dispatch) -> bool {
    let lanes = queue.machine.config.target.chip().default_wave_size().lanes();
    let groups = dispatch.grid.iter().zip(dispatch.block).map(|(&items, size)| u128::from(items.div_ceil(size.into())));
    let items: u32 = dispatch.block.iter().map(|&size| u32::from(size)).product();
    groups.product::<u128>() * u128::from(items.div_ceil(lanes)) > MAX_DEBUGGED_WAVES.into()
}

/// A kernel under one debugger.
struct DebuggedKernel<'a, 'device> {
    queue: &'a Queue,
    kernel: u64,
    execution: &'a mut Execution<'device>,
    settings: DebugSettings,
    waves: SavedWaves,
}

impl<'a, 'device> DebuggedKernel<'a, 'device> {
    fn new(
        queue: &'a Queue,
        dispatch: &Dispatch,
        execution: &'a mut Execution<'device>,
        settings: DebugSettings,
    ) -> Self {
        let packet = ((dispatch.packet - queue.args.ring) / 64) as u32;
        let items: u32 = dispatch.block.iter().map(|&size| u32::from(size)).product();
        let waves = SavedWaves::new(settings.format, packet, items);
        Self { queue, kernel: dispatch.kernel_object, execution, settings, waves }
    }

    /// Returns [`Outcome::Paused`] when the debugger has detached, or the queue is closed.
    fn run(mut self) -> KernelResult {
        let (debugger, id) = (&self.queue.machine.debugger, self.queue.args.queue_id);
        // Waves get a turn between any two suspensions, however quickly those follow each other.
        let mut has_had_turn = true;
        loop {
            self.execution.debug(Some(self.settings.control.clone()));
            if has_had_turn && let Some(area) = &self.settings.suspend_into {
                if let Some(ring) = self.waves.save(self.execution, area, self.settings.precise_memory) {
                    // This cannot fail: the fields lie beside the read pointer, which is mapped.
                    let _ = self.point_to_scratch(ring.address, ring.size_register);
                }
                debugger.wait_while_suspended(id);
                self.waves.restore(self.execution);
                has_had_turn = false;
            } else if self.execution.is_idle() {
                debugger.wait_for_debugger_request(id);
                has_had_turn = true;
            } else {
                if self.execution.run(self.queue)? == Outcome::Finished {
                    return Ok(Outcome::Finished);
                }
                self.report_stops()?;
                has_had_turn = true;
            }
            match debugger.settings(id).filter(|it| it.attachment == self.settings.attachment) {
                _ if self.queue.is_closed() => return Ok(Outcome::Paused),
                Some(settings) => self.settings = settings,
                None => return self.detach(),
            }
        }
    }

    fn detach(self) -> KernelResult {
        // The waves' scratch stays in the save area until debugging is turned off below, so the area must outlive that.
        let _area = self.waves.area();
        let unanswered = self.waves.release(self.execution);
        self.execution.debug(None);
        unanswered.map_or(Ok(Outcome::Paused), Err)
    }

    /// Tells the debugger where scratch is. The runtime has never set these fields, since the emulator supplies
    /// scratch.
    fn point_to_scratch(&self, address: u64, size_register: u32) -> Result<(), PageFault> {
        use std::sync::atomic::Ordering::Relaxed;
        let (space, read_pointer) = (self.queue.space(), self.queue.args.read_pointer);
        space.u64_at(read_pointer + SCRATCH_ADDRESS)?.store(address, Relaxed);
        space.u32_at(read_pointer + SCRATCH_SIZE_REGISTER)?.store(size_register, Relaxed);
        Ok(())
    }

    /// Tells the debugger of the waves that have stopped. A fault that it has not subscribed to is returned as an
    /// error, and goes to the runtime.
    fn report_stops(&mut self) -> Result<(), Box<Fault>> {
        let (queue, kernel) = (self.queue, self.kernel);
        let mut stops: Vec<CaughtException> = Vec::new();
        self.waves.new_stops(self.execution, |wave, stop| {
            if stops.iter().all(|caught| caught.exception != exception_of(stop)) {
                stops.push(describe_stop(queue, kernel, wave, stop));
            }
        });
        for CaughtException { exception, fault, .. } in &stops {
            let Some((_, fault)) = fault else { continue };
            if exception.mask() & self.settings.subscribed == 0 {
                return Err(Box::new(fault.clone()));
            }
            queue.machine.observer.incident(Incident::Caught { kernel, fault });
        }
        if !stops.is_empty() {
            queue.machine.debugger.report_stops(queue.args.queue_id, stops);
        }
        Ok(())
    }
}

/// The exception that ROCr's trap handler raises.
fn exception_of(stop: WaveStop) -> Exception {
    match stop {
        WaveStop::Trap(ABORT_TRAP) => Exception::Abort,
        WaveStop::Arithmetic(_) => Exception::MathError,
        WaveStop::MemoryViolation => Exception::MemoryViolation,
        WaveStop::AddressError => Exception::ApertureViolation,
        WaveStop::IllegalInstruction => Exception::IllegalInstruction,
        _ => Exception::Trap,
    }
}

fn describe_stop(queue: &Queue, kernel: u64, wave: &Wave, stop: WaveStop) -> CaughtException {
    let address = wave.fault().filter(|_| stop == WaveStop::MemoryViolation).and_then(|fault| match fault.kind {
        FaultKind::Memory { address, .. } | FaultKind::ReadOnly { address, .. } => Some(address),
        FaultKind::Fetch => Some(fault.pc),
        _ => None,
    });
    CaughtException {
        exception: exception_of(stop),
        fault: wave.fault().map(|fault| (kernel, fault.clone())),
        memory_fault: address.map(|address| queue.memory_exception(address)),
    }
}
