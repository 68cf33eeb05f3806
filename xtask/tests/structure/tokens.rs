//! Splits Rust source into words and punctuation, without its comments and literals.

/// A word, `::`, or one other character of punctuation.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    /// Counted from 1.
    pub line: usize,
}

pub fn tokenize(source: &str) -> Vec<Token<'_>> {
    let (mut rest, mut line, mut tokens) = (source, 1, Vec::new());
    while let Some(first) = rest.chars().next() {
        let skipped = comment_length(rest).or_else(|| literal_length(rest));
        let length = skipped.unwrap_or_else(|| match word_length(rest) {
            0 if rest.starts_with("::") => 2,
            0 => first.len_utf8(),
            length => length,
        });
        let text;
        (text, rest) = rest.split_at(length);
        if skipped.is_none() && !first.is_whitespace() {
            tokens.push(Token { text, line });
        }
        line += text.matches('\n').count();
    }
    tokens
}

pub fn word_length(text: &str) -> usize {
    text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len())
}

fn comment_length(text: &str) -> Option<usize> {
    if text.starts_with("//") {
        return Some(text.find('\n').unwrap_or(text.len()));
    }
    // Block comments nest.
    let (mut end, mut depth) = (2, text.starts_with("/*").then_some(1)?);
    while depth > 0 {
        (end, depth) = match text.as_bytes().get(end..end + 2)? {
            b"/*" => (end + 2, depth + 1),
            b"*/" => (end + 2, depth - 1),
            _ => (end + 1, depth),
        };
    }
    Some(end)
}

fn literal_length(text: &str) -> Option<usize> {
    if let Some(raw) = ["r", "br", "cr"].iter().find_map(|prefix| text.strip_prefix(prefix)) {
        let hashes = &raw[..raw.len() - raw.trim_start_matches('#').len()];
        let (_, rest) = raw[hashes.len()..].strip_prefix('"')?.split_once(&format!("\"{hashes}"))?;
        return Some(text.len() - rest.len());
    }
    // A lifetime also starts with a single quote, but has neither an escape nor a closing quote.
    let is_character = text.starts_with("'\\") || text.starts_with('\'') && text.chars().nth(2) == Some('\'');
    let quote = text.bytes().next().filter(|&first| first == b'"' || is_character)?;
    let mut end = 1;
    loop {
        match *text.as_bytes().get(end)? {
            b'\\' => end += 2,
            byte if byte == quote => return Some(end + 1),
            _ => end += 1,
        }
    }
}
