//! The `help` command.

use super::commands::{self, ArgumentKind, Class, Command};
use super::{Interpreter, outln};
use crate::Result;

const CLASSES: [(Class, &str); 6] = [
    (Class::Running, "Running"),
    (Class::Breakpoints, "Breakpoints"),
    (Class::Stack, "Waves, lanes and frames"),
    (Class::Data, "Values, memory and code"),
    (Class::Status, "Information"),
    (Class::Support, "Other"),
];

const LOCATIONS: &str = "A LOCATION is FUNCTION, FILE:FUNCTION, FILE:LINE, LINE, +LINES, *ADDRESS or *FUNCTION+BYTES.";
const EXPRESSIONS: &str = "An EXPRESSION is written in C. It can also use p[0]@8 for 8 elements, threadIdx, blockIdx,\n\
    registers ($v0, $s4, $exec, $pc), $_thread, $_lane, earlier values ($1) and variables of your own ($n).";

/// What `help COMMAND` adds for each of these words in the command's usage.
const USAGE_NOTES: [(&str, &str); 4] = [
    (
        "FORMAT",
        "A FORMAT is x (hex), z (padded hex), d (signed), u (unsigned), o (octal), t (binary), a (address),\n\
        c (character) or f (float).",
    ),
    ("SIZE", "`x` also takes the formats s (string) and i (instruction). A SIZE is b, h, w or g: 1, 2, 4 or 8 bytes."),
    ("NUMBERS", "NUMBERS is a list of numbers and ranges, such as 1 3-5."),
    ("apply", "With apply, -q omits the headings, -c continues after an error, and -s skips errors and empty output."),
];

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
        outln!(self, "\nA command can be shortened to any unambiguous prefix. `help COMMAND` shows its arguments.");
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
        for (_, note) in USAGE_NOTES.iter().filter(|(word, _)| command.usage.contains(word)) {
            outln!(self, "{note}");
        }
        match command.argument_kind {
            ArgumentKind::Location => outln!(self, "{LOCATIONS}"),
            ArgumentKind::Expression => outln!(self, "{EXPRESSIONS}"),
            ArgumentKind::Command | ArgumentKind::Other => {}
        }
        Ok(())
    }
}
