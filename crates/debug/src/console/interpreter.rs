//! Runs command lines: typed ones, those of a script, and those attached to a breakpoint.

use std::io::{BufReader, Write};
use std::sync::atomic::Ordering;
use std::{fs, mem};

use super::{ConsoleState, Script, commands};
use crate::error::command_error;
use crate::session::{Session, StopReason};
use crate::{Error, Result, expression};

/// Runs commands on a session, and prints to `out`. The other modules of the console add the commands as methods.
pub(crate) struct Interpreter<'a> {
    pub(crate) session: &'a mut Session,
    pub(crate) state: &'a mut ConsoleState,
    pub(crate) out: &'a mut dyn Write,
}

/// Prints a line to an interpreter's output, and returns from the command if that fails.
///
/// Control characters other than line breaks and tabs are escaped here. Names from the inferior are also escaped where
/// they are read, because only there can their line breaks be told from the debugger's own.
macro_rules! outln {
    ($interpreter:expr, $($text:tt)*) => {
        writeln!($interpreter.out, "{}", wavetap_object::text::escape_keeping_layout(&format!($($text)*)))
            .map_err($crate::Error::Output)?
    };
}
pub(super) use outln;

impl Interpreter<'_> {
    /// Runs a line, and then the commands of any breakpoints that are hit as a result.
    pub(crate) fn execute(&mut self, line: &str) -> Result<()> {
        self.state.pending_commands.clear();
        self.dispatch(line)?;
        self.run_pending_commands()
    }

    /// Reports a stop that did not come from a console command, and runs the commands of its breakpoint.
    pub(crate) fn report_and_run_commands(&mut self, reason: StopReason) -> Result<()> {
        self.report(reason, self.session.focus())?;
        self.run_pending_commands()
    }

    /// Whether a line is meant as a command rather than an expression. An editor's console takes both.
    pub(crate) fn is_command(&self, line: &str) -> bool {
        let line = line.trim();
        let word = line.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let is_expression = expression::check(line).is_ok();
        let is_command = self.session.with_scope(self.session.focus(), |scope| match commands::find(line) {
            Ok(_) => Ok(!is_expression || !scope.names().iter().any(|name| name == word)),
            // An unknown word that is not a variable either is probably a mistyped command.
            Err(_) => Ok(word.starts_with(char::is_alphabetic)
                && (line == word || !is_expression)
                && scope.evaluate(word).is_err()),
        });
        self.state.is_recording() || is_command.unwrap_or(true)
    }

    fn run_pending_commands(&mut self) -> Result<()> {
        while !self.state.pending_commands.is_empty() {
            for line in mem::take(&mut self.state.pending_commands).iter().filter(|line| *line != "silent") {
                self.check_interrupt()?;
                self.dispatch(line)?;
                // As in GDB, skip the rest after a command that resumes. The next stop may have commands of its own.
                if is_execution_command(line) {
                    break;
                }
            }
        }
        Ok(())
    }

    pub(super) fn dispatch(&mut self, line: &str) -> Result<()> {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') || self.state.exit_status.is_some() {
            return Ok(());
        } else if line.contains([char::REPLACEMENT_CHARACTER, '\0']) {
            return Err(command_error!("This line is not text in UTF-8. Save the script in that encoding."));
        } else if line.starts_with('\u{1b}') {
            return Err(command_error!("This line starts with a terminal's escape code, such as a colour. Remove it."));
        } else if self.state.recording.is_some() {
            return self.record(line);
        }
        let focus = self.session.focus();
        self.session.history().set("_thread", focus.map_or(0, |focus| focus.thread.0.into()));
        let (command, arguments) = commands::find(line)?;
        (command.run)(self, arguments)
    }

    pub(super) fn source(&mut self, file: &str) -> Result<()> {
        const MAX_DEPTH: u32 = 32;
        if file.is_empty() {
            return Err(command_error!("source command requires file name of file to source."));
        } else if self.state.source_depth == MAX_DEPTH {
            return Err(command_error!("{file} sources itself."));
        }
        let unreadable = |error| command_error!("Cannot read {file}: {error}.");
        let script = Script::new(BufReader::new(fs::File::open(file).map_err(unreadable)?));
        self.state.source_depth += 1;
        let result = script.zip(1..).try_for_each(|(line, number)| {
            let line = line.map_err(unreadable)?;
            self.check_interrupt().and_then(|()| self.execute(&line)).map_err(|error| match error {
                Error::Output(_) => error,
                _ => command_error!("{file}:{number}: Error in sourced command file:\n{error}"),
            })
        });
        self.state.source_depth -= 1;
        match self.state.recording.take() {
            Some(_) => result.and(Err(command_error!("{file} has a `commands` with no `end`."))),
            None => result,
        }
    }

    /// Fails if the user has pressed Ctrl-C. Call this in loops that can run for a long time.
    pub(super) fn check_interrupt(&self) -> Result<()> {
        if self.session.interrupt_flag().swap(false, Ordering::Relaxed) { Err(command_error!("Quit")) } else { Ok(()) }
    }

    /// Call this before the inferior or `notify` can print, to keep the output in order.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.out.flush().map_err(Error::Output)
    }
}

/// Whether a line is a command that starts, resumes or ends the inferior.
pub(crate) fn is_execution_command(line: &str) -> bool {
    commands::find(line).is_ok_and(|(command, _)| command.class == commands::Class::Running)
}
