//! The state of one run of the inferior, above all the stops that are still to be reported and the signals that are
//! still to be delivered.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use super::stop_filter::ReportableStop;
use super::threads::ThreadKey;
use super::{Session, StopReason};
use crate::Result;
use crate::target::{Exit, Signal, Stop, Tid, Wave, WaveId};

/// What the session knows about the inferior's execution. It is reset for each run.
#[derive(Default)]
pub(super) struct RunState {
    /// The waves that are stopped.
    pub(super) stopped: BTreeSet<WaveId>,
    /// The stops of waves that have not been reported to the user.
    pub(super) pending_stops: BTreeMap<WaveId, Stop>,
    pub(super) pending_host_signals: VecDeque<(Tid, Signal)>,
    /// The signals that waves get when they are resumed.
    pub(super) signals_to_deliver: HashMap<WaveId, Signal>,
    pub(super) host_signals_to_deliver: BTreeMap<Tid, Signal>,
    /// The queues to which an exception has been delivered. Further exceptions in them are passed on without a stop.
    pub(super) faulted_queues: BTreeSet<u64>,
    /// For each wave that is single-stepped for a software watchpoint, its PC before the step.
    pub(super) stepped_from: HashMap<WaveId, u64>,
    /// The one such wave that may execute a store now. Stores take turns, so that a change is blamed on the right wave.
    pub(super) storing_wave: Option<WaveId>,
    /// The waves that wait for their turn to store.
    pub(super) waiting_to_store: BTreeMap<WaveId, Wave>,
    /// The error from evaluating a breakpoint's condition. The wave stops, and this is shown with the stop.
    pub(super) condition_error: Option<String>,
    /// Whether waves may have started or ended since the threads were listed. Stepping one wave leaves this false,
    /// which saves listing them all after every instruction.
    pub(super) is_thread_list_stale: bool,
    /// The number of ticks since the user's command resumed the inferior.
    pub(super) ticks: u32,
    pub(super) last_tick: Option<Instant>,
    pub(super) exit: Option<Exit>,
}

impl RunState {
    /// The signals that the host threads would lose if the debugger detached now.
    pub(super) fn signals_for_host(&self) -> Vec<(Tid, Signal)> {
        self.host_signals_to_deliver
            .iter()
            .map(|(&id, &signal)| (id, signal))
            .chain(self.pending_host_signals.iter().copied())
            .collect()
    }
}

impl Session {
    /// Checks whether a wave's pending stop should be reported, and drops it if not.
    pub(super) fn check_pending_stop(&mut self, id: WaveId) -> Result<Option<(Wave, ReportableStop)>> {
        let Some(stop) = self.run_state.pending_stops.remove(&id) else { return Ok(None) };
        let wave = self.refresh_wave(id)?;
        let reportable = self.should_stop(&wave, &stop)?;
        if reportable.is_some() {
            self.run_state.pending_stops.insert(id, stop);
        }
        Ok(reportable.map(|reportable| (wave, reportable)))
    }

    /// Reports the first of `waves` whose pending stop should be reported.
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

    /// Reports the pending stop of the thread with the lowest number, which makes runs as repeatable as possible.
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

    /// Reports that a wave has ended, and deletes the software watchpoints that were read through it.
    pub(super) fn report_wave_end(&mut self, wave: Wave) -> Result<StopReason> {
        self.focus_on_any();
        let watchpoints =
            self.watchpoints().filter(|(_, watchpoint)| watchpoint.owner().is_some_and(|owner| owner.id == wave.id));
        let watchpoints: Vec<_> = watchpoints.map(|(id, _)| id).collect();
        watchpoints.iter().try_for_each(|&id| self.delete_breakpoint(id))?;
        Ok(watchpoints.first().map_or(StopReason::WaveEnded(wave), |&id| StopReason::OutOfScope(id)))
    }
}
