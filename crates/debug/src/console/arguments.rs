//! The words of a command, and tables.

use std::ops::RangeInclusive;

use wavetap_object::parse_integer;

use super::{Interpreter, outln};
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

/// Reads the `/x` of `print` and its kin.
pub(super) fn format_and_rest(text: &str) -> Result<(Format, &str)> {
    let (letters, rest) = split_format_letters(text);
    match letters.chars().collect::<Vec<_>>()[..] {
        [] | ['s'] => Ok((Format::Natural, rest)),
        [letter] => Ok((Format::from_letter(letter).ok_or_else(|| undefined_format(letter))?, rest)),
        _ => Err(command_error!(
            "Counts and sizes are for `x`. Here the format is one letter: x, d, u, o, t, z, a, c or f."
        )),
    }
}

pub(super) fn undefined_format(letter: char) -> crate::Error {
    command_error!("Undefined output format \"{letter}\".")
}

/// A sentence that names what was probably meant by `word`, after two spaces, or nothing.
pub(super) fn suggestion(word: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let distances = known.into_iter().map(|name| (strsim::osa_distance(word, name.as_ref()), name));
    let nearest = distances
        .filter(|(distance, _)| (1..=word.len() * 2 / 5).contains(distance))
        .min_by_key(|(distance, _)| *distance);
    nearest.map_or(String::new(), |(_, name)| format!("  Did you mean \"{}\"?", name.as_ref()))
}

/// A list of threads, lanes or breakpoints, such as `1 3-5`. An empty one stands for all.
pub(super) struct NumberList(Vec<RangeInclusive<u32>>);

impl NumberList {
    /// Reads the list at the start of `text`, and gives the rest too.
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

    /// Those of `existing` that are meant. A number or a range that means none is an error, which `unknown` words.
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

/// `*` for the row that is selected.
pub(super) fn marked(is_selected: bool, id: impl std::fmt::Display) -> String {
    format!("{} {id}", if is_selected { '*' } else { ' ' })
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

    /// How often to do something: once, unless `text` says otherwise.
    pub(super) fn count(&self, text: &str) -> Result<u32> {
        if text.is_empty() { Ok(1) } else { self.integer(text) }
    }

    /// Prints rows in columns. A row of one cell is a remark, which takes no part in them.
    pub(super) fn table(&mut self, header: &[&str], rows: &[Vec<String>]) -> Result<()> {
        let header: Vec<_> = header.iter().map(|title| title.to_string()).collect();
        let rows = || [&header].into_iter().chain(rows);
        let width =
            |column: usize| rows().filter(|row| row.len() > column + 1).map(|row| row[column].chars().count()).max();
        let widths: Vec<_> = (0..header.len()).map(|column| width(column).unwrap_or(0)).collect();
        for row in rows() {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            outln!(self, "{}", cells.join("  ").trim_end());
        }
        Ok(())
    }
}
