//! Moves the selected wave by instructions, lines and frames.

use std::path::PathBuf;

use wavetap_isa::{Flow, Inst, Reg, Role};

use super::running::{Errand, Goal};
use super::{Halt, Location, Position, Session};
use crate::Result;
use crate::error::refusal;
use crate::source::{InlinedId, Line};
use crate::target::Wave;

/// What a step does with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Calls {
    Enter,
    Pass,
}

/// The wave where it was to go, or what came between.
type Leg = Result<Wave, Halt>;

/// Takes the wave from a [`Leg`], or ends the motion with what came between.
macro_rules! arrive {
    ($leg:expr) => {
        match $leg? {
            Ok(wave) => wave,
            Err(halt) => return Ok(halt),
        }
    };
}

/// The line that a step is to leave, and the inlined calls that it lies in.
struct Start {
    line: Option<(PathBuf, u32)>,
    inlined: Vec<InlinedId>,
}

fn key(line: Option<&Line>) -> Option<(PathBuf, u32)> {
    line.map(|line| (line.path.clone(), line.number))
}

/// Whether a line is in HIP's or the compiler's headers. Each `threadIdx.x` is two calls into those.
fn is_plumbing(line: Option<&Line>) -> bool {
    line.is_none_or(|line| wavetap_object::sources::is_toolchain_header(&line.path.to_string_lossy()))
}

fn is_call(instruction: &Inst) -> bool {
    matches!(instruction.flow(), Flow::Call | Flow::IndirectCall)
}

impl Session {
    /// Executes one instruction.
    pub(crate) fn step_instruction(&mut self, calls: Calls) -> Result<Halt> {
        let (_, from) = self.begin_step()?;
        let wave = arrive!(if calls == Calls::Pass { self.pass(&from) } else { self.step(&from) });
        self.focus_on(&wave, None, 0);
        let [before, after] = [from.pc, wave.pc].map(|pc| self.program.place(pc).function);
        Ok(Halt::Arrived { is_new_frame: before != after })
    }

    /// Goes to the next line that the selected lane executes.
    pub(crate) fn step_line(&mut self, calls: Calls) -> Result<Halt> {
        let (at, mut wave) = self.begin_step()?;
        let hidden = self.thread(at.thread)?.hidden_frames;
        let mut start = self.start_of_step(&wave, hidden)?;
        if calls == Calls::Enter && hidden > 0 && !is_plumbing(self.line_in(&wave, hidden - 1).as_ref()) {
            return Ok(self.arrive(&wave, hidden - 1, true));
        }
        let follows_lane = wave.is_active(at.lane);
        let mut is_new_frame = false;
        loop {
            let takes_part = |wave: &Wave| !follows_lane || wave.is_active(at.lane);
            let from = wave;
            let instruction = self.instruction(from.isa()?, from.pc)?;
            wave = arrive!(self.step(&from));
            if let Some(call) = instruction.filter(is_call) {
                let body = self.program.after_prologue(wave.pc).filter(|_| calls == Calls::Enter && takes_part(&wave));
                if let Some(body) = body.filter(|_| !is_plumbing(self.program.place(wave.pc).line.as_ref())) {
                    let wave = if body == wave.pc { wave } else { arrive!(self.reach(&wave, vec![body], usize::MAX)) };
                    return Ok(self.arrive(&wave, self.program.place(wave.pc).inlined.len(), true));
                }
                wave = arrive!(self.leave(&wave, from.pc + call.size() as u64));
            } else if instruction.is_some_and(|it| self.has_returned(&it, &from, &wave)) {
                let call = self.program.place(wave.pc.wrapping_sub(1));
                (start, is_new_frame) = (Start { line: key(call.line.as_ref()), inlined: call.inlined }, true);
            }

            let place = self.program.place(wave.pc);
            let Some(line) = place.line.filter(|_| takes_part(&wave)) else { continue };
            let shared = place.inlined.iter().zip(&start.inlined).take_while(|(now, before)| now == before).count();
            let (entered, has_left) = (place.inlined.len() - shared, shared < start.inlined.len());
            let here = if entered == 0 { key(Some(&line)) } else { key(self.line_in(&wave, entered).as_ref()) };
            let is_statement_start = line.is_statement && line.range.start == wave.pc;
            if here.is_some() && (has_left || here != start.line) {
                is_new_frame |= has_left;
                if is_statement_start {
                    return Ok(self.arrive(&wave, entered, is_new_frame));
                } else if line.is_statement {
                    // A jump into the middle of a line is no reason to stop, but the end of that line is.
                    start = Start { line: here, inlined: place.inlined[..shared].to_vec() };
                }
            } else if calls == Calls::Enter
                && entered > 0
                && is_statement_start
                && !is_plumbing(self.line_in(&wave, entered - 1).as_ref())
            {
                return Ok(self.arrive(&wave, entered - 1, true));
            }
        }
    }

    /// Runs until the selected frame returns.
    pub(crate) fn finish(&mut self) -> Result<Halt> {
        let (at, mut wave) = self.begin_step()?;
        let trace = self.backtrace(at.thread, usize::MAX)?;
        let [frame, caller, ..] = &trace.frames[at.frame.min(trace.frames.len())..] else {
            return Err(match trace.stopped {
                Some(reason) => refusal!("Cannot find the caller: {reason}"),
                None => refusal!("\"finish\" not meaningful in the outermost frame."),
            });
        };
        if !frame.is_inlined {
            let wave = arrive!(self.reach(&wave, vec![caller.pc], caller.calls));
            self.focus_on(&wave, None, self.entered_at(wave.pc));
            return self.look(self.focus, |scope| Ok(Halt::Returned(scope.returned(frame))));
        }
        let is_innermost_call = frame.calls == trace.frames[0].calls;
        if !is_innermost_call {
            wave = arrive!(self.reach(&wave, vec![frame.pc], frame.calls));
        }
        let depth = trace.frames[at.frame..].iter().take_while(|frame| frame.is_inlined).count();
        let inlined = self.program.place(frame.pc - u64::from(!is_innermost_call)).inlined;
        let inside = &inlined[..depth.min(inlined.len())];
        loop {
            let place = self.program.place(wave.pc);
            if place.line.is_some() && !place.inlined.starts_with(inside) {
                self.focus_on(&wave, None, self.entered_at(wave.pc));
                return Ok(Halt::Returned(None));
            }
            wave = arrive!(self.pass(&wave));
        }
    }

    /// Runs the selected wave to a location, or until its function returns.
    pub(crate) fn advance(&mut self, location: &Location) -> Result<Halt> {
        let (at, wave) = self.begin_step()?;
        let mut goals = location.resolve(&self.program)?;
        if goals.is_empty() {
            return Err(refusal!("No loaded GPU code is at {location}."));
        }
        let frames = self.backtrace(at.thread, usize::MAX)?.frames;
        let calls = frames.get(at.frame).map_or(0, |frame| frame.calls);
        goals.extend(frames.iter().find(|frame| frame.calls < calls).map(|caller| caller.pc));
        let wave = arrive!(self.reach(&wave, goals, usize::MAX));
        Ok(self.arrive(&wave, self.entered_at(wave.pc), true))
    }

    fn begin_step(&mut self) -> Result<(Position, Wave)> {
        self.begin_motion()?;
        self.focused_wave().map(|(position, wave)| (position, wave.clone()))
    }

    fn start_of_step(&self, wave: &Wave, hidden: usize) -> Result<Start> {
        let mut place = self.program.place(wave.pc);
        let has_lines = place.symbol.as_ref().is_some_and(|it| self.program.after_prologue(it.range.start).is_some());
        if place.symbol.is_none() && place.line.is_none() {
            return Err(refusal!("Cannot find bounds of current function"));
        } else if place.line.is_none() && !has_lines {
            let function = place.function.as_deref().unwrap_or("This code");
            return Err(refusal!(
                "{function} has no line number information. Compile it with -g, or use `stepi` and `finish`."
            ));
        }
        place.inlined.truncate(place.inlined.len().saturating_sub(hidden));
        Ok(Start { line: key(self.line_in(wave, hidden).as_ref()), inlined: place.inlined })
    }

    /// The line of the frame that is so many inlined calls out.
    fn line_in(&self, wave: &Wave, frame: usize) -> Option<Line> {
        self.unwind(wave, frame + 1).frames.pop()?.line
    }

    /// How many inlined calls begin at this address.
    fn entered_at(&self, pc: u64) -> usize {
        let [before, here] = [pc.wrapping_sub(1), pc].map(|address| self.program.place(address).inlined);
        here.len() - here.iter().zip(&before).take_while(|(now, before)| now == before).count()
    }

    fn has_returned(&self, executed: &Inst, from: &Wave, to: &Wave) -> bool {
        let start = |wave: &Wave| self.program.place(wave.pc).symbol.map(|symbol| symbol.range.start);
        let through = executed.operand(Role::Src0).and_then(|operand| operand.regs()?.iter().next());
        // The calling convention has the return address in s[30:31]. Long jumps use other registers.
        executed.flow() == Flow::IndirectJump && (through == Some(Reg::Sgpr(30)) || start(from) != start(to))
    }

    fn arrive(&mut self, wave: &Wave, hidden_frames: usize, is_new_frame: bool) -> Halt {
        self.focus_on(wave, None, hidden_frames);
        Halt::Arrived { is_new_frame }
    }

    /// How many real calls deep a wave is.
    pub(super) fn calls(&self, wave: &Wave) -> usize {
        self.unwind(wave, usize::MAX).frames.first().map_or(0, |frame| frame.calls)
    }

    fn step(&mut self, wave: &Wave) -> Result<Leg> {
        self.run(Some(&Errand { wave, goal: Goal::Step }))
    }

    /// Executes one instruction, and all of a function that it calls.
    fn pass(&mut self, wave: &Wave) -> Result<Leg> {
        let call = self.instruction(wave.isa()?, wave.pc)?.filter(is_call);
        match (self.step(wave)?, call) {
            (Ok(inside), Some(call)) => self.leave(&inside, wave.pc + call.size() as u64),
            (leg, _) => Ok(leg),
        }
    }

    /// Runs a function that has just been entered until it returns to `address`.
    fn leave(&mut self, wave: &Wave, address: u64) -> Result<Leg> {
        self.reach(wave, vec![address], self.calls(wave).saturating_sub(1))
    }

    fn reach(&mut self, wave: &Wave, addresses: Vec<u64>, calls: usize) -> Result<Leg> {
        self.breakpoints.goals = addresses;
        let leg = self.sync_breakpoints().and_then(|()| self.run(Some(&Errand { wave, goal: Goal::Reach { calls } })));
        self.breakpoints.goals.clear();
        self.sync_breakpoints().and(leg)
    }
}
