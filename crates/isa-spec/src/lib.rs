//! Reads and writes the text files in `wavetap-isa`'s `description` folder. Each file explains its own syntax.
//!
//! The build of `wavetap-isa` turns a [`Description`] into arrays, and `cargo xtask isa learn` extends it. This crate
//! exists so that both follow the same rules. It is an implementation detail of those two, with no stable interface.
#![doc(hidden)]
#![allow(missing_docs)]

mod bits;
mod classes;
mod columns;
mod error;
mod layout;
mod operations;
mod pattern;
mod rule;
mod signature;

use std::collections::BTreeMap;
use std::path::Path;

pub use bits::{Bits, Piece};
pub use classes::Classes;
pub use columns::{Column, ColumnSet, Columns};
use error::fail;
pub use error::{Error, Result};
pub use layout::{Field, Layout, Use};
pub use operations::{Cell, Operation};
use pattern::Vocabulary;
pub use rule::Rule;
pub use signature::{Item, Operand, Shape, Signature};

/// The files that say how instructions are encoded.
pub struct Description {
    pub columns: Columns,
    /// For each column, its forms in the order of the file.
    pub layouts: Vec<Vec<Layout>>,
    pub signatures: BTreeMap<String, Signature>,
    pub operations: Vec<Operation>,
}

impl Description {
    pub fn read(folder: &Path) -> Result<Description> {
        let columns = Columns(rows(folder, "columns.txt", Column::parse)?);
        let lines = rows(folder, "encodings.txt", |name, rest| layout::Line::parse(name, rest, &columns))?;
        let layouts = (0..columns.0.len()).map(|column| layout::forms(&lines, column)).collect::<Result<_>>()?;
        let signatures = rows(folder, "signatures.txt", |name, rest| Ok((name.to_owned(), Signature::parse(rest)?)))?;
        let signatures = BTreeMap::from_iter(signatures);
        let operations = rows(folder, "operations.txt", |name, rest| {
            let operation = Operation::parse(name, rest, &columns)?;
            match operation.cells.iter().find(|cell| !signatures.contains_key(&cell.signature)) {
                Some(cell) => fail(format!("there is no signature `{}`", cell.signature)),
                None => Ok(operation),
            }
        })?;
        Ok(Description { columns, layouts, signatures, operations })
    }

    /// Reads the files that give facts to these operations. A later rule overrides an earlier one.
    pub fn read_rules(&self, folder: &Path) -> Result<Vec<Rule>> {
        let mut vocabulary = Vocabulary::default();
        rows(folder, "words.txt", |placeholder, words| {
            vocabulary.add(placeholder, words);
            Ok(())
        })?;
        let mut rules = Vec::new();
        for file in ["effects.txt", "memory.txt", "arithmetic.txt"] {
            rules.extend(rows(folder, file, |names, rest| {
                let rule = Rule::parse(names, rest, &self.columns, &vocabulary)?;
                rule.check_patterns(&self.operations).map(|()| rule)
            })?);
        }
        Ok(rules)
    }
}

/// Parses each line that is not blank or a comment, given as its first word and the others.
fn rows<T>(folder: &Path, file: &str, mut parse: impl FnMut(&str, &[&str]) -> Result<T>) -> Result<Vec<T>> {
    let text = std::fs::read_to_string(folder.join(file)).or_else(|error| fail(format!("{file}: {error}")))?;
    let mut rows = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if let [first, rest @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..]
            && !first.starts_with('#')
        {
            rows.push(parse(first, rest).or_else(|error| fail(format!("{file}:{}: {error}", index + 1)))?);
        }
    }
    Ok(rows)
}
