//! `columns.txt`: the instruction sets, and sets of them.

use crate::error::{Result, fail};

/// One instruction set, which some chips share.
pub struct Column {
    pub name: String,
    groups: Vec<String>,
    pub chips: Vec<String>,
}

impl Column {
    pub(crate) fn parse(name: &str, rest: &[&str]) -> Result<Column> {
        let [groups, chips @ ..] = rest else { return fail("a column needs groups and chips") };
        let groups = groups.split(',').map(String::from).collect();
        Ok(Column { name: name.into(), groups, chips: chips.iter().map(|&chip| chip.into()).collect() })
    }
}

/// Bit `n` stands for the `n`th column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ColumnSet(pub u64);

impl ColumnSet {
    pub fn contains(self, column: usize) -> bool {
        self.0 >> column & 1 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..64).filter(move |&column| self.contains(column))
    }
}

/// All instruction sets, oldest first.
pub struct Columns(pub Vec<Column>);

impl Columns {
    /// The first and the last column of a column or group.
    fn span(&self, name: &str) -> Result<(usize, usize)> {
        let belongs = |column: &Column| column.name == name || column.groups.iter().any(|group| group == name);
        let span = self.0.iter().position(belongs).zip(self.0.iter().rposition(belongs));
        span.map_or_else(|| fail(format!("`{name}` is not a column or group")), Ok)
    }

    pub fn parse(&self, text: &str) -> Result<ColumnSet> {
        text.split(',').try_fold(ColumnSet::default(), |set, range| {
            let (from, to) = range.split_once("..").unwrap_or((range, range));
            let last = if to.is_empty() { self.0.len() - 1 } else { self.span(to)?.1 };
            Ok((self.span(from)?.0..=last).fold(set, |set, column| ColumnSet(set.0 | 1 << column)))
        })
    }

    /// The inverse of [`Columns::parse`], with groups where they fit.
    pub fn spell(&self, set: ColumnSet) -> String {
        let name = |column: usize, fits: &dyn Fn((usize, usize)) -> bool| {
            let group = self.0[column].groups.iter().find(|group| self.span(group).is_ok_and(fits));
            group.unwrap_or(&self.0[column].name).as_str()
        };
        let ranges = set.iter().filter(|&first| first == 0 || !set.contains(first - 1)).map(|first| {
            let last = (first..).take_while(|&column| set.contains(column)).last().unwrap_or(first);
            let from = name(first, &|span| span.0 == first && span.1 <= last);
            let to = name(last, &|span| span.1 == last && span.0 >= first);
            match last + 1 == self.0.len() {
                _ if from == to => from.to_owned(),
                true => format!("{from}.."),
                false => format!("{from}..{to}"),
            }
        });
        ranges.collect::<Vec<_>>().join(",")
    }
}
