//! Resumes the inferior, and waits for a stop that should be reported.
//!
//! Hundreds of waves can reach a breakpoint together. Their stops are kept pending, and are reported one at a time as
//! the user continues.
//!
//! A step would never complete if each of those stops interrupted it. So a [`Step`] at first resumes only its own wave,
//! and resumes more only when the wave seems to wait for something: its workgroup if it is at a barrier, then the host,
//! which serves `printf`, and after two seconds all waves.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{mem, thread};

use wavetap_isa::Op;

use super::stop_filter::ReportableStop;
use super::threads::ThreadKey;
use super::watchpoints::may_store;
use super::{Focus, Session, StopReason, ThreadKind};
use crate::Result;
use crate::error::command_error;
use crate::target::{Event, ResumeMode, Signal, Stop, Wave, WaveId};

/// How often the wait loop checks for an interrupt, and for a step that is not completing.
const TICK: Duration = Duration::from_millis(50);
const TICKS_BEFORE_HOST_RUNS: u32 = 4;
const TICKS_BEFORE_ALL_RUN: u32 = 40;

/// When a [`Step`] is complete.
pub(super) enum StepGoal {
    Instruction,
    /// Run to one of the step's target addresses, in a frame that is at most `call_depth` calls deep.
    Address {
        call_depth: usize,
    },
}

/// A request to move one wave to a goal. A source-level step consists of many of these.
pub(super) struct Step<'a> {
    pub(super) wave: &'a Wave,
    pub(super) goal: StepGoal,
}

/// Why the wait loop has ended.
enum WaitOutcome {
    StepComplete(Wave),
    Ended(Wave),
    /// This wave has a pending stop that should be reported.
    Stopped(WaveId),
    HostSignal,
    Interrupted,
    Exited,
}

impl Session {
    /// Resumes all threads and waves, and waits for the next stop.
    pub(crate) fn resume(&mut self) -> Result<StopReason> {
        self.prepare_to_resume()?;
        loop {
            if let Err(reason) = self.run(None)? {
                return Ok(reason);
            }
        }
    }

    /// Sets the signal that the selected thread gets when it is resumed.
    pub(crate) fn set_signal(&mut self, signal: Option<Signal>) -> Result<()> {
        self.target()?;
        let Focus { thread, .. } = self.focus.ok_or_else(|| command_error!("No thread selected."))?;
        match (&self.thread(thread)?.kind, signal) {
            (&ThreadKind::Host(id), Some(signal)) => _ = self.run_state.host_signals_to_deliver.insert(id, signal),
            (&ThreadKind::Host(id), None) => _ = self.run_state.host_signals_to_deliver.remove(&id),
            (&ThreadKind::Wave(Wave { id, .. }), None) => _ = self.run_state.signals_to_deliver.remove(&id),
            (&ThreadKind::Wave(Wave { id, .. }), Some(signal)) if Signal::WAVE_EXCEPTIONS.contains(&signal) => {
                self.run_state.signals_to_deliver.insert(id, signal);
            }
            (ThreadKind::Wave(_), Some(signal)) => {
                let known = Signal::WAVE_EXCEPTIONS.map(Signal::name).join(", ");
                return Err(command_error!("A wave cannot be given {}. It takes {known}.", signal.name()));
            }
        }
        Ok(())
    }

    /// Call this once at the start of each command that resumes the inferior.
    pub(super) fn prepare_to_resume(&mut self) -> Result<()> {
        self.target()?;
        self.run_state.ticks = 0;
        self.run_state.last_tick = Some(Instant::now());
        // Keep the old watched values if a pending stop may be about a change that has not been reported yet.
        if !self.run_state.pending_stops.values().any(|stop| matches!(stop, Stop::Watchpoint(_) | Stop::Stepped)) {
            self.reread_watchpoints();
        }
        Ok(())
    }

    /// Runs until `step` completes, and returns its wave. Any other stop is returned as the inner error. With no step,
    /// everything runs. Afterwards all threads are stopped.
    pub(super) fn run(&mut self, step: Option<&Step>) -> Result<Result<Wave, StopReason>> {
        let outcome = self.wait_for(step);
        // A wave that is interrupted during its step reports no event, so all waves must be listed to find it again.
        self.run_state.is_thread_list_stale |= !matches!(outcome, Ok(WaitOutcome::StepComplete(_)));
        let stopped = self.stop_all();
        self.forward_log();
        if let Some(exit) = self.run_state.exit {
            let process = self.process();
            self.warn_of_unmatched();
            self.reset_run();
            return Ok(Err(StopReason::Exited(process, exit)));
        }
        // Check for errors only after the exit, because every call fails once the inferior has died.
        let outcome = outcome?;
        stopped?;
        Ok(Err(match outcome {
            WaitOutcome::StepComplete(wave) => return Ok(Ok(wave)),
            WaitOutcome::Ended(wave) => self.report_wave_end(wave)?,
            WaitOutcome::Interrupted => {
                // The inferior may have received the same Ctrl-C, which should not cause a second stop.
                self.run_state.pending_host_signals.retain(|&(_, signal)| signal != Signal::INT);
                self.focus_on_any();
                StopReason::Signal { signal: Signal::INT, notes: Vec::new() }
            }
            WaitOutcome::Stopped(wave) if step.is_some() => match self.report_pending_stop([wave])? {
                Some(reason) => reason,
                None => return self.run(step),
            },
            WaitOutcome::Stopped(_) | WaitOutcome::HostSignal | WaitOutcome::Exited => {
                match self.report_next_pending()? {
                    Some(reason) => reason,
                    None => return self.run(step),
                }
            }
        }))
    }

    /// Resumes the inferior, and handles its events until one ends the wait.
    fn wait_for(&mut self, step: Option<&Step>) -> Result<WaitOutcome> {
        if let Some(outcome) = self.start_running(step)? {
            return Ok(outcome);
        }
        loop {
            if self.interrupt.swap(false, Ordering::Relaxed) {
                return Ok(WaitOutcome::Interrupted);
            }
            let (started, alone) = (Instant::now(), step.filter(|_| self.run_state.ticks < TICKS_BEFORE_ALL_RUN));
            let outcome = match (self.target()?.wait(TICK)?, alone) {
                (Some(event), _) => match (self.on_event(event, step, alone.is_none())?, alone) {
                    // A wave that is single-stepped for a watchpoint reports events all the time, so the wait never
                    // times out. Count ticks here too.
                    (None, Some(step)) if self.is_tick_due() => self.widen_step(step)?,
                    (outcome, _) => outcome,
                },
                (None, Some(step)) => self.widen_step(step)?,
                (None, None) => {
                    thread::sleep(TICK.saturating_sub(started.elapsed()));
                    None
                }
            };
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
        }
    }

    fn is_tick_due(&self) -> bool {
        self.run_state.last_tick.is_none_or(|last| last.elapsed() >= TICK)
    }

    fn tick(&mut self) {
        self.run_state.ticks += 1;
        self.run_state.last_tick = Some(Instant::now());
    }

    /// Resumes the stepped wave, or everything if there is no step. Returns an outcome if there is no need to wait.
    fn start_running(&mut self, step: Option<&Step>) -> Result<Option<WaitOutcome>> {
        let Some(step @ Step { wave, .. }) = step else { return self.resume_all(None) };
        match self.run_state.pending_stops.get(&wave.id) {
            Some(Stop::Signal { .. }) => return Ok(Some(WaitOutcome::Stopped(wave.id))),
            // Drop any other pending stop, because the user has already seen where this wave is.
            _ => self.run_state.pending_stops.remove(&wave.id),
        };
        // Count ticks across steps. Stepping over a spin loop takes many steps, each of which completes at once.
        if self.is_tick_due() {
            self.tick();
        }
        if self.run_state.ticks >= TICKS_BEFORE_ALL_RUN {
            return self.resume_all(Some(step));
        }
        self.resume_wave(wave, Some(step))?;
        if self.run_state.ticks >= TICKS_BEFORE_HOST_RUNS {
            self.resume_host()?;
        }
        Ok(None)
    }

    /// Resumes all waves and the host. If a pending stop should be reported first, returns that and resumes nothing.
    fn resume_all(&mut self, step: Option<&Step>) -> Result<Option<WaitOutcome>> {
        if !self.run_state.pending_host_signals.is_empty() {
            return Ok(Some(WaitOutcome::HostSignal));
        }
        let faulted = self
            .threads()
            .filter_map(|thread| thread.wave())
            .filter(|it| self.run_state.signals_to_deliver.contains_key(&it.id));
        self.run_state.faulted_queues.extend(faulted.map(|wave| wave.queue).collect::<Vec<_>>());
        for id in self.run_state.pending_stops.keys().copied().collect::<Vec<_>>() {
            if self.check_pending_stop(id)?.is_some() {
                return Ok(Some(WaitOutcome::Stopped(id)));
            }
        }
        for id in self.run_state.stopped.clone() {
            let wave = self.target()?.wave(id)?;
            self.resume_wave(&wave, step)?;
        }
        self.resume_host().map(|()| None)
    }

    fn resume_host(&mut self) -> Result<()> {
        self.run_state.is_thread_list_stale = true;
        let signals: Vec<_> = mem::take(&mut self.run_state.host_signals_to_deliver).into_iter().collect();
        self.target()?.resume_host(&signals)
    }

    /// Resumes one wave. It is single-stepped if `step` or a software watchpoint needs that.
    fn resume_wave(&mut self, wave: &Wave, step: Option<&Step>) -> Result<()> {
        let step = step.filter(|step| step.wave.id == wave.id);
        let is_watched = self.watchpoints().any(|(_, watchpoint)| watchpoint.must_step(wave));
        if is_watched {
            if self.instruction(wave.isa()?, wave.pc)?.is_some_and(|it| may_store(&it)) {
                if *self.run_state.storing_wave.get_or_insert(wave.id) != wave.id {
                    self.run_state.waiting_to_store.insert(wave.id, wave.clone());
                    return Ok(());
                }
                self.run_state.waiting_to_store.remove(&wave.id);
            }
            self.run_state.stepped_from.insert(wave.id, wave.pc);
        }
        let single_steps = is_watched || matches!(step, Some(Step { goal: StepGoal::Instruction, .. }));
        let signal = self.run_state.signals_to_deliver.remove(&wave.id);
        self.run_state.faulted_queues.extend(signal.map(|_| wave.queue));
        self.run_state.is_thread_list_stale |= step.is_none();
        self.target()?.resume_wave(wave.id, if single_steps { ResumeMode::Step } else { ResumeMode::Run }, signal)?;
        self.run_state.stopped.remove(&wave.id);
        Ok(())
    }

    /// Handles one event. Returns an outcome if it ends the wait, and otherwise resumes the wave that has stopped.
    fn on_event(&mut self, event: Event, step: Option<&Step>, all_run: bool) -> Result<Option<WaitOutcome>> {
        let step_of = |id| step.filter(|step| step.wave.id == id);
        let Event::Stopped(id, stop) = event else {
            self.record_event(event.clone())?;
            return Ok(match event {
                Event::Ended(id) => {
                    let watched =
                        self.watchpoints().find_map(|(_, watchpoint)| watchpoint.owner().filter(|wave| wave.id == id));
                    step_of(id).map(|step| step.wave).or(watched).cloned().map(WaitOutcome::Ended)
                }
                Event::HostSignal(..) => Some(WaitOutcome::HostSignal),
                Event::Exited(_) => Some(WaitOutcome::Exited),
                _ => None,
            });
        };
        self.run_state.stopped.insert(id);
        let wave = self.refresh_wave(id)?;
        let reportable = self.should_stop(&wave, &stop)?;
        if !matches!(reportable, Some(ReportableStop::Watchpoint(..)))
            && self.run_state.storing_wave.take_if(|storing_wave| *storing_wave == id).is_some()
            && let Some((_, next)) = self.run_state.waiting_to_store.pop_first()
        {
            self.resume_wave(&next, step)?;
        }
        if let Some(reportable) = reportable {
            self.run_state.pending_stops.insert(id, stop);
            let can_wait = !all_run && step_of(id).is_none() && matches!(reportable, ReportableStop::Breakpoints(..));
            return Ok((!can_wait).then_some(WaitOutcome::Stopped(id)));
        }
        if step_of(id).is_some_and(|step| self.is_step_complete(step, &wave)) {
            return Ok(Some(WaitOutcome::StepComplete(wave)));
        }
        self.resume_wave(&wave, step).map(|()| None)
    }

    fn is_step_complete(&self, step: &Step, wave: &Wave) -> bool {
        match step.goal {
            StepGoal::Instruction => true,
            StepGoal::Address { call_depth } => {
                self.breakpoints.step_targets.contains(&wave.pc) && self.call_depth(wave) <= call_depth
            }
        }
    }

    /// Records an event in the session's state, without resuming anything.
    fn record_event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Stopped(id, stop) => {
                self.run_state.stopped.insert(id);
                self.run_state.pending_stops.insert(id, stop);
            }
            Event::Ended(id) => {
                let wave = self.threads().filter_map(|thread| thread.wave()).find(|wave| wave.id == id).cloned();
                self.threads.remove(ThreadKey::Wave(id));
                wave.inspect(|wave| self.transfer_watchpoints(wave));
            }
            Event::HostSignal(id, signal) => self.run_state.pending_host_signals.push_back((id, signal)),
            Event::ObjectsChanged => self.load_objects()?,
            Event::Notice(text) => (self.notify)(&text),
            Event::Exited(exit) => self.run_state.exit = Some(exit),
        }
        Ok(())
    }

    /// Stops all threads and waves, and updates the list of threads.
    pub(super) fn stop_all(&mut self) -> Result<()> {
        (self.run_state.storing_wave, self.run_state.waiting_to_store) = Default::default();
        if self.run_state.exit.is_none() {
            self.target()?.stop()?.into_iter().try_for_each(|event| self.record_event(event))?;
        }
        if self.run_state.exit.is_none() && mem::take(&mut self.run_state.is_thread_list_stale) {
            self.refresh_threads()?;
            self.run_state.stopped = self.threads().filter_map(|thread| Some(thread.wave()?.id)).collect();
            self.run_state.pending_stops.retain(|id, _| self.run_state.stopped.contains(id));
        }
        Ok(())
    }

    /// Called at each tick during which a step has not completed. Resumes whatever the wave may be waiting for.
    fn widen_step(&mut self, step: &Step) -> Result<Option<WaitOutcome>> {
        self.tick();
        self.run_state.is_thread_list_stale = true;
        let mut wave = step.wave.clone();
        // The wave must be stopped to read its PC. A single step is not interrupted, because it could be left half
        // done.
        let is_stopped =
            matches!(step.goal, StepGoal::Address { .. }) && !self.run_state.stepped_from.contains_key(&wave.id);
        if is_stopped {
            self.stop_all()?;
            if self.run_state.exit.is_some() {
                return Ok(Some(WaitOutcome::Exited));
            } else if !self.run_state.stopped.contains(&wave.id) {
                return Ok(Some(WaitOutcome::Ended(wave)));
            } else if let Some(stop) = self.run_state.pending_stops.remove(&wave.id) {
                return self.on_event(Event::Stopped(wave.id, stop), Some(step), false);
            }
            wave = self.refresh_wave(wave.id)?;
            self.resume_wave(&wave, Some(step))?;
        }
        let pc = self.run_state.stepped_from.get(&wave.id).copied().unwrap_or(wave.pc);
        let is_barrier = |address| {
            let instruction = wave.isa().and_then(|isa| self.instruction(isa, address));
            matches!(instruction, Ok(Some(it)) if matches!(it.op(), Op::SBarrier | Op::SBarrierWait))
        };
        if (is_barrier(pc) || is_stopped && is_barrier(pc.wrapping_sub(4))) && self.resume_workgroup(&wave, step)? {
            self.run_state.ticks = 0;
        }
        if self.run_state.ticks >= TICKS_BEFORE_ALL_RUN {
            return self.resume_all(Some(step));
        } else if self.run_state.ticks >= TICKS_BEFORE_HOST_RUNS {
            self.resume_host()?;
        }
        Ok(None)
    }

    /// Resumes the other waves of a workgroup, even past breakpoints. Returns whether any of them was stopped at one.
    fn resume_workgroup(&mut self, wave: &Wave, step: &Step) -> Result<bool> {
        let peers = self.threads().filter_map(|thread| Some((thread.id, thread.wave()?.clone())));
        let peers = peers.filter(|(_, peer)| peer.shares_workgroup(wave) && self.run_state.stopped.contains(&peer.id));
        let mut passed = Vec::new();
        for (thread, peer) in peers.collect::<Vec<_>>() {
            match self.check_pending_stop(peer.id)? {
                Some((_, ReportableStop::Breakpoints(ids, _))) => {
                    self.run_state.pending_stops.remove(&peer.id);
                    ids.iter().try_for_each(|&id| self.change_breakpoint(id, |breakpoint| breakpoint.hits += 1))?;
                    passed.push(thread.to_string());
                }
                Some(_) => continue,
                None => {}
            }
            self.resume_wave(&peer, Some(step))?;
        }
        if !passed.is_empty() {
            let threads = if passed.len() == 1 { "Thread" } else { "Threads" };
            (self.notify)(&format!("[{threads} {} went past a breakpoint to reach the barrier]", passed.join(", ")));
        }
        Ok(!passed.is_empty())
    }
}
