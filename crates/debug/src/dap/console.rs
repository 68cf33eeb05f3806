//! The editor's debug console, which takes the commands of `wavetap debug` and plain expressions.

use std::io::{self, LineWriter, Write};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Adapter;
use super::execution::ResumeAction;
use super::request_queue::Interruptible;
use super::transport::Client;
use super::variables::{EvaluateArguments, Reference};
use crate::console::{self, Interpreter};
use crate::session::StopReason;
use crate::target::Signal;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CompletionsArguments {
    frame_id: Option<Reference>,
    text: String,
    /// The cursor, in UTF-16 code units.
    column: usize,
}

/// Sends what is written to the editor's console.
struct ConsoleWriter(Client);

impl Write for ConsoleWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.output("console", &String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Adapter {
    pub(super) fn console(&mut self, mut typed: EvaluateArguments) -> Result<Json> {
        self.select_editor_frame(typed.frame_id.take())?;
        let line = typed.expression.clone();
        let body = if !self.interpreter(&mut io::sink()).is_command(&line) {
            self.evaluate(typed)?
        } else if console::is_execution_command(&line) && !self.console_state.is_recording() {
            // Respond now and run the command afterwards, because the next stop may never come.
            self.resume_action = Some(ResumeAction::ConsoleCommand(line));
            self.pending_events
                .push(("continued", json!({ "threadId": self.focused_thread(), "allThreadsContinued": true })));
            return Ok(json!({ "result": "", "variablesReference": 0 }));
        } else {
            let (thread, mut text) = (self.focused_thread(), Vec::new());
            let result = self.run_in_console(&mut text, |interpreter| interpreter.execute(&line));
            let text = String::from_utf8_lossy(&text);
            // If the command has selected another thread, send a `stopped` event. Nothing else makes an editor switch
            // threads.
            if self.pending_events.is_empty() && self.resume_action.is_none() && self.focused_thread() != thread {
                self.stopped(json!({ "reason": "pause" }));
            }
            result.map_err(|error| Error::Command(format!("{text}{error}")))?;
            json!({ "result": text.trim_end(), "variablesReference": 0 })
        };
        // The line may have assigned to something, or selected another lane.
        if self.client_options.supports_invalidated_event
            && self.resume_action.is_none()
            && self.pending_events.is_empty()
        {
            self.pending_events.push(("invalidated", json!({ "areas": ["stacks", "variables"] })));
        }
        Ok(body)
    }

    pub(super) fn completions(&mut self, arguments: CompletionsArguments) -> Result<Json> {
        self.select_editor_frame(arguments.frame_id)?;
        let cursor = arguments.column.saturating_sub(self.client_options.first_column() as usize);
        let before = String::from_utf16_lossy(&arguments.text.encode_utf16().take(cursor).collect::<Vec<_>>());
        let mut sink = io::sink();
        let interpreter = self.interpreter(&mut sink);
        let (_, mut words) = interpreter.complete(&before);
        if !interpreter.is_command(&before) || !before.contains(' ') {
            words.extend(interpreter.complete(&format!("print {before}")).1);
        }
        Ok(json!({ "targets": words.iter().map(|word| json!({ "label": word })).collect::<Vec<_>>() }))
    }

    /// Selects the editor's frame, but only when that has changed. A selection made with `up` or `thread` lasts until
    /// then.
    fn select_editor_frame(&mut self, frame: Option<Reference>) -> Result<()> {
        if std::mem::replace(&mut self.console_frame, frame) != frame
            && let Ok(Some(position)) = self.focus_of(frame)
        {
            self.session.select(position)?;
        }
        Ok(())
    }

    fn interpreter<'a>(&'a mut self, out: &'a mut dyn Write) -> Interpreter<'a> {
        Interpreter { session: &mut self.session, state: &mut self.console_state, out }
    }

    /// Runs console work that may resume the inferior, and streams its output to the editor. Even after an error, the
    /// editor gets an event that says where the inferior is.
    pub(super) fn resume_in_console(&mut self, work: impl FnOnce(&mut Interpreter) -> Result<()>) {
        let mut out = LineWriter::new(ConsoleWriter(self.client.clone()));
        self.resume_action = None;
        let result = self.run_in_console(&mut out, work);
        drop(out);
        let problem = result.err().map(|error| error.to_string()).inspect(|problem| self.client.log(problem));
        if self.pending_events.is_empty() && self.resume_action.is_none() {
            self.stopped(json!({ "reason": "step", "text": problem }));
        }
    }

    /// Runs console work, and tells the editor of the last stop that it led to.
    fn run_in_console(&mut self, out: &mut dyn Write, work: impl FnOnce(&mut Interpreter) -> Result<()>) -> Result<()> {
        let (queue, flag) = (self.queue.clone(), self.session.interrupt_flag().clone());
        let was_live = self.session.is_live();
        let (result, was_interrupted) =
            queue.run_interruptibly(flag, Interruptible::ByUrgentRequest, || work(&mut self.interpreter(out)));
        let reason = self.console_state.last_stop.take().inspect(|_| self.handles.expire());
        match reason {
            // A request has interrupted the command. It is handled next, and must find the inferior still running.
            Some(StopReason::Signal { signal: Signal::INT, .. }) if was_interrupted => {
                self.resume_action = Some(ResumeAction::Continue)
            }
            Some(reason) => self.report(reason),
            None if was_live && !self.session.is_live() => self.terminated(),
            None => {}
        }
        result
    }
}
