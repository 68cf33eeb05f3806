//! `signatures.txt`: an operation's operands, and the rules that give its shape in each form.

use std::fmt;

use crate::classes::Classes;
use crate::error::{Result, number};
use crate::layout::{Field, Layout, Use};

/// An operand of a signature: the field that holds it, and its type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub field: String,
    pub ty: String,
    /// How many values of the type the operand holds.
    pub count: u32,
    /// How its classes differ from those of the field.
    pub added: Classes,
    pub removed: Classes,
}

impl Operand {
    pub fn registers(&self) -> u32 {
        self.count * if self.ty.ends_with("64") { 2 } else { 1 }
    }

    pub fn classes(&self, layout: &Layout) -> Classes {
        let usual = layout.field(&self.field).and_then(|field| field.classes).unwrap_or_default();
        Classes((usual.0 | self.added.0) & !self.removed.0)
    }

    fn is(&self, kind: &str) -> bool {
        let float = matches!(self.ty.as_str(), "f16" | "bf16" | "f32" | "f64" | "pkf16" | "pkbf16" | "splatf16");
        match kind {
            "float" => float,
            "int" => !float && self.ty != "mask",
            "half" => self.added.has('h'),
            "packed" => self.ty.starts_with("pk") || self.count == 2,
            _ => true,
        }
    }

    fn parse(field: &str, text: &str) -> Result<Operand> {
        let (text, removed) = text.split_once('-').unwrap_or((text, ""));
        let (text, added) = text.split_once('+').unwrap_or((text, ""));
        let (ty, count) = text.split_once('*').unwrap_or((text, "1"));
        let (added, removed) = (Classes::parse(added)?, Classes::parse(removed)?);
        Ok(Operand { field: field.into(), ty: ty.into(), count: number(count)?, added, removed })
    }
}

/// One word of a signature, without the form that it is limited to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Operand(Operand),
    Field(String, Use),
    Exists(bool),
    Suffix(String),
    List(u32),
}

impl Item {
    fn parse(text: &str) -> Result<Item> {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        let field = |used: Use| Item::Field(name.trim_start_matches(['+', '-', '?']).into(), used);
        Ok(match (text.split_once(':'), name.chars().next()) {
            (Some(("suffix", suffix)), _) => Item::Suffix(suffix.into()),
            (Some(("list", length)), _) => Item::List(number(length)?),
            (Some((field, operand)), _) => Item::Operand(Operand::parse(field, operand)?),
            _ if text == "yes" || text == "no" => Item::Exists(text == "yes"),
            (_, Some('-')) => field(Use::Fixed(0)),
            (_, Some('+')) if value.is_empty() => field(Use::On),
            (_, Some('+')) => field(Use::Required(number(value)?)),
            (_, Some('?')) if value.is_empty() => field(Use::Ignored(0)),
            (_, Some('?')) => field(Use::Ignored(number(value)?)),
            _ => field(Use::Fixed(number(value)?)),
        })
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Item::Operand(operand) => {
                write!(f, "{}:{}", operand.field, operand.ty)?;
                if operand.count != 1 {
                    write!(f, "*{}", operand.count)?;
                }
                let changes = [('+', operand.added), ('-', operand.removed)];
                changes.into_iter().filter(|(_, classes)| classes.0 != 0).try_for_each(|(sign, classes)| {
                    write!(
                        f,
                        "{sign}{}",
                        Classes::LETTERS.chars().filter(|&letter| classes.has(letter)).collect::<String>()
                    )
                })
            }
            Item::Field(name, Use::On) => write!(f, "+{name}"),
            Item::Field(name, Use::Required(value)) => write!(f, "+{name}={value}"),
            Item::Field(name, Use::Ignored(0)) => write!(f, "?{name}"),
            Item::Field(name, Use::Ignored(value)) => write!(f, "?{name}={value}"),
            Item::Field(name, Use::Fixed(value @ 1..)) => write!(f, "{name}={value}"),
            Item::Field(name, _) => write!(f, "-{name}"),
            Item::Exists(exists) => f.write_str(if *exists { "yes" } else { "no" }),
            Item::Suffix(suffix) => write!(f, "suffix:{suffix}"),
            Item::List(length) => write!(f, "list:{length}"),
        }
    }
}

/// A row of `signatures.txt`: its items, each with the forms that it is limited to, if any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature(pub Vec<(Vec<String>, Item)>);

/// The operands and modifiers of one operation in one form: a signature applied to a layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// In the order of the text. The field `k` is a literal that is always there.
    pub operands: Vec<Operand>,
    /// One for each field of the layout.
    pub uses: Vec<Use>,
    pub suffix: String,
    /// How many entries the printed lists `op_sel:[...]`, `neg_lo:[...]` and so on have.
    pub list: u32,
}

impl Shape {
    /// Whether hardware ignores a field that this operation lacks, even where LLVM insists on one value in it.
    ///
    /// A modifier of an operand that is there, such as `neg0` on an integer, is not ignored: its effect is undefined.
    pub fn ignores(&self, field: &Field) -> bool {
        let operand = |name: &str| self.operands.iter().find(|operand| operand.field == name);
        let name = field.meaning();
        let source_it_modifies = name.chars().find(char::is_ascii_digit).map(|number| format!("src{number}"));
        match name {
            _ if field.classes.is_some() || self.operands.is_empty() => true,
            "omod" | "clamp" => operand("dst").is_none_or(|result| !result.is("float") || result.is("packed")),
            "op_sel_dst" => operand("dst").is_none_or(|result| result.ty == "mask"),
            "acc" | "sve" | "spare" | "dlc" | "scc" => true,
            _ if ["neg", "abs", "sext", "op_sel", "src"].iter().any(|prefix| name.starts_with(prefix)) => {
                source_it_modifies.is_some_and(|source| operand(&source).is_none())
            }
            _ => false,
        }
    }
}

impl Signature {
    pub(crate) fn parse(words: &[&str]) -> Result<Signature> {
        let item = |word: &&str| match word.split_once('/') {
            Some((forms, item)) => Ok((forms.split(',').map(String::from).collect(), Item::parse(item)?)),
            None => Ok((Vec::new(), Item::parse(word)?)),
        };
        words.iter().map(item).collect::<Result<_>>().map(Signature)
    }

    fn items<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = &'a Item> + Clone {
        self.0.iter().filter(|(forms, _)| forms.is_empty() || forms.contains(&layout.form)).map(|(_, item)| item)
    }

    /// Whether an operation with this signature has the form.
    pub fn exists(&self, layout: &Layout) -> bool {
        let wide =
            |item: &Item| matches!(item, Item::Operand(operand) if operand.registers() > 1 || operand.field == "k");
        let by_rule = !(layout.optional || layout.narrow && self.items(layout).any(wide));
        self.items(layout).fold(by_rule, |exists, item| if let Item::Exists(stated) = item { *stated } else { exists })
    }

    pub fn shape(&self, layout: &Layout) -> Shape {
        let mut operands: Vec<Operand> = Vec::new();
        for item in self.items(layout) {
            match item {
                Item::Operand(new) if new.field == "k" || layout.field(&new.field).is_some() => {
                    match operands.iter_mut().find(|old| old.field == new.field) {
                        Some(old) => *old = new.clone(),
                        None => operands.push(new.clone()),
                    }
                }
                Item::Field(name, _) => operands.retain(|operand| operand.field != *name),
                _ => {}
            }
        }
        let has = |name: &str, kind: &str| operands.iter().any(|operand| operand.field == name && operand.is(kind));
        let uses = layout.fields.iter().map(|field| match &field.condition {
            _ if has(&field.name, "") => Use::Operand,
            Some((name, kind)) if has(name, kind) => Use::On,
            _ => field.default,
        });
        let sources = operands.iter().filter(|operand| operand.field.starts_with("src")).count() as u32;
        let list = sources + u32::from(layout.encoding != "Vop3p");
        let mut shape = Shape { uses: uses.collect(), operands, suffix: layout.suffix.clone(), list };
        for item in self.items(layout) {
            match item {
                Item::Field(name, used) => {
                    let index = layout.fields.iter().position(|field| field.name == *name);
                    if let Some(old) = index.map(|index| &mut shape.uses[index]).filter(|old| **old != Use::Operand) {
                        *old = *used;
                    }
                }
                Item::Suffix(suffix) => shape.suffix.clone_from(suffix),
                Item::List(length) => shape.list = *length,
                Item::Operand(_) | Item::Exists(_) => {}
            }
        }
        shape
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |(forms, item): &(Vec<String>, Item)| match forms.is_empty() {
            true => item.to_string(),
            false => format!("{}/{item}", forms.join(",")),
        };
        f.write_str(&self.0.iter().map(word).collect::<Vec<_>>().join(" "))
    }
}
