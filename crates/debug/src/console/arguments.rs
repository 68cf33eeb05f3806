//! Parses the arguments of commands: words, formats, numbers and lists of numbers.

use std::ops::RangeInclusive;

use wavetap_object::parse_integer;

use super::Interpreter;
use crate::Result;
use crate::error::command_error;
use crate::value::{Format, Number};

/// The first word, and the rest.
pub(super) fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Splits `/4xw p` into `4xw` and `p`.
pub(super) fn split_format_letters(text: &str) -> (&str, &str) {
    let Some(text) = text.strip_prefix('/') else { return ("", text) };
    let (letters, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len()));
    (letters, rest.trim_start())
}

/// Splits off the format of `print` and similar commands, such as `/x`.
pub(super) fn format_and_rest(text: &str) -> Result<(Format, &str)> {
    let (letters, rest) = split_format_letters(text);
    match letters.chars().collect::<Vec<_>>()[..] {
        [] | ['s'] => Ok((Format::Natural, rest)),
        [letter] => Ok((Format::from_letter(letter).ok_or_else(|| undefined_format(letter))?, rest)),
        _ => Err(command_error!(
            "Only `x` takes a count or a size. Give one format letter: x, d, u, o, t, z, a, c or f."
        )),
    }
}

pub(super) fn undefined_format(letter: char) -> crate::Error {
    command_error!("Undefined output format \"{letter}\".")
}

/// A "Did you mean" sentence with the name in `known` that is closest to `word`, to append to an error. Empty if none
/// is close.
pub(super) fn suggestion(word: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let distances = known.into_iter().map(|name| (strsim::osa_distance(word, name.as_ref()), name));
    let nearest = distances
        .filter(|(distance, _)| (1..=word.len() * 2 / 5).contains(distance))
        .min_by_key(|(distance, _)| *distance);
    nearest.map_or(String::new(), |(_, name)| format!("  Did you mean \"{}\"?", name.as_ref()))
}

/// A list of thread, lane or breakpoint numbers, such as `1 3-5`. An empty list means all.
pub(super) struct NumberList(Vec<RangeInclusive<u32>>);

impl NumberList {
    /// Parses the list at the start of `text`, and returns it with the rest of the text.
    pub(super) fn leading(mut text: &str) -> Result<(Self, &str)> {
        let mut ranges = Vec::new();
        while text.starts_with(|c: char| c.is_ascii_digit()) {
            let (word, rest) = first_word(text);
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let range = parse_integer(first).zip(parse_integer(last)).filter(|(first, last)| first <= last);
            ranges.push(range.map(|(first, last)| first..=last).ok_or_else(|| not_numbers(word))?);
            text = rest;
        }
        Ok((Self(ranges), text))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        match Self::leading(text)? {
            (numbers, "") => Ok(numbers),
            (_, rest) => Err(not_numbers(rest)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn includes(&self, number: u32) -> bool {
        self.is_empty() || self.0.iter().any(|range| range.contains(&number))
    }

    /// The numbers of `existing` that are in the list. If a number or range matches none, the error is `unknown`
    /// followed by that number.
    pub(super) fn pick(&self, existing: impl Iterator<Item = u32>, unknown: &str) -> Result<Vec<u32>> {
        let picked: Vec<_> = existing.filter(|&number| self.includes(number)).collect();
        match self.0.iter().find(|range| !picked.iter().any(|number| range.contains(number))) {
            Some(range) => Err(command_error!("{unknown} {}.", range.start())),
            None => Ok(picked),
        }
    }
}

fn not_numbers(text: &str) -> crate::Error {
    command_error!("Expected numbers or ranges such as `1 3-5`, not `{text}`.")
}

impl Interpreter<'_> {
    /// The value of an expression that must be a whole number.
    pub(super) fn integer<T: TryFrom<i128>>(&self, text: &str) -> Result<T> {
        match self.session.with_scope(self.session.focus(), |scope| scope.evaluate(text)?.number())? {
            Number::Integer(number) => {
                T::try_from(number).map_err(|_| command_error!("{number} is out of range here."))
            }
            _ => Err(command_error!("Expected a whole number, not `{text}`.")),
        }
    }

    /// Parses a repeat count, which is 1 if `text` is empty.
    pub(super) fn count(&self, text: &str) -> Result<u32> {
        if text.is_empty() { Ok(1) } else { self.integer(text) }
    }
}
