//! The session in GDB's commands and words.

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
/// It must stay on the thread that made it, which is the one that traces the program. Dropping it kills a program
/// that it started, and leaves one that it attached to running.
pub struct Console {
    session: Session,
    state: ConsoleState,
    /// What an empty line stands for.
    repeat: Option<String>,
}

/// What commands remember from one to the next.
#[derive(Default)]
pub(crate) struct ConsoleState {
    sources: Sources,
    /// The program's own GPU code, before it is loaded.
    unloaded_code: OnceCell<Program>,
    listing: listing::Listing,
    examine: memory::ExamineOptions,
    displays: values::Displays,
    /// The arguments of the last `run`, for a shell to expand.
    arguments: Option<String>,
    /// The commands to run when a breakpoint is hit.
    breakpoint_commands: BTreeMap<BreakpointId, Vec<String>>,
    /// The breakpoints whose commands are being typed.
    recording: Option<Vec<BreakpointId>>,
    /// The commands of the breakpoint that has just been hit.
    pending_commands: Vec<String>,
    /// How many `source` commands are under way.
    source_depth: u32,
    skips_confirmation: bool,
    exit_status: Option<u8>,
    /// The last stop that was reported, for an editor.
    pub(crate) last_stop: Option<StopReason>,
}

impl ConsoleState {
    /// Whether lines are kept for a breakpoint instead of being run.
    pub(crate) fn is_recording(&self) -> bool {
        self.recording.is_some()
    }
}

/// All that a command works with.
pub(crate) struct Interpreter<'a> {
    pub(crate) session: &'a mut Session,
    pub(crate) state: &'a mut ConsoleState,
    pub(crate) out: &'a mut dyn Write,
}

/// Prints a line, and ends the command if that fails.
///
/// Names are escaped where they are read from the program, because only there can their line breaks be told from ours.
/// Anything else that a terminal would obey is caught here.
macro_rules! outln {
    ($interpreter:expr, $($text:tt)*) => {
        writeln!($interpreter.out, "{}", wavetap_object::text::escape_keeping_layout(&format!($($text)*)))
            .map_err($crate::Error::Output)?
    };
}
use outln;

impl Console {
    /// `notify` gets warnings, which begin with `warning:`, and other news, also while the program runs.
    pub fn new(subject: Inferior, notify: impl FnMut(&str) + 'static) -> Self {
        Self { session: Session::new(subject, Box::new(notify)), state: ConsoleState::default(), repeat: None }
    }

    /// Stops a running process, and says where it is.
    pub fn attach(&mut self, pid: u32, out: &mut dyn Write) -> Result<()> {
        self.with_interpreter(out, |interpreter| interpreter.attach(pid))
    }

    /// Runs one command. An empty line repeats the last one, where GDB would.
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

    /// What to ask a user who has typed `line`, if it would end the program and `set confirm off` was not given.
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

    /// Where in `line` its last word starts, and what that word could become.
    pub fn complete(&mut self, line: &str) -> (usize, Vec<String>) {
        Interpreter { session: &mut self.session, state: &mut self.state, out: &mut std::io::sink() }.complete(line)
    }

    /// What to show before the next line.
    pub fn prompt(&self) -> &'static str {
        if self.state.recording.is_some() { ">" } else { "(wavetap) " }
    }

    /// Setting this, from any thread or signal handler, stops the program or the command that is running.
    pub fn interrupt_flag(&self) -> Arc<AtomicBool> {
        self.session.interrupt_flag().clone()
    }

    /// The status that `quit` has asked for, once it has been given.
    pub fn exit_status(&self) -> Option<u8> {
        self.state.exit_status
    }

    /// To be called when no more lines will come. It fails if they have ended inside a `commands`.
    pub fn end_input(&mut self) -> Result<()> {
        self.state.recording.take().map_or(Ok(()), |_| Err(command_error!("The input has a `commands` with no `end`.")))
    }

    /// Does what dropping it would, and tells of any failure.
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
    /// Runs a line, and then the commands of the breakpoints that it leads to.
    pub(crate) fn execute(&mut self, line: &str) -> Result<()> {
        self.state.pending_commands.clear();
        self.dispatch(line)?;
        self.run_pending_commands()
    }

    /// Reports a stop that no command has led to, and runs its breakpoint's commands.
    pub(crate) fn report_and_run_commands(&mut self, reason: StopReason) -> Result<()> {
        self.report(reason, self.session.focus())?;
        self.run_pending_commands()
    }

    /// Whether a line is meant as a command, where it could also be an expression.
    pub(crate) fn is_command(&self, line: &str) -> bool {
        let line = line.trim();
        let word = line.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let is_expression = expression::check(line).is_ok();
        let is_command = self.session.with_scope(self.session.focus(), |scope| match commands::find(line) {
            Ok(_) => Ok(!is_expression || !scope.names().iter().any(|name| name == word)),
            // A mistyped command.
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
                // As in GDB, what follows a motion is dropped: the next stop may have commands of its own.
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

    /// For loops that could go on for long.
    fn check_interrupt(&self) -> Result<()> {
        if self.session.interrupt_flag().swap(false, Ordering::Relaxed) { Err(command_error!("Quit")) } else { Ok(()) }
    }

    /// To be called before anything else can print: the program, or the session's news.
    fn flush(&mut self) -> Result<()> {
        self.out.flush().map_err(Error::Output)
    }
}

/// Whether a line is a command that starts, moves or ends the program.
pub(crate) fn is_execution_command(line: &str) -> bool {
    commands::find(line).is_ok_and(|(command, _)| command.class == commands::Class::Running)
}
