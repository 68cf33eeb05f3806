//! Characters and strings as GDB prints them.

/// GDB's `print elements`.
pub(super) const MAX_ELEMENTS: usize = 200;
/// GDB's `print repeats`. A longer run is printed once, and counts as this many elements.
pub(super) const MAX_REPEATS: usize = 10;

/// A character literal, as in `'a'`.
pub(super) fn character(byte: u8) -> String {
    format!("'{}'", escaped(byte, b'\''))
}

fn escaped(byte: u8, quote: u8) -> String {
    match byte {
        7..=13 => format!("\\{}", char::from(b"abtnvfr"[usize::from(byte - 7)])),
        _ if byte == quote || byte == b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    }
}

/// A string, as in `"ab", 'c' <repeats 12 times>`. It ends in `...` if it was cut short.
pub(super) fn string(bytes: &[u8], has_more: bool) -> String {
    let (mut parts, mut plain) = (Vec::new(), Vec::new());
    let (mut runs, mut shown) = (bytes.chunk_by(|a, b| a == b).peekable(), 0);
    while let Some(run) = runs.next_if(|_| shown < MAX_ELEMENTS) {
        if run.len() > MAX_REPEATS {
            parts.extend((!plain.is_empty()).then(|| quoted(&std::mem::take(&mut plain))));
            parts.push(format!("{} <repeats {} times>", character(run[0]), run.len()));
        } else {
            plain.extend(run);
        }
        shown += run.len();
    }
    parts.extend((!plain.is_empty() || parts.is_empty()).then(|| quoted(&plain)));
    parts.join(", ") + if has_more || runs.peek().is_some() { "..." } else { "" }
}

fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_ascii() || wavetap_object::text::needs_escape(letter) {
                text.extend(letter.encode_utf8(&mut [0; 4]).bytes().map(|byte| escaped(byte, b'"')));
            } else {
                text.push(letter);
            }
        }
        text.extend(chunk.invalid().iter().map(|&byte| escaped(byte, b'"')));
    }
    text + "\""
}
