//! Parses code locations: `saxpy`, `a.hip:7`, `7`, `+2`, `*0x1000` and `*saxpy+8`.

use wavetap_object::parse_integer;

use super::Interpreter;
use super::arguments::suggestion;
use crate::Result;
use crate::error::command_error;
use crate::session::Location;
use crate::source::{Image, Linespec};

/// Splits text such as `LOCATION if CONDITION` at `keyword`, which must be a whole word.
pub(super) fn split_at_keyword<'a>(text: &'a str, keyword: &str) -> (&'a str, Option<&'a str>) {
    let is_alone = |&(at, _): &(usize, &str)| {
        let (before, after) = (&text[..at], &text[at + keyword.len()..]);
        (before.is_empty() || before.ends_with(char::is_whitespace))
            && (after.is_empty() || after.starts_with(|c: char| c.is_whitespace() || c == '('))
    };
    let found = text.match_indices(keyword).find(is_alone);
    found.map_or((text, None), |(at, _)| (text[..at].trim_end(), Some(text[at + keyword.len()..].trim())))
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['\'', '"'])
}

/// Splits `FILE:REST` at the last colon that is not part of a `::`.
fn split_file(text: &str) -> Option<(&str, &str)> {
    let mut parts = text.rmatch_indices(':').map(|(at, _)| (&text[..at], &text[at + 1..]));
    parts.find(|(before, after)| !before.ends_with(':') && !after.starts_with(':'))
}

fn is_function_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
}

impl Interpreter<'_> {
    /// Parses a location. Empty text means the PC of the selected frame.
    pub(super) fn location(&self, text: &str) -> Result<Location> {
        if text.is_empty() {
            let (at, _) =
                self.session.focused_wave().map_err(|_| command_error!("No default location now selected."))?;
            return Ok(Location::Address(self.session.frame(at)?.pc));
        } else if let Some(expression) = text.strip_prefix('*') {
            return self.address_location(expression.trim());
        }
        let line = |number: i64, file: String| match u32::try_from(number) {
            Ok(line) if line > 0 => Ok(Location::Source(Linespec::Line { file, line })),
            _ => Err(command_error!("There is no line {number}.")),
        };
        if let Some(number) = parse_integer::<i64>(text) {
            let here = self.current_line()?;
            let origin = if text.starts_with(['+', '-']) { here.number.into() } else { 0 };
            return line(number.saturating_add(origin), here.file);
        }
        let malformed =
            || command_error!("Expected LINE, FUNCTION, FILE:LINE, FILE:FUNCTION or *ADDRESS, not `{text}`.");
        match split_file(unquoted(text)) {
            Some((file, number)) => match parse_integer(number) {
                Some(number) if !unquoted(file).is_empty() => line(number, unquoted(file).into()),
                None if !unquoted(file).is_empty() && is_function_name(unquoted(number)) => {
                    Ok(Location::Source(Linespec::FunctionIn {
                        file: unquoted(file).into(),
                        name: unquoted(number).into(),
                    }))
                }
                _ => Err(malformed()),
            },
            None if !is_function_name(unquoted(text)) => Err(malformed()),
            None => Ok(Location::Source(Linespec::Function(unquoted(text).into()))),
        }
    }

    /// Parses the text after a `*`. `FUNCTION+BYTES` stays symbolic, because a function's address is not known until
    /// its code is loaded, and differs between runs.
    fn address_location(&self, text: &str) -> Result<Location> {
        let (name, offset) =
            text.split_once('+').map_or((text, Some(0)), |(name, it)| (name, parse_integer::<u64>(it)));
        let name = unquoted(name);
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_');
        let is_function = || !self.symbols().resolve(&Linespec::Function(name.into())).is_empty();
        let address = || self.session.with_scope(self.session.focus(), |scope| scope.evaluate(text)?.as_address());
        match offset.filter(|_| is_name) {
            Some(offset) if is_function() || address().is_err() => Ok(Location::Offset(name.into(), offset)),
            _ => Ok(Location::Address(address()?.offset)),
        }
    }

    /// Says why a location matches nothing, and what to do about it.
    pub(super) fn explain_no_match(&self, location: &Location) -> String {
        let program = self.symbols();
        match location {
            _ if program.images().next().is_none() => "No GPU code is loaded yet.".into(),
            Location::Address(address) => format!("No GPU code is at {address:#x}."),
            Location::Source(Linespec::Function(name)) | Location::Offset(name, _) => {
                format!("Function \"{name}\" not defined in GPU code.{}", suggestion(name, program.function_names()))
            }
            Location::Source(Linespec::FunctionIn { file, name }) => {
                format!("Function \"{name}\" not defined in \"{file}\".{}", suggestion(name, program.function_names()))
            }
            Location::Source(Linespec::Line { .. }) if !program.images().any(Image::has_debug_info) => {
                "The GPU code seen so far has no debug information. Compile it with -g, or name a function.".into()
            }
            Location::Source(Linespec::Line { file, line }) => {
                match program.resolve(&Linespec::Line { file: file.clone(), line: 1 })[..] {
                    [] => format!("No source file named {file} in GPU code.{}", suggestion(file, program.file_names())),
                    _ => format!("No GPU code at or after line {line} in file \"{file}\"."),
                }
            }
        }
    }
}
