//! The stops and signals that wait to be reported or delivered.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use super::stop_filter::ReportableStop;
use super::threads::ThreadKey;
use super::{Session, StopReason};
use crate::Result;
use crate::target::{Exit, Signal, Stop, Tid, Wave, WaveId};

/// What has happened to threads, or is due to them, and has not been dealt with.
#[derive(Default)]
pub(super) struct RunState {
    /// The waves that are stopped.
    pub(super) stopped: BTreeSet<WaveId>,
    /// Their stops that the user has not been told.
    pub(super) pending_stops: BTreeMap<WaveId, Stop>,
    pub(super) pending_host_signals: VecDeque<(Tid, Signal)>,
    /// The signals that threads get when they go on.
    pub(super) signals_to_deliver: HashMap<WaveId, Signal>,
    pub(super) host_signals_to_deliver: BTreeMap<Tid, Signal>,
    /// The queues that have been given an exception. Further ones there are no news.
    pub(super) faulted_queues: BTreeSet<u64>,
    /// Where each wave that is stepped for a watchpoint was before.
    pub(super) stepped_from: HashMap<WaveId, u64>,
    /// The one such wave that is executing a store, so that a change is sure to be its doing.
    pub(super) storing_wave: Option<WaveId>,
    /// Those that wait to execute theirs.
    pub(super) waiting_to_store: BTreeMap<WaveId, Wave>,
    /// Why a condition counted as true.
    pub(super) condition_error: Option<String>,
    /// Whether more than one wave has run since the threads were listed.
    pub(super) is_thread_list_stale: bool,
    /// For how long the user's last motion has been under way, and when that was last counted.
    pub(super) ticks: u32,
    pub(super) last_tick: Option<Instant>,
    pub(super) exit: Option<Exit>,
}

impl RunState {
    /// The signals that the host's threads would lose if the debugger left now.
    pub(super) fn signals_for_host(&self) -> Vec<(Tid, Signal)> {
        self.host_signals_to_deliver
            .iter()
            .map(|(&id, &signal)| (id, signal))
            .chain(self.pending_host_signals.iter().copied())
            .collect()
    }
}

impl Session {
    /// Judges a held stop, and drops it if it is not one to report.
    pub(super) fn check_pending_stop(&mut self, id: WaveId) -> Result<Option<(Wave, ReportableStop)>> {
        let Some(stop) = self.run_state.pending_stops.remove(&id) else { return Ok(None) };
        let wave = self.refresh_wave(id)?;
        let reportable = self.should_stop(&wave, &stop)?;
        if reportable.is_some() {
            self.run_state.pending_stops.insert(id, stop);
        }
        Ok(reportable.map(|reportable| (wave, reportable)))
    }

    pub(super) fn report_pending_stop(
        &mut self,
        waves: impl IntoIterator<Item = WaveId>,
    ) -> Result<Option<StopReason>> {
        for id in waves {
            if let Some((wave, reportable)) = self.check_pending_stop(id)? {
                self.run_state.pending_stops.remove(&id);
                return self.report(&wave, reportable).map(Some);
            }
        }
        Ok(None)
    }

    /// Reports the held stop of the thread with the lowest number, so that a run is as repeatable as can be.
    pub(super) fn report_next_pending(&mut self) -> Result<Option<StopReason>> {
        if let Some((id, signal)) = self.run_state.pending_host_signals.pop_front() {
            if ![Signal::INT, Signal::TRAP].contains(&signal) {
                self.run_state.host_signals_to_deliver.insert(id, signal);
            }
            self.focus = self.threads.id_of(ThreadKey::Host(id)).and_then(|thread| self.innermost_focus(thread).ok());
            return Ok(Some(StopReason::Signal { signal, notes: Vec::new() }));
        }
        let waves: Vec<_> = self.threads().filter_map(|thread| Some(thread.wave()?.id)).collect();
        self.report_pending_stop(waves)
    }

    pub(super) fn report_wave_end(&mut self, wave: Wave) -> Result<StopReason> {
        self.focus_on_any();
        let orphans = self.watchpoints().filter(|(_, watch)| watch.owner().is_some_and(|owner| owner.id == wave.id));
        let orphans: Vec<_> = orphans.map(|(id, _)| id).collect();
        orphans.iter().try_for_each(|&id| self.delete_breakpoint(id))?;
        Ok(orphans.first().map_or(StopReason::WaveEnded(wave), |&id| StopReason::OutOfScope(id)))
    }
}
