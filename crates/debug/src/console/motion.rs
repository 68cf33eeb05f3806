//! The commands that start, move and end the program.

use super::commands::nothing;
use super::{Shell, say};
use crate::Result;
use crate::error::refusal;
use crate::session::{Calls, Halt, Session};
use crate::target::Signal;

impl Shell<'_> {
    pub(super) fn run(&mut self, arguments: &str) -> Result<()> {
        let arguments = if arguments.is_empty() { self.notebook.arguments.clone() } else { Some(arguments.into()) };
        self.flush()?;
        self.session.start(arguments.as_deref())?;
        self.notebook.arguments = arguments;
        self.go(Session::resume)
    }

    pub(super) fn attach(&mut self, pid: u32) -> Result<()> {
        self.session.attach(pid)?;
        say!(self, "Attached to process {pid}");
        self.announce_focus()?;
        self.show_stop("", true)
    }

    pub(super) fn proceed(&mut self, count: &str) -> Result<()> {
        self.session.target()?;
        if !count.is_empty() {
            let pc = self.session.focused_wave()?.1.pc;
            let here = self.session.breakpoints().find(|it| it.addresses().contains(&pc)).map(|it| it.id);
            let here = here.ok_or_else(|| refusal!("Not stopped at any breakpoint."))?;
            self.set_ignore_count(here, self.count(count)?.saturating_sub(1))?;
        }
        say!(self, "Continuing.");
        self.go(Session::resume)
    }

    pub(super) fn signal(&mut self, name: &str) -> Result<()> {
        let unknown = || refusal!("Expected a signal such as SIGSEGV, or 0 for none.");
        let signal = (name != "0").then(|| Signal::parse(name).ok_or_else(unknown)).transpose()?;
        self.session.set_signal(signal)?;
        match signal {
            Some(signal) => say!(self, "Continuing with signal {}.", signal.name()),
            None => say!(self, "Continuing with no signal."),
        }
        self.go(Session::resume)
    }

    pub(super) fn step(&mut self, count: &str, motion: fn(&mut Session) -> Result<Halt>) -> Result<()> {
        for _ in 0..self.count(count)? {
            self.flush()?;
            let before = self.session.focus();
            let halt = motion(self.session)?;
            let has_arrived = matches!(halt, Halt::Arrived { .. });
            self.report(halt, before)?;
            if !has_arrived {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, arguments: &str) -> Result<()> {
        nothing(arguments)?;
        let (at, _) = self.session.focused_wave()?;
        if self.session.backtrace(at.thread, at.frame + 2)?.frames.len() > at.frame + 1 {
            let frame = self.frame_line(at)?;
            say!(self, "Run till exit from #{} {frame}", at.frame);
        }
        self.go(Session::finish)
    }

    pub(super) fn advance(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Err(refusal!("Argument required (a location)."));
        }
        let location = self.location(text)?;
        self.go(|session| session.advance(&location))
    }

    pub(super) fn until(&mut self, text: &str) -> Result<()> {
        if !text.is_empty() {
            return self.advance(text);
        }
        self.go(|session| {
            let start = session.focused_wave()?.1.pc;
            loop {
                let halt = session.step_line(Calls::Pass)?;
                if !matches!(halt, Halt::Arrived { is_new_frame: false }) || session.focused_wave()?.1.pc > start {
                    return Ok(halt);
                }
            }
        })
    }

    pub(super) fn kill(&mut self, arguments: &str) -> Result<()> {
        self.part(arguments, Session::kill, "killed")
    }

    pub(super) fn detach(&mut self, arguments: &str) -> Result<()> {
        self.part(arguments, Session::detach, "detached")
    }

    pub(super) fn quit(&mut self, status: &str) -> Result<()> {
        self.notebook.exit_status = Some(if status.is_empty() { 0 } else { self.integer(status)? });
        self.let_go()
    }

    pub(super) fn let_go(&mut self) -> Result<()> {
        match (self.session.is_live(), self.session.is_attached()) {
            (_, true) => self.detach(""),
            (true, _) => self.session.kill(),
            _ => Ok(()),
        }
    }

    fn part(&mut self, arguments: &str, how: fn(&mut Session) -> Result<()>, verb: &str) -> Result<()> {
        nothing(arguments)?;
        let process = self.session.process();
        // Output that cannot be written must not keep a process stopped.
        let flushed = self.flush();
        how(self.session).and(flushed)?;
        say!(self, "[{} {verb}]", super::stops::inferior(process));
        Ok(())
    }

    fn go(&mut self, motion: impl FnOnce(&mut Session) -> Result<Halt>) -> Result<()> {
        self.flush()?;
        let before = self.session.focus();
        let halt = motion(self.session)?;
        self.report(halt, before)
    }
}
