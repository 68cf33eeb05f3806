//! Steps the selected wave: by an instruction, by a line, out of a frame, or to a location.

use std::path::PathBuf;

use wavetap_analysis::convention::RETURN_ADDRESS;
use wavetap_isa::{Flow, Inst, Role};

use super::resume::{Step, StepGoal};
use super::{Focus, Location, Session, StopReason};
use crate::Result;
use crate::error::command_error;
use crate::source::{InlinedId, Line};
use crate::target::Wave;

/// Whether a step enters called functions or runs over them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StepMode {
    Into,
    Over,
}

/// The wave after a completed step, or the stop that interrupted the step.
type StepResult = Result<Wave, StopReason>;

/// Takes the wave from a [`StepResult`], or returns the interrupting stop from the enclosing function.
macro_rules! try_step {
    ($result:expr) => {
        match $result? {
            Ok(wave) => wave,
            Err(reason) => return Ok(reason),
        }
    };
}

/// The line that a step starts on, and the inlined calls that contain it.
struct StepStart {
    line: Option<(PathBuf, u32)>,
    inlined: Vec<InlinedId>,
}

fn file_and_line(line: Option<&Line>) -> Option<(PathBuf, u32)> {
    line.map(|line| (line.path.clone(), line.number))
}

/// Whether a line is in HIP's or the compiler's headers, or is unknown. `step` skips such code, because every
/// `threadIdx.x` makes two calls into it.
fn is_toolchain_code(line: Option<&Line>) -> bool {
    line.is_none_or(|line| wavetap_object::sources::is_toolchain_header(&line.path.to_string_lossy()))
}

fn is_call(instruction: &Inst) -> bool {
    matches!(instruction.flow(), Flow::Call | Flow::IndirectCall)
}

impl Session {
    /// Executes one instruction.
    pub(crate) fn step_instruction(&mut self, mode: StepMode) -> Result<StopReason> {
        let (_, from) = self.begin_step()?;
        let wave = try_step!(if mode == StepMode::Over { self.step_over(&from) } else { self.step(&from) });
        self.focus_on(&wave, None, 0);
        let [before, after] = [from.pc, wave.pc].map(|pc| self.program.source_location(pc).function);
        Ok(StopReason::StepFinished { is_new_frame: before != after })
    }

    /// Steps to the next line that the selected lane executes.
    pub(crate) fn step_line(&mut self, mode: StepMode) -> Result<StopReason> {
        let (at, mut wave) = self.begin_step()?;
        let hidden = self.thread(at.thread)?.hidden_frames;
        let mut start = self.start_of_step(&wave, hidden)?;
        if mode == StepMode::Into && hidden > 0 && !is_toolchain_code(self.line_in(&wave, hidden - 1).as_ref()) {
            return Ok(self.finish_step(&wave, hidden - 1, true));
        }
        let follows_lane = wave.is_active(at.lane);
        let mut is_new_frame = false;
        loop {
            let is_lane_active = |wave: &Wave| !follows_lane || wave.is_active(at.lane);
            let from = wave;
            let instruction = self.instruction(from.isa()?, from.pc)?;
            wave = try_step!(self.step(&from));
            if let Some(call) = instruction.filter(is_call) {
                let body =
                    self.program.after_prologue(wave.pc).filter(|_| mode == StepMode::Into && is_lane_active(&wave));
                if let Some(body) =
                    body.filter(|_| !is_toolchain_code(self.program.source_location(wave.pc).line.as_ref()))
                {
                    let wave =
                        if body == wave.pc { wave } else { try_step!(self.run_to(&wave, vec![body], usize::MAX)) };
                    return Ok(self.finish_step(&wave, self.program.source_location(wave.pc).inlined.len(), true));
                }
                wave = try_step!(self.step_out(&wave, from.pc + call.size() as u64));
            } else if instruction.is_some_and(|it| self.has_returned(&it, &from, &wave)) {
                let call = self.program.source_location(wave.pc.wrapping_sub(1));
                (start, is_new_frame) =
                    (StepStart { line: file_and_line(call.line.as_ref()), inlined: call.inlined }, true);
            }

            let source = self.program.source_location(wave.pc);
            let Some(line) = source.line.filter(|_| is_lane_active(&wave)) else { continue };
            let shared = source.inlined.iter().zip(&start.inlined).take_while(|(now, before)| now == before).count();
            let (entered, has_left) = (source.inlined.len() - shared, shared < start.inlined.len());
            let here = if entered == 0 {
                file_and_line(Some(&line))
            } else {
                file_and_line(self.line_in(&wave, entered).as_ref())
            };
            let is_statement_start = line.is_statement && line.range.start == wave.pc;
            if here.is_some() && (has_left || here != start.line) {
                is_new_frame |= has_left;
                if is_statement_start {
                    return Ok(self.finish_step(&wave, entered, is_new_frame));
                } else if line.is_statement {
                    // As in GDB, do not stop in the middle of a line. Step on to the end of that line instead.
                    start = StepStart { line: here, inlined: source.inlined[..shared].to_vec() };
                }
            } else if mode == StepMode::Into
                && entered > 0
                && is_statement_start
                && !is_toolchain_code(self.line_in(&wave, entered - 1).as_ref())
            {
                return Ok(self.finish_step(&wave, entered - 1, true));
            }
        }
    }

    /// Runs until the selected frame returns.
    pub(crate) fn finish(&mut self) -> Result<StopReason> {
        let (at, mut wave) = self.begin_step()?;
        let trace = self.backtrace(at.thread, usize::MAX)?;
        let [frame, caller, ..] = &trace.frames[at.frame.min(trace.frames.len())..] else {
            return Err(match trace.unwind_error {
                Some(reason) => command_error!("Cannot find the caller: {reason}"),
                None => command_error!("\"finish\" not meaningful in the outermost frame."),
            });
        };
        if !frame.is_inlined {
            let wave = try_step!(self.run_to(&wave, vec![caller.pc], caller.call_depth));
            self.focus_on(&wave, None, self.inlined_calls_starting_at(wave.pc));
            return self.with_scope(self.focus, |scope| Ok(StopReason::Returned(scope.return_value(frame))));
        }
        let is_innermost_call = frame.call_depth == trace.frames[0].call_depth;
        if !is_innermost_call {
            wave = try_step!(self.run_to(&wave, vec![frame.pc], frame.call_depth));
        }
        let depth = trace.frames[at.frame..].iter().take_while(|frame| frame.is_inlined).count();
        let inlined = self.program.source_location(frame.pc - u64::from(!is_innermost_call)).inlined;
        let inside = &inlined[..depth.min(inlined.len())];
        loop {
            let source = self.program.source_location(wave.pc);
            if source.line.is_some() && !source.inlined.starts_with(inside) {
                self.focus_on(&wave, None, self.inlined_calls_starting_at(wave.pc));
                return Ok(StopReason::Returned(None));
            }
            wave = try_step!(self.step_over(&wave));
        }
    }

    /// Runs the selected wave to a location, or until its function returns.
    pub(crate) fn advance(&mut self, location: &Location) -> Result<StopReason> {
        let (at, wave) = self.begin_step()?;
        let mut step_targets = location.resolve(&self.program);
        if step_targets.is_empty() {
            return Err(command_error!("No loaded GPU code is at {location}."));
        }
        let frames = self.backtrace(at.thread, usize::MAX)?.frames;
        let call_depth = frames.get(at.frame).map_or(0, |frame| frame.call_depth);
        step_targets.extend(frames.iter().find(|frame| frame.call_depth < call_depth).map(|caller| caller.pc));
        let wave = try_step!(self.run_to(&wave, step_targets, usize::MAX));
        Ok(self.finish_step(&wave, self.inlined_calls_starting_at(wave.pc), true))
    }

    fn begin_step(&mut self) -> Result<(Focus, Wave)> {
        self.prepare_to_resume()?;
        self.focused_wave().map(|(position, wave)| (position, wave.clone()))
    }

    fn start_of_step(&self, wave: &Wave, hidden: usize) -> Result<StepStart> {
        let mut source = self.program.source_location(wave.pc);
        let has_lines = source.symbol.as_ref().is_some_and(|it| self.program.after_prologue(it.range.start).is_some());
        if source.symbol.is_none() && source.line.is_none() {
            return Err(command_error!("Cannot find bounds of current function"));
        } else if source.line.is_none() && !has_lines {
            let function = source.function.as_deref().unwrap_or("This code");
            return Err(command_error!(
                "{function} has no line number information. Compile it with -g, or use `stepi` and `finish`."
            ));
        }
        source.inlined.truncate(source.inlined.len().saturating_sub(hidden));
        Ok(StepStart { line: file_and_line(self.line_in(wave, hidden).as_ref()), inlined: source.inlined })
    }

    /// The line of a wave's frame at the level `frame`, counting hidden inlined frames.
    fn line_in(&self, wave: &Wave, frame: usize) -> Option<Line> {
        self.unwind(wave, frame + 1).frames.pop()?.line
    }

    /// The number of inlined calls whose code starts at `pc`. They are hidden until the user steps into them.
    fn inlined_calls_starting_at(&self, pc: u64) -> usize {
        let [before, here] = [pc.wrapping_sub(1), pc].map(|address| self.program.source_location(address).inlined);
        here.len() - here.iter().zip(&before).take_while(|(now, before)| now == before).count()
    }

    /// Whether `executed`, which took a wave from `from` to `to`, was a return from a function.
    fn has_returned(&self, executed: &Inst, from: &Wave, to: &Wave) -> bool {
        let start = |wave: &Wave| self.program.source_location(wave.pc).symbol.map(|symbol| symbol.range.start);
        let through = executed.operand(Role::Src0).and_then(|operand| operand.regs()?.iter().next());
        // A return jumps through the calling convention's return address. Long jumps use other registers.
        executed.flow() == Flow::IndirectJump && (through == Some(RETURN_ADDRESS.first) || start(from) != start(to))
    }

    fn finish_step(&mut self, wave: &Wave, hidden_frames: usize, is_new_frame: bool) -> StopReason {
        self.focus_on(wave, None, hidden_frames);
        StopReason::StepFinished { is_new_frame }
    }

    /// The number of real calls on a wave's stack.
    pub(super) fn call_depth(&self, wave: &Wave) -> usize {
        self.unwind(wave, usize::MAX).frames.first().map_or(0, |frame| frame.call_depth)
    }

    fn step(&mut self, wave: &Wave) -> Result<StepResult> {
        self.run(Some(&Step { wave, goal: StepGoal::Instruction }))
    }

    /// Executes one instruction. If that is a call, runs until it returns.
    fn step_over(&mut self, wave: &Wave) -> Result<StepResult> {
        let call = self.instruction(wave.isa()?, wave.pc)?.filter(is_call);
        match (self.step(wave)?, call) {
            (Ok(inside), Some(call)) => self.step_out(&inside, wave.pc + call.size() as u64),
            (result, _) => Ok(result),
        }
    }

    /// Runs a function that has just been entered until it returns to `address`.
    fn step_out(&mut self, wave: &Wave, address: u64) -> Result<StepResult> {
        self.run_to(wave, vec![address], self.call_depth(wave).saturating_sub(1))
    }

    /// Runs a wave to one of `addresses`, in a frame that is at most `call_depth` calls deep.
    fn run_to(&mut self, wave: &Wave, addresses: Vec<u64>, call_depth: usize) -> Result<StepResult> {
        self.breakpoints.step_targets = addresses;
        let result = self
            .sync_breakpoints()
            .and_then(|()| self.run(Some(&Step { wave, goal: StepGoal::Address { call_depth } })));
        self.breakpoints.step_targets.clear();
        self.sync_breakpoints().and(result)
    }
}
