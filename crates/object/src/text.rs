//! Text for people and for JSON. Above all, this keeps text from a binary from acting on the terminal that shows it.
//!
//! Names, metadata and paths in a code object can hold any character. Printed as they are, they could clear the
//! screen, reverse the rest of their line, or start a line that looks like one of ours.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

/// Spells out the characters that are not plain text, as `\n` or `\u{1b}`. The result is always one line.
///
/// Backslashes stay as they are, so text that is escaped twice does not change the second time.
pub fn escape(text: &str) -> Cow<'_, str> {
    escape_except(text, &[])
}

/// Like [`escape`], for text that wavetap has laid out with line breaks and tabs of its own.
///
/// This cannot tell our line breaks from those in a name, so names must be escaped before they go into such text.
pub fn escape_keeping_layout(text: &str) -> Cow<'_, str> {
    escape_except(text, &['\n', '\t'])
}

/// An error followed by its causes, on one line unless they have several. Nothing is escaped.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |cause| cause.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Cuts `text` to at most `width` characters.
pub fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    match text.char_indices().nth(width.saturating_sub(1)) {
        Some((cut, _)) if text[cut..].chars().nth(1).is_some() => format!("{}…", &text[..cut]).into(),
        _ => text.into(),
    }
}

fn escape_except<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    if is_printable_ascii(text) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) && !kept.contains(&character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// Nearly all names pass this test, and every name that is printed takes it. A chunk of 16 bytes is checked without an
/// early exit, so that the compiler vectorises it. The last chunk overlaps the one before, so no bytes are left over.
#[inline]
fn is_printable_ascii(text: &str) -> bool {
    let is_printable = |byte: &u8| matches!(byte, b' '..=b'~');
    let Some(last) = text.as_bytes().last_chunk::<16>() else { return text.as_bytes().iter().all(is_printable) };
    let check = |chunk: &[u8; 16]| chunk.iter().fold(true, |all, byte| all & is_printable(byte));
    text.as_bytes().as_chunks().0.iter().all(check) && check(last)
}

/// Whether [`escape`] spells a character out.
pub fn needs_escape(character: char) -> bool {
    let sets_direction =
        matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let breaks_line = matches!(character, '\u{2028}' | '\u{2029}');
    let is_forbidden_in_svg = matches!(character, '\u{fffe}' | '\u{ffff}');
    character.is_control() || sets_direction || breaks_line || is_forbidden_in_svg
}

/// A count with its noun, such as `1 byte` or `2 bytes`.
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Writes `value` as compact JSON that is safe to print. A parser gets every string back unchanged.
///
/// JSON itself only demands escapes below U+0020, but terminals also obey characters such as U+009B.
pub fn write_json(out: impl Write, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, EscapingFormatter))?)
}

struct EscapingFormatter;

impl serde_json::ser::Formatter for EscapingFormatter {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if is_printable_ascii(fragment) {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|character| match needs_escape(character) {
            true => write!(out, "\\u{:04x}", u32::from(character)),
            false => write!(out, "{character}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "größe\x1b[2J\n\t\x7f\u{9b}\u{202e}\u{2028}\\";

    #[test]
    fn control_characters_are_spelled_out_and_letters_stay() {
        let expected = r"größe\u{1b}[2J\n\t\u{7f}\u{9b}\u{202e}\u{2028}\";
        assert_eq!([escape(NAME), escape(expected)], [expected; 2]);
        assert_eq!(escape_keeping_layout("a\tb\r\n"), "a\tb\\r\n");
    }

    #[test]
    fn a_control_character_is_found_at_every_position_of_a_long_name() {
        for (before, after) in (0..40).flat_map(|before| (0..40).map(move |after| (before, after))) {
            let (before, after) = ("a".repeat(before), "a".repeat(after));
            assert_eq!(escape(&format!("{before}\x7f{after}")), format!("{before}\\u{{7f}}{after}"));
        }
    }

    #[test]
    fn json_is_plain_text_and_loses_nothing() {
        let mut json = Vec::new();
        write_json(&mut json, NAME).unwrap();
        assert_eq!(str::from_utf8(&json).unwrap(), r#""größe\u001b[2J\n\t\u007f\u009b\u202e\u2028\\""#);
        assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), NAME);
    }
}
