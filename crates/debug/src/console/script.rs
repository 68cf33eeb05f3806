//! Reads the lines of a command script from a file or a pipe, with the encodings and line endings that editors use.

use std::io::{self, BufRead};

use encoding_rs::{Decoder, UTF_8};

/// An iterator over the lines of a command script. Each line is returned as soon as it has been read.
///
/// The text is UTF-8, or UTF-16 with a byte order mark. A line ends with LF, CRLF, CR or the end of the input. Invalid
/// bytes become U+FFFD, which is harmless in a comment and is an error in a command.
pub struct Script<R> {
    input: R,
    /// `None` at the end of the input.
    decoder: Option<Decoder>,
    text: String,
    /// The number of bytes of `text` that have been consumed.
    position: usize,
    /// Whether the last line ended with a CR, so that an LF after it is part of the same line ending.
    is_after_return: bool,
    /// The text so far of a command that is continued with backslashes.
    command: String,
}

impl<R: BufRead> Script<R> {
    /// Creates a script that reads from `input` on demand.
    pub fn new(input: R) -> Self {
        let (text, command) = Default::default();
        Self { input, decoder: Some(UTF_8.new_decoder()), text, position: 0, is_after_return: false, command }
    }

    /// Replaces `text` with the next part of the input. Returns false if the input had already ended.
    fn read_more(&mut self) -> io::Result<bool> {
        let Some(decoder) = &mut self.decoder else { return Ok(false) };
        let bytes = match self.input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(true),
            bytes => bytes?,
        };
        let is_last = bytes.is_empty();
        self.position = 0;
        self.text =
            String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).ok_or(io::ErrorKind::OutOfMemory)?);
        let (_, length, _) = decoder.decode_to_string(bytes, &mut self.text, is_last);
        self.input.consume(length);
        self.decoder.take_if(|_| is_last);
        Ok(true)
    }

    /// As in GDB, a backslash at the end of a line joins it to the next. An empty line is returned in its place, so
    /// that later lines keep their numbers.
    fn read_command(&mut self) -> io::Result<Option<String>> {
        let line = self.read_line()?;
        let is_continued = line.as_ref().is_some_and(|line| line.ends_with('\\'));
        if line.is_none() && self.command.is_empty() {
            return Ok(None);
        }
        self.command.extend(line);
        if is_continued {
            self.command.pop();
            return Ok(Some(String::new()));
        }
        Ok(Some(std::mem::take(&mut self.command)))
    }

    fn read_line(&mut self) -> io::Result<Option<String>> {
        let mut line = String::new();
        loop {
            while let Some(character) = self.text[self.position..].chars().next() {
                self.position += character.len_utf8();
                let is_after_return = std::mem::replace(&mut self.is_after_return, character == '\r');
                match character {
                    '\n' if is_after_return => {}
                    // Concatenated files have a byte order mark at the start of each.
                    '\u{feff}' if line.is_empty() => {}
                    '\n' | '\r' => return Ok(Some(line)),
                    _ => line.push(character),
                }
            }
            if !self.read_more()? {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
        }
    }
}

impl<R: BufRead> Iterator for Script<R> {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_command().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive() {
        let text = "\u{feff}é\r\n\r\nb\rc\n\u{feff}d\\\r\ne";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (bytes, piece) in [text.as_bytes(), &wide].into_iter().flat_map(|bytes| (1..8).map(move |it| (bytes, it))) {
            let lines: io::Result<Vec<_>> = Script::new(io::BufReader::with_capacity(piece, bytes)).collect();
            assert_eq!(lines.unwrap(), ["é", "", "b", "c", "", "de"], "in pieces of {piece}");
        }
    }
}
