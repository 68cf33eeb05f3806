//! Splits an expression into tokens.

use crate::Result;
use crate::error::command_error;
use crate::value::{FloatFormat, Number, Type, Value};

#[derive(Clone)]
pub(super) enum Token {
    Literal(Value),
    /// An identifier, or any text of more than one character in single quotes.
    Name(String),
    /// The name after a `$`.
    Dollar(String),
    Punctuator(&'static str),
}

/// Longer punctuators come first, so that the longest match wins.
const PUNCTUATORS: [&str; 47] = [
    "<<=", ">>=", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=",
    "|=", "^=", "::", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "=", "?", ":", ",", ".", "@", "#",
    "(", ")", "[", "]", "{", "}",
];

/// Splits an expression into tokens. Each comes with the rest of the text from its start, for error messages.
pub(super) fn tokens(text: &str) -> Result<Vec<(Token, &str)>> {
    let (mut all, mut rest) = (Vec::new(), text.trim());
    while let Some(first) = rest.chars().next() {
        let word = |from: usize| from + rest[from..].find(|it| !is_in_word(it)).unwrap_or(rest.len() - from);
        let (token, length) = match first {
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|it: char| it.is_ascii_digit()) => {
                let text = &rest[..number_length(rest)];
                (Token::Literal(number(text)?), text.len())
            }
            '$' => (Token::Dollar(rest[1..word(1)].into()), word(1)),
            '\'' | '"' => quoted(rest, first)?,
            _ if is_in_word(first) => (Token::Name(rest[..word(0)].into()), word(0)),
            _ => match PUNCTUATORS.iter().find(|&punctuator| rest.starts_with(punctuator)) {
                Some(punctuator) => (Token::Punctuator(punctuator), punctuator.len()),
                None => return Err(command_error!("Invalid character '{first}' in expression.")),
            },
        };
        all.push((token, rest));
        rest = rest[length..].trim_start();
    }
    Ok(all)
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '$')
}

fn number_length(text: &str) -> usize {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let belongs = |at: usize, letter: char| match letter {
        '+' | '-' => !is_hex && text[..at].ends_with(['e', 'E']),
        _ => letter.is_ascii_alphanumeric() || letter == '.',
    };
    text.char_indices().find(|&(at, letter)| !belongs(at, letter)).map_or(text.len(), |(at, _)| at)
}

fn number(text: &str) -> Result<Value> {
    let (lower, invalid) = (text.to_ascii_lowercase(), || command_error!("Invalid number \"{text}\"."));
    if !lower.starts_with("0x") && lower.contains(['.', 'e']) {
        let (format, value) = match lower.strip_suffix('f') {
            Some(digits) => (FloatFormat::Single, digits.parse::<f32>().map(f64::from)),
            None => (FloatFormat::Double, lower.strip_suffix('l').unwrap_or(&lower).parse()),
        };
        return Ok(Value::from_number(Type::float(format), Number::Float(value.map_err(|_| invalid())?)));
    }
    let (digits, suffix) = lower.split_at(lower.trim_end_matches(['u', 'l']).len());
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    let value = u64::from_str_radix(digits, radix).map_err(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => command_error!("Numeric constant too large."),
        _ => invalid(),
    })?;
    // As in C, the literal has the first type that can hold it, of those that its radix and suffix allow.
    let fits = |&(size, is_signed): &(usize, bool)| {
        let is_allowed = if is_signed { !suffix.contains('u') } else { radix != 10 || suffix.contains('u') };
        is_allowed
            && (size == 8 || !suffix.contains('l'))
            && u128::from(value) >> (8 * size - usize::from(is_signed)) == 0
    };
    let (size, is_signed) = [(4, true), (4, false), (8, true)].into_iter().find(fits).unwrap_or((8, false));
    Ok(Value::integer(Type::promoted(size, is_signed), value))
}

fn quoted(text: &str, quote: char) -> Result<(Token, usize)> {
    let (mut bytes, mut rest) = (Vec::new(), &text.as_bytes()[1..]);
    loop {
        match rest.split_off_first() {
            None if quote == '"' => return Err(command_error!("Unterminated string in expression.")),
            None => return Err(command_error!("Unmatched single quote.")),
            Some(&byte) if char::from(byte) == quote => break,
            Some(b'\\') => bytes.push(escape(&mut rest)),
            Some(&byte) => bytes.push(byte),
        }
    }
    let character = Type::integer("char", 1, true);
    let token = match (quote, bytes.len()) {
        ('"', length) => Token::Literal(Value::computed(character.array(length + 1), bytes)),
        (_, 0) => return Err(command_error!("A character constant must not be empty.")),
        (_, 1) => Token::Literal(Value::computed(character, bytes)),
        _ => Token::Name(String::from_utf8_lossy(&bytes).into_owned()),
    };
    Ok((token, text.len() - rest.len()))
}

/// Parses the escape sequence after a backslash.
fn escape(rest: &mut &[u8]) -> u8 {
    let (radix, most) = match rest.first() {
        Some(b'0'..=b'7') => (8, 3),
        _ => match rest.split_off_first().copied().unwrap_or(b'\\') {
            b'x' => (16, 2),
            b'e' => return 27,
            letter => return b"abtnvfr".iter().position(|&it| it == letter).map_or(letter, |index| 7 + index as u8),
        },
    };
    let digits: Vec<_> = rest.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix)).collect();
    *rest = &rest[digits.len()..];
    digits.into_iter().fold(0, |value, digit| value * radix + digit) as u8
}
