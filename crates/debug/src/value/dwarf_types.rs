//! Reads types from DWARF.

use std::cell::OnceCell;

use gimli::AttributeValue;

use super::number::FloatFormat;
use super::type_names::ANONYMOUS;
use super::types::{IntegerStyle, Member, Record, Type, TypeKind};
use crate::source::Entry;
use crate::target::Space;

/// The limit on the entries that make up one type, not counting members. It stops loops in damaged debug information.
const MAX_PARTS: u32 = 200;

impl Type {
    /// The `reason` of the opaque type that stands for a variable-length array.
    pub(crate) const VARIABLE_LENGTH: &str = "variable-length array";

    /// The type that an entry describes.
    pub(crate) fn described_by(entry: &Entry) -> Self {
        Reader { containers: &[], budget: MAX_PARTS }.read(entry)
    }

    /// The type of a variable, or the return type of a function.
    pub(crate) fn of(entry: &Entry) -> Self {
        Reader { containers: &[], budget: MAX_PARTS }.target(entry)
    }
}

impl Record {
    pub(crate) fn members(&self) -> &[Member] {
        self.members.get_or_init(|| {
            let entries = self.entry().into_iter().flat_map(Entry::children);
            entries.filter_map(|entry| Reader { containers: &self.entries, budget: MAX_PARTS }.member(&entry)).collect()
        })
    }
}

/// The address space that a number means in `DW_AT_address_class` or `DW_OP_xderef`. That depends on the compiler of
/// `entry`.
pub(crate) fn dwarf_address_space(number: u64, entry: &Entry) -> Option<Space> {
    // Upstream clang used a numbering of its own before version 22. AMD's clang uses the documented one.
    let is_old = entry.compiler().is_some_and(|it| it.version < 22 && !it.is_amds);
    match (number, is_old) {
        (0, _) => Some(Space::Global),
        (1, false) => Some(Space::Generic),
        (2, true) | (3, _) => Some(Space::Local),
        (1, true) | (5, _) => Some(Space::Private),
        _ => None,
    }
}

/// The attribute that AMD's clang gives a pointer type instead of `DW_AT_address_class`.
const DW_AT_LLVM_ADDRESS_SPACE: gimli::DwAt = gimli::DwAt(0x3e0e);

/// Reads one type, with limits against loops in damaged debug information.
struct Reader<'a> {
    /// The records that contain the type being read. Only damaged debug information makes a record contain itself.
    containers: &'a [Entry],
    budget: u32,
}

impl Reader<'_> {
    fn target(&mut self, entry: &Entry) -> Type {
        match entry.link(gimli::DW_AT_type) {
            Some(target) => self.read(&target),
            None if entry.has(gimli::DW_AT_type) => damaged(),
            None => TypeKind::Void.into(),
        }
    }

    fn read(&mut self, entry: &Entry) -> Type {
        if self.budget == 0 || self.containers.contains(entry) {
            return damaged();
        }
        self.budget -= 1;
        let size = entry.number(gimli::DW_AT_byte_size).unwrap_or(0) as usize;
        let name = || entry.qualified_name().unwrap_or_else(|| "?".into());
        let kind = match entry.tag() {
            gimli::DW_TAG_base_type => return base(entry, name(), size),
            gimli::DW_TAG_typedef => TypeKind::Alias { name: name(), target: self.target(entry) },
            gimli::DW_TAG_const_type => TypeKind::Qualified { qualifier: "const", target: self.target(entry) },
            gimli::DW_TAG_volatile_type => TypeKind::Qualified { qualifier: "volatile", target: self.target(entry) },
            gimli::DW_TAG_restrict_type => TypeKind::Qualified { qualifier: "restrict", target: self.target(entry) },
            gimli::DW_TAG_atomic_type => TypeKind::Qualified { qualifier: "_Atomic", target: self.target(entry) },
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                self.pointer(entry)
            }
            gimli::DW_TAG_array_type => return self.array(entry),
            gimli::DW_TAG_enumeration_type => self.enumeration(entry, size),
            gimli::DW_TAG_structure_type => self.record(entry, "struct", size),
            gimli::DW_TAG_class_type => self.record(entry, "class", size),
            gimli::DW_TAG_union_type => self.record(entry, "union", size),
            gimli::DW_TAG_subroutine_type | gimli::DW_TAG_subprogram => {
                let parameters = entry.children().filter(|child| child.tag() == gimli::DW_TAG_formal_parameter);
                let mut parameters: Vec<_> = parameters.map(|parameter| self.target(&parameter)).collect();
                parameters.extend(parameters.is_empty().then(|| TypeKind::Void.into()));
                TypeKind::Function { result: self.target(entry), parameters }
            }
            _ => TypeKind::Opaque { name: name(), size, reason: "unsupported type" },
        };
        kind.into()
    }

    fn pointer(&mut self, entry: &Entry) -> TypeKind {
        let containers = std::mem::take(&mut self.containers);
        let target = self.target(entry);
        self.containers = containers;
        let class = entry.number(DW_AT_LLVM_ADDRESS_SPACE).or_else(|| entry.number(gimli::DW_AT_address_class));
        // clang gives neither global nor generic pointers a class. Treating both as generic is right for both.
        let Some(space) =
            class.filter(|&class| class != 0).map_or(Some(Space::Generic), |it| dwarf_address_space(it, entry))
        else {
            return TypeKind::Opaque { name: format!("{target} *"), size: 4, reason: "unsupported address space" };
        };
        match entry.tag() {
            gimli::DW_TAG_pointer_type => TypeKind::Pointer { target, space },
            gimli::DW_TAG_reference_type => TypeKind::Reference { target, space, symbol: "&" },
            _ => TypeKind::Reference { target, space, symbol: "&&" },
        }
    }

    fn array(&mut self, entry: &Entry) -> Type {
        let count = |range: Entry| {
            let constant = |name| range.link(name).is_none().then(|| range.number(name)).flatten();
            let count = constant(gimli::DW_AT_count).or_else(|| constant(gimli::DW_AT_upper_bound)?.checked_add(1));
            count.map(|count| count as usize)
        };
        if entry.children().any(|range| range.link(gimli::DW_AT_count).is_some()) {
            let name = format!("{} [variable length]", self.target(entry));
            return TypeKind::Opaque { name, size: 0, reason: Type::VARIABLE_LENGTH }.into();
        }
        let counts: Vec<_> = entry.children().take(MAX_PARTS as usize).map(count).collect();
        let is_vector = entry.has(gimli::DW_AT_GNU_vector);
        let wrap = |element, count| TypeKind::Array { element, count, is_vector }.into();
        counts.into_iter().rev().fold(self.target(entry), wrap)
    }

    fn enumeration(&mut self, entry: &Entry, size: usize) -> TypeKind {
        let enumerator = |child: Entry| Some((child.qualified_name()?, constant(&child)?));
        let values: Vec<_> = entry.children().filter_map(enumerator).collect();
        let is_signed = self.target(entry).is_signed() || values.iter().any(|&(_, value)| value < 0);
        let name = tagged_name(entry, "enum");
        if (1..=16).contains(&size) {
            TypeKind::Enum { name, size, is_signed, values }
        } else {
            TypeKind::Opaque { name, size, reason: "incomplete type" }
        }
    }

    fn record(&self, entry: &Entry, keyword: &str, size: usize) -> TypeKind {
        let name = tagged_name(entry, keyword);
        if entry.own_attribute(gimli::DW_AT_declaration).is_some() {
            return TypeKind::Opaque { name, size, reason: "incomplete type" };
        }
        let entries = self.containers.iter().chain([entry]).cloned().collect();
        TypeKind::Record(Record { name, size, is_union: keyword == "union", entries, members: OnceCell::new() })
    }

    fn member(&mut self, entry: &Entry) -> Option<Member> {
        let is_base = entry.tag() == gimli::DW_TAG_inheritance;
        (is_base || entry.tag() == gimli::DW_TAG_member && !entry.has(gimli::DW_AT_declaration)).then_some(())?;
        let ty = self.target(entry);
        let number = |name| entry.number(name).and_then(|number| u32::try_from(number).ok()).map(|it| it as usize);
        let width = number(gimli::DW_AT_bit_size).filter(|width| (1..=64).contains(width) && ty.is_integral());
        let bytes = if entry.has(gimli::DW_AT_data_member_location) {
            number(gimli::DW_AT_data_member_location)
        } else {
            Some(0)
        };
        let offset = match (number(gimli::DW_AT_data_bit_offset), entry.number(gimli::DW_AT_bit_offset)) {
            (Some(bits), _) => Some(bits),
            // `DW_AT_bit_offset`, from DWARF 2, counts from the most significant bit of the field's storage unit.
            (None, Some(from_top)) => bytes.and_then(|bytes| {
                let top = 8 * (bytes + number(gimli::DW_AT_byte_size)?);
                top.checked_add_signed((from_top as isize).checked_neg()?)?.checked_sub(width?)
            }),
            (None, None) => bytes.map(|bytes| 8 * bytes),
        };
        let name = if is_base { ty.to_string() } else { entry.name().unwrap_or_default() };
        Some(Member { name, ty, is_base, offset, width: width.map(|width| width as u32) })
    }
}

/// The `DW_AT_const_value` of an enumerator or a constant.
pub(crate) fn constant(entry: &Entry) -> Option<i128> {
    match entry.attribute(gimli::DW_AT_const_value)? {
        AttributeValue::Sdata(value) => Some(value.into()),
        value => value.udata_value().map(i128::from),
    }
}

fn base(entry: &Entry, name: String, size: usize) -> Type {
    let integer = |is_signed, style| TypeKind::Integer { name: name.clone(), size, is_signed, style };
    let style = if size == 1 { IntegerStyle::Character } else { IntegerStyle::Number };
    let encoding = gimli::DwAte(entry.number(gimli::DW_AT_encoding).unwrap_or(0) as u8);
    let kind = match (encoding, size, FloatFormat::of(&name, size)) {
        (gimli::DW_ATE_float, _, Some(format)) => TypeKind::Float { name, format },
        (gimli::DW_ATE_boolean, 1..=16, _) => integer(false, IntegerStyle::Boolean),
        (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, 1..=16, _) => integer(true, style),
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF, 1..=16, _) => integer(false, style),
        (gimli::DW_ATE_complex_float, 8 | 16, _) => {
            let part = Type::float(if size == 8 { FloatFormat::Single } else { FloatFormat::Double });
            return Record::of(&name, &[("real", part.clone()), ("imag", part)]);
        }
        _ => TypeKind::Opaque { name, size, reason: "unsupported type" },
    };
    kind.into()
}

/// The name of a struct, union or enum. In C it includes the keyword, and in C++ it does not.
fn tagged_name(entry: &Entry, keyword: &str) -> String {
    match entry.qualified_name() {
        Some(name) if entry.is_cpp() => name,
        Some(name) => format!("{keyword} {name}"),
        None => format!("{keyword} {ANONYMOUS}"),
    }
}

fn damaged() -> Type {
    TypeKind::Opaque { name: "<unknown type>".into(), size: 0, reason: "damaged debug information" }.into()
}
