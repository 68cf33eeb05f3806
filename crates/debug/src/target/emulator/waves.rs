//! Runs waves on the emulator, and turns their stops into events.

use std::time::Instant;

use wavetap_emu::debug::{Register, Stop as Cause};
use wavetap_emu::{ABORT_TRAP, Outcome, Wave};
use wavetap_findings::Kind;
use wavetap_launch::Launch;

use super::Emulator;
use super::breakpoints::{self, Breakpoints};
use crate::error::command_error;
use crate::target::{Event, Exit, ResumeMode, Signal, Stop, WatchId, WaveId};
use crate::{Error, Result};

/// The bits of `TRAPSTS.EXCP` with their meanings, most severe first.
const ARITHMETIC: [(u8, &str); 7] = [
    (6, "integer division by zero"),
    (0, "invalid operation"),
    (2, "division by zero"),
    (3, "overflow"),
    (4, "underflow"),
    (1, "denormal input"),
    (5, "inexact result"),
];

/// Translates the emulator's stop causes into [`Stop`]s.
struct StopTranslator<'a> {
    breakpoints: &'a Breakpoints,
    watch_ids: [WatchId; 4],
    precise_memory: bool,
}

impl StopTranslator<'_> {
    /// Also moves the PC to where it would be under amd-dbgapi.
    fn stop(&self, wave: &mut Wave, launch: &Launch) -> Option<Stop> {
        let plain = |signal, cause: Option<&str>| Stop::Signal { signal, cause: cause.map(String::from), lane: None };
        let (cause, trap) = (wave.stop()?, wave.pc().wrapping_sub(breakpoints::SIZE));
        let signal = match cause {
            Cause::Requested => return None,
            Cause::Step => return Some(Stop::Stepped),
            Cause::Trap(breakpoints::TRAP) if self.breakpoints.contains(trap) => {
                wave.set_register(Register::Pc, trap);
                return Some(Stop::Breakpoint);
            }
            Cause::Trap(ABORT_TRAP) => return Some(plain(Signal::ABRT, None)),
            Cause::Trap(_) => return Some(plain(Signal::TRAP, None)),
            Cause::Watchpoints(hits) => {
                let hit = (0..).zip(self.watch_ids).filter(|(bit, _)| hits >> bit & 1 != 0);
                return Some(Stop::Watchpoint(hit.map(|(_, id)| id).collect()));
            }
            Cause::Arithmetic(raised) => {
                let gravest = ARITHMETIC.iter().find(|(bit, _)| raised >> bit & 1 != 0);
                return Some(plain(Signal::FPE, gravest.map(|&(_, name)| name)));
            }
            Cause::MemoryViolation => Signal::SEGV,
            Cause::AddressError => Signal::BUS,
            _ => Signal::ILL,
        };
        let fault = wave.fault()?;
        let finding = launch.explainer().cause(&fault.kind);
        // The kernel has called on the host, as `malloc` does. That is no bad pointer, although it looks like one.
        let signal = if signal == Signal::SEGV && finding.kind == Kind::Unsupported { Signal::ABRT } else { signal };
        let (cause, lane) = (Some(finding.explanation()), fault.lane.filter(|_| signal != Signal::ILL));
        if let Some(instruction) = fault.instruction.filter(|_| self.precise_memory && signal != Signal::ILL) {
            wave.set_register(Register::Pc, wave.pc() + instruction.size() as u64);
        }
        Some(Stop::Signal { signal, cause, lane })
    }
}

impl Emulator {
    pub(super) fn resume(&mut self, id: WaveId, mode: ResumeMode, signal: Option<Signal>) -> Result<()> {
        if let Some(signal) = signal {
            if !Signal::WAVE_EXCEPTIONS.contains(&signal) {
                return Err(command_error!("A wave cannot be given {}.", signal.name()));
            }
            // The runtime aborts the process on any exception that is delivered to it, so do the same.
            self.end(Exit::Signal(Signal::ABRT));
            return Ok(());
        }
        let (gpu, steps) = (self.gpu.get_mut(), mode == ResumeMode::Step);
        let pc = gpu.with_wave(id, |wave, _| wave.pc())?;
        let has_reported = self.stopped.remove(&id) == Some(Some(pc));
        if steps {
            self.stepping.push(id);
        }
        if !(self.breakpoints.contains(pc) && (steps || has_reported)) {
            return gpu.with_wave(id, |wave, _| wave.resume(steps));
        }
        let (workgroup, index) = gpu.numbering.position(id);
        let step = || gpu.with_host(None, |execution, host| execution.step(workgroup, index, host));
        self.breakpoints.while_removed(pc..pc + 1, step)?;
        let translator = self.translator();
        let mut gpu = self.gpu.borrow_mut();
        let stop = gpu.with_wave_and_launch(id, |wave, launch| {
            if !steps && matches!(wave.stop(), None | Some(Cause::Step)) {
                wave.resume(false);
            }
            translator.stop(wave, launch).map(|stop| (wave.pc(), stop))
        });
        drop(gpu);
        stop.flatten().into_iter().for_each(|(pc, stop)| self.report(id, pc, stop));
        Ok(())
    }

    pub(super) fn next_event(&mut self, deadline: Instant) -> Result<Option<Event>> {
        self.collect_ended_waves();
        while self.events.is_empty() && !self.has_ended {
            let gpu = self.gpu.get_mut();
            let ran = gpu.with_host(Some(deadline), |it, host| it.run(host).map(|outcome| (outcome, it.is_idle())));
            self.events.extend(gpu.take_printed().map(Event::Notice));
            let (outcome, is_idle) = ran.map_err(|fault| Error::Target(format!("The emulator failed: {fault}.")))?;
            self.collect_stops();
            self.collect_ended_waves();
            if outcome == Outcome::Finished && !self.control.hold_new_waves {
                self.finish();
            } else if is_idle || Instant::now() >= deadline {
                break;
            }
        }
        Ok(self.events.pop_front())
    }

    pub(super) fn stop_everything(&mut self) -> Vec<Event> {
        self.collect_ended_waves();
        self.stepping.clear();
        self.control.hold_new_waves = true;
        self.apply_control();
        self.gpu.get_mut().each_wave(|id, wave, _| {
            if wave.stop().is_none() {
                wave.interrupt();
                self.stopped.insert(id, None);
            }
        });
        self.events.drain(..).collect()
    }

    /// Prints or saves the outputs of a kernel that has finished, and reports its exit.
    pub(super) fn finish(&mut self) {
        let stats = self.gpu.get_mut().with(|execution| execution.stats());
        let overrun = self.gpu.get_mut().launch().lds_overrun(&stats);
        self.events.extend(overrun.map(|overrun| Event::Notice(overrun.to_string())));
        let outputs = self.gpu.get_mut().launch().outputs().map_err(|error| error.to_string());
        let printed = outputs.iter().flatten().filter(|output| output.path().is_none());
        self.events.extend(printed.map(|output| Event::Notice(output.to_string().trim_end().into())));
        let saved = outputs.and_then(|outputs| (self.save)(&outputs));
        let exit = Exit::Code(saved.is_err().into());
        self.events.extend(saved.err().map(Event::Notice));
        self.end(exit);
    }

    fn end(&mut self, exit: Exit) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.events.retain(|event| !matches!(event, Event::Stopped(..)));
            self.events.push_back(Event::Exited(exit));
        }
    }

    fn translator(&self) -> StopTranslator<'_> {
        StopTranslator {
            breakpoints: &self.breakpoints,
            watch_ids: self.watch_ids,
            precise_memory: self.precise_memory,
        }
    }

    fn collect_stops(&mut self) {
        let (translator, mut stops) = (self.translator(), Vec::new());
        self.gpu.borrow_mut().each_wave(|id, wave, launch| {
            if wave.stop().is_some() && !self.stopped.contains_key(&id) {
                stops.extend(translator.stop(wave, launch).map(|stop| (id, wave.pc(), stop)));
            }
        });
        stops.into_iter().for_each(|(id, pc, stop)| self.report(id, pc, stop));
    }

    fn report(&mut self, id: WaveId, pc: u64, stop: Stop) {
        self.stopped.insert(id, Some(pc));
        self.stepping.retain(|&other| other != id);
        self.events.push_back(Event::Stopped(id, stop));
    }

    fn collect_ended_waves(&mut self) {
        let ended = self.stepping.extract_if(.., |id| self.gpu.get_mut().with_wave(*id, |_, _| ()).is_err());
        self.events.extend(ended.map(Event::Ended));
    }
}
