//! Decides whether a wave's stop should be reported, by checking breakpoints, conditions and watchpoints, and turns
//! such a stop into a [`StopReason`].

use wavetap_isa::Flow;

use super::threads::ThreadKey;
use super::watchpoints::{WatchMethod, Watchpoint, may_store};
use super::{Breakpoint, BreakpointId, BreakpointKind, Session, StopReason};
use crate::Result;
use crate::target::{Signal, Stop, WatchKind, Wave};
use crate::value::Value;

/// A wave's stop that the user should see, but that has not been reported yet.
pub(super) enum ReportableStop {
    /// The breakpoints that were hit, and the lane that meets the condition of the first, if it has one.
    Breakpoints(Vec<BreakpointId>, Option<u32>),
    Watchpoint(BreakpointId, Value, Option<u32>),
    OutOfScope(BreakpointId),
    Signal(Signal, Option<String>, Option<u32>),
}

impl Session {
    /// Returns `None` if the wave should be resumed. A stop that should be reported has no effect until
    /// [`Self::report`], so it can be checked again.
    pub(super) fn should_stop(&mut self, wave: &Wave, stop: &Stop) -> Result<Option<ReportableStop>> {
        if let Stop::Signal { signal, cause, lane } = stop {
            if self.run_state.faulted_queues.contains(&wave.queue) {
                self.run_state.signals_to_deliver.insert(wave.id, *signal);
                return Ok(None);
            }
            return Ok(Some(ReportableStop::Signal(*signal, cause.clone(), *lane)));
        }
        for id in self.watchpoints().map(|(id, _)| id).collect::<Vec<_>>() {
            if let Some(reportable) = self.check_watchpoint(id, wave, stop)? {
                return Ok(Some(reportable));
            }
        }
        // Check for breakpoints whatever the cause of the stop, because the wave steps over one at its PC when it is
        // resumed.
        let here = self.breakpoints.enabled().filter(|it| it.addresses().contains(&wave.pc));
        let here: Vec<_> = here.map(|breakpoint| breakpoint.id).collect();
        let (ids, lanes): (Vec<_>, Vec<_>) =
            here.into_iter().filter_map(|id| Some((id, self.check_conditions(id, wave)?))).unzip();
        Ok(lanes.first().map(|&lane| ReportableStop::Breakpoints(ids, lane)))
    }

    /// Checks whether a wave's stop has triggered the watchpoint `id`, or has left its frame.
    fn check_watchpoint(&mut self, id: BreakpointId, wave: &Wave, stop: &Stop) -> Result<Option<ReportableStop>> {
        let BreakpointKind::Watch(watchpoint) = &self.breakpoint(id)?.kind else { return Ok(None) };
        if let WatchMethod::Hardware { id: inserted, .. } = watchpoint.method {
            if !matches!(stop, Stop::Watchpoint(hit) if inserted.is_some_and(|id| hit.contains(&id))) {
                return Ok(None);
            }
        } else {
            let Some(&from) = self.run_state.stepped_from.get(&wave.id).filter(|_| watchpoint.must_step(wave)) else {
                return Ok(None);
            };
            let Some(executed) = self.instruction(wave.isa()?, from)? else { return Ok(None) };
            if let WatchMethod::Private { call_depth, .. } = watchpoint.method
                && executed.flow() == Flow::IndirectJump
                && self.call_depth(wave) < call_depth
            {
                return Ok(Some(ReportableStop::OutOfScope(id)));
            } else if !may_store(&executed) {
                return Ok(None);
            }
        }
        // Read LDS through this wave, because the other waves of its workgroup may be running.
        let now = watchpoint.value.clone().accessed_through(Some(wave.id)).reread(self.state())?;
        let now = now.accessed_through(watchpoint.owner().map(|owner| owner.id));
        if watchpoint.trigger == WatchKind::Write && now.same_contents(&watchpoint.value) {
            return Ok(None);
        }
        let storer = if let WatchMethod::Hardware { start, size, .. } = watchpoint.method {
            self.storer(wave, start, size)
        } else {
            None
        };
        let passed = self.check_conditions(id, wave);
        if passed.is_none() {
            self.replace_watched(id, now.clone());
        }
        Ok(passed.map(|lane| ReportableStop::Watchpoint(id, now, storer.or(lane))))
    }

    fn replace_watched(&mut self, id: BreakpointId, now: Value) -> Option<Value> {
        let BreakpointKind::Watch(Watchpoint { value, .. }) = &mut self.breakpoints.all.get_mut(&id)?.kind else {
            return None;
        };
        Some(std::mem::replace(value, now))
    }

    /// Applies a breakpoint's thread, condition and ignore count. Returns `None` if the wave should not stop. Otherwise
    /// returns the lane that meets the condition, if there is a condition.
    fn check_conditions(&mut self, id: BreakpointId, wave: &Wave) -> Option<Option<u32>> {
        let breakpoint = self.breakpoint(id).ok()?;
        if breakpoint.thread.is_some_and(|thread| self.threads.id_of(ThreadKey::Wave(wave.id)) != Some(thread)) {
            return None;
        }
        let lane =
            match breakpoint.condition.as_ref().map(|condition| self.first_lane_where(condition, breakpoint, wave)) {
                Some(Ok(lane)) => Some(lane?),
                Some(Err(error)) => {
                    self.run_state.condition_error =
                        Some(format!("Error in testing condition for breakpoint {id}:\n{error}"));
                    return Some(None);
                }
                None => None,
            };
        let breakpoint = self.breakpoints.all.get_mut(&id)?;
        if breakpoint.ignore > 0 {
            (breakpoint.ignore, breakpoint.hits) = (breakpoint.ignore - 1, breakpoint.hits + 1);
            return None;
        }
        Some(lane)
    }

    /// The first active lane in which a breakpoint's condition is true.
    fn first_lane_where(&self, condition: &str, breakpoint: &Breakpoint, wave: &Wave) -> Result<Option<u32>> {
        let hidden = self.inlined_frames_to_hide(breakpoint, wave);
        let frame = self.unwind(wave, hidden + 1).frames.pop();
        for lane in wave.active_lanes() {
            if self.scope(frame.as_ref().map(|frame| (wave, frame)), lane).evaluate(condition)?.is_true()? {
                return Ok(Some(lane));
            }
        }
        Ok(None)
    }

    /// The number of inlined calls at the PC that lie inside the line or function that a breakpoint names. They are
    /// hidden, so that the stop is shown where the user asked for it.
    fn inlined_frames_to_hide(&self, breakpoint: &Breakpoint, wave: &Wave) -> usize {
        let BreakpointKind::Code { location, .. } = &breakpoint.kind else { return 0 };
        location.frame_index(&self.program.source_locations(wave.pc))
    }

    /// Counts the hit, selects the wave, and returns the reason for the front end. All threads must be stopped.
    pub(super) fn report(&mut self, wave: &Wave, reportable: ReportableStop) -> Result<StopReason> {
        if let Some(condition_error) = self.run_state.condition_error.take() {
            (self.notify)(&condition_error);
        }
        match reportable {
            ReportableStop::Breakpoints(ids, lane) => {
                let first = self.breakpoint(ids[0])?;
                let location_number =
                    first.addresses().iter().position(|&address| address == wave.pc).map(|index| index + 1);
                let location_number = location_number.filter(|_| first.addresses().len() > 1);
                let reason = StopReason::Breakpoint { id: first.id, is_temporary: first.is_temporary, location_number };
                self.focus_on(wave, lane, self.inlined_frames_to_hide(first, wave));
                ids.into_iter().try_for_each(|id| self.count_hit(id))?;
                Ok(reason)
            }
            ReportableStop::Watchpoint(id, new, lane) => {
                let title = self.breakpoint(id)?.title();
                let old = self.replace_watched(id, new.clone()).filter(|old| !old.same_contents(&new));
                self.focus_on(wave, lane, 0);
                self.count_hit(id).map(|()| StopReason::Watchpoint { id, title, old, new })
            }
            ReportableStop::OutOfScope(id) => {
                self.focus_on(wave, None, 0);
                self.delete_breakpoint(id).map(|()| StopReason::OutOfScope(id))
            }
            ReportableStop::Signal(signal, cause, lane) => {
                if signal != Signal::TRAP {
                    self.run_state.signals_to_deliver.insert(wave.id, signal);
                }
                let (lane, notes) = self.explain(wave, signal, cause, lane);
                self.focus_on(wave, lane, 0);
                Ok(StopReason::Signal { signal, notes })
            }
        }
    }

    fn count_hit(&mut self, id: BreakpointId) -> Result<()> {
        self.change_breakpoint(id, |breakpoint| breakpoint.hits += 1)?;
        if self.breakpoint(id)?.is_temporary { self.delete_breakpoint(id) } else { Ok(()) }
    }
}
