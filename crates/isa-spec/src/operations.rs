//! `operations.txt`: the opcode, signature and spelling of each operation in each instruction set.

use crate::columns::{ColumnSet, Columns};
use crate::error::{Result, fail, number};

/// An operation in one family of one column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    pub column: usize,
    pub family: String,
    pub signature: String,
    pub spelling: String,
    pub opcode: u32,
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub name: String,
    pub cells: Vec<Cell>,
}

impl Operation {
    pub(crate) fn parse(name: &str, words: &[&str], columns: &Columns) -> Result<Operation> {
        let (mut family, mut signature, mut spelling) = ("", "", name);
        let mut cells = Vec::new();
        for &word in words {
            if let Some((set, opcode)) = word.split_once(':') {
                let opcode = number(opcode)?;
                cells.extend(columns.parse(set)?.iter().map(|column| Cell {
                    column,
                    family: family.into(),
                    signature: signature.into(),
                    spelling: spelling.into(),
                    opcode,
                }));
            } else if let Some(text) = word.strip_prefix('=') {
                spelling = if text.is_empty() { name } else { text };
            } else if let Some((first, second)) = word.strip_suffix(')').and_then(|word| word.split_once('(')) {
                (family, signature) = (if first.is_empty() { family } else { first }, second);
            } else {
                return fail(format!("`{word}` is not FAMILY(SIGNATURE), =SPELLING or COLUMNS:OPCODE"));
            }
        }
        Ok(Operation { name: name.into(), cells })
    }

    /// The row, as it stands in the file.
    pub fn row(&self, columns: &Columns) -> String {
        let mut merged: Vec<(&Cell, ColumnSet)> = Vec::new();
        for cell in &self.cells {
            match merged.iter_mut().find(|(first, _)| *cell == Cell { column: cell.column, ..(*first).clone() }) {
                Some((_, set)) => set.0 |= 1 << cell.column,
                None => merged.push((cell, ColumnSet(1 << cell.column))),
            }
        }
        let mut row = format!("{:31}", self.name);
        let (mut family, mut signature, mut spelling) = ("", "", self.name.as_str());
        for (cell, set) in merged {
            if (family, signature) != (&cell.family, &cell.signature) {
                row += &format!(" {}({})", if family == cell.family { "" } else { &cell.family }, cell.signature);
            }
            if spelling != cell.spelling {
                row += &format!(" ={}", if cell.spelling == self.name { "" } else { &cell.spelling });
            }
            (family, signature, spelling) = (&cell.family, &cell.signature, &cell.spelling);
            row += &format!(" {}:{}", columns.spell(set), cell.opcode);
        }
        row
    }
}
