//! Whether a wave's stop is one for the user, and what follows from reporting it.

use wavetap_isa::Flow;

use super::threads::Key;
use super::watch::{Method, Watch, may_store};
use super::{Breakpoint, BreakpointId, Halt, Kind, Session};
use crate::Result;
use crate::target::{Signal, Stop, Trigger, Wave};
use crate::value::Value;

pub(super) enum Verdict {
    /// The breakpoints at the PC that want a stop, and a lane that meets the first one's condition.
    Breakpoints(Vec<BreakpointId>, Option<u32>),
    Watchpoint(BreakpointId, Value, Option<u32>),
    OutOfScope(BreakpointId),
    Signal(Signal, Option<String>, Option<u32>),
}

impl Session {
    /// `None` if the wave should go on. Any other verdict changes nothing yet, and can be reached again.
    pub(super) fn judge(&mut self, wave: &Wave, stop: &Stop) -> Result<Option<Verdict>> {
        if let Stop::Signal { signal, cause, lane } = stop {
            if self.backlog.doomed.contains(&wave.queue) {
                self.backlog.owed.insert(wave.id, *signal);
                return Ok(None);
            }
            return Ok(Some(Verdict::Signal(*signal, cause.clone(), *lane)));
        }
        for id in self.watches().map(|(id, _)| id).collect::<Vec<_>>() {
            if let Some(verdict) = self.judge_watch(id, wave, stop)? {
                return Ok(Some(verdict));
            }
        }
        // However it came to a breakpoint, the wave will pass that when it is resumed.
        let here = self.breakpoints.enabled().filter(|it| it.addresses().contains(&wave.pc));
        let here: Vec<_> = here.map(|breakpoint| breakpoint.id).collect();
        let (ids, lanes): (Vec<_>, Vec<_>) =
            here.into_iter().filter_map(|id| Some((id, self.admit(id, wave)?))).unzip();
        Ok(lanes.first().map(|&lane| Verdict::Breakpoints(ids, lane)))
    }

    fn judge_watch(&mut self, id: BreakpointId, wave: &Wave, stop: &Stop) -> Result<Option<Verdict>> {
        let Kind::Watch(watch) = &self.breakpoint(id)?.kind else { return Ok(None) };
        if let Method::Gpu { id: inserted, .. } = watch.method {
            if !matches!(stop, Stop::Watchpoint(hit) if inserted.is_some_and(|id| hit.contains(&id))) {
                return Ok(None);
            }
        } else {
            let Some(&from) = self.backlog.stepped_from.get(&wave.id).filter(|_| watch.steps(wave)) else {
                return Ok(None);
            };
            let Some(executed) = self.instruction(wave.isa()?, from)? else { return Ok(None) };
            if let Method::Private { calls, .. } = watch.method
                && executed.flow() == Flow::IndirectJump
                && self.calls(wave) < calls
            {
                return Ok(Some(Verdict::OutOfScope(id)));
            } else if !may_store(&executed) {
                return Ok(None);
            }
        }
        // Of a workgroup, only this wave is sure to be stopped.
        let now = watch.value.clone().shared_with(Some(wave.id)).reread(self.state())?;
        let now = now.shared_with(watch.owner().map(|owner| owner.id));
        if watch.trigger == Trigger::Write && now.same_contents(&watch.value) {
            return Ok(None);
        }
        let storer =
            if let Method::Gpu { start, size, .. } = watch.method { self.storer(wave, start, size) } else { None };
        let admitted = self.admit(id, wave);
        if admitted.is_none() {
            self.replace_watched(id, now.clone());
        }
        Ok(admitted.map(|lane| Verdict::Watchpoint(id, now, storer.or(lane))))
    }

    fn replace_watched(&mut self, id: BreakpointId, now: Value) -> Option<Value> {
        let Kind::Watch(Watch { value, .. }) = &mut self.breakpoints.all.get_mut(&id)?.kind else { return None };
        Some(std::mem::replace(value, now))
    }

    /// Applies a breakpoint's thread, condition and ignore count. A condition picks the lane.
    fn admit(&mut self, id: BreakpointId, wave: &Wave) -> Option<Option<u32>> {
        let breakpoint = self.breakpoint(id).ok()?;
        if breakpoint.thread.is_some_and(|thread| self.threads.id_of(Key::Wave(wave.id)) != Some(thread)) {
            return None;
        }
        let lane =
            match breakpoint.condition.as_ref().map(|condition| self.lane_that_meets(condition, breakpoint, wave)) {
                Some(Ok(lane)) => Some(lane?),
                Some(Err(error)) => {
                    self.backlog.trouble = Some(format!("Error in testing condition for breakpoint {id}:\n{error}"));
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

    fn lane_that_meets(&self, condition: &str, breakpoint: &Breakpoint, wave: &Wave) -> Result<Option<u32>> {
        let hidden = self.frames_within(breakpoint, wave);
        let frame = self.unwind(wave, hidden + 1).frames.pop();
        for lane in wave.active_lanes() {
            if self.scope(frame.as_ref().map(|frame| (wave, frame)), lane).evaluate(condition)?.is_true()? {
                return Ok(Some(lane));
            }
        }
        Ok(None)
    }

    /// How many inlined calls at the PC lie within the line or function that a breakpoint names.
    fn frames_within(&self, breakpoint: &Breakpoint, wave: &Wave) -> usize {
        let Kind::Code { location, .. } = &breakpoint.kind else { return 0 };
        location.depth_among(&self.program.places(wave.pc))
    }

    /// Counts the hit, and selects the wave. Everything must be stopped.
    pub(super) fn report(&mut self, wave: &Wave, verdict: Verdict) -> Result<Halt> {
        if let Some(trouble) = self.backlog.trouble.take() {
            (self.notify)(&trouble);
        }
        match verdict {
            Verdict::Breakpoints(ids, lane) => {
                let first = self.breakpoint(ids[0])?;
                let site = first.addresses().iter().position(|&address| address == wave.pc).map(|index| index + 1);
                let site = site.filter(|_| first.addresses().len() > 1);
                let halt = Halt::Breakpoint { id: first.id, is_temporary: first.is_temporary, site };
                self.focus_on(wave, lane, self.frames_within(first, wave));
                ids.into_iter().try_for_each(|id| self.count_hit(id))?;
                Ok(halt)
            }
            Verdict::Watchpoint(id, new, lane) => {
                let title = self.breakpoint(id)?.title();
                let old = self.replace_watched(id, new.clone()).filter(|old| !old.same_contents(&new));
                self.focus_on(wave, lane, 0);
                self.count_hit(id).map(|()| Halt::Watchpoint { id, title, old, new })
            }
            Verdict::OutOfScope(id) => {
                self.focus_on(wave, None, 0);
                self.delete_breakpoint(id).map(|()| Halt::OutOfScope(id))
            }
            Verdict::Signal(signal, cause, lane) => {
                if signal != Signal::TRAP {
                    self.backlog.owed.insert(wave.id, signal);
                }
                let (lane, notes) = self.explain(wave, signal, cause, lane);
                self.focus_on(wave, lane, 0);
                Ok(Halt::Signal { signal, notes })
            }
        }
    }

    pub(super) fn count_hit(&mut self, id: BreakpointId) -> Result<()> {
        self.change_breakpoint(id, |breakpoint| breakpoint.hits += 1)?;
        if self.breakpoint(id)?.is_temporary { self.delete_breakpoint(id) } else { Ok(()) }
    }
}
