//! The rows of `effects.txt`, `memory.txt` and `arithmetic.txt`, which give facts to operations by name patterns.

use crate::columns::{ColumnSet, Columns};
use crate::error::{Result, fail, globs};
use crate::operations::{Cell, Operation};
use crate::pattern::{Pattern, Vocabulary};

/// One row: which operations it is about, and what it says of them.
pub struct Rule {
    names: Vec<Pattern>,
    columns: ColumnSet,
    families: Vec<glob::Pattern>,
    /// Keys and values; a flag has an empty value. The values can hold placeholders.
    facts: Vec<(String, String)>,
}

impl Rule {
    pub(crate) fn parse(names: &str, words: &[&str], columns: &Columns, vocabulary: &Vocabulary) -> Result<Rule> {
        let names = names.split(',').map(|text| Pattern::parse(text, vocabulary)).collect::<Result<_>>()?;
        let mut rule = Rule { names, columns: ColumnSet(!0), families: globs("*")?, facts: Vec::new() };
        for word in words {
            match word.split_once(':').unwrap_or((word, "")) {
                ("on", set) => rule.columns = columns.parse(set)?,
                ("in", families) => rule.families = globs(families)?,
                (key, value) => rule.facts.push((key.into(), value.into())),
            }
        }
        Ok(rule)
    }

    /// Refuses a pattern that matches no operation, since that is most likely a typing mistake.
    pub(crate) fn check_patterns(&self, operations: &[Operation]) -> Result<()> {
        let is_unused = |pattern: &&Pattern| operations.iter().all(|it| pattern.captures(&it.name).is_none());
        self.names.iter().find(is_unused).map_or(Ok(()), |it| fail(format!("`{}` matches no operation", it.text)))
    }

    /// The keys and values that the row gives to an operation, or `None` if it is not about that operation.
    pub fn facts_of(&self, operation: &str) -> Option<Vec<(&str, String)>> {
        let captures = self.names.iter().find_map(|pattern| pattern.captures(operation))?;
        let fill = |value: &String| captures.iter().fold(value.clone(), |text, (name, word)| text.replace(name, word));
        Some(self.facts.iter().map(|(key, value)| (key.as_str(), fill(value))).collect())
    }

    /// Whether the row's `on:` and `in:` let it apply to this cell.
    pub fn covers(&self, cell: &Cell) -> bool {
        self.columns.contains(cell.column) && self.families.iter().any(|pattern| pattern.matches(&cell.family))
    }
}
