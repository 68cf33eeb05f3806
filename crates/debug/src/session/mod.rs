//! A debug session: threads, breakpoints, resuming and stepping, at source level. The console and the DAP server are
//! front ends to it, and format its results.
//!
//! As in GDB's all-stop mode, all threads stop when one does. Unlike in GDB, a step resumes only the selected wave for
//! as long as that wave needs no other: see the `resume` module.

mod breakpoints;
mod crash;
mod focus;
mod inspect;
mod location;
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

pub(crate) use breakpoints::{Breakpoint, BreakpointId, BreakpointKind};
pub(crate) use focus::Focus;
pub(crate) use location::{Location, function_matches};
pub(crate) use stepping::StepMode;
pub(crate) use stop_reason::StopReason;
pub(crate) use threads::{ThreadId, ThreadKind};

use self::breakpoints::Breakpoints;
use self::run_state::RunState;
use self::threads::Threads;
use crate::error::command_error;
use crate::expression::History;
use crate::source::Program;
use crate::target::dbgapi::{self, Process};
use crate::target::emulator::KernelRun;
use crate::target::{Object, Target, Tid};
use crate::{Error, Result};

type MakeCommand = dyn Fn(Option<&str>) -> Command;

/// The program to debug, which `run` starts.
#[non_exhaustive]
pub enum Inferior {
    /// There is nothing to start, because the session attaches to a process.
    None,
    /// A ROCm program. The function builds its command for each run. It gets the arguments that the user gave to `run`,
    /// if any, which a shell should expand.
    Program(Box<MakeCommand>),
    /// One kernel on the emulator.
    Kernel(Box<KernelRun>),
}

/// The debugger's state. It outlasts each run of the inferior, and the other modules here add methods to it.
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
    /// `notify` is called with warnings and other messages as they arise, even while the inferior runs.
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

    /// A flag that stops the running inferior when it is set. Any thread or signal handler may set it.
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

    /// Whether the debugger attached to the inferior, as opposed to starting it.
    pub(crate) fn is_attached(&self) -> bool {
        self.is_live() && self.is_attached
    }

    /// Whether the inferior can load more code objects, so that a breakpoint can be pending.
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

    /// The target, for listing agents, queues and the like. Resuming and breakpoints must go through the session.
    pub(crate) fn target(&mut self) -> Result<&mut dyn Target> {
        self.target.as_deref_mut().map(|target| target as _).ok_or_else(not_running)
    }

    /// Starts the inferior from the beginning, and leaves it stopped before its first instruction.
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
            (self.notify)(&format!("[Watchpoint {id} was deleted, because its memory belonged to the previous run]"));
        }
        let target = match &self.inferior {
            Inferior::Program(command) => Process::start(command(arguments)).map(|it| Box::new(it) as _),
            Inferior::Kernel(kernel) => kernel.start(),
            Inferior::None => unreachable!(),
        };
        self.set_target(target, false)
    }

    /// Attaches to a process and stops it. Selects its first wave, or its first host thread if it has no waves.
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

    /// Removes all breakpoints, and leaves the inferior running.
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

    /// Drops the target, and all state that belongs to one run of the inferior.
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

    fn use_objects(&mut self, objects: Vec<Object>) {
        self.program.update(objects).iter().for_each(|warning| self.warn(warning));
        self.resolve_breakpoints();
    }

    fn warn(&mut self, warning: &dyn std::fmt::Display) {
        (self.notify)(&format!("warning: {warning}"));
    }

    fn forward_log(&mut self) {
        dbgapi::take_log().iter().for_each(|message| (self.notify)(message));
    }
}

fn not_running() -> Error {
    command_error!("The program is not being run.")
}
