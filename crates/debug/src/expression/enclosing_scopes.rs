//! The first part of name lookup: from the frame's innermost block outwards, through the enclosing functions and
//! classes. The `names` module continues with the namespaces.

use super::Scope;
use super::variables::{constant_or_missing, declared_in, is_variable};
use crate::Result;
use crate::error::command_error;
use crate::source::Entry;
use crate::value::{Missing, Type, TypeKind, Value};

/// The limit on the base classes that are searched. It stops loops in damaged debug information.
const MAX_BASES: usize = 64;

fn line_of(entry: &Entry) -> Option<u64> {
    entry.number(gimli::DW_AT_decl_line)
}

fn is_named(entry: &Entry, name: &str) -> bool {
    entry.name().is_some_and(|it| it == name)
}

fn is_class(entry: &Entry) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type)
}

/// The values other than variables that a scope declares: template parameters, `using` declarations, and the
/// enumerators of unscoped enums.
fn non_variable_names(scope: &Entry) -> impl Iterator<Item = Entry> + use<> {
    scope.origin_chain().flat_map(|scope| scope.children()).flat_map(|entry| match entry.tag() {
        gimli::DW_TAG_template_value_parameter | gimli::DW_TAG_imported_declaration => vec![entry],
        gimli::DW_TAG_enumeration_type if !entry.has(gimli::DW_AT_enum_class) => entry.children().collect(),
        _ => Vec::new(),
    })
}

impl Scope<'_> {
    /// Looks up a name in the frame's own blocks. `name:7` selects the variable that line 7 declares.
    pub(super) fn local(&self, name: &str) -> Result<Option<Value>> {
        if let Some(captured) = self.this().filter(|_| name == "this").and_then(|it| self.member(&it, name)) {
            return Ok(Some(captured));
        }
        let numbered = name.rsplit_once(':').and_then(|(name, line)| Some((name, Some(line.parse().ok()?))));
        let (name, wanted_line) = numbered.unwrap_or((name, None));
        let entries =
            |block| declared_in(block).chain(non_variable_names(block).filter(|it| self.is_declared_by_now(it)));
        let mut all: Vec<_> = (self.blocks())
            .flat_map(|block| entries(block).map(move |entry| (block, entry)))
            .filter(|(_, it)| is_named(it, name) && wanted_line.is_none_or(|line| line_of(it) == Some(line)))
            .collect();

        // clang lists a static or `__shared__` variable under its function, whichever block declares it. One that is
        // declared below the current line is out of scope. Any other is certain to be in scope only on its own line.
        if all.len() > 1 && all.iter().any(|(_, it)| it.is_static()) {
            if all.iter().any(|(_, it)| self.is_declared_by_now(it)) {
                all.retain(|(_, it)| self.is_declared_by_now(it));
            }
            all.sort_by_key(|(_, it)| std::cmp::Reverse(line_of(it)));
            if let [(_, last), (_, before), ..] = &all[..]
                && (last.is_static() && line_of(last) != self.line() || line_of(last) == line_of(before))
            {
                let advice = match [last, before].map(|it| line_of(it).unwrap_or(0)) {
                    [last, before] if last == before => "`info locals` shows each".into(),
                    [last, before] => {
                        format!("Name one by the line that declares it, as '{name}:{last}' or '{name}:{before}'")
                    }
                };
                return Err(command_error!(
                    "The debug information does not say which \"{name}\" is in scope. {advice}."
                ));
            }
        }
        let value = |(block, it): &(&Entry, Entry)| match is_variable(it) {
            true => Some(self.local_variable(block, it)),
            false => self.non_local_value(it),
        };
        Ok(all.iter().find_map(value))
    }

    /// Looks up a name in the classes that enclose the frame's function, and in the functions that enclose a lambda or
    /// a local class.
    pub(super) fn in_enclosing_scopes(&self, name: &str) -> Option<Value> {
        let mut object = self.this();
        let not_captured = |variable: &Entry| {
            let reason = format!("The lambda has not captured \"{name}\". Look in the frame that made it.");
            constant_or_missing(variable, Type::of(variable), Missing::Error(reason))
        };
        for scope in self.blocks().last()?.enclosing().take_while(|it| it.tag() != gimli::DW_TAG_namespace) {
            let found = if is_class(&scope) {
                let is_own = |it: &Value| matches!(&*it.ty, TypeKind::Record(it) if it.entry() == Some(&scope));
                let own = object.take_if(|it| is_own(it));
                let member = own.as_ref().and_then(|own| self.member(own, name));
                object = object.or_else(|| self.object_at(self.member(&own?, "this")?));
                member.or_else(|| self.in_class(&scope, name))
            } else if scope.parent().is_some() {
                let mut entries = declared_in(&scope).chain(non_variable_names(&scope));
                entries.find(|it| is_named(it, name) && self.is_declared_by_now(it)).and_then(|it| {
                    if is_variable(&it) && !it.is_static() {
                        Some(not_captured(&it))
                    } else {
                        self.non_local_value(&it)
                    }
                })
            } else {
                None
            };
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// Looks up a member of a class or of its bases when there is no object, as in a static method.
    fn in_class(&self, class: &Entry, name: &str) -> Option<Value> {
        let mut classes = vec![class.clone()];
        for index in 0..MAX_BASES {
            let class = classes.get(index)?.clone();
            let is_member = |it: &Entry| matches!(it.tag(), gimli::DW_TAG_member | gimli::DW_TAG_variable);
            if let Some(member) = class.children().find(|it| is_member(it) && is_named(it, name)) {
                let unseen =
                    || Missing::Error(format!("\"{name}\" is a non-static member, and this function has no `this`."));
                let defined = self.global(&format!("::{}", member.qualified_name()?));
                return defined.or_else(|| Some(constant_or_missing(&member, Type::of(&member), unseen())));
            }
            // A template's parameters are not inherited.
            let is_seen = |it: &Entry| index == 0 || it.tag() != gimli::DW_TAG_template_value_parameter;
            if let Some(other) = non_variable_names(&class).find(|it| is_seen(it) && is_named(it, name)) {
                return self.non_local_value(&other);
            }
            let bases = class.children().filter(|it| it.tag() == gimli::DW_TAG_inheritance);
            classes.extend(bases.filter_map(|it| it.link(gimli::DW_AT_type)));
        }
        None
    }

    /// The value of an entry that is not stored in a frame, such as a static variable or a template parameter.
    fn non_local_value(&self, entry: &Entry) -> Option<Value> {
        match entry.tag() {
            gimli::DW_TAG_template_value_parameter => {
                Some(constant_or_missing(entry, Type::of(entry), Missing::OptimizedOut))
            }
            _ => self.value_of(self.image()?, &entry.imported()),
        }
    }

    /// `*this`: the object of a method, or the captures of a lambda.
    fn this(&self) -> Option<Value> {
        let function = self.frame?.1.blocks.first()?;
        let this = declared_in(function).find(|it| it.tag() == gimli::DW_TAG_formal_parameter)?;
        self.object_at(this.has(gimli::DW_AT_artificial).then(|| self.local_variable(function, &this))?)
    }

    /// Dereferences `this`. A lambda that captures `*this` holds the object itself instead of a pointer.
    fn object_at(&self, this: Value) -> Option<Value> {
        let TypeKind::Pointer { target, .. } = &*this.ty else { return Some(this) };
        let unknown = |error: crate::Error| Value::stored(target.clone(), Err(Missing::Error(error.to_string())));
        Some(this.clone().read(self.state).and_then(|this| this.target(self.current_lane())).unwrap_or_else(unknown))
    }

    fn line(&self) -> Option<u64> {
        Some(self.frame?.1.line.as_ref()?.number.into())
    }

    /// Whether `entry` is declared at or before the frame's line.
    fn is_declared_by_now(&self, entry: &Entry) -> bool {
        line_of(entry) <= self.line()
    }

    /// The frame's blocks and function, followed by the enclosing classes, functions, namespaces and unit.
    fn enclosing(&self) -> impl Iterator<Item = Entry> {
        let around = self.blocks().last().into_iter().flat_map(Entry::enclosing);
        self.blocks().cloned().chain(around).flat_map(|scope| scope.origin_chain())
    }

    /// The entries that the enclosing blocks, functions and classes declare, innermost first.
    pub(super) fn declared_around(&self) -> impl Iterator<Item = Entry> {
        let is_small = |scope: &Entry| scope.parent().is_some() && scope.tag() != gimli::DW_TAG_namespace;
        self.enclosing().filter(is_small).flat_map(|scope| scope.children())
    }

    /// The namespaces and classes that enclose the outermost function around the frame's code, as in `ns::Class::`.
    pub(super) fn qualifier(&self) -> String {
        let outermost = self.enclosing().filter(|it| it.tag() == gimli::DW_TAG_subprogram).last();
        outermost.as_ref().map(Entry::qualifier).unwrap_or_default()
    }

    /// Whether a `using namespace` directive in an enclosing scope names `scope`, which ends in `::`.
    pub(super) fn uses_namespace(&self, scope: &str) -> bool {
        let directives =
            self.enclosing().flat_map(|it| it.children()).filter(|it| it.tag() == gimli::DW_TAG_imported_module);
        directives.filter_map(|it| it.imported().qualified_name()).any(|name| scope.strip_suffix("::") == Some(&name))
    }
}
