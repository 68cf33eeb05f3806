//! `help`

use super::commands::{self, Class, Command, Takes};
use super::{Shell, say};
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

impl Shell<'_> {
    pub(super) fn help(&mut self, topic: &str) -> Result<()> {
        if commands::is_info(topic) {
            return self.summaries(Class::Status);
        } else if !topic.is_empty() {
            return self.explain(commands::find(topic)?.0);
        }
        for (class, title) in CLASSES {
            say!(self, "{title}:");
            self.summaries(class)?;
        }
        say!(self, "\nAny unambiguous beginning of a command will do. `help COMMAND` gives its arguments.");
        Ok(())
    }

    fn summaries(&mut self, class: Class) -> Result<()> {
        for command in commands::ALL.iter().filter(|command| command.class == class) {
            say!(self, "  {:19} {}", command.name, command.summary);
        }
        Ok(())
    }

    fn explain(&mut self, command: &Command) -> Result<()> {
        say!(self, "{}.\nUsage: {}", command.summary, format!("{} {}", command.name, command.usage).trim_end());
        if !command.aliases.is_empty() {
            let group = if command.class == Class::Status { "info " } else { "" };
            say!(self, "Also: {group}{}", command.aliases.join(&format!(", {group}")));
        }
        if command.usage.contains("FORMAT") {
            say!(self, "{FORMATS}");
        }
        match command.takes {
            Takes::Location => say!(self, "{LOCATIONS}"),
            Takes::Expression => say!(self, "{EXPRESSIONS}"),
            Takes::Command | Takes::Other => {}
        }
        Ok(())
    }
}
