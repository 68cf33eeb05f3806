//! Stops and resumes waves through amd-dbgapi.
//!
//! A breakpoint stays in the code while a wave steps over it, because other waves may be running and must not miss it.
//! The wave executes a copy of the instruction in a separate buffer, which is called displaced stepping.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::abi::{self, DisplacedId, Status, WaveCreation};
use super::gpus::Gpus;
use super::library::{call, none_if, take_allocation};
use crate::Result;
use crate::error::command_error;
use crate::target::{Event, Register, ResumeMode, Signal, Stop, WatchId, WaveId};

/// Bits of `amd_dbgapi_wave_stop_reasons_t`.
const BREAKPOINT: u32 = 1 << 0;
const WATCHPOINT: u32 = 1 << 1;
const SINGLE_STEP: u32 = 1 << 2;

/// The stop reasons that are exceptions, most severe first. Each has the signal that GDB reports for it, and a cause if
/// the signal alone does not tell it.
const SIGNALS: [(u32, Signal, Option<&str>); 15] = [
    (1 << 14, Signal::BUS, None),
    (1 << 13, Signal::SEGV, None),
    (1 << 15, Signal::ILL, None),
    (1 << 9, Signal::FPE, Some("integer division by zero")),
    (1 << 8, Signal::FPE, Some("invalid operation")),
    (1 << 4, Signal::FPE, Some("division by zero")),
    (1 << 5, Signal::FPE, Some("overflow")),
    (1 << 6, Signal::FPE, Some("underflow")),
    (1 << 3, Signal::FPE, Some("denormal input")),
    (1 << 7, Signal::FPE, Some("inexact result")),
    (1 << 11, Signal::ABRT, None),
    (1 << 10, Signal::TRAP, None),
    (1 << 12, Signal::TRAP, None),
    (1 << 16, Signal::BUS, Some("uncorrectable ECC error")),
    (1 << 17, Signal::ABRT, Some("fatal halt")),
];

/// What each wave of a process is doing, as far as the debugger knows.
pub(super) struct Waves {
    /// The stopped waves. A wave that has reported its stop has that PC here, and steps over a breakpoint there when it
    /// is resumed.
    stopped: BTreeMap<WaveId, Option<u64>>,
    /// The waves that were resumed. One that has ended stays here until the next time that all waves are stopped.
    resumed: BTreeSet<WaveId>,
    /// The waves that are in a displaced step over a breakpoint.
    displaced: BTreeMap<WaveId, DisplacedId>,
    /// The waves that need a displaced step, and wait for a free buffer.
    awaiting_buffer: Vec<(WaveId, ResumeMode)>,
    /// The waves that were asked to stop, and have not reported a stop yet.
    stopping: BTreeSet<WaveId>,
    /// The waves that the session has asked to step.
    stepping: BTreeSet<WaveId>,
    /// The stopped waves with an exception that has not been delivered to the runtime.
    faulted: BTreeMap<WaveId, Signal>,
    /// Whether waves may have started that the debugger has not listed yet.
    may_have_new_waves: bool,
}

impl Default for Waves {
    fn default() -> Self {
        let (stopped, resumed, displaced, awaiting_buffer, stopping, stepping, faulted) = Default::default();
        Self { stopped, resumed, displaced, awaiting_buffer, stopping, stepping, faulted, may_have_new_waves: true }
    }
}

impl Waves {
    pub(super) fn stopped(&self) -> impl Iterator<Item = WaveId> {
        self.stopped.keys().copied()
    }

    /// Whether wave creation has been allowed since all waves were last stopped.
    pub(super) fn may_have_new_waves(&self) -> bool {
        self.may_have_new_waves
    }

    pub(super) fn are_stopping(&self) -> bool {
        !self.stopping.is_empty()
    }
}

impl Gpus {
    pub(super) fn allow_new_waves(&mut self) -> Result<()> {
        self.waves.may_have_new_waves = true;
        Ok(call!(self.library, process_set_wave_creation(self.process, WaveCreation::Normal))?)
    }

    pub(super) fn resume(&mut self, wave: WaveId, mode: ResumeMode, signal: Option<Signal>) -> Result<()> {
        let exceptions = signal.map_or(Ok(0), |signal| {
            let bit = Signal::WAVE_EXCEPTIONS.iter().position(|&it| it == signal);
            bit.map(|bit| 1 << bit).ok_or_else(|| command_error!("A wave cannot be given {}.", signal.name()))
        })?;
        self.waves.faulted.remove(&wave);
        // The wave no longer exists if its queue was destroyed.
        let Some(pc) = none_if(Status::INVALID_WAVE_ID, self.library.get(wave, abi::wave::PC))? else {
            self.waves.stopped.remove(&wave);
            return Ok(());
        };
        let steps_over_breakpoint =
            signal.is_none() && (mode == ResumeMode::Step || self.waves.stopped.get(&wave) == Some(&Some(pc)));
        if let Some(instruction) = self.code.original_bytes(pc).filter(|_| steps_over_breakpoint) {
            let mut id = DisplacedId::default();
            // SAFETY: the library reads as many bytes as a breakpoint instruction has, which is the length of
            // `instruction`.
            let started = unsafe { call!(self.library, displaced_stepping_start(wave, instruction.as_ptr(), &mut id)) };
            match started {
                Err(failure) if failure.status == Status::NO_DISPLACED_STEPPING_BUFFER => {
                    self.waves.awaiting_buffer.push((wave, mode));
                    return Ok(());
                }
                // An illegal instruction cannot be displaced. Remove the breakpoint, so that it runs in place and
                // raises its exception, which ends the program anyway.
                Err(failure) if failure.status == Status::ILLEGAL_INSTRUCTION => self.remove_breakpoint(pc)?,
                started => started.map(|()| _ = self.waves.displaced.insert(wave, id))?,
            }
        }
        let steps = mode == ResumeMode::Step || self.waves.displaced.contains_key(&wave);
        call!(self.library, wave_resume(wave, steps.into(), exceptions))?;
        self.waves.stopped.remove(&wave);
        self.waves.resumed.insert(wave);
        if mode == ResumeMode::Step {
            self.waves.stepping.insert(wave);
        }
        Ok(())
    }

    /// Resumes the faulted waves with their exceptions, before detaching. The library would leave them halted, and the
    /// program would wait for them for ever.
    pub(super) fn raise_exceptions(&mut self) -> Result<()> {
        let faulted = mem::take(&mut self.waves.faulted);
        faulted.into_iter().try_for_each(|(wave, signal)| self.resume(wave, ResumeMode::Run, Some(signal)))
    }

    /// Asks every running wave to stop, and lets no new one start.
    pub(super) fn request_stop(&mut self) -> Result<()> {
        if self.is_runtime_unloaded {
            self.waves = Waves::default();
            return Ok(());
        }
        self.waves.awaiting_buffer.clear();
        if !mem::take(&mut self.waves.may_have_new_waves) && self.waves.resumed.is_empty() {
            return Ok(());
        }
        call!(self.library, process_set_wave_creation(self.process, WaveCreation::Stop))?;
        let mut alive = BTreeSet::from_iter(self.library.list(self.library.functions.process_wave_list, self.process)?);
        self.waves.stopped.retain(|wave, _| alive.remove(wave));
        self.waves.resumed.clear();
        for wave in alive {
            if none_if(Status::INVALID_WAVE_ID, call!(self.library, wave_stop(wave)))?.is_some() {
                self.waves.stopping.insert(wave);
            }
        }
        Ok(())
    }

    /// Records that a wave has stopped, and returns the event for the session, if there is one.
    pub(super) fn on_stop(&mut self, wave: WaveId) -> Result<Option<Event>> {
        let Some(reasons) = none_if(Status::INVALID_WAVE_ID, self.library.get(wave, abi::wave::STOP_REASONS))? else {
            return self.on_end(wave);
        };
        let was_stop_requested = self.waves.stopping.remove(&wave);
        let was_stepping = self.waves.stepping.remove(&wave);
        self.waves.resumed.remove(&wave);
        let displaced = self.waves.displaced.remove(&wave);
        if let Some(id) = displaced {
            call!(self.library, displaced_stepping_complete(wave, id))?;
        }
        let stop = match SIGNALS.iter().find(|(bit, ..)| reasons & bit != 0) {
            Some(&(_, signal, cause)) => Some(Stop::Signal { signal, cause: cause.map(String::from), lane: None }),
            None if reasons & BREAKPOINT != 0 => Some(self.rewind_to_breakpoint(wave)?),
            None if reasons & WATCHPOINT != 0 => Some(Stop::Watchpoint(self.watchpoints_of(wave)?)),
            None => (reasons & SINGLE_STEP != 0 && was_stepping).then_some(Stop::Stepped),
        };
        if let Some(Stop::Signal { signal, .. }) = stop
            && signal != Signal::TRAP
        {
            self.waves.faulted.insert(wave, signal);
        }
        // A wave that was interrupted before its displaced step ran is still at the breakpoint that it reported.
        let has_reported = stop.is_some() || displaced.is_some() && reasons == 0;
        let pc = has_reported.then(|| self.library.get(wave, abi::wave::PC)).transpose()?;
        self.waves.stopped.insert(wave, pc);
        if displaced.is_some() && !was_stop_requested {
            if stop.is_none() {
                self.resume(wave, ResumeMode::Run, None)?;
            }
            self.resume_queued()?;
        }
        Ok(stop.map(|stop| Event::Stopped(wave, stop)))
    }

    /// Records that a wave has ended before it could complete a step or a stop request.
    fn on_end(&mut self, wave: WaveId) -> Result<Option<Event>> {
        self.waves.stopping.remove(&wave);
        self.waves.resumed.remove(&wave);
        if self.waves.displaced.remove(&wave).is_some() {
            self.resume_queued()?;
        }
        Ok(self.waves.stepping.remove(&wave).then_some(Event::Ended(wave)))
    }

    fn resume_queued(&mut self) -> Result<()> {
        mem::take(&mut self.waves.awaiting_buffer)
            .into_iter()
            .try_for_each(|(wave, mode)| self.resume(wave, mode, None))
    }

    /// Moves a wave's PC back to the breakpoint that it has executed.
    fn rewind_to_breakpoint(&self, wave: WaveId) -> Result<Stop> {
        let architecture = self.library.get(wave, abi::wave::ARCHITECTURE)?;
        let past = self.library.get(architecture, abi::architecture::PC_AFTER_BREAKPOINT)?;
        let address = self.library.get(wave, abi::wave::PC)?.wrapping_sub(past);
        if self.code.original_bytes(address).is_none() && self.is_trap(architecture, address)? {
            // The breakpoint instruction is part of the program, not one that the debugger inserted.
            return Ok(Stop::Signal { signal: Signal::TRAP, cause: None, lane: None });
        }
        self.set_register(wave, &Register::Pc, &address.to_le_bytes())?;
        Ok(Stop::Breakpoint)
    }

    fn watchpoints_of(&self, wave: WaveId) -> Result<Vec<WatchId>> {
        let list = self.library.get(wave, abi::wave::WATCHPOINTS)?;
        // SAFETY: the query returns an allocation of `count` IDs, which the caller must free.
        Ok(unsafe { take_allocation(list.ids, list.count) }.into_iter().map(|id| WatchId(id.0)).collect())
    }
}
