//! Inspects the stopped inferior: its backtraces, the scopes for expressions, and its instructions.

use wavetap_isa::{Inst, Isa, Op};

use super::{Focus, Session, ThreadId, not_running};
use crate::Result;
use crate::error::command_error;
use crate::expression::Scope;
use crate::stack::{Backtrace, Frame, backtrace};
use crate::target::{Address, Lane, Register, Signal, State, Stop, Wave, WaveId};

impl Session {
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

    /// Calls `evaluate` with the scope of a focus. With no focus, or one on a host thread, the scope has only globals.
    pub(crate) fn with_scope<T>(&self, from: Option<Focus>, evaluate: impl FnOnce(Scope) -> Result<T>) -> Result<T> {
        match from.and_then(|focus| Some((focus, self.thread(focus.thread).ok()?.wave()?))) {
            Some((focus, wave)) => evaluate(self.scope(Some((wave, &self.frame(focus)?)), focus.lane)),
            None => evaluate(self.scope(None, 0)),
        }
    }

    /// Reads a wave's PC and EXEC again. Call this after evaluating an expression, which may have assigned to them.
    pub(crate) fn refresh_thread(&mut self, thread: ThreadId) -> Result<()> {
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
