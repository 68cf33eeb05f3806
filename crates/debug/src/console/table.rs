//! Prints the tables of the `info` commands.

use super::{Interpreter, outln};
use crate::Result;

/// An ID for the first column of a table, with a `*` if its row is the selected one.
pub(super) fn marked(is_selected: bool, id: impl std::fmt::Display) -> String {
    format!("{} {id}", if is_selected { '*' } else { ' ' })
}

impl Interpreter<'_> {
    /// Prints rows in aligned columns. A row with one cell is a remark, which does not affect the widths.
    pub(super) fn table(&mut self, header: &[&str], rows: &[Vec<String>]) -> Result<()> {
        let header: Vec<_> = header.iter().map(|title| title.to_string()).collect();
        let rows = || [&header].into_iter().chain(rows);
        let width =
            |column: usize| rows().filter(|row| row.len() > column + 1).map(|row| row[column].chars().count()).max();
        let widths: Vec<_> = (0..header.len()).map(|column| width(column).unwrap_or(0)).collect();
        for row in rows() {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            outln!(self, "{}", cells.join("  ").trim_end());
        }
        Ok(())
    }
}
