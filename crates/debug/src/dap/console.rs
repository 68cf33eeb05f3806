//! The editor's debug console, which takes the commands of `wavetap debug` and plain expressions.

use std::io::{self, LineWriter, Write};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Adapter;
use super::inbox::Yields;
use super::motion::Motion;
use super::variables::{Evaluation, Reference};
use super::wire::Client;
use crate::console::{self, Shell};
use crate::session::Halt;
use crate::target::Signal;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CompletionQuery {
    frame_id: Option<Reference>,
    text: String,
    /// The cursor, in UTF-16 code units.
    column: usize,
}

/// Sends what is written to the editor's console.
struct Printer(Client);

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.output("console", &String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Adapter {
    pub(super) fn console(&mut self, mut typed: Evaluation) -> Result<Json> {
        self.follow_editor(typed.frame_id.take())?;
        let line = typed.expression.clone();
        let body = if !self.shell(&mut io::sink()).takes(&line) {
            self.evaluate(typed)?
        } else if console::moves(&line) && !self.notebook.is_recording() {
            // The answer cannot wait for the stop, which may never come.
            self.motion = Some(Motion::Typed(line));
            self.due.push(("continued", json!({ "threadId": self.focused_thread(), "allThreadsContinued": true })));
            return Ok(json!({ "result": "", "variablesReference": 0 }));
        } else {
            let (thread, mut text) = (self.focused_thread(), Vec::new());
            let result = self.converse(&mut text, |shell| shell.execute(&line));
            let text = String::from_utf8_lossy(&text);
            // Only a stop makes an editor turn to another thread.
            if self.due.is_empty() && self.motion.is_none() && self.focused_thread() != thread {
                self.stopped(json!({ "reason": "pause" }));
            }
            result.map_err(|error| Error::Command(format!("{text}{error}")))?;
            json!({ "result": text.trim_end(), "variablesReference": 0 })
        };
        // The line may have assigned to something, or selected another lane.
        if self.habits.supports_invalidated_event && self.motion.is_none() && self.due.is_empty() {
            self.due.push(("invalidated", json!({ "areas": ["stacks", "variables"] })));
        }
        Ok(body)
    }

    pub(super) fn completions(&mut self, query: CompletionQuery) -> Result<Json> {
        self.follow_editor(query.frame_id)?;
        let cursor = query.column.saturating_sub(self.habits.first_column() as usize);
        let before = String::from_utf16_lossy(&query.text.encode_utf16().take(cursor).collect::<Vec<_>>());
        let mut sink = io::sink();
        let shell = self.shell(&mut sink);
        let (_, mut words) = shell.complete(&before);
        if !shell.takes(&before) || !before.contains(' ') {
            words.extend(shell.complete(&format!("print {before}")).1);
        }
        Ok(json!({ "targets": words.iter().map(|word| json!({ "label": word })).collect::<Vec<_>>() }))
    }

    /// Selects the editor's frame if that has changed, so that `up` and `thread` last until then.
    fn follow_editor(&mut self, frame: Option<Reference>) -> Result<()> {
        if std::mem::replace(&mut self.console_frame, frame) != frame
            && let Ok(Some(position)) = self.position_of(frame)
        {
            self.session.select(position)?;
        }
        Ok(())
    }

    fn shell<'a>(&'a mut self, out: &'a mut dyn Write) -> Shell<'a> {
        Shell { session: &mut self.session, notebook: &mut self.notebook, out }
    }

    /// Lets the console work and print as it goes. Whatever happens, the editor hears where the program is.
    pub(super) fn move_in_console(&mut self, work: impl FnOnce(&mut Shell) -> Result<()>) {
        let mut out = LineWriter::new(Printer(self.client.clone()));
        self.motion = None;
        let result = self.converse(&mut out, work);
        drop(out);
        let problem = result.err().map(|error| error.to_string()).inspect(|problem| self.client.tell(problem));
        if self.due.is_empty() && self.motion.is_none() {
            self.stopped(json!({ "reason": "step", "text": problem }));
        }
    }

    /// Lets the console work, and tells the editor of the last stop that this has led to.
    fn converse(&mut self, out: &mut dyn Write, work: impl FnOnce(&mut Shell) -> Result<()>) -> Result<()> {
        let (inbox, flag) = (self.inbox.clone(), self.session.interrupt_flag().clone());
        let was_live = self.session.is_live();
        let (result, was_interrupted) = inbox.during(flag, Yields::ToUrgent, || work(&mut self.shell(out)));
        let halt = self.notebook.halt.take().inspect(|_| self.handles.expire());
        match halt {
            // The request that has interrupted is next, and finds the program running.
            Some(Halt::Signal { signal: Signal::INT, .. }) if was_interrupted => self.motion = Some(Motion::Continue),
            Some(halt) => self.report(halt),
            None if was_live && !self.session.is_live() => self.terminated(),
            None => {}
        }
        result
    }
}
