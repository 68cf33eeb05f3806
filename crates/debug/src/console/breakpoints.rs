//! The commands that set, change and list breakpoints and watchpoints.

use super::arguments::{NumberList, first_word};
use super::locations::split_at_keyword;
use super::{Interpreter, commands, outln};
use crate::error::command_error;
use crate::session::{Breakpoint, BreakpointId, BreakpointKind, Location, ThreadId};
use crate::target::WatchKind;
use crate::{Result, expression};

impl Interpreter<'_> {
    pub(super) fn add_breakpoint(&mut self, text: &str, is_temporary: bool) -> Result<()> {
        let (text, condition) = split_at_keyword(text, "if");
        let (text, thread) = split_at_keyword(text, "thread");
        let thread =
            thread.map(|number| Ok::<_, crate::Error>(self.session.thread(ThreadId(self.integer(number)?))?.id));
        let (thread, location) = (thread.transpose()?, self.location(text)?);
        let program = self.symbols();
        if location.resolve(program).is_empty() {
            let (is_guess, why) = (program.images().next().is_none(), self.explain_no_match(&location));
            if !self.session.can_load_code() || matches!(location, Location::Address(_)) {
                return Err(command_error!("{why}"));
            } else if !is_guess {
                outln!(self, "{why}");
            }
        }
        let id = self.session.add_breakpoint(location, condition)?;
        self.session.change_breakpoint(id, |it| (it.is_temporary, it.thread) = (is_temporary, thread))?;
        self.session.history().set("bpnum", id.0.into());

        let breakpoint = self.session.breakpoint(id)?;
        let BreakpointKind::Code { location, addresses } = &breakpoint.kind else { return Ok(()) };
        let title = breakpoint.title();
        match addresses[..] {
            [] => outln!(self, "{title} ({location}) pending."),
            [address] => match location.source_location(self.session.program(), address).line {
                Some(line) => outln!(self, "{title} at {address:#x}: file {}, line {}.", line.file, line.number),
                None => outln!(self, "{title} at {address:#x}"),
            },
            [first, ..] => outln!(self, "{title} at {first:#x}: {location}. ({} locations)", addresses.len()),
        }
        Ok(())
    }

    pub(super) fn watch(&mut self, text: &str, trigger: WatchKind) -> Result<()> {
        let (text, condition) = split_at_keyword(text, "if");
        // Accept and ignore `-location`, because every watchpoint here already behaves as GDB's do with that option.
        let text = if let ("-l" | "-location", rest) = first_word(text) { rest } else { text };
        if text.is_empty() {
            return Err(command_error!("Argument required (expression to compute)."));
        }
        let id = self.session.add_watchpoint(text, trigger, condition)?;
        outln!(self, "{}", self.session.breakpoint(id)?.title());
        Ok(())
    }

    pub(super) fn delete(&mut self, text: &str) -> Result<()> {
        if let ("display", rest) = first_word(text) {
            return self.undisplay(rest);
        }
        self.chosen_breakpoints(text)?.into_iter().try_for_each(|id| self.session.delete_breakpoint(id))
    }

    pub(super) fn clear(&mut self, text: &str) -> Result<()> {
        let wanted = self.location(text)?;
        let there = wanted.resolve(self.session.program());
        let is_there = |breakpoint: &&Breakpoint| {
            matches!(&breakpoint.kind, BreakpointKind::Code { location, addresses }
                if location.to_string() == wanted.to_string() || addresses.iter().any(|it| there.contains(it)))
        };
        let ids: Vec<_> = self.session.breakpoints().filter(is_there).map(|breakpoint| breakpoint.id).collect();
        if ids.is_empty() {
            return Err(command_error!("No breakpoint at {wanted}."));
        }
        for id in ids {
            self.session.delete_breakpoint(id)?;
            outln!(self, "Deleted breakpoint {id}");
        }
        Ok(())
    }

    pub(super) fn enable(&mut self, text: &str, is_enabled: bool) -> Result<()> {
        let ids = self.chosen_breakpoints(text)?;
        ids.into_iter().try_for_each(|id| self.session.change_breakpoint(id, |it| it.is_enabled = is_enabled))
    }

    pub(super) fn condition(&mut self, text: &str) -> Result<()> {
        let (id, condition) = self.breakpoint_and_rest(text)?;
        let condition = (!condition.is_empty()).then(|| expression::check(condition).map(|()| condition.to_owned()));
        let condition = condition.transpose()?;
        if condition.is_none() {
            outln!(self, "Breakpoint {id} now unconditional.");
        }
        self.session.change_breakpoint(id, |breakpoint| breakpoint.condition = condition)
    }

    pub(super) fn ignore(&mut self, text: &str) -> Result<()> {
        match self.breakpoint_and_rest(text)? {
            (_, "") => Err(command_error!("Second argument (specified ignore-count) is missing.")),
            (id, count) => self.set_ignore_count(id, self.integer(count)?),
        }
    }

    pub(super) fn set_ignore_count(&mut self, id: BreakpointId, count: u32) -> Result<()> {
        self.session.change_breakpoint(id, |breakpoint| breakpoint.ignore = count)?;
        match count {
            0 => outln!(self, "Will stop next time breakpoint {id} is reached."),
            1 => outln!(self, "Will ignore next crossing of breakpoint {id}."),
            _ => outln!(self, "Will ignore next {count} crossings of breakpoint {id}."),
        }
        Ok(())
    }

    pub(super) fn begin_recording(&mut self, text: &str) -> Result<()> {
        let mut ids = self.chosen_breakpoints(text)?;
        if text.is_empty() {
            ids = vec![ids.pop().ok_or_else(|| command_error!("No breakpoints specified."))?];
        }
        self.state.breakpoint_commands.retain(|id, _| !ids.contains(id));
        self.state.recording = Some(ids);
        Ok(())
    }

    /// Records one line of a `commands` block.
    pub(super) fn record(&mut self, line: &str) -> Result<()> {
        if line == "end" {
            self.state.recording = None;
        } else if line != "silent" && commands::find(line)?.0.name == "commands" {
            return Err(command_error!("`commands` cannot be used inside another `commands` block."));
        }
        for &id in self.state.recording.iter().flatten() {
            self.state.breakpoint_commands.entry(id).or_default().push(line.into());
        }
        Ok(())
    }

    pub(super) fn info_breakpoints(&mut self, text: &str) -> Result<()> {
        let ids = self.chosen_breakpoints(text)?;
        if ids.is_empty() {
            outln!(self, "No breakpoints or watchpoints.");
            return Ok(());
        }
        let rows: Vec<_> =
            ids.iter().flat_map(|&id| self.session.breakpoint(id)).flat_map(|it| self.rows(it)).collect();
        self.table(&["Num", "Type", "Disp", "Enb", "Address", "What"], &rows)
    }

    fn rows(&self, breakpoint: &Breakpoint) -> Vec<Vec<String>> {
        let Breakpoint { id, is_temporary, is_enabled, hits, ignore, .. } = *breakpoint;
        let (disposition, enabled) = (if is_temporary { "del" } else { "keep" }, if is_enabled { "y" } else { "n" });
        let address_columns = |location: &Location, address: u64| {
            let source = location.source_location(self.session.program(), address);
            let line = source.line.map_or(String::new(), |line| format!(" at {}:{}", line.file, line.number));
            [format!("{address:#018x}"), format!("in {}{line}", source.function.as_deref().unwrap_or("??"))]
        };
        let (kind, [address, what]) = match &breakpoint.kind {
            BreakpointKind::Watch(watchpoint) => (watchpoint.names().1, [String::new(), watchpoint.expression.clone()]),
            BreakpointKind::Code { location, addresses } => match addresses[..] {
                [] => ("breakpoint", ["<PENDING>".into(), location.to_string()]),
                [address] => ("breakpoint", address_columns(location, address)),
                _ => ("breakpoint", ["<MULTIPLE>".into(), String::new()]),
            },
        };
        let mut rows = vec![vec![id.to_string(), kind.into(), disposition.into(), enabled.into(), address, what]];
        let remarks = [
            breakpoint.condition.as_ref().map(|condition| format!("stop only if {condition}")),
            breakpoint.thread.map(|thread| format!("stop only in thread {thread}")),
            (hits > 0).then(|| format!("breakpoint already hit {hits} time{}", if hits == 1 { "" } else { "s" })),
            (ignore > 0).then(|| format!("Will ignore next {ignore} crossings of breakpoint.")),
        ];
        let breakpoint_commands = self.state.breakpoint_commands.get(&id).into_iter().flatten().cloned();
        rows.extend(remarks.into_iter().flatten().chain(breakpoint_commands).map(|remark| vec![format!("\t{remark}")]));
        if let BreakpointKind::Code { location, addresses } = &breakpoint.kind
            && addresses.len() > 1
        {
            rows.extend(addresses.iter().zip(1..).map(|(&address, number)| {
                let start = [format!("{id}.{number}"), String::new(), String::new(), enabled.into()];
                start.into_iter().chain(address_columns(location, address)).collect()
            }));
        }
        rows
    }

    fn chosen_breakpoints(&self, text: &str) -> Result<Vec<BreakpointId>> {
        let text = match first_word(text) {
            (word, rest) if !word.is_empty() && "breakpoints".starts_with(word) => rest,
            _ => text,
        };
        if text.starts_with('$') {
            return Ok(vec![self.breakpoint_and_rest(text)?.0]);
        }
        let existing = self.session.breakpoints().map(|breakpoint| breakpoint.id.0);
        Ok(NumberList::parse(text)?.pick(existing, "No breakpoint number")?.into_iter().map(BreakpointId).collect())
    }

    fn breakpoint_and_rest<'a>(&self, text: &'a str) -> Result<(BreakpointId, &'a str)> {
        match first_word(text) {
            ("", _) => Err(command_error!("Argument required (breakpoint number).")),
            (number, rest) => Ok((self.session.breakpoint(BreakpointId(self.integer(number)?))?.id, rest)),
        }
    }
}
