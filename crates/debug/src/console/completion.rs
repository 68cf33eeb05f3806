//! Tab completion of commands, locations and expressions.

use super::Interpreter;
use super::arguments::first_word;
use super::commands::{self, ArgumentKind};
use crate::expression::Scope;

impl Interpreter<'_> {
    /// Completes the last word of `line`. Returns the offset at which that word starts, and the sorted candidates.
    pub(crate) fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let start = line.trim_end_matches(|c: char| c.is_alphanumeric() || "_$".contains(c)).len();
        let (start, mut candidates) = match commands::find(&line[..start]) {
            _ if line[..start].trim().is_empty() => (start, names("").chain(["info".into()]).collect()),
            _ if commands::is_info(line[..start].trim()) => (start, names("info ").collect()),
            Ok((command, arguments)) => match command.argument_kind {
                ArgumentKind::Location if !arguments.split_whitespace().any(|word| word == "if") => {
                    let program = self.symbols();
                    let files = program.file_names().into_iter().map(|file| file + ":");
                    let start = line.trim_end_matches(|c: char| !c.is_whitespace() && c != '*').len();
                    (start, program.function_names().into_iter().chain(files).collect())
                }
                ArgumentKind::Location | ArgumentKind::Expression => {
                    let look = |scope: Scope| Ok(operands(scope, &line[..start], line[start..].starts_with('$')));
                    (start, self.session.with_scope(self.session.focus(), look).unwrap_or_default())
                }
                ArgumentKind::Command if command.name == "help" || arguments.starts_with("apply") => {
                    let inner = inner_command(first_word(line).1);
                    let (start, candidates) = self.complete(inner);
                    return (line.len() - inner.len() + start, candidates);
                }
                ArgumentKind::Command => (start, vec!["apply".into()]),
                ArgumentKind::Other => (start, Vec::new()),
            },
            Err(_) => (start, Vec::new()),
        };
        candidates.retain(|candidate| candidate.starts_with(&line[start..]));
        candidates.sort();
        candidates.dedup();
        (start, candidates)
    }
}

fn names(group: &str) -> impl Iterator<Item = String> {
    commands::members(group).map(|(name, _)| name.into())
}

/// Skips the arguments of `thread apply` or `lane apply`: `apply all -q print x` gives `print x`.
fn inner_command(mut text: &str) -> &str {
    while let (word, rest) = first_word(text)
        && (["apply", "all", "active", "inactive"].contains(&word)
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit()))
    {
        text = rest;
    }
    text
}

/// The names that can follow `before` in an expression.
fn operands(scope: Scope, before: &str, is_register: bool) -> Vec<String> {
    if is_register {
        let registers = scope.frame.and_then(|(wave, _)| scope.state.registers(wave.id).ok()).unwrap_or_default();
        return registers.iter().map(|register| format!("${register}")).collect();
    }
    let Some(owner) = before.strip_suffix('.').or_else(|| before.strip_suffix("->")) else { return scope.names() };
    // Evaluate only text made of these characters, which cannot contain an assignment.
    let plain = owner.replace("->", ".");
    let start = plain.trim_end_matches(|c: char| c.is_alphanumeric() || "_$.[]".contains(c)).len();
    let members = scope.evaluate(&plain[start..]).map(|value| scope.children(&value)).unwrap_or_default();
    members.into_iter().map(|(name, _)| name).filter(|name| !name.starts_with(['*', '[', '<'])).collect()
}
