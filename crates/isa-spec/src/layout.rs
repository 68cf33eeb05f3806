//! `encodings.txt`: the fields of each form.

use std::collections::HashSet;

use crate::bits::Bits;
use crate::classes::Classes;
use crate::columns::{ColumnSet, Columns};
use crate::error::{Error, Result, fail, globs, number};

/// How one form of one operation uses a field. The numbers are values of the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// The form does not have the field, so another field may use its bits.
    Absent,
    Operand,
    /// A modifier.
    On,
    /// A modifier with only one valid value.
    Required(u32),
    /// The field is not printed, and has only one valid value.
    Fixed(u32),
    /// Any value will do; assemblers write this one.
    Ignored(u32),
}

/// A row of `encodings.txt`.
pub(crate) struct Line {
    name: String,
    columns: ColumnSet,
    items: Vec<String>,
}

impl Line {
    pub(crate) fn parse(name: &str, rest: &[&str], columns: &Columns) -> Result<Line> {
        let [set, items @ ..] = rest else { return fail("the columns are missing") };
        Ok(Line {
            name: name.into(),
            columns: columns.parse(set)?,
            items: items.iter().map(|&item| item.into()).collect(),
        })
    }
}

/// The bits of an encoding that hold one operand or modifier.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// A modifier that has two possible positions is two fields, such as `byte_sel` and `byte_sel.dst`.
    pub name: String,
    pub bits: Bits,
    /// What an operand field accepts; `None` for a modifier.
    pub classes: Option<Classes>,
    /// The bit that selects AGPRs.
    pub acc: Option<u32>,
    /// How the field is used by an operation whose signature does not mention it.
    pub default: Use,
    /// The operand, and its kind, that turns the modifier on.
    pub condition: Option<(String, String)>,
}

impl Field {
    /// The role or modifier that the field holds.
    pub fn meaning(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }
}

/// The bit layout of one form of one family, in one column. `encodings.txt` explains the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    pub family: String,
    pub form: String,
    pub encoding: String,
    pub extension: Option<String>,
    pub words: u32,
    /// The bits that identify the encoding, and their values.
    pub mask: u128,
    pub value: u128,
    pub opcode: Bits,
    pub opcode_offset: u32,
    pub fields: Vec<Field>,
    pub suffix: String,
    pub wave: Option<u32>,
    pub literal: bool,
    pub narrow: bool,
    pub optional: bool,
    pub only: Vec<glob::Pattern>,
    pub tries: Vec<Vec<(String, u32)>>,
}

impl Layout {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The instruction with this opcode and nothing else.
    pub fn instruction(&self, opcode: u32) -> u128 {
        self.opcode.set(self.value, opcode + self.opcode_offset)
    }

    fn include(&mut self, lines: &[Line], name: &str, column: usize) -> Result<()> {
        if !lines.iter().any(|line| line.name == name) {
            return fail(format!("there is no `{name}`"));
        }
        // The first `try` of a name replaces those that it has included.
        let mut has_own_tries = false;
        for line in lines.iter().filter(|line| line.name == name && line.columns.contains(column)) {
            for item in &line.items {
                if item.starts_with("try:") && !std::mem::replace(&mut has_own_tries, true) {
                    self.tries.clear();
                }
                let applied = match item.strip_prefix('+') {
                    Some(other) => self.include(lines, other, column),
                    None => self.apply(item),
                };
                applied.map_err(|error| Error(format!("`{item}`: {error}")))?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, item: &str) -> Result<()> {
        match item.split_once(':').unwrap_or((item, "")) {
            ("literal", _) => self.literal = true,
            ("noliteral", _) => self.literal = false,
            ("narrow", _) => self.narrow = true,
            ("optional", _) => self.optional = true,
            ("as", name) => self.encoding = name.into(),
            ("with", name) => self.extension = Some(name.into()),
            ("words", count) => self.words = number(count)?,
            ("wave", lanes) => self.wave = Some(number(lanes)?),
            ("suffix", text) => self.suffix = text.into(),
            ("only", list) => self.only = globs(list)?,
            ("try", list) => {
                let values = list.split(',').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
                self.tries.push(values.map(|(name, value)| Ok((name.into(), number(value)?))).collect::<Result<_>>()?);
            }
            _ => match (item.strip_prefix("op+"), item.split_once('=')) {
                (Some(offset), _) => self.opcode_offset = number(offset)?,
                (_, Some(("op", bits))) => self.opcode = Bits::parse(bits)?,
                (_, Some((bits, value))) if bits.starts_with(|first: char| first.is_ascii_digit()) => {
                    let bits = Bits::parse(bits)?;
                    let Some(value) = u32::from_str_radix(value, 2).ok().filter(|_| value.len() == bits.width as usize)
                    else {
                        return fail(format!("the value needs {} binary digits", bits.width));
                    };
                    self.mask |= bits.mask();
                    self.value = bits.set(self.value, value);
                }
                (_, Some((name, ""))) => self.fields.retain(|field| field.name != name),
                (_, Some((name, definition))) => self.define(name, definition)?,
                _ => return fail("not an item"),
            },
        }
        Ok(())
    }

    fn define(&mut self, name: &str, definition: &str) -> Result<()> {
        fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
            text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
        }
        let (definition, condition) = cut(definition, '&');
        let (definition, classes) = cut(definition, '/');
        let (bits, acc) = cut(definition, '@');
        let default = match name.chars().next() {
            Some('?') => Use::Ignored(0),
            Some('|') => Use::Absent,
            Some('-') => Use::Fixed(0),
            _ if classes.is_some() => Use::Fixed(0),
            _ => Use::On,
        };
        let field = Field {
            name: name.trim_start_matches(['?', '|', '-']).into(),
            bits: Bits::parse(bits)?,
            classes: classes.map(Classes::parse).transpose()?,
            acc: acc.map(number).transpose()?,
            default,
            condition: condition
                .map(|text| cut(text, '.'))
                .map(|(name, kind)| (name.into(), kind.unwrap_or("").into())),
        };
        self.fields.retain(|old| old.name != field.name);
        self.fields.push(field);
        Ok(())
    }
}

/// The forms of one column, in the order of the file.
pub(crate) fn forms(lines: &[Line], column: usize) -> Result<Vec<Layout>> {
    let (mut layouts, mut names) = (Vec::new(), HashSet::new());
    for line in lines.iter().filter(|line| line.columns.contains(column)) {
        let Some((family, form)) = line.name.split_once('.') else { continue };
        let form = form.split('.').next().unwrap_or(form);
        if names.insert(&line.name) {
            let mut layout = Layout { family: family.into(), form: form.into(), words: 1, ..Layout::default() };
            let included = layout.include(lines, &line.name, column);
            included.map_err(|error| Error(format!("encodings.txt: {}: {error}", line.name)))?;
            layouts.push(layout);
        }
    }
    Ok(layouts)
}
