//! The stops and signals that wait to be reported or delivered.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use super::threads::Key;
use super::verdict::Verdict;
use super::{Halt, Session};
use crate::Result;
use crate::target::{Exit, Signal, Stop, Tid, Wave, WaveId};

/// What has happened to threads, or is due to them, and has not been dealt with.
#[derive(Default)]
pub(super) struct Backlog {
    /// The waves that are stopped.
    pub(super) stopped: BTreeSet<WaveId>,
    /// Their stops that the user has not been told.
    pub(super) held: BTreeMap<WaveId, Stop>,
    pub(super) held_signals: VecDeque<(Tid, Signal)>,
    /// The signals that threads get when they go on.
    pub(super) owed: HashMap<WaveId, Signal>,
    pub(super) owed_to_host: BTreeMap<Tid, Signal>,
    /// The queues that have been given an exception. Further ones there are no news.
    pub(super) doomed: BTreeSet<u64>,
    /// Where each wave that is stepped for a watchpoint was before.
    pub(super) stepped_from: HashMap<WaveId, u64>,
    /// The one such wave that is executing a store, so that a change is sure to be its doing.
    pub(super) storing: Option<WaveId>,
    /// Those that wait to execute theirs.
    pub(super) waiting: BTreeMap<WaveId, Wave>,
    /// Why a condition counted as true.
    pub(super) trouble: Option<String>,
    /// Whether more than one wave has run since the threads were listed.
    pub(super) others_moved: bool,
    /// For how long the user's last motion has been under way, and when that was last counted.
    pub(super) ticks: u32,
    pub(super) last_tick: Option<Instant>,
    pub(super) exit: Option<Exit>,
}

impl Backlog {
    /// The signals that the host's threads would lose if the debugger left now.
    pub(super) fn signals_for_host(&self) -> Vec<(Tid, Signal)> {
        self.owed_to_host.iter().map(|(&id, &signal)| (id, signal)).chain(self.held_signals.iter().copied()).collect()
    }
}

impl Session {
    /// Judges a held stop, and drops it if it is not one to report.
    pub(super) fn verdict_on_held(&mut self, id: WaveId) -> Result<Option<(Wave, Verdict)>> {
        let Some(stop) = self.backlog.held.remove(&id) else { return Ok(None) };
        let wave = self.refresh_wave(id)?;
        let verdict = self.judge(&wave, &stop)?;
        if verdict.is_some() {
            self.backlog.held.insert(id, stop);
        }
        Ok(verdict.map(|verdict| (wave, verdict)))
    }

    pub(super) fn report_held(&mut self, waves: impl IntoIterator<Item = WaveId>) -> Result<Option<Halt>> {
        for id in waves {
            if let Some((wave, verdict)) = self.verdict_on_held(id)? {
                self.backlog.held.remove(&id);
                return self.report(&wave, verdict).map(Some);
            }
        }
        Ok(None)
    }

    /// Reports the held stop of the thread with the lowest number, so that a run is as repeatable as can be.
    pub(super) fn report_backlog(&mut self) -> Result<Option<Halt>> {
        if let Some((id, signal)) = self.backlog.held_signals.pop_front() {
            if ![Signal::INT, Signal::TRAP].contains(&signal) {
                self.backlog.owed_to_host.insert(id, signal);
            }
            self.focus = self.threads.id_of(Key::Host(id)).and_then(|thread| self.top_of(thread).ok());
            return Ok(Some(Halt::Signal { signal, notes: Vec::new() }));
        }
        let waves: Vec<_> = self.threads().filter_map(|thread| Some(thread.wave()?.id)).collect();
        self.report_held(waves)
    }

    pub(super) fn report_end(&mut self, wave: Wave) -> Result<Halt> {
        self.focus_on_any();
        let orphans = self.watches().filter(|(_, watch)| watch.owner().is_some_and(|owner| owner.id == wave.id));
        let orphans: Vec<_> = orphans.map(|(id, _)| id).collect();
        orphans.iter().try_for_each(|&id| self.delete_breakpoint(id))?;
        Ok(orphans.first().map_or(Halt::WaveEnded(wave), |&id| Halt::OutOfScope(id)))
    }
}
