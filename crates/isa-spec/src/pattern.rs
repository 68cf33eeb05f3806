//! Patterns over the names of operations, and `words.txt`, which lists what their placeholders stand for.

use std::collections::BTreeMap;

use crate::error::{Result, fail};

/// For each placeholder, the words that it matches and the value that each word gives.
#[derive(Default)]
pub(crate) struct Vocabulary(BTreeMap<String, Vec<(String, String)>>);

impl Vocabulary {
    /// Adds a row of `words.txt`.
    pub fn add(&mut self, placeholder: &str, words: &[&str]) {
        let words = words.iter().map(|word| word.split_once('=').unwrap_or((word, word)));
        self.0.entry(placeholder.into()).or_default().extend(words.map(|(word, value)| (word.into(), value.into())));
    }
}

/// What the placeholders of a pattern have matched: each with its braces, and its value.
pub(crate) type Captures<'a> = Vec<(&'a str, &'a str)>;

/// A glob that can also have placeholders, such as `v_cmp_{predicate}_{type}`.
pub(crate) struct Pattern {
    pub text: String,
    tokens: Vec<Token>,
}

enum Token {
    Literal(String),
    /// `[abc]`.
    OneOf(String),
    /// `*`, or the placeholder `{any}`.
    AnyText(String),
    Placeholder {
        name: String,
        words: Vec<(String, String)>,
    },
}

impl Pattern {
    pub fn parse(text: &str, vocabulary: &Vocabulary) -> Result<Pattern> {
        let (mut tokens, mut rest) = (Vec::new(), text);
        while let Some(first) = rest.chars().next() {
            let end = match first {
                '*' => Some(1),
                '[' => rest.find(']').map(|at| at + 1),
                '{' => rest.find('}').map(|at| at + 1),
                _ => Some(rest.find(['*', '[', '{']).unwrap_or(rest.len())),
            };
            let Some((token, after)) = end.map(|end| rest.split_at(end)) else {
                return fail(format!("`{text}` does not close its `{first}`"));
            };
            tokens.push(match first {
                _ if token == "*" || token == "{any}" => Token::AnyText(token.into()),
                '[' => Token::OneOf(token.trim_matches(['[', ']']).into()),
                '{' => match vocabulary.0.get(token.trim_matches(|c: char| "{}".contains(c) || c.is_ascii_digit())) {
                    Some(words) => Token::Placeholder { name: token.into(), words: words.clone() },
                    None => return fail(format!("`{token}` is not in words.txt")),
                },
                _ => Token::Literal(token.into()),
            });
            rest = after;
        }
        Ok(Pattern { text: text.into(), tokens })
    }

    /// What the placeholders stand for, if the pattern matches all of `name`.
    pub fn captures<'a>(&'a self, name: &'a str) -> Option<Captures<'a>> {
        match_tokens(&self.tokens, name)
    }
}

/// Tries each way in which the first token can match, until the other tokens match what is left.
fn match_tokens<'a>(tokens: &'a [Token], text: &'a str) -> Option<Captures<'a>> {
    let Some((first, others)) = tokens.split_first() else { return text.is_empty().then(Vec::new) };
    let capture = |name: &'a str, value: &'a str, rest: &'a str| {
        let mut captures = match_tokens(others, rest)?;
        captures.push((name, value));
        Some(captures)
    };
    match first {
        Token::Literal(literal) => match_tokens(others, text.strip_prefix(literal)?),
        Token::OneOf(choices) => match_tokens(others, text.strip_prefix(|c| choices.contains(c))?),
        Token::AnyText(name) => (0..=text.len()).find_map(|end| capture(name, text.get(..end)?, text.get(end..)?)),
        Token::Placeholder { name, words } => {
            words.iter().find_map(|(word, value)| capture(name, value, text.strip_prefix(word)?))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Pattern> {
        let mut vocabulary = Vocabulary::default();
        vocabulary.add("type", &["f16", "bf16", "f4=fp4"]);
        Pattern::parse(text, &vocabulary)
    }

    #[test]
    fn placeholders_match_only_their_words_and_give_their_values() {
        let pattern = parse("[sv]_*_{type}_{type2}").unwrap();
        let captures = pattern.captures("v_cvt_pk_bf16_f4").unwrap();
        assert_eq!(captures, [("{type2}", "fp4"), ("{type}", "bf16"), ("*", "cvt_pk")]);
        for other in ["v_cvt_f16_f32", "v_cvt_f16_f16_x", "x_cvt_f16_f16"] {
            assert_eq!(pattern.captures(other), None, "{other}");
        }
    }

    #[test]
    fn a_mistyped_pattern_is_refused() {
        assert_eq!(parse("v_{tpye}").err().unwrap().to_string(), "`{tpye}` is not in words.txt");
        assert_eq!(parse("v_[ab").err().unwrap().to_string(), "`v_[ab` does not close its `[`");
    }
}
