//! The commands that start, resume, step and end the inferior.

use super::commands::no_arguments;
use super::{Interpreter, outln};
use crate::Result;
use crate::error::command_error;
use crate::session::{Session, StepMode, StopReason};
use crate::target::Signal;

impl Interpreter<'_> {
    pub(super) fn run(&mut self, arguments: &str) -> Result<()> {
        let arguments = if arguments.is_empty() { self.state.arguments.clone() } else { Some(arguments.into()) };
        self.flush()?;
        self.session.start(arguments.as_deref())?;
        self.state.arguments = arguments;
        self.resume_and_report(Session::resume)
    }

    pub(super) fn attach(&mut self, pid: u32) -> Result<()> {
        self.session.attach(pid)?;
        outln!(self, "Attached to process {pid}");
        self.announce_focus()?;
        self.show_stop("", true)
    }

    pub(super) fn continue_(&mut self, count: &str) -> Result<()> {
        self.session.target()?;
        if !count.is_empty() {
            let pc = self.session.focused_wave()?.1.pc;
            let here = self.session.breakpoints().find(|it| it.addresses().contains(&pc)).map(|it| it.id);
            let here = here.ok_or_else(|| command_error!("Not stopped at any breakpoint."))?;
            self.set_ignore_count(here, self.count(count)?.saturating_sub(1))?;
        }
        outln!(self, "Continuing.");
        self.resume_and_report(Session::resume)
    }

    pub(super) fn signal(&mut self, name: &str) -> Result<()> {
        let unknown = || command_error!("Expected a signal such as SIGSEGV, or 0 for none.");
        let signal = (name != "0").then(|| Signal::parse(name).ok_or_else(unknown)).transpose()?;
        self.session.set_signal(signal)?;
        match signal {
            Some(signal) => outln!(self, "Continuing with signal {}.", signal.name()),
            None => outln!(self, "Continuing with no signal."),
        }
        self.resume_and_report(Session::resume)
    }

    pub(super) fn step(&mut self, count: &str, resume: fn(&mut Session) -> Result<StopReason>) -> Result<()> {
        for _ in 0..self.count(count)? {
            self.flush()?;
            let before = self.session.focus();
            let reason = resume(self.session)?;
            let is_step_finished = matches!(reason, StopReason::StepFinished { .. });
            self.report(reason, before)?;
            if !is_step_finished {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, arguments: &str) -> Result<()> {
        no_arguments(arguments)?;
        let (at, _) = self.session.focused_wave()?;
        if self.session.backtrace(at.thread, at.frame + 2)?.frames.len() > at.frame + 1 {
            let frame = self.frame_line(at)?;
            outln!(self, "Run till exit from #{} {frame}", at.frame);
        }
        self.resume_and_report(Session::finish)
    }

    pub(super) fn advance(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Err(command_error!("Argument required (a location)."));
        }
        let location = self.location(text)?;
        self.resume_and_report(|session| session.advance(&location))
    }

    pub(super) fn until(&mut self, text: &str) -> Result<()> {
        if !text.is_empty() {
            return self.advance(text);
        }
        self.resume_and_report(|session| {
            let start = session.focused_wave()?.1.pc;
            loop {
                let reason = session.step_line(StepMode::Over)?;
                if !matches!(reason, StopReason::StepFinished { is_new_frame: false })
                    || session.focused_wave()?.1.pc > start
                {
                    return Ok(reason);
                }
            }
        })
    }

    pub(super) fn kill(&mut self, arguments: &str) -> Result<()> {
        self.end_run(arguments, Session::kill, "killed")
    }

    pub(super) fn detach(&mut self, arguments: &str) -> Result<()> {
        self.end_run(arguments, Session::detach, "detached")
    }

    pub(super) fn quit(&mut self, status: &str) -> Result<()> {
        self.state.exit_status = Some(if status.is_empty() { 0 } else { self.integer(status)? });
        self.kill_or_detach()
    }

    pub(super) fn kill_or_detach(&mut self) -> Result<()> {
        match (self.session.is_live(), self.session.is_attached()) {
            (_, true) => self.detach(""),
            (true, _) => self.session.kill(),
            _ => Ok(()),
        }
    }

    fn end_run(&mut self, arguments: &str, end: fn(&mut Session) -> Result<()>, verb: &str) -> Result<()> {
        no_arguments(arguments)?;
        let process = self.session.process();
        // Report a failed flush only afterwards, so that a closed output cannot leave the process stopped.
        let flushed = self.flush();
        end(self.session).and(flushed)?;
        outln!(self, "[{} {verb}]", super::stops::inferior(process));
        Ok(())
    }

    fn resume_and_report(&mut self, resume: impl FnOnce(&mut Session) -> Result<StopReason>) -> Result<()> {
        self.flush()?;
        let before = self.session.focus();
        let reason = resume(self.session)?;
        self.report(reason, before)
    }
}
