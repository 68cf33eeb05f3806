//! Reads and writes the text files in `wavetap-isa`'s `description` folder. Each file explains its own syntax.
//!
//! The build of `wavetap-isa` turns a [`Description`] into arrays, and `cargo xtask isa learn` extends it. This crate
//! exists so that both follow the same rules. It is an implementation detail of those two, with no stable interface.
#![doc(hidden)]
#![allow(missing_docs)]

mod bits;
mod columns;
mod effects;
mod layout;
mod operations;
mod signature;

use std::collections::BTreeMap;
use std::path::Path;

pub use bits::{Bits, Piece};
pub use columns::{Column, ColumnSet, Columns};
pub use effects::Rule;
pub use layout::{Field, Layout};
pub use operations::{Cell, Operation};
pub use signature::{Classes, Item, Operand, Shape, Signature, Use};

/// A mistake in a description file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Error(message.into()))
}

fn number(text: &str) -> Result<u32> {
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16));
    parsed.or_else(|_| fail(format!("`{text}` is not a number")))
}

fn globs(list: &str) -> Result<Vec<glob::Pattern>> {
    list.split(',').map(|text| glob::Pattern::new(text).or_else(|error| fail(format!("`{text}`: {error}")))).collect()
}

/// All the files, parsed.
pub struct Description {
    pub columns: Columns,
    /// For each column, its forms in the order of the file.
    pub layouts: Vec<Vec<Layout>>,
    pub signatures: BTreeMap<String, Signature>,
    pub operations: Vec<Operation>,
    pub rules: Vec<Rule>,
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
        let rules = rows(folder, "effects.txt", |names, rest| Rule::parse(names, rest, &columns))?;
        Ok(Description { columns, layouts, signatures, operations, rules })
    }
}

/// Parses each line that is not blank or a comment, given as its first word and the others.
fn rows<T>(folder: &Path, file: &str, parse: impl Fn(&str, &[&str]) -> Result<T>) -> Result<Vec<T>> {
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
