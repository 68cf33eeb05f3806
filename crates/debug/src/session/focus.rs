//! The focus: the selected thread, lane and frame.

use wavetap_isa::{Inst, Isa, Op};

use super::threads::ThreadKey;
use super::{Session, ThreadId, not_running};
use crate::Result;
use crate::error::command_error;
use crate::expression::Scope;
use crate::stack::{Backtrace, Frame, backtrace};
use crate::target::{Address, Lane, Register, Signal, State, Stop, Wave, WaveId};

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
        wave.ok_or_else(|| command_error!("Thread {thread} is the host's, whose code is for GDB to debug. {advice}"))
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

    /// The innermost `limit` frames of a wave, without the inlined frames that it counts as not having entered yet.
    pub(crate) fn backtrace(&self, thread: ThreadId, limit: usize) -> Result<Backtrace> {
        let (wave, hidden) = (self.wave_of(thread)?, self.thread(thread)?.hidden_frames);
        let mut trace = self.unwind(wave, limit.saturating_add(hidden));
        trace.frames.drain(..hidden.min(trace.frames.len().saturating_sub(1)));
        Ok(trace)
    }

    /// Like [`Self::backtrace`], but with the hidden inlined frames too.
    pub(super) fn unwind(&self, wave: &Wave, limit: usize) -> Backtrace {
        backtrace(&self.program, self.state(), wave, self.aborted_at(wave).unwrap_or(wave.pc), limit)
    }

    /// The address of the trap with which a wave has aborted, if it has. The PC is past the trap, which can be on
    /// another line or outside the function.
    fn aborted_at(&self, wave: &Wave) -> Option<u64> {
        let is_held =
            matches!(self.run_state.pending_stops.get(&wave.id), Some(Stop::Signal { signal: Signal::ABRT, .. }));
        (is_held || self.run_state.signals_to_deliver.get(&wave.id) == Some(&Signal::ABRT)).then_some(())?;
        let address = wave.pc.checked_sub(4)?;
        (self.instruction(wave.isa().ok()?, address).ok()??.op() == Op::STrap).then_some(address)
    }

    pub(crate) fn frame(&self, Focus { thread, frame, .. }: Focus) -> Result<Frame> {
        let frames = self.backtrace(thread, frame.saturating_add(1))?.frames;
        frames.into_iter().nth(frame).ok_or_else(|| command_error!("No frame at level {frame}."))
    }

    pub(crate) fn scope<'a>(&'a self, frame: Option<(&'a Wave, &'a Frame)>, lane: u32) -> Scope<'a> {
        let dispatch = frame.and_then(|(wave, _)| self.dispatch_of(wave));
        Scope { program: &self.program, state: self.state(), frame, lane, history: &self.history, dispatch }
    }

    /// Calls `look` with the scope of a focus. With no focus, or one on a host thread, the scope has only globals.
    pub(crate) fn with_scope<T>(&self, from: Option<Focus>, look: impl FnOnce(Scope) -> Result<T>) -> Result<T> {
        match from.and_then(|focus| Some((focus, self.thread(focus.thread).ok()?.wave()?))) {
            Some((focus, wave)) => look(self.scope(Some((wave, &self.frame(focus)?)), focus.lane)),
            None => look(self.scope(None, 0)),
        }
    }

    /// Reads a wave's PC and EXEC again. Call this after evaluating an expression, which may have assigned to them.
    pub(crate) fn reread(&mut self, thread: ThreadId) -> Result<()> {
        let wave = self.thread(thread)?.wave().map(|wave| wave.id);
        wave.map_or(Ok(()), |wave| self.refresh_wave(wave).map(drop))
    }

    pub(crate) fn state(&self) -> &dyn State {
        self.target.as_deref().map_or(&NoInferior, |target| target as &dyn State)
    }

    /// The instruction set of the selected wave, or else of the first GPU.
    pub(crate) fn isa(&mut self) -> Result<Isa> {
        if let Ok((_, wave)) = self.focused_wave() {
            return wave.isa();
        }
        let chip = self.target()?.agents()?.into_iter().find_map(|agent| agent.chip);
        let chip = chip.ok_or_else(|| command_error!("The program has not opened a GPU yet."))?;
        Isa::new(chip, chip.default_wave_size()).map_err(|error| command_error!("{error}."))
    }

    /// The start of the instruction that contains `address`, found by decoding from the start of its function.
    pub(super) fn instruction_start(&self, isa: Isa, address: u64) -> Result<u64> {
        let mut start = self.program.source_location(address).symbol.map_or(address & !3, |symbol| symbol.range.start);
        loop {
            match start + self.instruction(isa, start)?.map_or(4, |instruction| instruction.size() as u64) {
                next if next > address => return Ok(start),
                next => start = next,
            }
        }
    }

    /// Decodes the instruction at `address`. `None` if the bytes there are not a valid instruction.
    pub(crate) fn instruction(&self, isa: Isa, address: u64) -> Result<Option<Inst>> {
        const LONGEST: usize = 20;
        let mut bytes = [0; LONGEST];
        let mut read = |size| self.state().read(Address::global(address), None, &mut bytes[..size]).map(|()| size);
        // Retry with fewer bytes, because mapped memory can end right after a short instruction.
        let size = [16, 12, 8, 4].into_iter().fold(read(LONGEST), |result, size| result.or_else(|_| read(size)))?;
        Ok(isa.decode(&bytes[..size]).ok())
    }
}

/// The state when no inferior is running. Every access fails, but expressions of constants can still be evaluated.
struct NoInferior;

impl State for NoInferior {
    fn registers(&self, _: WaveId) -> Result<Vec<Register>> {
        Err(not_running())
    }

    fn register(&self, _: WaveId, _: &Register) -> Result<Vec<u8>> {
        Err(not_running())
    }

    fn set_register(&self, _: WaveId, _: &Register, _: &[u8]) -> Result<()> {
        Err(not_running())
    }

    fn read(&self, _: Address, _: Option<Lane>, _: &mut [u8]) -> Result<()> {
        Err(not_running())
    }

    fn write(&self, _: Address, _: Option<Lane>, _: &[u8]) -> Result<()> {
        Err(not_running())
    }
}
