//! Prints the names and definitions of types as GDB does.

use std::fmt;

use super::types::{Member, Record, Type, TypeKind};

/// What is printed in place of the name of an anonymous type.
pub(super) const ANONYMOUS: &str = "{...}";
/// The limit on nested anonymous types. It stops loops in damaged debug information.
const MAX_DEPTH: usize = 8;

/// Whether a record or an enum is printed by name or with its body.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Name,
    ThreadKind,
    /// The type of a member, nested in this many bodies. Only an anonymous type prints its body there.
    Member(usize),
}

impl Detail {
    fn shows_body(self, name: &str) -> bool {
        self == Self::ThreadKind || matches!(self, Self::Member(..MAX_DEPTH)) && name.ends_with(ANONYMOUS)
    }
}

impl Type {
    /// The type with its body, as `ptype` prints it. Methods and static members are left out.
    pub(crate) fn definition(&self) -> String {
        self.spell("", Detail::ThreadKind)
    }

    /// Writes the type around a declarator, such as `(*)` or `[4]`.
    fn spell(&self, declarator: &str, detail: Detail) -> String {
        let with_prefix = |symbol: &str, target: &Self| match target.outermost_kind() {
            TypeKind::Array { .. } | TypeKind::Function { .. } => {
                target.spell(&format!("({symbol}{declarator})"), detail)
            }
            _ => target.spell(&format!("{symbol}{declarator}"), detail),
        };
        let name = match self.outermost_kind() {
            TypeKind::Void => "void",
            TypeKind::Alias { target, .. } if detail == Detail::ThreadKind => return target.spell(declarator, detail),
            TypeKind::Record(record) if detail.shows_body(&record.name) => &record_body(record, detail),
            TypeKind::Enum { name, values, .. } if detail.shows_body(name) => &enum_body(name, values),
            TypeKind::Integer { name, .. } | TypeKind::Float { name, .. } | TypeKind::Enum { name, .. } => name,
            TypeKind::Record(Record { name, .. }) | TypeKind::Alias { name, .. } | TypeKind::Opaque { name, .. } => {
                name
            }
            TypeKind::Pointer { target, .. } => return with_prefix("*", target),
            TypeKind::Reference { target, symbol, .. } => return with_prefix(symbol, target),
            TypeKind::Array { element, count, is_vector } => {
                let count = count.map_or_else(String::new, |count| count.to_string());
                return match is_vector {
                    true => {
                        element.spell(format!("__attribute__ ((vector_size({count}))) {declarator}").trim_end(), detail)
                    }
                    false => element.spell(&format!("{declarator}[{count}]"), detail),
                };
            }
            TypeKind::Function { result, parameters } => {
                let parameters = parameters.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
                return result.spell(&format!("{declarator}({parameters})"), detail);
            }
            TypeKind::Qualified { qualifier, target } if target.is_plain_pointer() => {
                return target.spell(format!(" {qualifier} {}", declarator.trim_start()).trim_end(), detail);
            }
            TypeKind::Qualified { qualifier, target } => {
                return format!("{qualifier} {}", target.spell(declarator, detail));
            }
        };
        format!("{name} {declarator}").trim_end().into()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell("", Detail::Name))
    }
}

/// A type's keyword and name, as in `struct Point`. In C, `name` includes the keyword already.
fn heading(keyword: &str, name: &str) -> String {
    let name = name.strip_prefix(keyword).and_then(|rest| rest.strip_prefix(' ')).unwrap_or(name);
    format!("{keyword} {}", name.trim_end_matches(ANONYMOUS)).trim_end().into()
}

fn record_body(record: &Record, detail: Detail) -> String {
    let depth = if let Detail::Member(depth) = detail { depth } else { 0 };
    let keyword = match record.entry().map(|entry| entry.tag()) {
        Some(gimli::DW_TAG_class_type) => "class",
        Some(gimli::DW_TAG_union_type) => "union",
        _ => "struct",
    };
    let (bases, fields): (Vec<&Member>, Vec<_>) = record.members().iter().partition(|member| member.is_base);
    let bases = bases.iter().map(|base| &base.name[..]).collect::<Vec<_>>().join(", ");
    let declaration = |field: &&Member| {
        let width = field.width.map_or_else(String::new, |width| format!(" : {width}"));
        format!("{}{width};", field.ty.spell(&field.name, Detail::Member(depth + 1)))
    };
    let mut lines: Vec<_> = fields.iter().map(declaration).collect();
    lines.extend(lines.is_empty().then(|| "<no data fields>".into()));
    let (indent, colon) = ("    ".repeat(depth), if bases.is_empty() { "" } else { " : " });
    let lines = lines.join(&format!("\n{indent}    "));
    format!("{}{colon}{bases} {{\n{indent}    {lines}\n{indent}}}", heading(keyword, &record.name))
}

/// An enum with its enumerators. As in GDB, a value is shown only if it is not the previous one plus 1.
fn enum_body(name: &str, values: &[(String, i128)]) -> String {
    let implied = std::iter::once(0).chain(values.iter().map(|(_, value)| value + 1));
    let enumerator = |((name, value), implied): (&(String, i128), i128)| {
        if *value == implied { name.clone() } else { format!("{name} = {value}") }
    };
    format!(
        "{} {{{}}}",
        heading("enum", name),
        values.iter().zip(implied).map(enumerator).collect::<Vec<_>>().join(", ")
    )
}
