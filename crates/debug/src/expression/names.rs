//! Name lookup for variables, functions and types. It searches the frame's blocks, then `this`, then the enclosing
//! namespaces, and then all code objects.

use std::collections::BTreeSet;

use super::Scope;
use super::built_in::HIP_BUILT_INS;
use super::syntax::{Derivation, QUALIFIERS, TAGS, TypeName};
use super::variables::{declared_in, is_variable};
use crate::Result;
use crate::error::command_error;
use crate::source::{Entry, Image};
use crate::target::{Address, Space, Storage};
use crate::value::{FloatFormat, Type, TypeKind, Value, constant};

impl<'a> Scope<'a> {
    /// The names of the variables that are in scope, for completion.
    pub(crate) fn names(&self) -> Vec<String> {
        let locals = self.blocks().flat_map(declared_in).filter_map(|variable| variable.name());
        let globals = self.program.images().filter_map(Image::index).flat_map(|index| index.globals());
        let coordinates = HIP_BUILT_INS.into_iter().filter(|_| self.frame.is_some()).map(String::from);
        let all = locals.chain(globals.filter_map(Entry::qualified_name)).chain(coordinates);
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(super) fn lookup(&self, name: &str) -> Result<Value> {
        let found = (self.local(name)?)
            .or_else(|| self.in_enclosing_scopes(name))
            .or_else(|| self.hip_built_in(name))
            .or_else(|| self.global(name))
            .or_else(|| self.function(name))
            .or_else(|| self.keyword(name));
        found.ok_or_else(|| match self.program.images().find_map(|image| image.variable_named(name)) {
            Some(address) => command_error!("'{name}' has unknown type; read it as *(TYPE *) {address:#x}"),
            None => command_error!("No symbol \"{name}\" in current context.{}", self.debug_info_hint()),
        })
    }

    fn keyword(&self, name: &str) -> Option<Value> {
        match name {
            "true" | "false" => Some(Value::integer(Type::integer("bool", 1, false), name == "true")),
            "nullptr" | "NULL" => Some(Value::pointer(&TypeKind::Void.into(), Address::global(0))),
            _ => None,
        }
    }

    /// Finds a member in a record, in its anonymous structs and unions, or in its base classes. `Base::name` selects a
    /// base.
    pub(super) fn member(&self, object: &Value, name: &str) -> Option<Value> {
        let TypeKind::Record(record) = &*object.ty else { return None };
        let own_name = name.strip_prefix(&record.name).and_then(|rest| rest.strip_prefix("::")).unwrap_or(name);
        let members = || record.members().iter();
        let within = |is_base: bool| {
            let mut parts = members().filter(|member| if is_base { member.is_base } else { member.name.is_empty() });
            parts.find_map(|part| self.member(&object.member(part), own_name))
        };
        (members().find(|member| !member.is_base && member.name == own_name).map(|member| object.member(member)))
            .or_else(|| within(false))
            .or_else(|| self.global(&format!("::{}::{own_name}", record.name)))
            .or_else(|| within(true))
    }

    /// The entries outside functions that a name may refer to, best match first.
    fn entries_named(&self, name: &str) -> Vec<(&'a Image, Entry)> {
        let function = self.frame.and_then(|(_, frame)| frame.blocks.first());
        let is_relative = !name.starts_with("::");
        let (name, qualifier) = match name.strip_prefix("::") {
            Some(name) => (name, String::new()),
            None => (name, self.qualifier().replace("(anonymous namespace)::", "")),
        };
        let starts = name.match_indices("::").map(|(at, _)| at + 2).chain([0]);
        let mut found = Vec::new();
        for (image, start) in self.program.images().flat_map(|image| starts.clone().map(move |it| (image, it))) {
            for entry in image.index().map_or(&[][..], |index| index.named(&name[start..])) {
                let spellings = entry.spellings();
                let scopes = spellings.iter().filter_map(|full| full.strip_suffix(name));
                let mut scopes = scopes.filter(|scope| scope.is_empty() || scope.ends_with("::"));
                let is_seen = |scope: &&str| qualifier.starts_with(scope) || is_relative && self.uses_namespace(scope);
                if let Some(scope) = scopes.find(is_seen) {
                    // As in C++, a name from a `using namespace` counts as declared in the nearest namespace that
                    // encloses both the directive and the namespace that it names.
                    let shared = scope.split("::").zip(qualifier.split("::")).take_while(|(a, b)| a == b);
                    let nearness = (shared.filter(|(part, _)| !part.is_empty()).count(), qualifier.starts_with(scope));
                    let entry = entry.imported();
                    let is_here = self.image().is_some_and(|own| std::ptr::eq(own, image));
                    let is_in_unit = function.is_some_and(|function| function.root() == entry.root());
                    let is_defined = entry.own_attribute(gimli::DW_AT_declaration).is_none();
                    found.push((std::cmp::Reverse((nearness, is_defined, is_here, is_in_unit)), image, entry));
                }
            }
        }
        found.sort_by_key(|found| found.0);
        found.into_iter().map(|(_, image, entry)| (image, entry)).collect()
    }

    pub(super) fn global(&self, name: &str) -> Option<Value> {
        self.entries_named(name).into_iter().find_map(|(image, entry)| self.value_of(image, &entry))
    }

    /// The value of an enumerator, or of a variable outside functions.
    pub(super) fn value_of(&self, image: &Image, entry: &Entry) -> Option<Value> {
        match entry.tag() {
            gimli::DW_TAG_enumerator => Some(Value::integer(Type::described_by(&entry.parent()?), constant(entry)?)),
            tag if is_variable(entry) || tag == gimli::DW_TAG_member => Some(self.static_variable(image, entry)),
            _ => None,
        }
    }

    fn function(&self, name: &str) -> Option<Value> {
        let all = self.program.functions_named(name);
        let is_here = |(address, _): &&(u64, _)| self.image().is_some_and(|image| image.code().contains(address));
        let (address, entry) = all.iter().find(is_here).or(all.first())?;
        let unknown = || TypeKind::Function { result: TypeKind::Void.into(), parameters: Vec::new() }.into();
        let ty = entry.as_ref().map_or_else(unknown, Type::described_by);
        Some(Value::stored(ty, Ok(Storage::Memory(Address::global(*address), None))))
    }

    pub(super) fn is_type(&self, name: &str) -> bool {
        self.named_type(name, None).is_some() && self.lookup(name).is_err()
    }

    fn named_type(&self, name: &str, keyword: Option<&str>) -> Option<Type> {
        let fits = |entry: &Entry| match entry.tag() {
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                matches!(keyword, None | Some("struct" | "class"))
            }
            gimli::DW_TAG_union_type => matches!(keyword, None | Some("union")),
            gimli::DW_TAG_enumeration_type => matches!(keyword, None | Some("enum")),
            gimli::DW_TAG_typedef | gimli::DW_TAG_base_type | gimli::DW_TAG_template_type_parameter => {
                keyword.is_none()
            }
            _ => false,
        };
        let inner = self.declared_around().map(|entry| entry.imported());
        let inner = inner.filter(|entry| fits(entry) && entry.name().is_some_and(|it| it == name));
        let entry = inner.chain(self.entries_named(name).into_iter().map(|(_, entry)| entry)).find(fits);
        let describe = |it: Entry| {
            if it.tag() == gimli::DW_TAG_template_type_parameter { Type::of(&it) } else { Type::described_by(&it) }
        };
        entry.map(describe).or_else(|| standard_type(name).filter(|_| keyword.is_none()))
    }

    pub(super) fn resolve_type(&self, name: &TypeName) -> Result<Type> {
        let words: Vec<_> = name.words.iter().map(String::as_str).filter(|word| !QUALIFIERS.contains(word)).collect();
        let mut ty = match (built_in_type(&words), &words[..]) {
            (Some(ty), _) => ty,
            (_, &[tag, name]) if TAGS.contains(&tag) => {
                self.named_type(name, Some(tag)).ok_or_else(|| command_error!("No {tag} type named {name}."))?
            }
            _ => (self.named_type(&words.join(" "), None))
                .ok_or_else(|| command_error!("No symbol \"{}\" in current context.", words.join(" ")))?,
        };
        for qualifier in QUALIFIERS.into_iter().rev().filter(|&qualifier| name.words.iter().any(|it| it == qualifier)) {
            ty = TypeKind::Qualified { qualifier, target: ty }.into();
        }
        Ok(name.derivations.iter().fold(ty, |ty, derivation| match derivation {
            Derivation::Pointer => ty.pointer(Space::Generic),
            Derivation::Array(count) => ty.array(*count),
        }))
    }
}

/// The type that a sequence of C's keywords names, such as `unsigned long`.
fn built_in_type(words: &[&str]) -> Option<Type> {
    let is_signed = !words.contains(&"unsigned");
    let rest: Vec<_> = words.iter().copied().filter(|word| !matches!(*word, "signed" | "unsigned" | "int")).collect();
    let (name, size) = match (words, &rest[..]) {
        (["void"], _) => return Some(TypeKind::Void.into()),
        ([name @ ("bool" | "_Bool")], _) => return Some(Type::integer(name, 1, false)),
        (["_Float16"], _) => return Some(Type::float(FloatFormat::Half)),
        (["float"], _) => return Some(Type::float(FloatFormat::Single)),
        (["double"] | ["long", "double"], _) => return Some(Type::float(FloatFormat::Double)),
        (["signed", "char"], _) => ("signed char", 1),
        (_, ["char"]) => ("char", 1),
        (_, ["short"]) => ("short", 2),
        (_, []) => ("int", 4),
        (_, ["long"]) => ("long", 8),
        (_, ["long", "long"]) => ("long long", 8),
        (_, ["__int128"]) => ("__int128", 16),
        _ => return None,
    };
    Some(Type::integer(&format!("{}{name}", if is_signed { "" } else { "unsigned " }), size, is_signed))
}

/// Common types for casting memory, which work even if the program's debug information does not have them.
fn standard_type(name: &str) -> Option<Type> {
    let bits = || name.strip_prefix('u').unwrap_or(name).strip_prefix("int")?.strip_suffix("_t");
    let size = match (name, bits()) {
        ("half", _) => return Some(Type::float(FloatFormat::Half)),
        ("__bf16", _) => return Some(Type::float(FloatFormat::BFloat16)),
        ("size_t", _) => return Some(Type::integer(name, 8, false)),
        (_, Some("8")) => 1,
        (_, Some("16")) => 2,
        (_, Some("32")) => 4,
        (_, Some("64" | "ptr")) => 8,
        _ => return None,
    };
    Some(Type::integer(name, size, !name.starts_with('u')))
}
