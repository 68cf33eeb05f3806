//! The command-line front end, which has GDB's commands and messages.

mod arguments;
mod breakpoints;
mod commands;
mod completion;
mod execution;
mod frames;
mod help;
mod info_tables;
mod lanes;
mod listing;
mod locations;
mod memory;
mod script;
mod settings;
mod stops;
mod threads;
mod unloaded_code;
mod values;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, mem};

use wavetap_object::sources::Sources;

use self::commands::Repeat;
pub use self::script::Script;
use crate::error::command_error;
use crate::session::{BreakpointId, Inferior, Session, StopReason};
use crate::source::Program;
use crate::{Error, Result, expression};

/// A debugger that takes GDB's commands, one line at a time.
///
/// It must stay on the thread that created it, because that thread traces the inferior. Dropping it kills an inferior
/// that it started, and detaches from any other.
pub struct Console {
    session: Session,
    state: ConsoleState,
    /// The command that an empty line repeats.
    repeat: Option<String>,
}

/// The state that is kept from one command to the next.
#[derive(Default)]
pub(crate) struct ConsoleState {
    sources: Sources,
    /// The GPU code in the program's file, which is used for names and lines until code is loaded.
    unloaded_code: OnceCell<Program>,
    listing: listing::Listing,
    examine: memory::ExamineOptions,
    displays: values::Displays,
    /// The arguments of the last `run`, for a shell to expand.
    arguments: Option<String>,
    /// The commands to run when a breakpoint is hit.
    breakpoint_commands: BTreeMap<BreakpointId, Vec<String>>,
    /// The breakpoints whose `commands` block is being read.
    recording: Option<Vec<BreakpointId>>,
    /// The commands of the breakpoint that has just been hit, which are still to be run.
    pending_commands: Vec<String>,
    /// The number of nested `source` commands that are running.
    source_depth: u32,
    skips_confirmation: bool,
    exit_status: Option<u8>,
    /// The last stop that was reported. The DAP server takes it, to tell the editor.
    pub(crate) last_stop: Option<StopReason>,
}

impl ConsoleState {
    /// Whether lines are being collected for a `commands` block instead of being run.
    pub(crate) fn is_recording(&self) -> bool {
        self.recording.is_some()
    }
}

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
use outln;

impl Console {
    /// Creates a console for `inferior`, without starting it. `notify` is called with warnings, which begin with
    /// `warning:`, and other messages, even while the inferior runs.
    pub fn new(subject: Inferior, notify: impl FnMut(&str) + 'static) -> Self {
        Self { session: Session::new(subject, Box::new(notify)), state: ConsoleState::default(), repeat: None }
    }

    /// Attaches to a running process, and prints where it has stopped.
    pub fn attach(&mut self, pid: u32, out: &mut dyn Write) -> Result<()> {
        self.with_interpreter(out, |interpreter| interpreter.attach(pid))
    }

    /// Runs one command. An empty line repeats the last command, if GDB would repeat it.
    pub fn execute(&mut self, line: &str, out: &mut dyn Write) -> Result<()> {
        let is_repeat = line.trim().is_empty();
        let line = if is_repeat { self.repeat.take().unwrap_or_default() } else { line.into() };
        let found = commands::find(&line).ok().filter(|_| self.state.recording.is_none());
        self.repeat = found.and_then(|(command, _)| match command.repeat {
            Repeat::Same => Some(line.clone()),
            Repeat::WithoutArguments => Some(command.name.into()),
            Repeat::Never => None,
        });
        self.with_interpreter(out, |interpreter| interpreter.execute(&line))
    }

    /// The question to ask before running `line`, if that would kill the inferior and `set confirm off` was not given.
    pub fn confirmation_prompt(&self, line: &str) -> Option<&'static str> {
        let needs_confirmation =
            self.session.is_live() && !self.state.skips_confirmation && self.state.recording.is_none();
        match commands::find(line).ok().filter(|_| needs_confirmation)?.0.name {
            "run" if !self.session.is_attached() => {
                Some("The program is running. Start it from the beginning? (y or n) ")
            }
            "kill" => Some("Kill the program being debugged? (y or n) "),
            _ => None,
        }
    }

    /// Completes the last word of `line`. Returns the offset at which that word starts, and the candidates.
    pub fn complete(&mut self, line: &str) -> (usize, Vec<String>) {
        Interpreter { session: &mut self.session, state: &mut self.state, out: &mut std::io::sink() }.complete(line)
    }

    /// The prompt for the next line.
    pub fn prompt(&self) -> &'static str {
        if self.state.recording.is_some() { ">" } else { "(wavetap) " }
    }

    /// A flag that interrupts the inferior or the running command when it is set. Any thread or signal handler may set
    /// it.
    pub fn interrupt_flag(&self) -> Arc<AtomicBool> {
        self.session.interrupt_flag().clone()
    }

    /// The exit status that `quit` has asked for. `None` until `quit` has been run.
    pub fn exit_status(&self) -> Option<u8> {
        self.state.exit_status
    }

    /// Call this at the end of the input. It fails if a `commands` block is still open.
    pub fn end_input(&mut self) -> Result<()> {
        self.state.recording.take().map_or(Ok(()), |_| Err(command_error!("The input has a `commands` with no `end`.")))
    }

    /// Kills or detaches from the inferior as dropping the console would, but reports any error.
    pub fn close(mut self, out: &mut dyn Write) -> Result<()> {
        self.with_interpreter(out, |interpreter| interpreter.kill_or_detach())
    }

    fn with_interpreter(
        &mut self,
        out: &mut dyn Write,
        work: impl FnOnce(&mut Interpreter) -> Result<()>,
    ) -> Result<()> {
        self.session.interrupt_flag().store(false, Ordering::Relaxed);
        let result = work(&mut Interpreter { session: &mut self.session, state: &mut self.state, out });
        result.and(out.flush().map_err(Error::Output))
    }
}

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

    fn dispatch(&mut self, line: &str) -> Result<()> {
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

    fn source(&mut self, file: &str) -> Result<()> {
        const DEEPEST: u32 = 32;
        if file.is_empty() {
            return Err(command_error!("source command requires file name of file to source."));
        } else if self.state.source_depth == DEEPEST {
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
    fn check_interrupt(&self) -> Result<()> {
        if self.session.interrupt_flag().swap(false, Ordering::Relaxed) { Err(command_error!("Quit")) } else { Ok(()) }
    }

    /// Call this before the inferior or `notify` can print, to keep the output in order.
    fn flush(&mut self) -> Result<()> {
        self.out.flush().map_err(Error::Output)
    }
}

/// Whether a line is a command that starts, resumes or ends the inferior.
pub(crate) fn is_execution_command(line: &str) -> bool {
    commands::find(line).is_ok_and(|(command, _)| command.class == commands::Class::Running)
}
