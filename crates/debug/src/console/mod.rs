//! The command-line front end, which has GDB's commands and messages.

mod arguments;
mod breakpoints;
mod commands;
mod completion;
mod execution;
mod frames;
mod help;
mod info_tables;
mod interpreter;
mod lanes;
mod listing;
mod locations;
mod memory;
mod script;
mod settings;
mod stops;
mod table;
mod threads;
mod unloaded_code;
mod values;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wavetap_object::sources::Sources;

use self::commands::Repeat;
use self::interpreter::outln;
pub(crate) use self::interpreter::{Interpreter, is_execution_command};
pub use self::script::Script;
use crate::error::command_error;
use crate::session::{BreakpointId, Inferior, Session, StopReason};
use crate::source::Program;
use crate::{Error, Result};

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

impl Console {
    /// Creates a console for `inferior`, without starting it. `notify` is called with warnings, which begin with
    /// `warning:`, and other messages, even while the inferior runs.
    pub fn new(inferior: Inferior, notify: impl FnMut(&str) + 'static) -> Self {
        Self { session: Session::new(inferior, Box::new(notify)), state: ConsoleState::default(), repeat: None }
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
