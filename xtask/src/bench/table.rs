//! What a benchmark returns: tables of typed figures. They print as Markdown that also reads well in a terminal.

use std::fmt;

/// The width to which the text above a table is wrapped.
const WIDTH: usize = 120;

/// One measured value.
#[derive(Clone, Copy)]
pub enum Figure {
    Seconds(f64),
    Megabytes(f64),
    /// One value divided by another.
    Ratio(f64),
    /// A mean number of instructions.
    Instructions(f64),
    /// The column does not apply to this row.
    Blank,
}

impl Figure {
    /// Two times in seconds, and how many times longer the second is.
    pub fn slowdown(baseline: f64, seconds: f64) -> [Figure; 3] {
        [Self::Seconds(baseline), Self::Seconds(seconds), Self::Ratio(seconds / baseline)]
    }

    pub fn geometric_mean(ratios: &[f64]) -> Figure {
        Self::Ratio(ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64))
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Three significant digits are more than repeated runs agree on.
        let mut rounded = |value: f64, unit: &str| {
            let decimals = [100.0, 10.0].iter().take_while(|&&limit| value.abs() < limit).count();
            write!(f, "{value:.decimals$}{unit}")
        };
        match *self {
            Self::Seconds(seconds) if seconds.abs() < 1e-3 => rounded(seconds * 1e6, " µs"),
            Self::Seconds(seconds) if seconds.abs() < 1.0 => rounded(seconds * 1e3, " ms"),
            Self::Seconds(seconds) => rounded(seconds, " s"),
            Self::Ratio(ratio) => rounded(ratio, "×"),
            Self::Megabytes(megabytes) => write!(f, "{megabytes:.0} MB"),
            Self::Instructions(count) => write!(f, "{count:.1}"),
            Self::Blank => Ok(()),
        }
    }
}

struct Row {
    label: String,
    figures: Vec<Figure>,
}

/// Figures that were measured in the same way.
pub struct Table {
    /// How the figures were measured, in full sentences.
    method: String,
    /// The heading of the labels, and then one for each figure of a row.
    headings: Vec<String>,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(method: impl Into<String>, headings: &[&str]) -> Table {
        Table { method: method.into(), headings: headings.iter().map(|&it| it.into()).collect(), rows: Vec::new() }
    }

    pub fn add(&mut self, label: impl Into<String>, figures: impl IntoIterator<Item = Figure>) {
        let row = Row { label: label.into(), figures: figures.into_iter().collect() };
        assert_eq!(1 + row.figures.len(), self.headings.len(), "{} needs a figure for each heading", row.label);
        self.rows.push(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", wrap(&self.method))?;
        let cells =
            |row: &Row| [row.label.clone()].into_iter().chain(row.figures.iter().map(Figure::to_string)).collect();
        let mut lines: Vec<Vec<String>> =
            [self.headings.clone()].into_iter().chain(self.rows.iter().map(cells)).collect();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..self.headings.len()).map(width).collect();
        // A colon at the end of its rule aligns a column to the right.
        let rule = |(column, width): (usize, &usize)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" };
        lines.insert(1, widths.iter().enumerate().map(rule).collect());
        for line in lines {
            write!(f, "| {:1$} |", line[0], widths[0])?;
            line.iter().zip(&widths).skip(1).try_for_each(|(cell, width)| write!(f, " {cell:>width$} |"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

fn wrap(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_aligned_markdown_with_a_fitting_unit_for_each_time() {
        let mut table = Table::new("How.", &["Run", "Time", "Gain"]);
        table.add("short", [Figure::Seconds(22.44e-6), Figure::Ratio(1.5)]);
        table.add("long", [Figure::Seconds(0.271), Figure::Blank]);
        let expected = "How.\n\n\
            | Run   |    Time |  Gain |\n\
            | ----- | ------: | ----: |\n\
            | short | 22.4 µs | 1.50× |\n\
            | long  |  271 ms |       |\n";
        assert_eq!(table.to_string(), expected);
    }
}
