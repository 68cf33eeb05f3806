//! The tree of DWARF's debugging information entries, with links to parents. A damaged entry or attribute is treated as
//! missing.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DwAt, DwTag, EndianRcSlice, LittleEndian, Reader, UnitOffset, UnitRef};
use wavetap_object::CodeObject;

use super::compiler::Compiler;

pub(crate) type Bytes = EndianRcSlice<LittleEndian>;

/// The limit on a chain of origins or enclosing scopes. It stops loops in damaged debug information.
const MAX_LINKS: usize = 64;

/// The structure of the tree. Attributes are parsed only when they are asked for.
pub(super) struct Tree {
    dwarf: gimli::Dwarf<Bytes>,
    units: Vec<gimli::Unit<Bytes>>,
    /// All entries in file order, in which a parent comes before its children.
    nodes: Vec<Node>,
    /// The error from the first unit that could not be read completely.
    pub(super) error: Option<gimli::Error>,
}

struct Node {
    unit: usize,
    offset: UnitOffset,
    tag: DwTag,
    parent: Option<usize>,
    /// The index of the first node after this one's descendants.
    end: usize,
}

impl Tree {
    pub(super) fn load(object: &CodeObject<'_>) -> wavetap_object::Result<Self> {
        let section = |id: gimli::SectionId| Ok(Bytes::new(object.debug_section(id.name())?.into(), LittleEndian));
        let dwarf = gimli::Dwarf::load::<_, wavetap_object::Error>(section)?;
        let mut headers = dwarf.units();
        let mut tree = Self { dwarf, units: Vec::new(), nodes: Vec::new(), error: None };
        while let Some(header) = headers.next().transpose() {
            let added = header.and_then(|header| tree.add_unit(header));
            tree.error = tree.error.or(added.err());
        }
        Ok(tree)
    }

    fn add_unit(&mut self, header: gimli::UnitHeader<Bytes>) -> gimli::Result<()> {
        self.units.push(self.dwarf.unit(header)?);
        let unit = self.units.len() - 1;
        let (mut entries, mut open) = (self.units[unit].entries_raw(None)?, Vec::new());
        let mut read = || {
            while !entries.is_empty() {
                let (offset, id) = (entries.next_offset(), self.nodes.len());
                if let Some(abbreviation) = entries.read_abbreviation()? {
                    entries.skip_attributes(abbreviation.attributes())?;
                    let (tag, parent) = (abbreviation.tag(), open.last().copied());
                    self.nodes.push(Node { unit, offset, tag, parent, end: id + 1 });
                    open.extend(abbreviation.has_children().then_some(id));
                } else if let Some(parent) = open.pop() {
                    self.nodes[parent].end = id;
                }
            }
            Ok(())
        };
        let outcome = read();
        for parent in open {
            self.nodes[parent].end = self.nodes.len();
        }
        outcome
    }

    pub(super) fn units(&self) -> impl Iterator<Item = UnitRef<'_, Bytes>> {
        self.units.iter().map(|unit| unit.unit_ref(&self.dwarf))
    }

    pub(super) fn entries(self: &Rc<Self>) -> impl Iterator<Item = Entry> {
        (0..self.nodes.len()).map(|id| Entry { tree: Rc::clone(self), id })
    }
}

/// A debugging information entry (DIE): a function, block, variable, type and so on. Its addresses are those in the
/// file, without the load bias.
#[derive(Clone)]
pub(crate) struct Entry {
    tree: Rc<Tree>,
    id: usize,
}

impl Entry {
    fn node(&self) -> &Node {
        &self.tree.nodes[self.id]
    }

    fn at(&self, id: usize) -> Self {
        Self { tree: Rc::clone(&self.tree), id }
    }

    pub(super) fn id(&self) -> usize {
        self.id
    }

    pub(super) fn unit_number(&self) -> usize {
        self.node().unit
    }

    pub(crate) fn unit(&self) -> UnitRef<'_, Bytes> {
        self.tree.units[self.node().unit].unit_ref(&self.tree.dwarf)
    }

    pub(crate) fn tag(&self) -> DwTag {
        self.node().tag
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        self.node().parent.map(|id| self.at(id))
    }

    /// The entry of the compilation unit.
    pub(crate) fn root(&self) -> Self {
        self.at(self.tree.nodes.partition_point(|node| node.unit < self.node().unit))
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = Self> + use<> {
        let (this, end) = (self.clone(), self.node().end);
        let first = (self.id + 1 < end).then(|| self.at(self.id + 1));
        std::iter::successors(first, move |child| (child.node().end < end).then(|| this.at(child.node().end)))
    }

    /// An attribute of this entry itself, ignoring its origins.
    pub(crate) fn own_attribute(&self, name: DwAt) -> Option<AttributeValue<Bytes>> {
        self.unit().entry(self.node().offset).ok()?.attr_value(name)
    }

    /// The entry that this one is an instance (`DW_AT_abstract_origin`) or the definition (`DW_AT_specification`) of.
    pub(crate) fn origin(&self) -> Option<Self> {
        let entry = self.unit().entry(self.node().offset).ok()?;
        let link = entry.attr_value(gimli::DW_AT_abstract_origin);
        self.follow(link.or_else(|| entry.attr_value(gimli::DW_AT_specification))?)
    }

    /// This entry, its origin, and so on.
    pub(crate) fn origin_chain(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::origin).take(MAX_LINKS)
    }

    /// An attribute of this entry or of an origin, with the entry that has it.
    fn inherited(&self, name: DwAt) -> Option<(AttributeValue<Bytes>, Self)> {
        match self.own_attribute(name) {
            Some(value) => Some((value, self.clone())),
            None => self.origin_chain().skip(1).find_map(|entry| Some((entry.own_attribute(name)?, entry))),
        }
    }

    pub(crate) fn attribute(&self, name: DwAt) -> Option<AttributeValue<Bytes>> {
        Some(self.inherited(name)?.0)
    }

    pub(crate) fn has(&self, name: DwAt) -> bool {
        self.attribute(name).is_some_and(|value| value != AttributeValue::Flag(false))
    }

    pub(crate) fn number(&self, name: DwAt) -> Option<u64> {
        let entry = |entry: Self| entry.unit().entry(entry.node().offset).ok()?.attr_value_raw(name);
        let value = self.origin_chain().find_map(entry)?;
        value.udata_value().or_else(|| value.sdata_value().map(i64::cast_unsigned))
    }

    pub(crate) fn text(&self, name: DwAt) -> Option<String> {
        let (value, owner) = self.inherited(name)?;
        Some(owner.unit().attr_string(value).ok()?.to_string_lossy().ok()?.into_owned())
    }

    /// The entry that an attribute refers to.
    pub(crate) fn link(&self, name: DwAt) -> Option<Self> {
        let (value, owner) = self.inherited(name)?;
        owner.follow(value)
    }

    pub(crate) fn follow(&self, reference: AttributeValue<Bytes>) -> Option<Self> {
        let key = match reference {
            AttributeValue::UnitRef(offset) => (self.node().unit, offset),
            AttributeValue::DebugInfoRef(offset) => (self.tree.units.iter().enumerate())
                .find_map(|(number, unit)| Some((number, offset.to_unit_offset(&unit.header)?)))?,
            _ => return None,
        };
        self.tree.nodes.binary_search_by_key(&key, |node| (node.unit, node.offset)).ok().map(|id| self.at(id))
    }

    /// The entry's name, escaped for printing.
    pub(crate) fn name(&self) -> Option<String> {
        let name = self.text(gimli::DW_AT_name).or_else(|| self.link(gimli::DW_AT_import)?.text(gimli::DW_AT_name))?;
        Some(wavetap_object::text::escape(&name).into_owned())
    }

    /// The entry that a `using` declaration or directive refers to. Any other entry is returned unchanged.
    pub(crate) fn imported(&self) -> Self {
        let is_using =
            |it: &Self| matches!(it.tag(), gimli::DW_TAG_imported_declaration | gimli::DW_TAG_imported_module);
        let next = |it: &Self| is_using(it).then(|| it.link(gimli::DW_AT_import)).flatten();
        std::iter::successors(next(self), next).take(MAX_LINKS).last().unwrap_or_else(|| self.clone())
    }

    /// The scopes that enclose the entry's declaration, innermost first.
    pub(crate) fn enclosing(&self) -> impl Iterator<Item = Self> + use<> {
        let declared_in = |entry: &Self| entry.origin_chain().last()?.parent();
        std::iter::successors(declared_in(self), declared_in).take(MAX_LINKS)
    }

    /// The name with its enclosing namespaces and classes, as in `ns::Class::name`.
    pub(crate) fn qualified_name(&self) -> Option<String> {
        Some(self.qualifier() + &self.name()?)
    }

    /// The two ways to write the qualified name: with inline namespaces, and without them.
    pub(crate) fn spellings(&self) -> [String; 2] {
        let is_inline = |scope: &Self| scope.has(gimli::DW_AT_export_symbols);
        let with_all = self.qualifier_of(|scope| scope.name().is_some());
        let shortest = self.qualifier_of(|scope| scope.name().is_some() && !is_inline(scope));
        [with_all, shortest].map(|qualifier| qualifier + &self.name().unwrap_or_default())
    }

    /// The enclosing namespaces and classes, as in `ns::Class::`. Empty at the top level, and in C.
    pub(crate) fn qualifier(&self) -> String {
        self.qualifier_of(|_| true)
    }

    fn qualifier_of(&self, is_written: impl Fn(&Self) -> bool) -> String {
        let mut qualifier = String::new();
        if !self.is_cpp() {
            return qualifier;
        }
        for scope in self.enclosing() {
            let name = match scope.tag() {
                gimli::DW_TAG_namespace => scope.name().or_else(|| Some("(anonymous namespace)".into())),
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => scope.name(),
                gimli::DW_TAG_enumeration_type => scope.name().filter(|_| scope.has(gimli::DW_AT_enum_class)),
                _ => break,
            };
            if let Some(name) = name.filter(|_| is_written(&scope)) {
                qualifier = format!("{name}::{qualifier}");
            }
        }
        qualifier
    }

    pub(crate) fn is_cpp(&self) -> bool {
        const C: [gimli::DwLang; 6] = [
            gimli::DW_LANG_C,
            gimli::DW_LANG_C89,
            gimli::DW_LANG_C99,
            gimli::DW_LANG_C11,
            gimli::DW_LANG_C17,
            gimli::DW_LANG_OpenCL,
        ];
        let language = self.root().own_attribute(gimli::DW_AT_language);
        !matches!(language, Some(AttributeValue::Language(it)) if C.contains(&it))
    }

    /// Whether this function was optimised. clang describes a function's call sites only then.
    pub(crate) fn is_optimised(&self) -> bool {
        self.has(gimli::DW_AT_call_all_calls) || self.has(gimli::DW_AT_GNU_all_call_sites)
    }

    /// The compiler that produced the entry's unit.
    pub(crate) fn compiler(&self) -> Option<Compiler> {
        Compiler::named_in(&self.root().text(gimli::DW_AT_producer)?)
    }

    /// Whether this is a variable with static storage. A `__shared__` variable often has no location, and can then be
    /// recognised only because clang lists it before the function's parameters.
    pub(crate) fn is_static(&self) -> bool {
        let Some(parent) = self.parent().filter(|_| self.tag() == gimli::DW_TAG_variable) else { return false };
        if !matches!(
            parent.tag(),
            gimli::DW_TAG_subprogram | gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine
        ) {
            return true;
        }
        match self.own_attribute(gimli::DW_AT_location) {
            Some(AttributeValue::Exprloc(gimli::Expression(bytes))) => {
                let is_address = |&code| [gimli::DW_OP_addr, gimli::DW_OP_addrx].contains(&gimli::DwOp(code));
                bytes.first().is_some_and(is_address) && bytes.last() != Some(&gimli::DW_OP_stack_value.0)
            }
            None if parent.tag() == gimli::DW_TAG_subprogram && self.origin().is_none() => {
                !parent.children().take_while(|it| it != self).any(|it| it.tag() == gimli::DW_TAG_formal_parameter)
            }
            _ => false,
        }
    }

    /// The address ranges of the entry's code.
    pub(crate) fn ranges(&self) -> Vec<Range<u64>> {
        let unit = self.unit();
        let Ok(mut ranges) = unit.entry(self.node().offset).and_then(|it| unit.die_ranges(&it)) else { return vec![] };
        // The linker leaves address 0 in the entries of code that it has dropped.
        let ranges = std::iter::from_fn(|| ranges.next().ok()?).filter(|range| range.begin != 0);
        ranges.map(|range| range.begin..range.end).filter(|range| !range.is_empty()).collect()
    }

    pub(super) fn entry_pc(&self) -> Option<u64> {
        self.ranges().iter().map(|range| range.start).min()
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.tree, &other.tree) && self.id == other.id
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#x}", self.tag(), self.node().offset.0)
    }
}
