//! An index of a code object's DWARF entries, by name and by address.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::AttributeValue;

use super::dwarf::{Bytes, Entry, Tree};

#[derive(Default)]
pub(crate) struct Index {
    /// The functions that have code, and all inlined copies.
    pub(super) functions: Vec<Entry>,
    /// The address ranges of the out-of-line functions, sorted.
    bodies: Vec<(Range<u64>, Entry)>,
    /// Types, enumerators, and the variables and `using` declarations outside functions, by unqualified name.
    names: HashMap<String, Vec<Entry>>,
    statics: OnceCell<Vec<Entry>>,
    /// Every variable, static or not.
    variables: Vec<Entry>,
}

impl Index {
    pub(super) fn build(tree: &Rc<Tree>) -> Self {
        let mut index = Self::default();
        for entry in tree.entries() {
            index.variables.extend((entry.tag() == gimli::DW_TAG_variable).then(|| entry.clone()));
            match entry.tag() {
                gimli::DW_TAG_inlined_subroutine => index.functions.push(entry),
                gimli::DW_TAG_subprogram => {
                    let ranges = entry.ranges();
                    index.functions.extend((!ranges.is_empty()).then(|| entry.clone()));
                    index.bodies.extend(ranges.into_iter().map(|range| (range, entry.clone())));
                }
                gimli::DW_TAG_variable
                    if entry.parent().is_some_and(|it| is_code(&it) && !is_anonymous_function(&it)) => {}
                // Before version 5, DWARF declares a static member as a member.
                gimli::DW_TAG_member if entry.own_attribute(gimli::DW_AT_const_value).is_none() => {}
                gimli::DW_TAG_imported_declaration if entry.parent().is_some_and(|it| is_code(&it)) => {}
                gimli::DW_TAG_variable
                | gimli::DW_TAG_imported_declaration
                | gimli::DW_TAG_member
                | gimli::DW_TAG_enumerator
                | gimli::DW_TAG_base_type
                | gimli::DW_TAG_typedef
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type => {
                    if let Some(name) = entry.name() {
                        index.names.entry(name).or_default().push(entry);
                    }
                }
                _ => {}
            }
        }
        index.bodies.sort_by_key(|(range, _)| range.start);
        index
    }

    /// The out-of-line function that contains `address`.
    pub(super) fn body_at(&self, address: u64) -> Option<&Entry> {
        let before = &self.bodies[..self.bodies.partition_point(|(range, _)| range.start <= address)];
        before.last().filter(|(range, _)| range.contains(&address)).map(|(_, entry)| entry)
    }

    /// The function, lexical blocks and inlined calls that contain `address`, outermost first.
    pub(super) fn blocks_at(&self, address: u64) -> Vec<Entry> {
        let holds = |block: &Entry| is_code(block) && block.ranges().iter().any(|range| range.contains(&address));
        std::iter::successors(self.body_at(address).cloned(), |outer| outer.children().find(holds)).collect()
    }

    /// The types, enumerators and variables outside functions that have this name, in whatever namespace.
    pub(crate) fn named(&self, name: &str) -> &[Entry] {
        self.names.get(name).map_or(&[], Vec::as_slice)
    }

    /// The static variables that have no address, and so may be in LDS.
    pub(crate) fn statics(&self) -> &[Entry] {
        let has_no_address = |variable: &&Entry| match variable.own_attribute(gimli::DW_AT_location) {
            Some(AttributeValue::Exprloc(expression)) => first_address(variable, expression) == Some(0),
            _ => variable.own_attribute(gimli::DW_AT_declaration).is_none() && !variable.has(gimli::DW_AT_const_value),
        };
        self.statics
            .get_or_init(|| self.variables.iter().filter(has_no_address).filter(|it| it.is_static()).cloned().collect())
    }

    /// The out-of-line functions that contain code of `function`: the function itself, and those that it is inlined
    /// into.
    pub(crate) fn bodies_with(&self, function: &Entry) -> Vec<Entry> {
        let original = function.own_attribute(gimli::DW_AT_abstract_origin).and_then(|it| function.follow(it));
        let original = original.as_ref().unwrap_or(function);
        let is_copy = |it: &&Entry| *it == function || it.origin().as_ref() == Some(original);
        let body = |copy: &Entry| {
            std::iter::successors(Some(copy.clone()), Entry::parent).find(|it| it.tag() == gimli::DW_TAG_subprogram)
        };
        self.functions.iter().filter(is_copy).filter_map(body).collect()
    }

    /// The variables outside functions, in no order.
    pub(crate) fn globals(&self) -> impl Iterator<Item = &Entry> {
        self.names.values().flatten().filter(|entry| entry.tag() == gimli::DW_TAG_variable)
    }
}

fn is_code(entry: &Entry) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine | gimli::DW_TAG_lexical_block)
}

/// Whether this is the entry with no attributes under which clang 19 puts the static variables of a function that is
/// always inlined.
fn is_anonymous_function(entry: &Entry) -> bool {
    entry.tag() == gimli::DW_TAG_subprogram && !entry.has(gimli::DW_AT_name)
}

fn first_address(variable: &Entry, expression: gimli::Expression<Bytes>) -> Option<u64> {
    match expression.operations(variable.unit().encoding()).next().ok()?? {
        gimli::Operation::Address { address } => Some(address),
        gimli::Operation::AddressIndex { index } => variable.unit().address(index).ok(),
        _ => None,
    }
}
