//! `set`, `echo` and `shell`.

use std::process::Command;

use super::Interpreter;
use super::arguments::first_word;
use crate::error::command_error;
use crate::value::Format;
use crate::{Error, Result};

/// Settings that GDB scripts often start with. They are accepted and ignored, because wavetap always behaves that way.
const IGNORED_SETTINGS: [&str; 10] = [
    "breakpoint pending on",
    "debuginfod enabled off",
    "height 0",
    "height unlimited",
    "pagination off",
    "print inferior-events off",
    "print thread-events off",
    "style enabled off",
    "width 0",
    "width unlimited",
];

impl Interpreter<'_> {
    pub(super) fn set(&mut self, text: &str) -> Result<()> {
        let words: Vec<_> = text.split_whitespace().collect();
        let (_, rest) = first_word(text);
        match words[..] {
            [] | ["var" | "variable"] => return Err(command_error!("Argument required (expression to compute).")),
            ["var" | "variable", ..] => drop(self.evaluate(rest, Format::Natural)?),
            ["args", ..] => self.state.arguments = Some(rest.into()),
            ["confirm", state @ ("on" | "off")] => self.state.skips_confirmation = state == "off",
            ["listsize", _] => self.state.listing.size = self.integer::<u32>(rest)?.max(1),
            ["amdgpu", "precise-memory", state @ ("on" | "off")] => self.session.set_precise_memory(state == "on")?,
            _ if IGNORED_SETTINGS.contains(&words.join(" ").as_str()) => {}
            _ if text.contains('=') => drop(self.evaluate(text, Format::Natural)?),
            _ => {
                return Err(command_error!(
                    "Undefined setting: \"{text}\". There are `args`, `confirm`, `listsize` and \
                     `amdgpu precise-memory on|off`; `set var x = 1` assigns."
                ));
            }
        }
        Ok(())
    }

    pub(super) fn echo(&mut self, text: &str) -> Result<()> {
        let (mut characters, mut plain) = (text.chars(), String::new());
        while let Some(character) = characters.next() {
            plain.extend(match character {
                '\\' => characters.next().map(|escaped| match escaped {
                    'n' => '\n',
                    't' => '\t',
                    other => other,
                }),
                other => Some(other),
            });
        }
        self.out.write_all(plain.as_bytes()).map_err(Error::Output)
    }

    pub(super) fn shell(&mut self, command: &str) -> Result<()> {
        self.flush()?;
        let status = Command::new("/bin/sh").args(["-c", command]).status();
        let status = status.map_err(|error| command_error!("Cannot run /bin/sh: {error}."))?;
        status.code().into_iter().for_each(|code| self.session.history().set("_shell_exitcode", code.into()));
        Ok(())
    }
}
