//! `thread`, `thread apply` and `info threads`.

use super::arguments::{NumberList, first_word};
use super::table::marked;
use super::{Interpreter, is_execution_command, outln};
use crate::error::command_error;
use crate::session::{Focus, ThreadId, ThreadKind};
use crate::{Error, Result};

impl Interpreter<'_> {
    pub(super) fn thread(&mut self, text: &str) -> Result<()> {
        match first_word(text) {
            ("", _) => {
                let at = self.session.focus().ok_or_else(|| command_error!("No thread selected."))?;
                outln!(self, "[Current thread is {}]", self.describe_focus(at)?);
                Ok(())
            }
            ("apply", rest) => self.apply_to_threads(rest),
            (word @ ("find" | "name"), _) => {
                Err(command_error!("There is no `thread {word}`. `info threads` lists them all."))
            }
            _ => self.switch_to(self.session.innermost_focus(ThreadId(self.integer(text)?))?),
        }
    }

    pub(super) fn switch_to(&mut self, at: Focus) -> Result<()> {
        self.session.select(at)?;
        self.announce_focus()?;
        self.show_frame()
    }

    pub(super) fn info_threads(&mut self, text: &str) -> Result<()> {
        let (wanted, focus) = (NumberList::parse(text)?, self.session.focus());
        let ids: Vec<_> = self.session.threads().map(|thread| thread.id).filter(|id| wanted.includes(id.0)).collect();
        if ids.is_empty() {
            outln!(self, "No threads{}.", if text.is_empty() { String::new() } else { format!(" match '{text}'") });
            return Ok(());
        }
        let mut rows = Vec::new();
        for id in ids {
            self.check_interrupt()?;
            let frame = self.frame_line(self.session.innermost_focus(id)?).unwrap_or_else(|error| format!("<{error}>"));
            let name = format!("{} \"{}\"", self.target_id(id)?, self.thread_name(id));
            rows.push(vec![marked(focus.is_some_and(|focus| focus.thread == id), id), name, frame]);
        }
        self.table(&["  Id", "Target Id", "Frame"], &rows)
    }

    /// A thread's name. That of a wave is the name of its kernel.
    pub(super) fn thread_name(&mut self, id: ThreadId) -> String {
        let name = match self.session.thread(id).map(|thread| &thread.kind) {
            Ok(&ThreadKind::Host(id)) => self.session.target().and_then(|it| it.host_thread(id)).ok().map(|it| it.name),
            Ok(ThreadKind::Wave(wave)) => self.session.kernel_of(wave),
            Err(_) => None,
        };
        name.unwrap_or("??".into())
    }

    /// Describes a focus, as in `3, lane 0 (AMDGPU Lane 1:2:1:1/0 (0,0,0)[0,0,0])` or `1 (LWP 4711)`.
    pub(super) fn describe_focus(&self, at: Focus) -> Result<String> {
        Ok(match self.session.thread(at.thread)?.wave() {
            Some(wave) => format!("{}, lane {} ({})", at.thread, at.lane, self.lane_id(wave, at.lane)),
            None => format!("{} ({})", at.thread, self.target_id(at.thread)?),
        })
    }

    fn target_id(&self, id: ThreadId) -> Result<String> {
        Ok(match &self.session.thread(id)?.kind {
            ThreadKind::Host(id) => format!("LWP {id}"),
            ThreadKind::Wave(wave) => wave.to_string(),
        })
    }

    fn apply_to_threads(&mut self, text: &str) -> Result<()> {
        let (wanted, command) = NumberList::leading(text)?;
        let command = match first_word(command) {
            _ if !wanted.is_empty() => command,
            ("all", command) => command,
            _ => return Err(command_error!("Please specify a thread ID list, or `all`.")),
        };
        let ids = wanted.pick(self.session.threads().map(|thread| thread.id.0), "Unknown thread")?;
        let target = |id| {
            let heading = format!("Thread {id} ({} \"{}\"):", self.target_id(id)?, self.thread_name(id));
            Ok((self.session.innermost_focus(id)?, heading))
        };
        let targets = ids.into_iter().map(ThreadId).map(target).collect::<Result<_>>()?;
        self.apply(targets, command)
    }

    /// Runs a command with each of `targets` as the focus, under its heading, and then restores the focus.
    pub(super) fn apply(&mut self, targets: Vec<(Focus, String)>, mut command: &str) -> Result<()> {
        let mut flags = Vec::new();
        while let (flag @ ("-q" | "-c" | "-s" | "-ascending"), rest) = first_word(command) {
            flags.push(flag);
            command = rest;
        }
        if command.is_empty() {
            return Err(command_error!("Please specify a command to apply."));
        } else if is_execution_command(command) {
            return Err(command_error!(
                "`apply` cannot run a command that resumes or ends the program. Select a thread, and run it there."
            ));
        }
        let focus = self.session.focus();
        let result = targets.into_iter().try_for_each(|(at, heading)| {
            self.check_interrupt()?;
            self.session.select(at)?;
            let mut printed = Vec::new();
            let result = Interpreter { session: self.session, state: self.state, out: &mut printed }.dispatch(command);
            if flags.contains(&"-s") && (result.is_err() || printed.is_empty()) {
                return Ok(());
            } else if !flags.contains(&"-q") {
                outln!(self, "\n{heading}");
            }
            self.out.write_all(&printed).map_err(Error::Output)?;
            match result {
                Err(error) if flags.contains(&"-c") => outln!(self, "{error}"),
                other => other?,
            }
            Ok(())
        });
        result.and(focus.map_or(Ok(()), |focus| self.session.select(focus)))
    }
}
