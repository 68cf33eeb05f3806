//! The focus: the selected thread, lane and frame.

use super::threads::ThreadKey;
use super::{Session, ThreadId, not_running};
use crate::Result;
use crate::error::command_error;
use crate::target::Wave;

/// A thread, a lane and a frame, from which variables are seen. In a host thread, the lane and the frame are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Focus {
    pub(crate) thread: ThreadId,
    pub(crate) lane: u32,
    pub(crate) frame: usize,
}

impl Session {
    pub(crate) fn focus(&self) -> Option<Focus> {
        self.focus
    }

    /// The focus and its wave. Fails if no thread or a host thread is selected.
    pub(crate) fn focused_wave(&self) -> Result<(Focus, &Wave)> {
        let focus = self
            .focus
            .ok_or_else(|| if self.is_live() { command_error!("No thread selected.") } else { not_running() })?;
        Ok((focus, self.wave_of(focus.thread)?))
    }

    pub(crate) fn wave_of(&self, thread: ThreadId) -> Result<&Wave> {
        let advice = match self.threads().find(|thread| thread.wave().is_some()) {
            Some(wave) => format!("Select a wave, as with `thread {}`.", wave.id),
            None => "No wave is running now: set a breakpoint in a kernel, and continue.".into(),
        };
        let wave = self.thread(thread)?.wave();
        wave.ok_or_else(|| {
            command_error!("Thread {thread} is a host thread, and wavetap debugs only GPU code. {advice}")
        })
    }

    /// The focus on a thread's innermost frame. The lane is the one last selected in that thread, or else the first
    /// active one.
    pub(crate) fn innermost_focus(&self, thread: ThreadId) -> Result<Focus> {
        let found = self.thread(thread)?;
        Ok(Focus { thread, lane: found.lane.or_else(|| found.wave()?.active_lanes().next()).unwrap_or(0), frame: 0 })
    }

    pub(crate) fn select(&mut self, focus: Focus) -> Result<()> {
        let Focus { thread, lane, frame } = focus;
        if self.thread(thread)?.wave().is_some() || (lane, frame) != (0, 0) {
            let lanes = self.wave_of(thread)?.size.lanes();
            if lane >= lanes {
                return Err(command_error!("Lane {lane} does not exist on this thread, which has {lanes}."));
            } else if frame > 0 {
                self.frame(focus)?;
            }
        }
        self.threads.get_mut(thread).into_iter().for_each(|thread| thread.lane = Some(lane));
        self.focus = Some(focus);
        Ok(())
    }

    /// Selects a wave that has just stopped, in `lane` if that is given. Otherwise its previous lane stays selected if
    /// it is still active.
    pub(super) fn focus_on(&mut self, wave: &Wave, lane: Option<u32>, hidden_frames: usize) {
        let Some(id) = self.threads.id_of(ThreadKey::Wave(wave.id)) else { return self.focus_on_any() };
        let Some(thread) = self.threads.get_mut(id) else { return };
        let kept = thread.lane.filter(|&lane| wave.is_active(lane));
        let lane = lane.or(kept).or_else(|| wave.active_lanes().next()).or(thread.lane).unwrap_or(0);
        (thread.lane, thread.hidden_frames) = (Some(lane), hidden_frames);
        self.focus = Some(Focus { thread: id, lane, frame: 0 });
    }

    /// Keeps the selected wave if it still exists. Otherwise selects the first wave, or else a host thread.
    pub(super) fn focus_on_any(&mut self) {
        let current = self.focus.and_then(|focus| self.thread(focus.thread).ok());
        let wave = current.into_iter().chain(self.threads()).find(|thread| thread.wave().is_some());
        self.focus = wave.or_else(|| self.threads().next()).and_then(|thread| self.innermost_focus(thread.id).ok());
    }
}
