//! `print`, `display`, and the lists of variables and registers.

use std::collections::BTreeMap;

use super::arguments::{NumberList, format_and_rest, split_format_letters};
use super::commands::no_arguments;
use super::{Interpreter, outln};
use crate::error::command_error;
use crate::expression::{self, Scope};
use crate::session::Focus;
use crate::target::Register;
use crate::value::{Format, Value};
use crate::{Error, Result};

/// The expressions that `display` shows at each stop, by number. Each has its format letters and its text.
#[derive(Default)]
pub(super) struct Displays {
    all: BTreeMap<u32, (String, String)>,
    last: u32,
}

/// Whether a display with these format letters is shown with `x` rather than with `print`.
fn is_examined(letters: &str) -> bool {
    letters.len() > 1 || ["i", "s"].contains(&letters)
}

fn listing(scope: Scope, variables: Vec<(String, Value)>, if_none: &str) -> Vec<String> {
    let lines: Vec<_> =
        variables.iter().map(|(name, value)| format!("{name} = {}", scope.format_in_list(value))).collect();
    if lines.is_empty() { vec![if_none.into()] } else { lines }
}

impl Interpreter<'_> {
    pub(super) fn print(&mut self, text: &str) -> Result<()> {
        let (format, expression) = format_and_rest(text)?;
        let (value, shown) = self.evaluate(if expression.is_empty() { "$" } else { expression }, format)?;
        outln!(self, "${} = {shown}", self.session.history().record(value));
        Ok(())
    }

    pub(super) fn output(&mut self, text: &str) -> Result<()> {
        let (format, expression) = format_and_rest(text)?;
        let (_, shown) = self.evaluate(expression, format)?;
        write!(self.out, "{shown}").map_err(Error::Output)
    }

    pub(super) fn whatis(&mut self, text: &str) -> Result<()> {
        outln!(self, "type = {}", self.session.with_scope(self.session.focus(), |scope| scope.type_of(text))?);
        Ok(())
    }

    pub(super) fn ptype(&mut self, text: &str) -> Result<()> {
        outln!(self, "type = {}", self.session.with_scope(self.session.focus(), |scope| scope.definition_of(text))?);
        Ok(())
    }

    /// Evaluates an expression in the selected lane. Returns the value and its printed form.
    pub(super) fn evaluate(&mut self, text: &str, format: Format) -> Result<(Value, String)> {
        let focus = self.session.focus();
        let evaluated = self.session.with_scope(focus, |scope| {
            let value = scope.evaluate(text)?;
            let shown = scope.format(&value, format);
            Ok((value, shown))
        });
        focus.map_or(Ok(()), |focus| self.session.refresh_thread(focus.thread)).and(evaluated)
    }

    pub(super) fn info_locals(&mut self, text: &str) -> Result<()> {
        let at = self.frame_with_variables(text)?;
        outln!(self, "{}", self.locals(at)?.join("\n"));
        Ok(())
    }

    pub(super) fn locals(&self, at: Focus) -> Result<Vec<String>> {
        self.session.with_scope(Some(at), |scope| Ok(listing(scope, scope.locals()?, "No locals.")))
    }

    pub(super) fn info_args(&mut self, text: &str) -> Result<()> {
        let at = self.frame_with_variables(text)?;
        let lines =
            self.session.with_scope(Some(at), |scope| Ok(listing(scope, scope.arguments()?, "No arguments.")))?;
        outln!(self, "{}", lines.join("\n"));
        Ok(())
    }

    fn frame_with_variables(&self, arguments: &str) -> Result<Focus> {
        no_arguments(arguments)?;
        self.session.focus().ok_or_else(|| command_error!("No frame selected."))?;
        Ok(self.session.focused_wave()?.0)
    }

    pub(super) fn info_registers(&mut self, text: &str) -> Result<()> {
        self.session.focus().ok_or_else(|| command_error!("The program has no registers now."))?;
        let (at, wave) = self.session.focused_wave()?;
        let all = self.session.state().registers(wave.id)?;
        let mut chosen = if text.is_empty() { all.iter().collect() } else { Vec::new() };
        for name in text.split_whitespace().map(|name| name.trim_start_matches('$')) {
            let is_meant = |register: &&Register| match name {
                "all" | "general" => true,
                "vector" => register.is_vector(),
                "scalar" => matches!(register, Register::Scalar(_)),
                "system" => !register.is_vector() && !matches!(register, Register::Scalar(_)),
                _ => **register == Register::named(name),
            };
            if !all.iter().any(|register| is_meant(&register)) {
                return Err(command_error!("Invalid register `{name}'"));
            }
            chosen.extend(all.iter().filter(is_meant));
        }
        let line = |scope: Scope, register: &Register| {
            let (name, value) = (register.to_string(), scope.evaluate(&format!("${register}"))?);
            let natural = if register.is_vector() { String::new() } else { scope.summary(&value) };
            Ok(format!("{name:14} {:19} {natural}", scope.format_in_list_as(&value, Format::Hex)))
        };
        let lines: Vec<_> =
            self.session.with_scope(Some(at), |scope| chosen.iter().map(|it| line(scope, it)).collect())?;
        for line in lines {
            outln!(self, "{}", line.trim_end());
        }
        Ok(())
    }

    pub(super) fn display(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return self.show_displays(None);
        }
        let (letters, expression) = split_format_letters(text);
        if !is_examined(letters) {
            format_and_rest(text)?;
        }
        match self.session.focused_wave() {
            Ok((at, _)) => self.session.with_scope(Some(at), |scope| scope.type_of(expression).map(drop))?,
            Err(_) => expression::check(expression)?,
        }
        let displays = &mut self.state.displays;
        displays.last += 1;
        displays.all.insert(displays.last, (letters.into(), expression.into()));
        self.show_displays(Some(self.state.displays.last))
    }

    /// Prints the display numbered `only`, or else all. A display whose variables are out of scope is skipped.
    pub(super) fn show_displays(&mut self, only: Option<u32>) -> Result<()> {
        let Ok((at, _)) = self.session.focused_wave() else { return Ok(()) };
        for (number, (letters, expression)) in self.state.displays.all.clone() {
            if only.is_some_and(|it| it != number)
                || self.session.with_scope(Some(at), |it| it.type_of(&expression)).is_err()
            {
                continue;
            }
            let text = if letters.is_empty() { expression } else { format!("/{letters} {expression}") };
            if is_examined(&letters) {
                outln!(self, "{number}: x{text}");
                self.examine(&text).or_else(|error| writeln!(self.out, "<error: {error}>").map_err(Error::Output))?;
            } else {
                let shown = format_and_rest(&text).and_then(|(format, expression)| self.evaluate(expression, format));
                outln!(
                    self,
                    "{number}: {text} = {}",
                    shown.map_or_else(|error| format!("<error: {error}>"), |it| it.1)
                );
            }
        }
        Ok(())
    }

    pub(super) fn undisplay(&mut self, text: &str) -> Result<()> {
        let all = &mut self.state.displays.all;
        let numbers = NumberList::parse(text)?.pick(all.keys().copied(), "No display number")?;
        all.retain(|number, _| !numbers.contains(number));
        Ok(())
    }

    pub(super) fn info_display(&mut self, text: &str) -> Result<()> {
        no_arguments(text)?;
        if self.state.displays.all.is_empty() {
            outln!(self, "There are no auto-display expressions now.");
        }
        for (number, (letters, expression)) in &self.state.displays.all {
            let format = if letters.is_empty() { String::new() } else { format!("/{letters} ") };
            outln!(self, "{number}: {format}{expression}");
        }
        Ok(())
    }
}
