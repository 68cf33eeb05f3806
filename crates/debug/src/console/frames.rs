//! `backtrace`, `frame`, `up` and `down`.

use wavetap_object::text::escape;

use super::arguments::first_word;
use super::commands::no_arguments;
use super::{Interpreter, outln};
use crate::Result;
use crate::error::command_error;
use crate::session::{Focus, ThreadKind, function_matches};
use crate::stack::Frame;

impl Interpreter<'_> {
    /// Describes a frame in one line, as in `store (p=0x1000, v=15) at a.hip:7`.
    pub(super) fn frame_line(&mut self, at: Focus) -> Result<String> {
        if let ThreadKind::Host(id) = self.session.thread(at.thread)?.kind {
            let thread = self.session.target()?.host_thread(id)?;
            let file = thread.file.map_or(String::new(), |file| format!(" from {}", escape(&file.to_string_lossy())));
            return Ok(format!("{:#018x} in {} (){file}", thread.pc, thread.function.as_deref().unwrap_or("??")));
        }
        self.describe_frame(at, &self.session.frame(at)?)
    }

    /// Like [`Self::frame_line`], for a wave's frame that has already been unwound.
    pub(super) fn describe_frame(&self, at: Focus, frame: &Frame) -> Result<String> {
        let address = if frame.line.is_some() { String::new() } else { format!("{:#018x} in ", frame.pc) };
        let scope = self.session.scope(Some((self.session.wave_of(at.thread)?, frame)), at.lane);
        let arguments = scope.arguments().unwrap_or_default();
        let arguments: Vec<_> = arguments.iter().map(|(name, it)| format!("{name}={}", scope.summary(it))).collect();
        let suffix = match (&frame.line, self.session.program().image_at(frame.pc)) {
            (Some(line), _) => format!(" at {}:{}", line.file, line.number),
            (None, Some(image)) => format!(" from {}", image.uri()),
            (None, None) => String::new(),
        };
        Ok(format!("{address}{} ({}){suffix}", frame.function.as_deref().unwrap_or("??"), arguments.join(", ")))
    }

    pub(super) fn backtrace(&mut self, text: &str) -> Result<()> {
        let (full, count): (Vec<_>, Vec<_>) = text.split_whitespace().partition(|it| ["full", "-full"].contains(it));
        let count: Option<isize> = (!count.is_empty()).then(|| self.integer(&count.join(" "))).transpose()?;
        let at = self.selected()?;
        if self.session.thread(at.thread)?.wave().is_none() {
            let frame = self.frame_line(at)?;
            outln!(self, "#0 {frame}\nBacktrace stopped: wavetap does not unwind host threads; use GDB");
            return Ok(());
        }
        let trace = self.session.backtrace(at.thread, usize::MAX)?;
        let depth = trace.frames.len();
        let levels = match count {
            Some(count) if count < 0 => depth.saturating_add_signed(count)..depth,
            _ => 0..count.map_or(depth, |count| count.unsigned_abs().min(depth)),
        };
        for frame in levels.clone() {
            self.check_interrupt()?;
            outln!(self, "#{frame} {}", self.describe_frame(Focus { frame, ..at }, &trace.frames[frame])?);
            if !full.is_empty() {
                let locals = self.locals(Focus { frame, ..at }).unwrap_or_else(|error| vec![error.to_string()]);
                outln!(self, "        {}", locals.join("\n        "));
            }
        }
        match trace.unwind_error {
            _ if levels.end < depth => outln!(self, "(More stack frames follow...)"),
            Some(reason) => outln!(self, "Backtrace stopped: {reason}"),
            None => {}
        }
        Ok(())
    }

    pub(super) fn frame(&mut self, text: &str) -> Result<()> {
        let at = self.selected()?;
        let frame = match first_word(text) {
            ("", _) => at.frame,
            ("level", level) => self.integer(level)?,
            ("function", name) => {
                let frames = self.session.backtrace(at.thread, usize::MAX)?.frames;
                let found = frames
                    .iter()
                    .position(|frame| frame.function.as_deref().is_some_and(|it| function_matches(it, name)));
                found.ok_or_else(|| command_error!("No frame for function \"{name}\"."))?
            }
            _ => self.integer(text)?,
        };
        self.session.select(Focus { frame, ..at })?;
        self.show_frame()
    }

    /// Selects the frame `count` levels away: up towards the kernel if `direction` is 1, and down if it is -1.
    pub(super) fn move_frame(&mut self, count: &str, direction: isize) -> Result<()> {
        let (at, steps) = (self.selected()?, self.count(count)? as isize * direction);
        let outermost = self.session.backtrace(at.thread, usize::MAX)?.frames.len() - 1;
        match at.frame.saturating_add_signed(steps).min(outermost) {
            frame if frame != at.frame || steps == 0 => self.session.select(Focus { frame, ..at })?,
            _ if steps > 0 => return Err(command_error!("Initial frame selected; you can't go up.")),
            _ => return Err(command_error!("Bottom (innermost) frame selected; you can't go down.")),
        }
        self.show_frame()
    }

    pub(super) fn info_frame(&mut self, text: &str) -> Result<()> {
        no_arguments(text)?;
        let at = self.selected()?;
        let (frames, level) = (self.session.backtrace(at.thread, at.frame + 2)?.frames, at.frame);
        outln!(self, "Stack level {level}, in lane {}:\n {}", at.lane, self.describe_frame(at, &frames[level])?);
        outln!(self, " pc = {}", self.symbolic(frames[level].pc));
        match frames.get(level + 1) {
            Some(_) if frames[level].is_inlined => outln!(self, " inlined into frame {}", level + 1),
            Some(caller) => outln!(self, " called by frame {}; saved pc = {}", level + 1, self.symbolic(caller.pc)),
            None => outln!(self, " Outermost frame"),
        }
        Ok(())
    }

    /// Prints the selected frame with its source line.
    pub(super) fn show_frame(&mut self) -> Result<()> {
        let at = self.selected()?;
        let frame = self.frame_line(at)?;
        outln!(self, "#{} {frame}", at.frame);
        self.session.frame(at).ok().and_then(|frame| frame.line).map_or(Ok(()), |line| self.show_line("", &line))
    }

    fn selected(&self) -> Result<Focus> {
        self.session.focus().ok_or_else(|| command_error!("No stack."))
    }
}
