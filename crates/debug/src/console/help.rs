//! The `help` command.

use super::commands::{self, ArgumentKind, Class, Command};
use super::{Interpreter, outln};
use crate::Result;

const CLASSES: [(Class, &str); 6] = [
    (Class::Running, "Running"),
    (Class::Breakpoints, "Breakpoints"),
    (Class::Stack, "Waves, lanes and frames"),
    (Class::Data, "Values, memory and code"),
    (Class::Status, "Lists"),
    (Class::Support, "Other"),
];

const LOCATIONS: &str = "A LOCATION is FUNCTION, FILE:LINE, LINE, +LINES, *ADDRESS or *FUNCTION+BYTES.";
const FORMATS: &str = "A FORMAT is x, d, u, o, t (binary), z, a (address), c or f.";
const EXPRESSIONS: &str = "An EXPRESSION is C. It can use p[0]@8, threadIdx, blockIdx, registers ($v0, $s4, $exec, $pc),\n\
    $_thread, $_lane, earlier values ($1) and variables of your own ($n).";

impl Interpreter<'_> {
    pub(super) fn help(&mut self, topic: &str) -> Result<()> {
        if commands::is_info(topic) {
            return self.summaries(Class::Status);
        } else if !topic.is_empty() {
            return self.explain(commands::find(topic)?.0);
        }
        for (class, title) in CLASSES {
            outln!(self, "{title}:");
            self.summaries(class)?;
        }
        outln!(self, "\nAny unambiguous beginning of a command will do. `help COMMAND` gives its arguments.");
        Ok(())
    }

    fn summaries(&mut self, class: Class) -> Result<()> {
        for command in commands::ALL.iter().filter(|command| command.class == class) {
            outln!(self, "  {:19} {}", command.name, command.summary);
        }
        Ok(())
    }

    fn explain(&mut self, command: &Command) -> Result<()> {
        outln!(self, "{}.\nUsage: {}", command.summary, format!("{} {}", command.name, command.usage).trim_end());
        if !command.aliases.is_empty() {
            let group = if command.class == Class::Status { "info " } else { "" };
            outln!(self, "Also: {group}{}", command.aliases.join(&format!(", {group}")));
        }
        if command.usage.contains("FORMAT") {
            outln!(self, "{FORMATS}");
        }
        match command.argument_kind {
            ArgumentKind::Location => outln!(self, "{LOCATIONS}"),
            ArgumentKind::Expression => outln!(self, "{EXPRESSIONS}"),
            ArgumentKind::Command | ArgumentKind::Other => {}
        }
        Ok(())
    }
}
