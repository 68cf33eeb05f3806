//! The requests that resume, step and pause the inferior, and the events that report its stops.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Adapter;
use super::request_queue::Interruptible;
use super::stack::PLACEHOLDER_THREAD;
use crate::Result;
use crate::session::{Session, StepMode, StopReason, ThreadId};
use crate::target::{Exit, Signal};

/// How the editor has asked the inferior to run.
#[derive(Clone)]
pub(super) enum ResumeAction {
    Continue,
    Line(StepMode),
    Instruction(StepMode),
    Finish,
    /// A command typed in the debug console that resumes the inferior.
    ConsoleCommand(String),
}

/// The step requests: `next`, `stepIn` and `stepOut`.
pub(super) enum Step {
    Over,
    In,
    Out,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StepArguments {
    thread_id: u32,
    granularity: Option<String>,
}

impl Adapter {
    pub(super) fn resume(&mut self, action: ResumeAction) -> Result<()> {
        self.session.target()?;
        self.resume_action = Some(action);
        Ok(())
    }

    pub(super) fn step(&mut self, step: Step, arguments: StepArguments) -> Result<Json> {
        let thread = ThreadId(arguments.thread_id);
        let pc = self.session.wave_of(thread)?.pc;
        self.session.select(self.session.innermost_focus(thread)?)?;
        // Step by instruction in code without lines, because the editor shows that as disassembly.
        let (program, by_instruction) =
            (self.session.program(), arguments.granularity.as_deref() == Some("instruction"));
        let has_lines = program.symbol_at(pc).is_some_and(|it| program.after_prologue(it.range.start).is_some());
        let unit = if by_instruction || !has_lines { ResumeAction::Instruction } else { ResumeAction::Line };
        let action = match step {
            Step::Over => unit(StepMode::Over),
            Step::In => unit(StepMode::Into),
            Step::Out => ResumeAction::Finish,
        };
        self.resume(action).map(|()| Json::Null)
    }

    /// Handles `pause`. The request's arrival has already interrupted the inferior, so this only sends the event.
    pub(super) fn pause(&mut self) -> Json {
        if self.resume_action.take().is_some() {
            self.stopped(json!({ "reason": "pause" }));
        }
        Json::Null
    }

    /// Runs the inferior until it stops, or until a request interrupts it.
    pub(super) fn run_inferior(&mut self) {
        self.handles.expire();
        match self.resume_action.clone() {
            Some(ResumeAction::Continue) => self.resume_and_report(Interruptible::ByAnyRequest, Session::resume),
            Some(ResumeAction::Line(mode)) => {
                self.resume_and_report(Interruptible::ByUrgentRequest, |session| session.step_line(mode))
            }
            Some(ResumeAction::Instruction(mode)) => {
                self.resume_and_report(Interruptible::ByUrgentRequest, |session| session.step_instruction(mode))
            }
            Some(ResumeAction::Finish) => self.resume_and_report(Interruptible::ByUrgentRequest, Session::finish),
            Some(ResumeAction::ConsoleCommand(line)) => {
                self.resume_in_console(|interpreter| interpreter.execute(&line))
            }
            None => {}
        }
    }

    fn resume_and_report(
        &mut self,
        interruptible: Interruptible,
        resume: impl FnOnce(&mut Session) -> Result<StopReason>,
    ) {
        let flag = self.session.interrupt_flag().clone();
        let (reason, was_interrupted) = self.queue.run_interruptibly(flag, interruptible, || resume(&mut self.session));
        self.streams.iter().for_each(|stream| stream.flush());
        match reason {
            Ok(StopReason::Signal { signal: Signal::INT, .. }) if was_interrupted => {}
            // The end of a step needs no text in the console, because the editor shows the new line.
            Ok(reason @ StopReason::StepFinished { .. }) => self.report(reason),
            reason => self.resume_in_console(|interpreter| interpreter.report_and_run_commands(reason?)),
        }
    }

    pub(super) fn report(&mut self, reason: StopReason) {
        self.resume_action = None;
        match reason {
            StopReason::Exited(_, exit) => self.exited(exit),
            StopReason::Breakpoint { id, .. } => {
                self.stopped(json!({ "reason": self.breakpoints.reason(id), "hitBreakpointIds": [id.0] }));
            }
            StopReason::Watchpoint { id, .. } | StopReason::OutOfScope(id) => {
                self.stopped(json!({ "reason": "data breakpoint", "hitBreakpointIds": [id.0] }));
            }
            StopReason::Signal { signal, notes } => {
                let text = [signal.to_string()].into_iter().chain(notes).collect::<Vec<_>>().join("\n");
                self.stopped(json!({ "reason": "exception", "description": signal.to_string(), "text": text }));
                self.exception =
                    Some(json!({ "exceptionId": signal.name(), "description": text, "breakMode": "always" }));
            }
            // No wave is left for the editor to show, so keep running.
            StopReason::WaveEnded(_) if self.session.focused_wave().is_err() => {
                self.resume_action = Some(ResumeAction::Continue)
            }
            StopReason::StepFinished { .. } | StopReason::Returned(_) | StopReason::WaveEnded(_) => {
                self.stopped(json!({ "reason": "step" }))
            }
        }
    }

    pub(super) fn focused_thread(&self) -> u32 {
        self.session.focus().map_or(PLACEHOLDER_THREAD, |focus| focus.thread).0
    }

    pub(super) fn stopped(&mut self, mut body: Json) {
        self.exception = None;
        if !self.session.is_live() {
            return self.terminated();
        }
        (body["threadId"], body["allThreadsStopped"]) = (self.focused_thread().into(), true.into());
        self.pending_events.push(("stopped", body));
    }

    pub(super) fn terminated(&mut self) {
        self.resume_action = None;
        self.pending_events.push(("terminated", json!({})));
    }

    fn exited(&mut self, exit: Exit) {
        let code = match exit {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal.0,
        };
        self.pending_events.push(("exited", json!({ "exitCode": code })));
        self.terminated();
    }
}
