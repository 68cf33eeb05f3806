//! `effects.txt`: facts about operations that their text does not show.

use crate::{Cell, ColumnSet, Columns, Result, globs};

pub struct Rule {
    names: Vec<glob::Pattern>,
    columns: ColumnSet,
    families: Vec<glob::Pattern>,
    /// Keys and values; a flag has an empty value.
    pub facts: Vec<(String, String)>,
}

impl Rule {
    pub(crate) fn parse(names: &str, words: &[&str], columns: &Columns) -> Result<Rule> {
        let mut rule = Rule { names: globs(names)?, columns: ColumnSet(!0), families: globs("*")?, facts: Vec::new() };
        for word in words {
            match word.split_once(':').unwrap_or((word, "")) {
                ("on", set) => rule.columns = columns.parse(set)?,
                ("in", families) => rule.families = globs(families)?,
                (key, value) => rule.facts.push((key.into(), value.into())),
            }
        }
        Ok(rule)
    }

    pub fn names(&self, operation: &str) -> bool {
        self.names.iter().any(|pattern| pattern.matches(operation))
    }

    pub fn covers(&self, cell: &Cell) -> bool {
        self.columns.contains(cell.column) && self.families.iter().any(|pattern| pattern.matches(&cell.family))
    }
}
