//! Moves the program, and tells the editor where that has ended.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Adapter;
use super::inbox::Yields;
use super::stack::PLACEHOLDER;
use crate::Result;
use crate::session::{Calls, Halt, Session, ThreadId};
use crate::target::{Exit, Signal};

#[derive(Clone)]
pub(super) enum Motion {
    Continue,
    Line(Calls),
    Instruction(Calls),
    Finish,
    /// A command of the console.
    Typed(String),
}

pub(super) enum Step {
    Over,
    In,
    Out,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stride {
    thread_id: u32,
    granularity: Option<String>,
}

impl Adapter {
    pub(super) fn begin(&mut self, motion: Motion) -> Result<()> {
        self.session.target()?;
        self.motion = Some(motion);
        Ok(())
    }

    pub(super) fn begin_step(&mut self, step: Step, stride: Stride) -> Result<Json> {
        let thread = ThreadId(stride.thread_id);
        let pc = self.session.wave_of(thread)?.pc;
        self.session.select(self.session.top_of(thread)?)?;
        // An editor shows code that has no lines as instructions.
        let (program, by_instruction) = (self.session.program(), stride.granularity.as_deref() == Some("instruction"));
        let has_lines = program.symbol_at(pc).is_some_and(|it| program.after_prologue(it.range.start).is_some());
        let unit = if by_instruction || !has_lines { Motion::Instruction } else { Motion::Line };
        let motion = match step {
            Step::Over => unit(Calls::Pass),
            Step::In => unit(Calls::Enter),
            Step::Out => Motion::Finish,
        };
        self.begin(motion).map(|()| Json::Null)
    }

    /// The program is stopped already, for this very request.
    pub(super) fn pause(&mut self) -> Json {
        if self.motion.take().is_some() {
            self.stopped(json!({ "reason": "pause" }));
        }
        Json::Null
    }

    /// Moves until the motion ends, or until a request must be answered.
    pub(super) fn carry_on(&mut self) {
        self.handles.expire();
        match self.motion.clone() {
            Some(Motion::Continue) => self.travel(Yields::ToAnything, Session::resume),
            Some(Motion::Line(calls)) => self.travel(Yields::ToUrgent, |session| session.step_line(calls)),
            Some(Motion::Instruction(calls)) => {
                self.travel(Yields::ToUrgent, |session| session.step_instruction(calls))
            }
            Some(Motion::Finish) => self.travel(Yields::ToUrgent, Session::finish),
            Some(Motion::Typed(line)) => self.move_in_console(|shell| shell.execute(&line)),
            None => {}
        }
    }

    fn travel(&mut self, yields: Yields, motion: impl FnOnce(&mut Session) -> Result<Halt>) {
        let flag = self.session.interrupt_flag().clone();
        let (halt, was_interrupted) = self.inbox.during(flag, yields, || motion(&mut self.session));
        self.streams.iter().for_each(|stream| stream.flush());
        match halt {
            Ok(Halt::Signal { signal: Signal::INT, .. }) if was_interrupted => {}
            // The editor shows all there is to say of a step.
            Ok(halt @ Halt::Arrived { .. }) => self.report(halt),
            halt => self.move_in_console(|shell| shell.conclude(halt?)),
        }
    }

    pub(super) fn report(&mut self, halt: Halt) {
        self.motion = None;
        match halt {
            Halt::Exited(_, exit) => self.exited(exit),
            Halt::Breakpoint { id, .. } => {
                self.stopped(json!({ "reason": self.breakpoints.reason(id), "hitBreakpointIds": [id.0] }));
            }
            Halt::Watchpoint { id, .. } | Halt::OutOfScope(id) => {
                self.stopped(json!({ "reason": "data breakpoint", "hitBreakpointIds": [id.0] }));
            }
            Halt::Signal { signal, notes } => {
                let text = [signal.to_string()].into_iter().chain(notes).collect::<Vec<_>>().join("\n");
                self.stopped(json!({ "reason": "exception", "description": signal.to_string(), "text": text }));
                self.exception =
                    Some(json!({ "exceptionId": signal.name(), "description": text, "breakMode": "always" }));
            }
            // With no wave left there is nothing for the editor to show.
            Halt::WaveEnded(_) if self.session.focused_wave().is_err() => self.motion = Some(Motion::Continue),
            Halt::Arrived { .. } | Halt::Returned(_) | Halt::WaveEnded(_) => self.stopped(json!({ "reason": "step" })),
        }
    }

    pub(super) fn focused_thread(&self) -> u32 {
        self.session.focus().map_or(PLACEHOLDER, |focus| focus.thread).0
    }

    pub(super) fn stopped(&mut self, mut body: Json) {
        self.exception = None;
        if !self.session.is_live() {
            return self.terminated();
        }
        (body["threadId"], body["allThreadsStopped"]) = (self.focused_thread().into(), true.into());
        self.due.push(("stopped", body));
    }

    pub(super) fn terminated(&mut self) {
        self.motion = None;
        self.due.push(("terminated", json!({})));
    }

    fn exited(&mut self, exit: Exit) {
        let code = match exit {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal.0,
        };
        self.due.push(("exited", json!({ "exitCode": code })));
        self.terminated();
    }
}
