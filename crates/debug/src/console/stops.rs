//! Prints why and where the inferior has stopped.

use super::{Interpreter, outln};
use crate::Result;
use crate::session::{Focus, StopReason, ThreadKind};
use crate::target::{Exit, Tid};
use crate::value::{Format, Value};

pub(super) fn inferior(process: Option<Tid>) -> String {
    process.map_or("Inferior 1 (kernel)".into(), |id| format!("Inferior 1 (process {id})"))
}

impl Interpreter<'_> {
    /// Prints a stop. `before` is the focus from before the inferior was resumed, so that a change can be announced.
    pub(super) fn report(&mut self, reason: StopReason, before: Option<Focus>) -> Result<()> {
        let id = if let StopReason::Breakpoint { id, .. } | StopReason::Watchpoint { id, .. } = reason {
            Some(id)
        } else {
            None
        };
        self.state.pending_commands =
            id.and_then(|id| self.state.breakpoint_commands.get(&id)).cloned().unwrap_or_default();
        self.state.last_stop = Some(reason.clone());
        if self.state.pending_commands.first().is_some_and(|line| line == "silent") {
            return Ok(());
        }
        let thread_and_lane = |focus: Option<Focus>| focus.map(|focus| (focus.thread, focus.lane));
        let has_switched = thread_and_lane(before) != thread_and_lane(self.session.focus());
        if has_switched && !matches!(reason, StopReason::WaveEnded(_)) {
            self.announce_focus()?;
        }
        match reason {
            StopReason::Breakpoint { id, is_temporary, location_number } => {
                let kind = if is_temporary { "Temporary breakpoint" } else { "Breakpoint" };
                let location_number =
                    location_number.map_or(String::new(), |location_number| format!(".{location_number}"));
                let headline = format!("\n{} hit {kind} {id}{location_number}, ", self.thread_heading());
                self.show_stop(&headline, true)
            }
            StopReason::Watchpoint { title, old, new, .. } => {
                let headline = format!("\n{} hit {title}\n\n", self.thread_heading());
                let values = match old {
                    Some(old) => format!("Old value = {}\nNew value = {}\n", self.shown(&old)?, self.shown(&new)?),
                    None => format!("Value = {}\n", self.shown(&new)?),
                };
                self.show_stop(&(headline + &values), true)
            }
            StopReason::OutOfScope(id) => {
                outln!(self, "\nWatchpoint {id} deleted because what it watched has ended with its frame or its wave.");
                self.show_stop("", true)
            }
            StopReason::Signal { signal, notes } => {
                let headline = format!("\n{} received signal {signal}.\n", self.thread_heading());
                self.show_stop(&notes.iter().fold(headline, |text, note| text + note + "\n"), true)
            }
            StopReason::StepFinished { is_new_frame } => self.show_stop("", is_new_frame),
            StopReason::Returned(value) => {
                self.show_stop("", true)?;
                if let Some(value) = value {
                    let shown = self.shown(&value)?;
                    outln!(self, "Value returned is ${} = {shown}", self.session.history().record(value));
                }
                Ok(())
            }
            StopReason::WaveEnded(wave) => {
                outln!(self, "[{wave} exited]\nCommand aborted, thread exited.");
                self.announce_focus()
            }
            StopReason::Exited(process, exit) => self.report_exit(process, exit),
        }
    }

    fn report_exit(&mut self, process: Option<Tid>, exit: Exit) -> Result<()> {
        match exit {
            Exit::Code(0) => outln!(self, "[{} exited normally]", inferior(process)),
            // GDB prints the code in octal.
            Exit::Code(code) => outln!(self, "[{} exited with code 0{code:o}]", inferior(process)),
            Exit::Signal(signal) => {
                outln!(self, "\nProgram terminated with signal {signal}.\nThe program no longer exists.");
            }
        }
        let (name, number) = match exit {
            Exit::Code(code) => ("_exitcode", code),
            Exit::Signal(signal) => ("_exitsignal", signal.0),
        };
        self.session.history().set(name, number.into());
        Ok(())
    }

    /// Prints the frame, if it is new or has no line, and then the source line and the displays.
    pub(super) fn show_stop(&mut self, headline: &str, is_new_frame: bool) -> Result<()> {
        let Some(at) = self.session.focus() else {
            if !headline.is_empty() {
                outln!(self, "{}", headline.trim_end());
            }
            return Ok(());
        };
        let frame = self.session.frame(at).ok();
        let line = frame.as_ref().and_then(|frame| frame.line.as_ref());
        let shows_frame = is_new_frame || line.is_none();
        if shows_frame {
            let frame = self.frame_line(at)?;
            outln!(self, "{headline}{frame}");
        }
        if let Some((frame, line)) = frame.as_ref().zip(line) {
            let is_within = !shows_frame && frame.pc != line.range.start;
            self.show_line(&if is_within { format!("{:#018x}\t", frame.pc) } else { String::new() }, line)?;
        }
        self.show_displays(None)
    }

    pub(super) fn announce_focus(&mut self) -> Result<()> {
        if let Some(at) = self.session.focus() {
            let focus = self.describe_focus(at)?;
            outln!(self, "[Switching to thread {focus}]");
        }
        Ok(())
    }

    /// Names the selected thread, as in `Thread 3 "kernel" (AMDGPU Wave 1:2:1:1 (0,0,0)/0)`.
    fn thread_heading(&mut self) -> String {
        let Some(at) = self.session.focus() else { return "Program".into() };
        let name = self.thread_name(at.thread);
        match self.session.thread(at.thread).map(|thread| &thread.kind) {
            Ok(ThreadKind::Wave(wave)) => format!("Thread {} \"{name}\" ({wave})", at.thread),
            _ => format!("Thread {} \"{name}\"", at.thread),
        }
    }

    fn shown(&self, value: &Value) -> Result<String> {
        self.session.with_scope(self.session.focus(), |scope| Ok(scope.format(value, Format::Natural)))
    }
}
