//! Lets the program run until something is worth a stop.
//!
//! Hundreds of waves reach a breakpoint together. Their stops are held, and reported one at a time as the user
//! continues. A step would never get anywhere if each of those interrupted it, so a wave on an [`Errand`] goes alone
//! at first, and gets company only as it seems to need it: its workgroup at a barrier, then the host, which serves
//! `printf`, and after two seconds everyone.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{mem, thread};

use wavetap_isa::Op;

use super::threads::Key;
use super::verdict::Verdict;
use super::watch::may_store;
use super::{Body, Halt, Position, Session};
use crate::Result;
use crate::error::refusal;
use crate::target::{Event, Pace, Signal, Stop, Wave, WaveId};

/// How often an interrupt is looked for, and a wave on an errand is asked after.
const TICK: Duration = Duration::from_millis(50);
const TICKS_WITHOUT_HOST: u32 = 4;
const TICKS_ALONE: u32 = 40;

pub(super) enum Goal {
    Step,
    /// One of the breakpoints' goals, at most so many calls deep.
    Reach {
        calls: usize,
    },
}

/// One wave's way to somewhere.
pub(super) struct Errand<'a> {
    pub(super) wave: &'a Wave,
    pub(super) goal: Goal,
}

/// Why the waiting has ended.
enum Outcome {
    Arrived(Wave),
    Ended(Wave),
    /// This wave's stop is held, and is one to report.
    Stopped(WaveId),
    HostSignal,
    Interrupted,
    Exited,
}

impl Session {
    /// Lets everything run.
    pub(crate) fn resume(&mut self) -> Result<Halt> {
        self.begin_motion()?;
        loop {
            if let Err(halt) = self.run(None)? {
                return Ok(halt);
            }
        }
    }

    /// Sets the signal that the selected thread gets when it goes on.
    pub(crate) fn set_signal(&mut self, signal: Option<Signal>) -> Result<()> {
        self.target()?;
        let Position { thread, .. } = self.focus.ok_or_else(|| refusal!("No thread selected."))?;
        match (&self.thread(thread)?.body, signal) {
            (&Body::Host(id), Some(signal)) => _ = self.backlog.owed_to_host.insert(id, signal),
            (&Body::Host(id), None) => _ = self.backlog.owed_to_host.remove(&id),
            (&Body::Wave(Wave { id, .. }), None) => _ = self.backlog.owed.remove(&id),
            (&Body::Wave(Wave { id, .. }), Some(signal)) if Signal::OF_WAVES.contains(&signal) => {
                self.backlog.owed.insert(id, signal);
            }
            (Body::Wave(_), Some(signal)) => {
                let known = Signal::OF_WAVES.map(Signal::name).join(", ");
                return Err(refusal!("A wave cannot be given {}. It takes {known}.", signal.name()));
            }
        }
        Ok(())
    }

    /// To be called once before each motion that the user asks for.
    pub(super) fn begin_motion(&mut self) -> Result<()> {
        self.target()?;
        self.backlog.ticks = 0;
        self.backlog.last_tick = Some(Instant::now());
        // A held stop may be about a change that has not been reported yet.
        if !self.backlog.held.values().any(|stop| matches!(stop, Stop::Watchpoint(_) | Stop::Stepped)) {
            self.reread_watches();
        }
        Ok(())
    }

    /// Gives the wave at the end of its errand, or else what came between. Afterwards everything is stopped.
    pub(super) fn run(&mut self, errand: Option<&Errand>) -> Result<Result<Wave, Halt>> {
        let outcome = self.wait_for(errand);
        // A wave that is stopped on its way reports nothing, and is found again only in the list of all.
        self.backlog.others_moved |= !matches!(outcome, Ok(Outcome::Arrived(_)));
        let settled = self.settle();
        self.pass_on_log();
        if let Some(exit) = self.backlog.exit {
            let process = self.process();
            self.warn_of_unmatched();
            self.forget_run();
            return Ok(Err(Halt::Exited(process, exit)));
        }
        // Only now, because a program that has died fails every call.
        let outcome = outcome?;
        settled?;
        Ok(Err(match outcome {
            Outcome::Arrived(wave) => return Ok(Ok(wave)),
            Outcome::Ended(wave) => self.report_end(wave)?,
            Outcome::Interrupted => {
                // The program may have got the same Ctrl-C.
                self.backlog.held_signals.retain(|&(_, signal)| signal != Signal::INT);
                self.focus_on_any();
                Halt::Signal { signal: Signal::INT, notes: Vec::new() }
            }
            Outcome::Stopped(wave) if errand.is_some() => match self.report_held([wave])? {
                Some(halt) => halt,
                None => return self.run(errand),
            },
            Outcome::Stopped(_) | Outcome::HostSignal | Outcome::Exited => match self.report_backlog()? {
                Some(halt) => halt,
                None => return self.run(errand),
            },
        }))
    }

    fn wait_for(&mut self, errand: Option<&Errand>) -> Result<Outcome> {
        if let Some(outcome) = self.set_off(errand)? {
            return Ok(outcome);
        }
        loop {
            if self.interrupt.swap(false, Ordering::Relaxed) {
                return Ok(Outcome::Interrupted);
            }
            let (started, alone) = (Instant::now(), errand.filter(|_| self.backlog.ticks < TICKS_ALONE));
            let outcome = match (self.target()?.wait(TICK)?, alone) {
                (Some(event), _) => match (self.on_event(event, errand, alone.is_none())?, alone) {
                    // A wave that is stepped for a watchpoint is never silent.
                    (None, Some(errand)) if self.is_tick_due() => self.find_company(errand)?,
                    (outcome, _) => outcome,
                },
                (None, Some(errand)) => self.find_company(errand)?,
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
        self.backlog.last_tick.is_none_or(|last| last.elapsed() >= TICK)
    }

    fn tick(&mut self) {
        self.backlog.ticks += 1;
        self.backlog.last_tick = Some(Instant::now());
    }

    fn set_off(&mut self, errand: Option<&Errand>) -> Result<Option<Outcome>> {
        let Some(errand @ Errand { wave, .. }) = errand else { return self.release_everyone(None) };
        match self.backlog.held.get(&wave.id) {
            Some(Stop::Signal { .. }) => return Ok(Some(Outcome::Stopped(wave.id))),
            // The user has seen where the wave is.
            _ => self.backlog.held.remove(&wave.id),
        };
        // A step over a loop that waits is made of many errands, each of which is soon done.
        if self.is_tick_due() {
            self.tick();
        }
        if self.backlog.ticks >= TICKS_ALONE {
            return self.release_everyone(Some(errand));
        }
        self.resume_wave(wave, Some(errand))?;
        if self.backlog.ticks >= TICKS_WITHOUT_HOST {
            self.release_host()?;
        }
        Ok(None)
    }

    /// Resumes nothing if a held stop turns out to be one to report.
    fn release_everyone(&mut self, errand: Option<&Errand>) -> Result<Option<Outcome>> {
        if !self.backlog.held_signals.is_empty() {
            return Ok(Some(Outcome::HostSignal));
        }
        let owed =
            self.threads().filter_map(|thread| thread.wave()).filter(|it| self.backlog.owed.contains_key(&it.id));
        self.backlog.doomed.extend(owed.map(|wave| wave.queue).collect::<Vec<_>>());
        for id in self.backlog.held.keys().copied().collect::<Vec<_>>() {
            if self.verdict_on_held(id)?.is_some() {
                return Ok(Some(Outcome::Stopped(id)));
            }
        }
        for id in self.backlog.stopped.clone() {
            let wave = self.target()?.wave(id)?;
            self.resume_wave(&wave, errand)?;
        }
        self.release_host().map(|()| None)
    }

    fn release_host(&mut self) -> Result<()> {
        self.backlog.others_moved = true;
        let signals: Vec<_> = mem::take(&mut self.backlog.owed_to_host).into_iter().collect();
        self.target()?.resume_host(&signals)
    }

    fn resume_wave(&mut self, wave: &Wave, errand: Option<&Errand>) -> Result<()> {
        let errand = errand.filter(|errand| errand.wave.id == wave.id);
        let is_watched = self.watches().any(|(_, watch)| watch.steps(wave));
        if is_watched {
            if self.instruction(wave.isa()?, wave.pc)?.is_some_and(|it| may_store(&it)) {
                if *self.backlog.storing.get_or_insert(wave.id) != wave.id {
                    self.backlog.waiting.insert(wave.id, wave.clone());
                    return Ok(());
                }
                self.backlog.waiting.remove(&wave.id);
            }
            self.backlog.stepped_from.insert(wave.id, wave.pc);
        }
        let steps = is_watched || matches!(errand, Some(Errand { goal: Goal::Step, .. }));
        let signal = self.backlog.owed.remove(&wave.id);
        self.backlog.doomed.extend(signal.map(|_| wave.queue));
        self.backlog.others_moved |= errand.is_none();
        self.target()?.resume_wave(wave.id, if steps { Pace::Step } else { Pace::Run }, signal)?;
        self.backlog.stopped.remove(&wave.id);
        Ok(())
    }

    fn on_event(&mut self, event: Event, errand: Option<&Errand>, all_run: bool) -> Result<Option<Outcome>> {
        let own = |id| errand.filter(|errand| errand.wave.id == id);
        let Event::Stopped(id, stop) = event else {
            self.file(event.clone())?;
            return Ok(match event {
                Event::Ended(id) => {
                    let watched = self.watches().find_map(|(_, watch)| watch.owner().filter(|wave| wave.id == id));
                    own(id).map(|errand| errand.wave).or(watched).cloned().map(Outcome::Ended)
                }
                Event::HostSignal(..) => Some(Outcome::HostSignal),
                Event::Exited(_) => Some(Outcome::Exited),
                _ => None,
            });
        };
        self.backlog.stopped.insert(id);
        let wave = self.refresh_wave(id)?;
        let verdict = self.judge(&wave, &stop)?;
        if !matches!(verdict, Some(Verdict::Watchpoint(..)))
            && self.backlog.storing.take_if(|storing| *storing == id).is_some()
            && let Some((_, next)) = self.backlog.waiting.pop_first()
        {
            self.resume_wave(&next, errand)?;
        }
        if let Some(verdict) = verdict {
            self.backlog.held.insert(id, stop);
            let can_wait = !all_run && own(id).is_none() && matches!(verdict, Verdict::Breakpoints(..));
            return Ok((!can_wait).then_some(Outcome::Stopped(id)));
        }
        if own(id).is_some_and(|errand| self.has_arrived(errand, &wave)) {
            return Ok(Some(Outcome::Arrived(wave)));
        }
        self.resume_wave(&wave, errand).map(|()| None)
    }

    fn has_arrived(&self, errand: &Errand, wave: &Wave) -> bool {
        match errand.goal {
            Goal::Step => true,
            Goal::Reach { calls } => self.breakpoints.goals.contains(&wave.pc) && self.calls(wave) <= calls,
        }
    }

    /// Takes note of an event, and resumes nothing.
    fn file(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Stopped(id, stop) => {
                self.backlog.stopped.insert(id);
                self.backlog.held.insert(id, stop);
            }
            Event::Ended(id) => {
                let wave = self.threads().filter_map(|thread| thread.wave()).find(|wave| wave.id == id).cloned();
                self.threads.remove(Key::Wave(id));
                wave.inspect(|wave| self.hand_over_watches(wave));
            }
            Event::HostSignal(id, signal) => self.backlog.held_signals.push_back((id, signal)),
            Event::ObjectsChanged => self.load_objects()?,
            Event::Notice(text) => (self.notify)(&text),
            Event::Exited(exit) => self.backlog.exit = Some(exit),
        }
        Ok(())
    }

    /// Stops everything, and brings the list of threads up to date.
    pub(super) fn settle(&mut self) -> Result<()> {
        (self.backlog.storing, self.backlog.waiting) = Default::default();
        if self.backlog.exit.is_none() {
            self.target()?.stop()?.into_iter().try_for_each(|event| self.file(event))?;
        }
        if self.backlog.exit.is_none() && mem::take(&mut self.backlog.others_moved) {
            self.refresh_threads()?;
            self.backlog.stopped = self.threads().filter_map(|thread| Some(thread.wave()?.id)).collect();
            self.backlog.held.retain(|id, _| self.backlog.stopped.contains(id));
        }
        Ok(())
    }

    /// A wave on an errand has not arrived for another tick.
    fn find_company(&mut self, errand: &Errand) -> Result<Option<Outcome>> {
        self.tick();
        self.backlog.others_moved = true;
        let mut wave = errand.wave.clone();
        // To look at a running wave takes a stop. That of a step could leave it half done.
        let is_stopped = matches!(errand.goal, Goal::Reach { .. }) && !self.backlog.stepped_from.contains_key(&wave.id);
        if is_stopped {
            self.settle()?;
            if self.backlog.exit.is_some() {
                return Ok(Some(Outcome::Exited));
            } else if !self.backlog.stopped.contains(&wave.id) {
                return Ok(Some(Outcome::Ended(wave)));
            } else if let Some(stop) = self.backlog.held.remove(&wave.id) {
                return self.on_event(Event::Stopped(wave.id, stop), Some(errand), false);
            }
            wave = self.refresh_wave(wave.id)?;
            self.resume_wave(&wave, Some(errand))?;
        }
        let pc = self.backlog.stepped_from.get(&wave.id).copied().unwrap_or(wave.pc);
        let is_barrier = |address| {
            let instruction = wave.isa().and_then(|isa| self.instruction(isa, address));
            matches!(instruction, Ok(Some(it)) if matches!(it.op(), Op::SBarrier | Op::SBarrierWait))
        };
        if (is_barrier(pc) || is_stopped && is_barrier(pc.wrapping_sub(4))) && self.release_workgroup(&wave, errand)? {
            self.backlog.ticks = 0;
        }
        if self.backlog.ticks >= TICKS_ALONE {
            return self.release_everyone(Some(errand));
        } else if self.backlog.ticks >= TICKS_WITHOUT_HOST {
            self.release_host()?;
        }
        Ok(None)
    }

    /// Resumes the other waves of a workgroup, even past breakpoints. Says whether any was held at one.
    fn release_workgroup(&mut self, wave: &Wave, errand: &Errand) -> Result<bool> {
        let peers = self.threads().filter_map(|thread| Some((thread.id, thread.wave()?.clone())));
        let peers = peers.filter(|(_, peer)| peer.shares_workgroup(wave) && self.backlog.stopped.contains(&peer.id));
        let mut passed = Vec::new();
        for (thread, peer) in peers.collect::<Vec<_>>() {
            match self.verdict_on_held(peer.id)? {
                Some((_, Verdict::Breakpoints(ids, _))) => {
                    self.backlog.held.remove(&peer.id);
                    ids.iter().try_for_each(|&id| self.change_breakpoint(id, |breakpoint| breakpoint.hits += 1))?;
                    passed.push(thread.to_string());
                }
                Some(_) => continue,
                None => {}
            }
            self.resume_wave(&peer, Some(errand))?;
        }
        if !passed.is_empty() {
            let threads = if passed.len() == 1 { "Thread" } else { "Threads" };
            (self.notify)(&format!("[{threads} {} went past a breakpoint to reach the barrier]", passed.join(", ")));
        }
        Ok(!passed.is_empty())
    }
}
