//! One debug session: threads, breakpoints and motion, in terms of the source. It words nothing.
//!
//! As in GDB, everything stops when one thread does. Unlike there, a step moves only its own wave for as long as that
//! needs no other: see [`running`].

mod breakpoints;
mod crash;
mod focus;
mod resume;
mod run_state;
mod stepping;
mod stop_filter;
mod stop_reason;
mod threads;
mod watchpoints;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use breakpoints::{Breakpoint, BreakpointId, BreakpointKind, Location, function_matches};
pub(crate) use focus::Focus;
pub(crate) use stepping::StepMode;
pub(crate) use stop_reason::StopReason;
pub(crate) use threads::{ThreadId, ThreadKind};

use self::breakpoints::Breakpoints;
use self::run_state::RunState;
use self::threads::Threads;
use crate::error::command_error;
use crate::expression::History;
use crate::source::Program;
use crate::target::{self, KernelRun, Process, Target, Tid};
use crate::{Error, Result};

type MakeCommand = dyn Fn(Option<&str>) -> Command;

/// What `run` starts.
#[non_exhaustive]
pub enum Inferior {
    /// Nothing: the session attaches to a process.
    None,
    /// A ROCm program. The function is called for each run, with the arguments that were given to `run`, if any,
    /// for a shell to expand.
    Program(Box<MakeCommand>),
    /// One kernel on the emulator.
    Kernel(Box<KernelRun>),
}

pub(crate) struct Session {
    inferior: Inferior,
    target: Option<Box<dyn Target>>,
    is_attached: bool,
    program: Program,
    threads: Threads,
    focus: Option<Focus>,
    breakpoints: Breakpoints,
    /// The addresses at which the target has a breakpoint.
    inserted: BTreeSet<u64>,
    run_state: RunState,
    history: History,
    precise_memory: bool,
    interrupt: Arc<AtomicBool>,
    notify: Box<dyn FnMut(&str)>,
}

impl Session {
    /// `notify` gets warnings and other news as they come, also while the program runs.
    pub(crate) fn new(inferior: Inferior, notify: Box<dyn FnMut(&str)>) -> Self {
        let mut this = Self {
            inferior,
            target: None,
            is_attached: false,
            program: Program::default(),
            threads: Threads::default(),
            focus: None,
            breakpoints: Breakpoints::default(),
            inserted: BTreeSet::new(),
            run_state: RunState::default(),
            history: History::default(),
            precise_memory: false,
            interrupt: Arc::default(),
            notify,
        };
        this.reset_run();
        this
    }

    /// Setting this, from any thread or signal handler, stops a running program.
    pub(crate) fn interrupt_flag(&self) -> &Arc<AtomicBool> {
        &self.interrupt
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    pub(crate) fn is_live(&self) -> bool {
        self.target.is_some()
    }

    /// Whether the program was running before the debugger came.
    pub(crate) fn is_attached(&self) -> bool {
        self.is_live() && self.is_attached
    }

    /// Whether there can be code that is not known yet.
    pub(crate) fn can_load_code(&self) -> bool {
        !matches!(self.inferior, Inferior::Kernel(_))
    }

    /// The name of the program that `run` starts.
    pub(crate) fn executable(&self) -> Option<PathBuf> {
        if let Inferior::Program(command) = &self.inferior { Some(command(None).get_program().into()) } else { None }
    }

    pub(crate) fn process(&self) -> Option<Tid> {
        self.target.as_ref()?.process()
    }

    /// For lists of agents and the like. Motion and breakpoints go through the session.
    pub(crate) fn target(&mut self) -> Result<&mut dyn Target> {
        self.target.as_deref_mut().map(|target| target as _).ok_or_else(not_running)
    }

    /// Starts the subject afresh, and holds it before its first instruction.
    pub(crate) fn start(&mut self, arguments: Option<&str>) -> Result<()> {
        match self.inferior {
            Inferior::None => {
                return Err(command_error!("There is no program to run. Name one: wavetap debug -- PROGRAM"));
            }
            Inferior::Kernel(_) if arguments.is_some() => {
                return Err(command_error!("A kernel's arguments are given on wavetap's command line, not to `run`."));
            }
            _ => self.reset_run(),
        }
        for id in std::mem::take(&mut self.breakpoints.expired) {
            (self.notify)(&format!("[Watchpoint {id} was deleted, since what it watched ended with the last run]"));
        }
        let target = match &self.inferior {
            Inferior::Program(command) => Process::start(command(arguments)).map(|it| Box::new(it) as _),
            Inferior::Kernel(kernel) => kernel.start(),
            Inferior::None => unreachable!(),
        };
        self.set_target(target, false)
    }

    /// Stops a running process, and selects its first wave or else its first thread.
    pub(crate) fn attach(&mut self, pid: u32) -> Result<()> {
        self.reset_run();
        self.set_target(Process::attach(pid).map(|it| Box::new(it) as _), true)
    }

    fn set_target(&mut self, target: Result<Box<dyn Target>>, is_attached: bool) -> Result<()> {
        self.forward_log();
        (self.target, self.is_attached) = (Some(target?), is_attached);
        self.run_state.is_thread_list_stale = true;
        let prepared = self.load_objects().and_then(|()| self.stop_all());
        prepared.inspect_err(|_| self.reset_run())?;
        self.focus_on_any();
        if self.precise_memory { self.target()?.set_precise_memory(true) } else { Ok(()) }
    }

    /// Leaves the program running, with nothing of the debugger in it.
    pub(crate) fn detach(&mut self) -> Result<()> {
        let signals = self.run_state.signals_for_host();
        let detached = self.target.take().ok_or_else(not_running)?.detach(&signals);
        self.reset_run();
        detached
    }

    pub(crate) fn kill(&mut self) -> Result<()> {
        let killed = self.target.take().ok_or_else(not_running)?.kill();
        self.reset_run();
        killed
    }

    pub(crate) fn set_precise_memory(&mut self, is_precise: bool) -> Result<()> {
        self.target.iter_mut().try_for_each(|target| target.set_precise_memory(is_precise))?;
        self.precise_memory = is_precise;
        Ok(())
    }

    /// Drops the target, and all that belongs to one run.
    fn reset_run(&mut self) {
        self.target = None;
        (self.threads, self.focus, self.inserted, self.run_state) = Default::default();
        self.breakpoints.reset_run();
        self.use_objects(if let Inferior::Kernel(kernel) = &self.inferior { kernel.objects() } else { Vec::new() });
        self.forward_log();
    }

    fn load_objects(&mut self) -> Result<()> {
        let objects = self.target()?.objects()?;
        self.use_objects(objects);
        // One breakpoint that cannot be set must not keep the program from running.
        self.sync_breakpoints().unwrap_or_else(|error| self.warn(&error));
        Ok(())
    }

    fn use_objects(&mut self, objects: Vec<target::Object>) {
        self.program.update(objects).iter().for_each(|warning| self.warn(warning));
        self.resolve_breakpoints();
    }

    fn warn(&mut self, warning: &dyn std::fmt::Display) {
        (self.notify)(&format!("warning: {warning}"));
    }

    fn forward_log(&mut self) {
        target::take_log().iter().for_each(|message| (self.notify)(message));
    }
}

fn not_running() -> Error {
    command_error!("The program is not being run.")
}
